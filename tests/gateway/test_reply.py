import copy
import json
import re

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from app.gateway import ModelError, Usage
from app.gateway.reply import Reply
from app.gateway.sse import MessagesDecoder
from tests.gateway.wire import call, events, message, sse, text, thought

HI = {"type": "text", "text": "Hi"}
SEARCH = call('{"query": "q"}', id="srvtoolu_1", name="web_search", type="server_tool_use")
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}, []
CITED = text("Hé ", "😀")[0], [*text("Hé ", "😀")[1], {"type": "citations_delta", "citation": {"url": "u"}}]
RICH = events(thought("hm"), SEARCH, FOUND, CITED, call('{"a"', ": [1]}"), stop="tool_use")

fuzz = settings(derandomize=True, deadline=None, max_examples=250, suppress_health_check=list(HealthCheck))


def read(*reads, history=()):
    reply, decoder, relayed = Reply(history), MessagesDecoder(), []
    for data in [*filter(None, reads), b""]:
        relayed += reply.add(decoder.feed(data))
    return reply.completion(), relayed


def complete(*blocks, history=(), **ending):
    return read(*sse(events(*blocks, **ending)), history=history)[0]


def test_every_kind_of_block_is_assembled_and_the_events_stay_as_they_came():
    completion, relayed = read(*sse(RICH))
    assert relayed == RICH
    assert completion.message["content"] == [
        {"type": "thinking", "thinking": "hm", "signature": "signed"},
        SEARCH[0] | {"input": {"query": "q"}},
        FOUND[0],
        {"type": "text", "text": "Hé 😀", "citations": [{"url": "u"}]},
        call()[0] | {"input": {"a": [1]}},
    ]


def test_unknown_events_are_passed_over_and_unknown_blocks_kept():
    stream = events(({"type": "novel", "n": 1}, [{"type": "novel_delta"}]))
    assert read(*sse([{"type": "news"}, *stream]))[0].message["content"] == [{"type": "novel", "n": 1}]


@pytest.mark.parametrize(("count", "expected"), [(32, ["ab"] * 32), (33, ["ab" * 33])])
def test_only_a_long_run_of_deltas_is_joined(count, expected):
    _, relayed = read(b"".join(sse(events(text(*["ab"] * count)))))
    assert [event["delta"]["text"] for event in relayed if event["type"] == "content_block_delta"] == expected


def test_later_counts_replace_earlier_ones():
    written = {"ephemeral_5m_input_tokens": 10, "ephemeral_1h_input_tokens": 30}
    first = {"input_tokens": 5, "output_tokens": 1, "cache_read_input_tokens": 7, "cache_creation": written}
    last = {"input_tokens": 6, "output_tokens": 9, "cache_read_input_tokens": None}
    usage = complete(usage=first, final_usage=last | {"server_tool_use": {"web_search_requests": 2}}).usage
    assert (usage, usage.prompt_tokens) == (Usage(6, 9, 7, 40, 30, 2), 53)


@pytest.mark.parametrize(
    ("blocks", "stop", "content"),
    [
        ([text(" \n"), text("Hi"), text()], "end_turn", [HI]),
        ([thought("unsigned", ""), text("Hi")], "end_turn", [HI]),
        ([text("Hi"), thought("last"), ({"type": "redacted_thinking", "data": "x"}, [])], "max_tokens", [HI]),
        ([thought("before a cut call"), call('{"a')], "max_tokens", []),
        ([text("Hi"), call("{}")], "end_turn", [HI]),
        ([text("Hi"), SEARCH], "max_tokens", [HI]),
        ([SEARCH], "pause_turn", [SEARCH[0] | {"input": {"query": "q"}}]),
        ([text("Hi"), call("{}")], "refusal", []),
        ([text("Hi")], "schema_enforcement_failed", []),
        ([text("a\ud83d\0")], "end_turn", [{"type": "text", "text": "a\ufffd\0"}]),
    ],
)
def test_what_would_be_refused_on_replay_is_not_kept(blocks, stop, content):
    assert complete(*blocks, stop=stop).message["content"] == content


def test_a_refusal_keeps_its_details():
    assert complete(stop="refusal", stop_details={"category": "x"}).message["stop_details"] == {"category": "x"}


@pytest.mark.parametrize("stop", ["max_tokens", "model_context_window_exceeded"])
def test_the_output_limit_drops_every_call_and_names_the_last(stop):
    completion = complete(call("{}"), call('{"content": "ha', name="Write"), stop=stop)
    assert (completion.message["content"], completion.cut_call) == ([], "Write")


def test_tool_use_without_a_call_ends_the_turn():
    assert complete(text("Hi"), stop="tool_use").message["stop_reason"] == "end_turn"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [("", {}), ('{"a": "\\ud83d", "b": 1.5}', {"a": "\ufffd", "b": 1.5})]
    + [(bad, {"INVALID_JSON": bad[:2000]}) for bad in ("[1]", '{"a', '{"a": NaN}', '{"a": 1e999}', "null")]
    + [(deep, {"INVALID_JSON": deep[:2000]}) for deep in ('{"a":' * n + "1" + "}" * n for n in (101, 50_000))],
    ids=lambda value: str(value)[:12],
)
def test_a_calls_input_is_always_an_object(arguments, expected):
    assert complete(call(arguments), stop="tool_use").message["content"][0]["input"] == expected


def test_call_ids_are_well_formed_and_new_and_viewers_see_the_same():
    given_ids = ["fresh", "fresh", "call_0", "a b", None]
    stream = events(*(call(id=id, name="my tool") for id in given_ids), stop="tool_use")
    completion, relayed = read(*sse(stream), history=[message("assistant", call(id="call_0")[0])])
    ids = [block["id"] for block in completion.message["content"]]
    assert ids[0] == "fresh"
    assert len({id for id in ids[1:] if re.fullmatch(r"toolu_\w{24}", id)}) == 4
    assert [event["content_block"]["id"] for event in relayed if "content_block" in event] == ids
    assert completion.message["content"][0]["name"] == "my_tool"


@fuzz
@given(st.lists(st.integers(0, 2500), max_size=12), st.sampled_from(["\n", "\r\n"]), st.sampled_from([None, 1]))
def test_framing_and_the_places_where_reads_end_make_no_difference(cuts, newline, indent):
    bodies = (json.dumps(event, ensure_ascii=False, indent=indent).replace("\n", "\ndata:") for event in RICH)
    stream = "".join(f": data: a comment\n\ndata:{body}\nid: 1\n\n" for body in bodies)[:-1]
    data, edges = stream.replace("\n", newline).encode(), [0, *sorted(cuts), None]
    assert read(*(data[edges[n] : edges[n + 1]] for n in range(len(cuts) + 1))) == read(*sse(RICH))


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@fuzz
@given(st.randoms(use_true_random=False))
def test_a_damaged_stream_is_refused_or_gives_a_reply_that_can_be_replayed(random):
    stream = copy.deepcopy(RICH)
    for _ in range(random.randint(1, 3)):
        holder, key = random.choice(list(places(stream)))
        junk = [None, -1, 3, 1.5, True, "", " ", "\ud800", "text", "tool_use", [], {}, random.choice(RICH)]
        holder[key] = copy.deepcopy(random.choice(junk))
    try:
        completion, relayed = read(*(f"data: {json.dumps(event)}\n\n".encode() for event in stream))
    except (ModelError, *Reply.WRONG_SHAPE):
        return
    msgspec.json.encode([completion.message, relayed])
    content = completion.message["content"]
    calls = [block for block in content if block["type"] == "tool_use"]
    assert bool(calls) == (completion.message["stop_reason"] == "tool_use")
    assert all(isinstance(block["input"], dict) and re.fullmatch(r"[\w-]+", block["id"]) for block in calls)
    assert all(block["text"].strip() for block in content if block["type"] == "text")
    assert not content or content[-1]["type"] != "thinking"
