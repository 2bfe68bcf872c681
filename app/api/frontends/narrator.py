"""Turns one run's log entries and deltas into beats. What is not named here never reaches a frontend."""

from collections.abc import Iterator
from dataclasses import replace

from app.api.frontends import beats
from app.api.frontends.beats import Approval, Beat, Subagent, ToolCall
from app.api.frontends.drafts import Draft
from app.api.frontends.places import Place
from app.protocol.base import Json
from app.protocol.log import (
    ENDED,
    MAIN,
    Asked,
    Closed,
    Compacted,
    Decided,
    Entry,
    Moved,
    Notice,
    Reply,
    Result,
    Returned,
)
from app.store.feed import Deltas


class Narrator:
    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._drafts: dict[str, Draft] = {}
        self._calls: dict[str, ToolCall] = {}
        self._approvals: dict[str, Approval] = {}
        self._subagents: dict[str, Subagent] = {}
        self._result: Json = {}
        self._status = "queued"

    @property
    def ended(self) -> bool:
        return self._status in ENDED

    @property
    def needs_approval(self) -> bool:
        """A run that waits only for a hook or a tool is none of the frontend's business."""
        return self._status == "waiting" and bool(self._approvals)

    def pause(self, seq: int) -> Iterator[Beat]:
        yield from self._discard_drafts()
        yield beats.Paused({str(Place(self._run_id, seq, name)): each for name, each in self._approvals.items()})

    def hear(self, deltas: Deltas) -> Iterator[Beat]:
        agent = deltas.agent
        for event in deltas.events:
            match event:
                case {"type": "message_start"}:
                    if earlier := self._drafts.get(agent):
                        yield from earlier.discard()
                    self._drafts[agent] = Draft(agent, self._reply_id(agent, deltas.turn))
                case {"delta": {"type": "text_delta", "text": str(text)}} if agent in self._drafts:
                    yield from self._drafts[agent].write("text", text)
                case {"delta": {"type": "thinking_delta", "thinking": str(text)}} if agent in self._drafts:
                    yield from self._drafts[agent].write("thinking", text)

    def read(self, entry: Entry) -> Iterator[Beat]:
        match entry:
            case Reply():
                yield from self._reply(entry)
            case Asked(request={"kind": "permission"}):
                self._ask(entry.request)
            case Closed() if entry.request_id in self._approvals:
                yield self._close(entry.request_id, entry.reason, entry.answer)
            case Decided(decision="allow") if entry.call_id in self._calls:
                yield beats.Began(self._calls[entry.call_id])
            case Returned() if entry.call_id in self._calls:
                # A run that ends logs its calls' results before it withdraws their requests.
                for approval in [each for each in self._approvals.values() if each.call.id == entry.call_id]:
                    yield self._close(approval.request_id, "withdrawn", None)
                yield beats.Finished(self._calls[entry.call_id], entry)
            case Notice():
                yield from self._notice(entry)
            case Compacted() if entry.agent == MAIN:
                yield beats.Noticed({"subtype": "compact_boundary"})
            case Result():
                self._result = entry.message
            case Moved():
                self._status = entry.status
                if self.ended:
                    yield from self._stop(MAIN)
                    yield beats.Ended(entry.status, self._result, entry.error)

    def _reply_id(self, agent: str, turn: int) -> str:
        """The same in every replay, so that a client can tell what it has already."""
        return "-".join(filter(None, (self._run_id, agent, str(turn))))

    def _reply(self, reply: Reply) -> Iterator[Beat]:
        agent, reply_id = reply.agent, self._reply_id(reply.agent, reply.turn)
        yield from self._drafts.pop(agent, Draft(agent, reply_id)).complete(reply.message["content"])
        calls = [ToolCall(agent, reply_id, call["id"], call["name"], call["input"]) for call in reply.calls]
        self._calls |= {call.id: call for call in calls}
        yield beats.Replied(agent, calls)

    def _ask(self, request: Json) -> None:
        # A call that an earlier run deferred has no reply in this one.
        deferred = ToolCall(MAIN, "", request["tool_use_id"], request["tool_name"], {})
        call = replace(self._calls.setdefault(deferred.id, deferred), input=request["input"])
        self._approvals[request["id"]] = Approval(request["id"], call, request["expires_at"])

    def _close(self, request_id: str, reason: str, answer: Json | None) -> Beat:
        answer = answer or {"behavior": "deny", "message": f"The request is {reason}."}
        return beats.Answered(self._approvals.pop(request_id), answer["behavior"] == "allow", answer.get("message", ""))

    def _notice(self, notice: Notice) -> Iterator[Beat]:
        match notice.subtype, notice.fields:
            case "task_started", {"task_id": str(agent)} if agent in self._calls and agent not in self._subagents:
                self._subagents[agent] = Subagent(self._calls[agent])
                yield beats.Delegated(self._subagents[agent])
            case "task_notification", {"task_id": str(agent), "status": str(status), "summary": str(summary)}:
                if subagent := self._subagents.pop(agent, None):
                    yield from self._stop(agent)
                    yield beats.Reported(subagent, status, summary)
            case "api_retry" | "recovered", fields:
                yield from self._discard_drafts()
                yield beats.Noticed(fields | {"subtype": notice.subtype})
            case "hook_message", {"message": message}:
                yield beats.Noticed({"subtype": notice.subtype, "message": message})

    def _discard_drafts(self) -> Iterator[Beat]:
        while self._drafts:
            yield from self._drafts.popitem()[1].discard()

    def _stop(self, agent: str) -> Iterator[Beat]:
        """Closes what an agent that has ended left open, its own subagents too."""
        if draft := self._drafts.pop(agent, None):
            yield from draft.shut()
        for child in [each for each in self._subagents.values() if each.call.agent == agent]:
            del self._subagents[child.call.id]
            yield from self._stop(child.call.id)
            yield beats.Reported(child, "stopped", "The agent that started it has ended.")
