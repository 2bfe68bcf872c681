"""Beats as the chunks of the AI SDK's UI message stream. A run is one assistant message, and a reply one step."""

from collections.abc import Iterator
from typing import Any

from app.api.frontends import beats
from app.api.frontends.beats import Approval, Beat, Passage, Subagent, ToolCall
from app.api.frontends.places import Place
from app.protocol.base import Json, text_of
from app.protocol.log import MAIN, Returned

_PREFIXES = {"text": "text", "thinking": "reasoning"}
_FINISH_REASONS = {"max_tokens": "length", "refusal": "content-filter", "tool_deferred": "tool-calls"}


class AiSdkChunks:
    """A call appears once it starts or needs approval, and not with its reply.

    The client sends its approvals only when every call in the last step is settled. So those that wait for one get
    a step of their own, apart from the calls behind them in line and from the Agent call that they belong to.
    """

    subagent_deltas = False

    def __init__(self, run_id: str, session_id: str) -> None:
        self._run_id, self._metadata = run_id, {"runId": run_id, "sessionId": session_id}
        self._in_step = self._drafting = False
        self._held: list[Json] = []
        self._shown: set[str] = set()
        self._refused: set[str] = set()
        self._approval_ids: dict[str, str] = {}

    def opening(self) -> Iterator[Json]:
        yield _chunk("start", messageId=self._run_id, messageMetadata=self._metadata)

    def cut_off(self, message: str) -> Json:
        return _chunk("error", errorText=message)

    def translate(self, beat: Beat) -> Iterator[Json]:
        match beat:
            case beats.Opened(Passage(agent="") as passage):
                yield from self._draft()
                yield _passage_chunk(passage, "start")
            case beats.Wrote(Passage(agent="") as passage, text):
                yield _passage_chunk(passage, "delta", delta=text)
            case beats.Shut(Passage(agent="") as passage):
                yield _passage_chunk(passage, "end")
            case beats.Discarded(agent=""):
                yield _chunk("reset-step")
                yield from self._release()
            case beats.Replied(agent=""):
                yield from self._draft()
                yield from self._release()
            case beats.Noticed(notice):
                yield _chunk("data-notice", data=notice, transient=True)
            case beats.Paused(approvals):
                yield from self._pause(approvals)
            case beats.Ended():
                yield from self._release()
                yield from self._end(beat)
            case _ if self._drafting:
                # `reset-step` would take a background subagent's parts away with the draft.
                self._held += self._work(beat)
            case _:
                yield from self._work(beat)

    def _work(self, beat: Beat) -> Iterator[Json]:
        match beat:
            case beats.Wrote(Passage(agent, _, "text"), text):
                yield _chunk("data-subagent-text", data={"subagent": agent, "text": text})
            case beats.Delegated(subagent):
                yield _subagent_chunk(subagent, status="running")
            case beats.Reported(subagent, status, summary):
                yield _subagent_chunk(subagent, status=status, summary=summary)
            case beats.Answered(approval, approved, reason):
                if approval.call.id not in self._approval_ids:
                    yield from self._ask(str(Place(self._run_id, 0, approval.request_id)), approval)
                if not approved:
                    self._refused.add(approval.call.id)
                answer = {"approved": approved} | ({"reason": reason} if reason else {})
                yield _chunk("tool-approval-response", approvalId=self._approval_ids[approval.call.id], **answer)
            case beats.Began(call):
                yield from self._show(call)
            case beats.Finished(call, result):
                yield from self._show(call)
                yield self._output(call, result)

    def _draft(self) -> Iterator[Json]:
        if not self._drafting:
            self._drafting = True
            yield from self._finish_step()
            self._in_step = True
            yield _chunk("start-step")

    def _release(self) -> list[Json]:
        held, self._held, self._drafting = self._held, [], False
        return held

    def _finish_step(self) -> Iterator[Json]:
        if self._in_step:
            self._in_step = False
            yield _chunk("finish-step")

    def _show(self, call: ToolCall) -> Iterator[Json]:
        if call.id not in self._shown:
            self._shown.add(call.id)
            owner = {} if call.agent == MAIN else {"toolMetadata": {"subagent": call.agent}}
            yield _tool_chunk("tool-input-available", call, toolName=call.name, input=call.input, **owner)

    def _ask(self, name: str, approval: Approval) -> Iterator[Json]:
        self._approval_ids[approval.call.id] = name
        yield from self._show(approval.call)
        yield _chunk("tool-approval-request", approvalId=name, toolCallId=approval.call.id)

    def _output(self, call: ToolCall, result: Returned) -> Json:
        if call.id in self._refused:
            return _chunk("tool-output-denied", toolCallId=call.id)
        text = text_of(result.content)
        if result.outcome != "succeeded":
            return _tool_chunk("tool-output-error", call, errorText=text)
        plain = isinstance(result.content, str) or all(block["type"] == "text" for block in result.content)
        return _tool_chunk("tool-output-available", call, output=text if plain else result.content)

    def _pause(self, approvals: dict[str, Approval]) -> Iterator[Json]:
        yield from self._finish_step()
        yield _chunk("start-step")
        for name, approval in approvals.items():
            yield from self._ask(name, approval)
        yield _chunk("finish-step")
        yield _chunk("finish", finishReason="tool-calls", messageMetadata={"status": "waiting"})

    def _end(self, ended: beats.Ended) -> Iterator[Json]:
        result = ended.result
        if "structured_output" in result:
            yield _chunk("data-output", data=result["structured_output"])
        yield from self._finish_step()
        metadata = {"status": ended.status, "costUsd": result["total_cost_usd"], "usage": result["usage"]}
        # Before the last chunk, since the client reads nothing after an error.
        yield _chunk("message-metadata", messageMetadata=metadata | ({"error": ended.error} if ended.error else {}))
        if ended.status == "cancelled":
            yield _chunk("abort", reason="The run was cancelled.")
        elif ended.error:
            yield _chunk("error", errorText=ended.error["message"])
        else:
            yield _chunk("finish", finishReason=_FINISH_REASONS.get(result["stop_reason"], "stop"))


def _chunk(kind: str, /, **fields: Any) -> Json:
    return {"type": kind, **fields}


def _passage_chunk(passage: Passage, stage: str, **fields: Any) -> Json:
    return _chunk(f"{_PREFIXES[passage.kind]}-{stage}", id=passage.reply_id, **fields)


def _tool_chunk(kind: str, call: ToolCall, **fields: Any) -> Json:
    """The client has no types for our tools (`dynamic`), and must not try to run them (`providerExecuted`)."""
    return _chunk(kind, toolCallId=call.id, dynamic=True, providerExecuted=True, **fields)


def _subagent_chunk(subagent: Subagent, **state: str) -> Json:
    data = {"name": subagent.name, "description": subagent.description, **state}
    return _chunk("data-subagent", id=subagent.call.id, data=data)
