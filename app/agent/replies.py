"""What a reply means once its tool calls, if any, are answered: go on, or end in some way."""

from app.agent.seat import Seat
from app.protocol.base import text_of
from app.protocol.frames import Ending, Failure
from app.protocol.log import Reply

MOST_STALLS = 5
"""How many replies in a row may be cut off, paused or discarded."""
MOST_OUTPUT_TRIES = 5

_OUTPUT_TOOL = "StructuredOutput"
_FINISHED = ("end_turn", "stop_sequence", "tool_use")
_CUT_OFF = ("max_tokens", "model_context_window_exceeded")
_TO_REPEAT = ("pause_turn", "compaction", "schema_enforcement_failed")


def ending_of(seat: Seat, reply: Reply) -> Ending | None:
    """None where the model is to be asked again."""
    reason = reply.message["stop_reason"]
    if reason in _FINISHED:
        seat.notes.set("run.stalls", None)
        return _finished(seat, reply)
    if reason not in (*_CUT_OFF, *_TO_REPEAT):
        details = reply.message.get("stop_details") or {}
        what = "refused to go on" if reason == "refusal" else f"stopped for the reason {reason!r}"
        message = f"The model {what}. {details.get('explanation') or details.get('category') or ''}".strip()
        return Ending(Failure("refusal" if reason == "refusal" else "model_stopped", message), stop_reason=reason)
    if _count(seat, "run.stalls", reply) > MOST_STALLS:
        message = f"The model stopped with {reason} {MOST_STALLS + 1} times in a row without finishing a reply."
        return Ending(Failure("model_stalled", message), stop_reason=reason)
    if reason in _CUT_OFF and not seat.prompted:
        seat.prompt(_after_cut(reply.cut_call))
    return None


def _finished(seat: Seat, reply: Reply) -> Ending | None:
    ending = Ending(text=text_of(reply.message["content"]), stop_reason=reply.message["stop_reason"])
    if seat.parent or not seat.run.options.output_format:
        return None if reply.calls else ending
    offers = [seat.position.returned[call["id"]] for call in reply.calls if call["name"] == _OUTPUT_TOOL]
    if valid := [offer for offer in offers if offer.outcome == "succeeded"]:
        ending.structured_output = seat.position.steps[f"output:{valid[-1].call_id}"]
        return ending
    if reply.calls and not offers:
        return None
    if _count(seat, "run.output_tries", reply) >= MOST_OUTPUT_TRIES:
        last = text_of(offers[-1].content) if offers else "It answered in prose."
        message = f"The model gave no valid structured output in {MOST_OUTPUT_TRIES} tries. {last}"
        return Ending(Failure("max_structured_output_retries", message), stop_reason=ending.stop_reason)
    if not offers and not seat.prompted:
        seat.prompt(f"Give your final answer by calling the {_OUTPUT_TOOL} tool. Prose does not reach the user.")
    return None


def _count(seat: Seat, note: str, reply: Reply) -> int:
    """Counts the turns at which something happened, so that a turn taken up again after a crash counts once."""
    seat.notes.set(note, turns := sorted({*(seat.notes.get(note) or ()), reply.turn}))
    return len(turns)


def _after_cut(call: str | None) -> str:
    if call is None:
        return "Your reply was cut off at the output limit. Go on from exactly where it stopped, and repeat nothing."
    return (
        f"Your reply was cut off at the output limit during a {call} call, so none of its tool calls ran. "
        "Do the work in smaller parts: write a large file as a short first piece, then add to it."
    )
