"""Beats as AG-UI 1.0 events."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from msgspec.json import encode

from app.api.frontends import beats
from app.api.frontends.beats import Approval, Beat, Passage, Subagent, ToolCall
from app.api.frontends.inputs import Verdict
from app.protocol.base import Json, text_block, text_of
from app.protocol.log import MAIN, Returned

_ROLES = {"text": "assistant", "thinking": "reasoning"}
_PREFIXES = {"text": "TEXT_MESSAGE", "thinking": "REASONING_MESSAGE"}
_VERDICT_SCHEMA = Verdict.model_json_schema()


class AgUiEvents:
    """AG-UI takes text back only by a snapshot of every message, so this keeps the list that the client holds."""

    subagent_deltas = True

    def __init__(self, run_id: str, session_id: str, client_ids: Json, client_messages: list[Json]) -> None:
        self._metadata = {"runId": run_id, "sessionId": session_id}
        self._client_ids = client_ids
        self._earlier = [message for message in client_messages if not message["id"].startswith(run_id)]
        self._held = [message for message in client_messages if message["id"].startswith(run_id)]
        self._messages: dict[str, Json] = {}
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._subagents: dict[str, Subagent] = {}

    def opening(self) -> Iterator[Json]:
        yield _event("RUN_STARTED", **self._client_ids, protocolVersion="1.0", metadata=self._metadata)
        # A client whose connection broke holds part of what it is about to be sent.
        if stale := [message for message in self._held if message["id"] not in self._messages]:
            yield self._snapshot([message | {"content": ""} for message in stale if message["role"] == "reasoning"])
        yield from map(_subagent_started, self._subagents.values())

    def cut_off(self, message: str) -> Json:
        return _event("RUN_ERROR", message=message, code="stream_closed")

    def translate(self, beat: Beat) -> Iterator[Json]:
        match beat:
            case beats.Opened(passage):
                self._keep(_id_of(passage), passage.agent, _ROLES[passage.kind])
                if passage.kind == "thinking":
                    yield _event("REASONING_START", passage.agent, messageId=_id_of(passage))
                yield _passage_event(passage, "START", role=_ROLES[passage.kind])
            case beats.Wrote(passage, text):
                self._texts[_id_of(passage)].append(text)
                yield _passage_event(passage, "CONTENT", delta=text)
            case beats.Shut(passage):
                yield _passage_event(passage, "END")
                if passage.kind == "thinking":
                    yield _event("REASONING_END", passage.agent, messageId=_id_of(passage))
            case beats.Discarded(agent, reply_id):
                self._messages.pop(reply_id, None)
                self._texts.pop(reply_id, None)
                # The client keeps reasoning that a snapshot leaves out, so that is emptied instead.
                self._texts[_id_of(Passage(agent, reply_id, "thinking"))].clear()
                yield self._snapshot([])
            case beats.Replied(_, calls):
                for call in calls:
                    yield from self._call(call)
            case beats.Finished(call, result):
                yield self._result(call, result)
            case beats.Delegated(subagent):
                self._subagents[subagent.call.id] = subagent
                yield _subagent_started(subagent)
            case beats.Reported(subagent, status, summary):
                del self._subagents[subagent.call.id]
                if status == "completed":
                    yield _event("SUBAGENT_FINISHED", subagent.call.id, result=summary, outcome={"type": "success"})
                else:
                    yield _event("SUBAGENT_ERROR", subagent.call.id, message=summary, code=status)
            case beats.Noticed(notice):
                yield _event("CUSTOM", name="runyard.notice", value=notice)
            case beats.Paused(approvals):
                yield from self._pause(approvals)
            case beats.Ended():
                yield self._end(beat)

    def _keep(self, message_id: str, agent: str, role: str, **fields: Any) -> Json:
        return self._messages.setdefault(message_id, {"id": message_id, "role": role, **fields} | _owner(agent))

    def _snapshot(self, emptied: list[Json]) -> Json:
        ours = [
            message | {"content": "".join(self._texts[name])} if name in self._texts else message
            for name, message in self._messages.items()
        ]
        return _event("MESSAGES_SNAPSHOT", messages=[*self._earlier, *ours, *emptied])

    def _call(self, call: ToolCall) -> Iterator[Json]:
        arguments = encode(call.input).decode()
        kept = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}
        self._keep(call.reply_id, call.agent, "assistant").setdefault("toolCalls", []).append(kept)
        names = {"toolCallName": call.name, "parentMessageId": call.reply_id}
        yield _event("TOOL_CALL_START", call.agent, toolCallId=call.id, **names)
        yield _event("TOOL_CALL_ARGS", call.agent, toolCallId=call.id, delta=arguments)
        yield _event("TOOL_CALL_END", call.agent, toolCallId=call.id)

    def _result(self, call: ToolCall, result: Returned) -> Json:
        message_id = f"{call.reply_id}-{call.id}"
        fields = {"toolCallId": call.id, "content": _content(result.content), "metadata": {"outcome": result.outcome}}
        self._keep(message_id, call.agent, "tool", **fields)
        return _event("TOOL_CALL_RESULT", call.agent, messageId=message_id, role="tool", **fields)

    def _pause(self, approvals: dict[str, Approval]) -> Iterator[Json]:
        for agent in reversed(self._subagents):
            own = [name for name, approval in approvals.items() if approval.call.agent == agent]
            yield _event("SUBAGENT_FINISHED", agent, outcome={"type": "suspended", "interruptIds": own})
        outcome = {"type": "interrupt", "interrupts": [_interrupt(*each) for each in approvals.items()]}
        yield _event("RUN_FINISHED", **self._client_ids, outcome=outcome, metadata=self._metadata)

    def _end(self, ended: beats.Ended) -> Json:
        result = ended.result
        usage = [_usage(*each) for each in result["modelUsage"].items()]
        common = {"usage": usage, "metadata": self._metadata | {"costUsd": result["total_cost_usd"]}}
        if ended.status == "cancelled":
            return _event("RUN_FINISHED", **self._client_ids, outcome={"type": "cancelled"}, **common)
        if ended.error:
            return _event("RUN_ERROR", message=ended.error["message"], code=ended.error["code"], **common)
        answer = result.get("structured_output", result["result"])
        return _event("RUN_FINISHED", **self._client_ids, outcome={"type": "success"}, result=answer, **common)


def _event(kind: str, agent: str = MAIN, /, **fields: Any) -> Json:
    return {"type": kind, **fields} | _owner(agent)


def _owner(agent: str) -> Json:
    """The protocol wants an absent field, never a null."""
    return {"subagentRunId": agent} if agent else {}


def _id_of(passage: Passage) -> str:
    return passage.reply_id if passage.kind == "text" else f"{passage.reply_id}-thinking"


def _passage_event(passage: Passage, stage: str, **fields: Any) -> Json:
    return _event(f"{_PREFIXES[passage.kind]}_{stage}", passage.agent, messageId=_id_of(passage), **fields)


def _subagent_started(subagent: Subagent) -> Json:
    call = subagent.call
    parents = {"parentToolCallId": call.id, "parentMessageId": call.reply_id}
    parents |= {"parentSubagentRunId": call.agent} if call.agent else {}
    return _event("SUBAGENT_STARTED", call.id, name=subagent.name, description=subagent.description, **parents)


def _interrupt(name: str, approval: Approval) -> Json:
    call = approval.call
    return _owner(call.agent) | {
        "id": name,
        "reason": "tool_call",
        "message": "The agent has questions." if call.name == "AskUserQuestion" else f"Allow {call.name}?",
        "toolCallId": call.id,
        "responseSchema": _VERDICT_SCHEMA,
        "expiresAt": approval.expires_at,
        "metadata": {"requestId": approval.request_id, "toolName": call.name, "input": call.input},
    }


def _content(content: str | list[Json]) -> str | list[Json]:
    if isinstance(content, str) or not any("source" in block for block in content):
        return text_of(content)
    return [_part(block) for block in content if "source" in block or block["type"] == "text"]


def _part(block: Json) -> Json:
    match block:
        case {"source": {"type": "base64", "data": data, "media_type": media_type}}:
            return {"type": block["type"], "source": {"type": "data", "value": data, "mimeType": media_type}}
        case {"source": {"data": text}}:
            return text_block(text)
    return text_block(block["text"])


def _usage(model: str, used: Json) -> Json:
    """AG-UI counts cached tokens as a part of the input, where the Messages API counts them beside it."""
    read, written = used["cacheReadInputTokens"], used["cacheCreationInputTokens"]
    given, made = used["inputTokens"] + read + written, used["outputTokens"]
    totals = {"model": model, "inputTokens": given, "outputTokens": made, "totalTokens": given + made}
    return totals | {"cachedInputTokens": read, "cacheWriteInputTokens": written}
