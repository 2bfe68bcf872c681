"""Rules on the order and content of messages."""

import re
from collections.abc import Iterator

from app.scripted.request import Request, blocks, inner_blocks

_CALL_ID = re.compile(r"[a-zA-Z0-9_-]+")
_ROLE_OF_BLOCK = {"tool_use": "assistant", "server_tool_use": "assistant", "tool_result": "user", "document": "user"}


def no_blank_text(request: Request) -> Iterator[str]:
    messages = request.body["messages"]
    for index, message in enumerate(messages):
        if not blocks(message["content"]) and (message["role"] != "assistant" or index < len(messages) - 1):
            yield f"messages.{index}: content must not be empty"
    texts = [("system", block) for block in request.system] + [(t.where, b) for t, b in request.of_type("text")]
    yield from (f"{where}: text blocks must not be blank" for where, block in texts if not block["text"].strip())


def user_first_and_last(request: Request) -> Iterator[str]:
    first, last = request.turns[0], request.turns[-1]
    if first.role != "user":
        yield "messages.0: the first message must be the user's"
    if last.role == "assistant" and not (request.model.prefill or last.of_type("server_tool_use")):
        yield f"{last.where}: this model takes no prefill, so the last message must be the user's"


def system_messages(request: Request) -> Iterator[str]:
    turns = request.turns
    for index, turn in enumerate(turns):
        if turn.role != "system":
            continue
        if not request.model.system_role:
            yield f"{turn.where}: this model takes no system message"
        if turns[index - 1].role != "user" or any(after.role != "assistant" for after in turns[index + 1 : index + 2]):
            yield f"{turn.where}: a system message must follow the user's, and be last or precede the assistant's"


def calls_have_results(request: Request) -> Iterator[str]:
    pending: list[str] = []
    for turn in request.turns:
        results = turn.of_type("tool_result")
        if sorted(result["tool_use_id"] for result in results) != sorted(pending):
            yield f"{turn.where}: each tool_use needs exactly one tool_result in the next message; expected {pending}"
        if turn.blocks[: len(results)] != results:
            yield f"{turn.where}: tool_result blocks must come first"
        pending = [call["id"] for call in turn.of_type("tool_use")]
    if pending:
        yield "messages: the last tool_use has no tool_result"


def call_ids(request: Request) -> Iterator[str]:
    seen = set()
    for turn, call in request.of_type("tool_use"):
        if call["id"] in seen or not _CALL_ID.fullmatch(call["id"]):
            yield f"{turn.where}: tool_use ids must be unique and match {_CALL_ID.pattern}"
        if not isinstance(call["input"], dict):
            yield f"{turn.where}: tool_use.input must be an object"
        seen.add(call["id"])


def error_results(request: Request) -> Iterator[str]:
    for turn, result in request.of_type("tool_result"):
        if result.get("is_error") and {inner["type"] for inner in inner_blocks(result)} != {"text"}:
            yield f"{turn.where}: an is_error result must be text, and not empty"


def server_calls_have_results(request: Request) -> Iterator[str]:
    last = request.turns[-1]
    only_results = last.role == "user" and last.blocks == last.of_type("tool_result")
    for turn, call in request.open_server_calls:
        if turn is not last and not (only_results and turn is request.turns[-2]):
            yield f"{turn.where}: server_tool_use {call['id']} has no result, so only tool results may follow it"


def blocks_suit_their_role(request: Request) -> Iterator[str]:
    for kind, role in _ROLE_OF_BLOCK.items():
        for turn, _ in request.of_type(kind):
            if turn.role != role:
                yield f"{turn.where}: {kind} blocks belong in {role} messages"
    for turn, block in request.of_type("text"):
        if turn.role == "user" and block.get("citations"):
            yield f"{turn.where}: text in a user message takes no citations"
