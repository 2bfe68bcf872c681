import json
from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st

from app.protocol.base import text_block
from app.protocol.log import MAIN, Compacted, Context, Reply, Returned, Said, ThinkingDropped
from app.protocol.sizes import MOST_MEDIA_BYTES
from app.runner.supervising.history import History, abridged
from app.scripted.rules import rejection
from tests.agent.test_media import block, image

IMAGE = block("image", image())
GO = Said(MAIN, [text_block("Go.")])
MOVES = [
    "say",
    "images",
    "answer",
    "empty",
    "calls",
    "return",
    "fail",
    "refer",
    "pause",
    "compact",
    "keep",
    "tools",
    "drop",
]


def context(*names):
    return Context(MAIN, "Be brief.", [{"name": name, "input_schema": {"type": "object"}} for name in names])


def reply(content, stop_reason="end_turn"):
    return Reply(MAIN, 1, {"content": content, "stop_reason": stop_reason, "usage": {"input_tokens": 9}}, 200_000)


def log_of(moves):
    """Entries in an order that a run, with its crashes and cancels, could have written."""
    yield from (context("Read", "Late"), GO)
    ids, open_calls, called, due, late = count(), [], False, True, True
    for move in moves:
        if move in ("say", "images"):
            yield GO if move == "say" else Said(MAIN, [IMAGE] * 60)
            due = True
        elif move in ("answer", "calls", "pause", "empty") and due:
            if move == "empty":
                yield reply([], "refusal")
                continue
            open_calls = [f"call_{next(ids)}" for _ in range(3 * (move == "calls"))]
            content = [{"type": "tool_use", "id": each, "name": "Read", "input": {}} for each in open_calls]
            if move == "pause":
                content = [{"type": "server_tool_use", "id": f"srv_{next(ids)}", "name": "web_search", "input": {}}]
            yield reply(content or [text_block("Done.")], "pause_turn" if move == "pause" else "end_turn")
            due = called = move == "calls"
        elif move in ("return", "fail", "refer") and open_calls:
            reference = [{"type": "tool_reference", "tool_name": "Late" if late else "Read"}]
            content = {"return": [text_block("Here."), *[IMAGE] * 30], "fail": "No.", "refer": reference}[move]
            yield Returned(MAIN, open_calls.pop(), content, "failed" if move == "fail" else "succeeded")
        elif move in ("compact", "keep"):
            called, due = called and move == "keep", True
            yield Compacted(MAIN, "So far.", "auto", 9, 1, keep_round=called)
        elif move == "tools":
            yield context("Read", *["Late"] * (late := not late))
        elif move == "drop":
            yield ThinkingDropped(MAIN)


def fault(history, messages):
    body = {"model": "claude-haiku-4-5", "max_tokens": 9, "tools": json.loads(history.tools)}
    return rejection(body | {"messages": [json.loads(message) for message in messages]}, {})


def folded(entries):
    history = History()
    for entry in entries:
        history.apply(entry)
    return history


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(MOVES), min_size=8, max_size=20))
def test_any_prefix_of_a_log_and_a_prompt_make_a_valid_request(moves):
    entries = list(log_of(moves))
    for end in range(1, len(entries) + 1):
        history = folded([*entries[:end], GO])
        assert fault(history, history.messages()) is None
        assert fault(history, abridged(history.messages(), 1 + end % 5)) is None


def test_large_media_give_way_oldest_first_and_seldom():
    def picture(number):
        return Said(MAIN, [block("image", bytes([number]) * 1_500_000)])

    history, rewrites = folded([context("Read")]), 0
    for number in range(30):
        before = history.messages()
        history.apply(picture(number))
        history.apply(reply([text_block("Seen.")]))
        after = history.messages()
        rewrites += after[: len(before)] != before
        assert sum(map(len, after)) < MOST_MEDIA_BYTES + 20_000 and len(after[-2]) > 2_000_000
    assert 0 < rewrites <= 6
