import json

import pytest

from app.gateway import ModelError, Usage
from tests.gateway import wire
from tests.gateway.wire import message, request

pytestmark = pytest.mark.anyio

DONE = b"data: [DONE]\n\n"
READ = {"type": "tool_use", "id": "call_0", "name": "Read", "input": {"path": "é"}}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}


@pytest.fixture
def gateway(connect, server, monkeypatch):
    monkeypatch.setenv("LOCAL_KEY", "the-local-key")
    server.answer(chat({"content": "Hi"}))
    return connect('[providers.local]\ntype = "openai"\nbase_url = "{url}/v1/"\napi_key_env = "LOCAL_KEY"')


def chat(*deltas, finish="stop", usage=None, end=DONE):
    chunks = [{"choices": [{"delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks += [{"choices": [{"delta": {}, "finish_reason": finish}]}, {"choices": [], "usage": usage}]
    return wire.streamed([*(f"data: {json.dumps(chunk)}\n\n".encode() for chunk in chunks), *filter(None, [end])])


def fragment(arguments, name=None, **fields):
    return {"tool_calls": [{**fields, "function": {"name": name, "arguments": arguments}}]}


def result(content, **fields):
    return {"type": "tool_result", "tool_use_id": "call_0", "content": content, **fields}


async def send(gateway, on_events=None, **changes):
    return await gateway.send(request(gateway, "local/org/smol", **changes), on_events)


async def test_a_history_from_claude_is_translated(gateway, server):
    history = [
        message("user", "Look", {"type": "image", "source": {"type": "url", "url": "http://127.0.0.1/x"}}),
        message("user", "Please"),
        message("assistant", {"type": "thinking", "thinking": "hm", "signature": "s"}, "Reading", READ),
        message("user", result([{"type": "text", "text": "A logo"}, IMAGE]), "A reminder"),
        message("assistant", READ),
        message("user", result("No such file", is_error=True)),
    ]
    await send(gateway, messages=history, effort="max", api_key="a-tenants-key", betas=["b"])
    [seen] = server.seen
    calls = [{"id": "call_0", "type": "function", "function": {"name": "Read", "arguments": '{"path":"é"}'}}]
    left_out = "[A block of type image was left out, because this model cannot take it.]"
    assert (seen.target, seen.headers["authorization"]) == ("/v1/chat/completions", "Bearer the-local-key")
    assert seen.json == {
        "model": "org/smol",
        "max_tokens": 8000,
        "stream": True,
        "stream_options": {"include_usage": True},
        "reasoning_effort": "high",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": f"Look\n{left_out}\nPlease"},
            {"role": "assistant", "content": "Reading", "tool_calls": calls},
            {"role": "tool", "tool_call_id": "call_0", "content": "A logo\n[The images follow in the next message.]"},
            {
                "role": "user",
                "content": [
                    {"type": "text", "text": "From the result of call_0:"},
                    {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
                    {"type": "text", "text": "A reminder"},
                ],
            },
            {"role": "assistant", "content": "", "tool_calls": calls},
            {"role": "tool", "tool_call_id": "call_0", "content": "Error: No such file"},
        ],
    }


async def test_a_deferred_tool_is_offered_once_a_result_refers_to_it(gateway, server):
    tools = [{"name": name, "input_schema": {"type": "object"}, "defer_loading": name != "a"} for name in "abc"]
    found = [message("assistant", READ), message("user", result([{"type": "tool_reference", "tool_name": "c"}]))]
    for later in ([], found):
        await send(gateway, tools=json.dumps(tools).encode(), messages=[message("user", "Go"), *later])
    assert [[tool["function"]["name"] for tool in seen.json["tools"]] for seen in server.seen] == [["a"], ["a", "c"]]


async def test_the_stream_becomes_messages_events_and_a_reply_that_claude_takes(gateway, server):
    usage = {"prompt_tokens": 100, "completion_tokens": 9, "prompt_tokens_details": {"cached_tokens": 60}}
    deltas = {"reasoning_content": "hm"}, {"content": "Hi"}, fragment("{}", "Read", index=0, id="call_0")
    server.answer(chat(*deltas, usage=usage))
    relayed = []
    completion = await send(gateway, relayed.extend, messages=[message("assistant", READ), message("user", result(""))])
    block = ["content_block_start", "content_block_delta", "content_block_stop"]
    assert [event["type"] for event in relayed] == ["message_start", *block * 3, "message_delta", "message_stop"]
    assert relayed[2]["delta"] == {"type": "thinking_delta", "thinking": "hm"}
    said, called = completion.message["content"]
    assert (said["text"], called["input"], completion.message["stop_reason"]) == ("Hi", {}, "tool_use")
    assert called["id"] != "call_0"
    assert completion.usage == Usage(40, 9, 60)


@pytest.mark.parametrize(
    "deltas",
    [
        [
            fragment('{"n"', "A", index=0, id="x"),
            fragment('{"n"', "A", index=1, id="y"),
            fragment(":1}", index=0),
            fragment(":2}", index=1),
        ],
        [fragment('{"n":1}', "A", index=0, id="x"), fragment('{"n":2}', "A", index=0, id="y")],
        [fragment('{"n"', "A"), fragment(":1}", "A"), fragment({"n": 2}, "A")],
    ],
    ids=["interleaved", "one index", "no index or id"],
)
async def test_calls_are_told_apart_however_the_server_labels_them(gateway, server, deltas):
    server.answer(chat(*deltas, finish="tool_calls"))
    content = (await send(gateway)).message["content"]
    assert [(block["name"], block["input"]) for block in content] == [("A", {"n": 1}), ("A", {"n": 2})]
    assert len({block["id"] for block in content}) == 2


@pytest.mark.parametrize("finish", ["length", "tool_calls"])
async def test_a_call_cut_by_the_limit_is_dropped_whatever_the_server_calls_it(gateway, server, finish):
    server.answer(chat(fragment('{"a": "b', "Write", index=0), finish=finish, usage={"completion_tokens": 8000}))
    completion = await send(gateway)
    assert (completion.message["stop_reason"], completion.cut_call) == ("max_tokens", "Write")


async def test_a_server_without_usage_or_done_gets_an_estimate(gateway, server):
    server.answer(chat({"content": "x" * 300}, end=None))
    assert (await send(gateway)).usage == Usage(len(server.seen[0].body) // 3, 100)


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (chat({"content": "Hi"}, finish=None), "connection"),
        (chat({"content": 5}), "server"),
        (wire.streamed([b'data: {"error": {"code": 400, "message": "exceeds the context size"}}\n\n']), "too_long"),
        (wire.plain(401, {"error": {"message": "Incorrect key: the-lo***"}}), "auth"),
    ],
)
async def test_failures_are_classified(gateway, server, answer, kind):
    server.answer(answer)
    with pytest.raises(ModelError) as raised:
        await send(gateway)
    assert raised.value.kind == kind
    assert "the-lo" not in str(raised.value)
