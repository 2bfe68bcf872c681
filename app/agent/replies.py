"""What a reply means once its tool calls, if any, are answered: go on, or end in some way."""

import msgspec

from app.agent.seat import Seat
from app.protocol.base import text_of
from app.protocol.frames import Ending, Failure
from app.protocol.log import FINISHED, Reply

MOST_STALLS = 5
"""How many replies in a row may be cut off, paused or discarded."""
MOST_OUTPUT_TRIES = 5
MOST_OUTPUT_REMINDERS = 1
OUTPUT_STEP = "output"

_OUTPUT_TOOL = "StructuredOutput"
_CUT_OFF = ("max_tokens", "model_context_window_exceeded")
_TO_REPEAT = ("pause_turn", "compaction", "schema_enforcement_failed")


def ending_of(seat: Seat, reply: Reply, *, reports_due: bool) -> Ending | None:
    """None where the model is to be asked again. `reports_due` says that background subagents are still at work."""
    reason = reply.message["stop_reason"]
    if reason in FINISHED:
        seat.notes.set("run.stalls", None)
        return _finished(seat, reply, reports_due)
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


def out_of_turns(seat: Seat) -> Ending | None:
    most, reply = (seat.definition or seat.run.options).max_turns, seat.position.reply
    if not (most and reply and seat.position.turn >= most):
        return None
    failure = Failure("max_turns", f"The limit of {most} turns was reached.")
    return Ending(failure, text_of(reply.message["content"]), reply.message["stop_reason"])


def final(seat: Seat, ending: Ending) -> Ending:
    """The run's ending. Where a hook cut it short, success still needs the structured output that was asked for."""
    if ending.terminal_reason and not ending.deferred and seat.run.options.output_format:
        failure = Failure("no_structured_output", f"A hook ended the run before it had its output. {ending.text}")
        ending = _with_output(seat, ending) or Ending(failure)
    return msgspec.structs.replace(ending, turns=seat.position.turn)


def _finished(seat: Seat, reply: Reply, reports_due: bool) -> Ending | None:
    ending = Ending(text=text_of(reply.message["content"]), stop_reason=reply.message["stop_reason"])
    if seat.parent or not seat.run.options.output_format:
        return None if reply.calls else ending
    if answered := _with_output(seat, ending):
        return answered
    if offers := [seat.position.returned[call["id"]] for call in reply.calls if call["name"] == _OUTPUT_TOOL]:
        if _count(seat, "run.output_tries", reply) < MOST_OUTPUT_TRIES:
            return None
        message = f"The model gave no valid output in {MOST_OUTPUT_TRIES} tries. {text_of(offers[-1].content)}"
    elif reply.calls or seat.prompted:
        return None
    elif reports_due:
        return ending
    elif _count(seat, "run.output_reminders", reply) <= MOST_OUTPUT_REMINDERS:
        seat.prompt(f"Give your final answer by calling the {_OUTPUT_TOOL} tool. Prose does not reach the user.")
        return None
    else:
        message = f"The model answered in prose, although it was reminded to call {_OUTPUT_TOOL}."
    return Ending(Failure("max_structured_output_retries", message), stop_reason=ending.stop_reason)


def _with_output(seat: Seat, ending: Ending) -> Ending | None:
    """None unless the latest reply gave a valid structured output."""
    if not seat.did(OUTPUT_STEP):
        return None
    value = seat.position.steps[OUTPUT_STEP]
    return msgspec.structs.replace(ending, text=msgspec.json.encode(value).decode(), structured_output=value)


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
