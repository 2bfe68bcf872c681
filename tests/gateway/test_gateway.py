import asyncio
import socket
import subprocess
import sys

import pytest

from app.gateway import ModelError, Usage
from app.protocol.options import Thinking
from tests.gateway import wire
from tests.gateway.wire import CLOSE, HANG, HELLO, chunks, events, head, message, request, sse, streamed, text

pytestmark = pytest.mark.anyio

MARK = {"type": "ephemeral"}
OPENING = head() + chunks(sse(events(text("Hi"))[:3]))


async def failure(gateway, model=None, **changes):
    with pytest.raises(ModelError) as raised:
        await gateway.send(request(gateway, model, **changes))
    return raised.value


async def test_a_request_goes_out_whole_and_its_reply_comes_back(gateway, server):
    tools = b'[{"name":"Read","input_schema":{"type":"object"}}]'
    thinking = Thinking(type="adaptive", display="summarized")
    asked = request(gateway, tools=tools, thinking=thinking, effort="high", betas=["a-1", "b-2"])
    completion = await gateway.send(asked)
    [seen] = server.seen
    assert seen.target == "/v1/messages"
    assert seen.headers["authorization"] == "Bearer made-up-model-key"
    assert seen.headers["anthropic-beta"] == "a-1,b-2"
    assert seen.headers["content-type"] == "application/json"
    assert seen.json == {
        "model": "claude-opus-5-6",
        "max_tokens": 8000,
        "stream": True,
        "thinking": {"type": "adaptive", "display": "summarized"},
        "output_config": {"effort": "high"},
        "system": [{"type": "text", "text": "Be brief.", "cache_control": MARK}],
        "tools": [{"name": "Read", "input_schema": {"type": "object"}}],
        "cache_control": MARK,
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}],
    }
    assert completion.message["content"] == [{"type": "text", "text": "Hi there"}]
    assert completion.usage == Usage(100, 20)


async def test_the_api_version_is_the_one_that_anthropics_client_sends(gateway, server):
    import anthropic

    await gateway.send(request(gateway))
    assert server.seen[0].headers["anthropic-version"] == anthropic.Anthropic().default_headers["anthropic-version"]


async def test_a_long_history_is_sent_byte_for_byte(gateway, server):
    history = [b'{"content":  [{"text":"\\u00e9%s","type":"text"}],"role":"user"}' % (b"x" * 9000)] * 300
    await gateway.send(request(gateway, messages=history))
    assert server.seen[0].body.endswith(b'"messages":[' + b",".join(history) + b"]}")


async def test_what_is_blank_or_turned_off_is_left_out(gateway, server):
    await gateway.send(request(gateway, "claude-haiku-4-5", system=" ", cache=False, effort="max", max_tokens=10**6))
    assert server.seen[0].json.keys() == {"model", "max_tokens", "stream", "messages"}
    assert server.seen[0].json["max_tokens"] == 64_000


async def test_web_search_adds_the_server_tool(gateway, server):
    await gateway.send(
        request(gateway, web_search={"allowed_domains": ["a.org"], "blocked_domains": [], "max_uses": 3})
    )
    tool = {"type": "web_search_20250305", "name": "web_search", "allowed_domains": ["a.org"], "max_uses": 3}
    assert server.seen[0].json["tools"] == [tool]


@pytest.mark.parametrize("changes", [{"web_search": {}}, {"betas": ["a\r\nx-evil: 1"]}])
async def test_a_request_that_cannot_work_is_not_sent(gateway, server, changes):
    assert (await failure(gateway, "unknown", **changes)).kind == "bad_request"
    assert not server.seen


async def test_events_are_relayed_as_they_arrive_without_pings(gateway, server):
    stream, first_read, reads = events(text("abc", "def")), asyncio.Event(), []
    opening, rest = sse([*stream[:3], {"type": "ping"}]), sse(stream[3:])
    server.answer([head() + chunks(opening), first_read.wait, chunks([*rest, b""])])
    await gateway.send(request(gateway), lambda read: (reads.append(read), first_read.set()))
    assert reads == [stream[:3], stream[3:]]


async def test_a_fault_in_the_listener_is_not_blamed_on_the_provider(gateway):
    with pytest.raises(KeyError):
        await gateway.send(request(gateway), lambda _: {}["missing"])


async def test_a_tenants_key_goes_only_to_the_built_in_provider(connect, server):
    gateway = connect('[providers.local]\ntype = "anthropic"\nbase_url = "{url}/other/"')
    await gateway.send(request(gateway, api_key="the-tenants-key"))
    await gateway.send(request(gateway, "local/smol", api_key="the-tenants-key"))
    assert [(seen.target, seen.headers.get("authorization")) for seen in server.seen] == [
        ("/v1/messages", "Bearer the-tenants-key"),
        ("/other/v1/messages", None),
    ]


async def test_the_variables_of_anthropics_clients_work(connect, server, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "a-token\n")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: a\r\nX-Site: b:c")
    gateway = connect()
    await gateway.send(request(gateway))
    assert [server.seen[0].headers[name] for name in ("authorization", "x-team", "x-site")] == [
        "Bearer a-token",
        "a",
        "b:c",
    ]


@pytest.mark.parametrize("key", ["", "two\nlines"])
async def test_a_missing_or_mangled_key_names_the_setting(connect, server, monkeypatch, key):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key)
    error = await failure(connect())
    assert (error.kind, error.retryable, error.maybe_billed, server.seen) == ("auth", False, False, [])
    assert "ANTHROPIC_API_KEY" in str(error)


@pytest.mark.parametrize("status", [401, 403])
async def test_a_wrong_key_names_the_setting_and_is_never_shown(gateway, server, status):
    server.answer(wire.plain(status, wire.api_error("authentication_error", "no such key: made-up-model-key")))
    error = await failure(gateway)
    assert (error.kind, error.status, error.retryable) == ("auth", status, False)
    assert "ANTHROPIC_API_KEY" in str(error)
    assert "made-up" not in str(error)


async def test_an_http_error_costs_nothing_and_says_when_to_retry(gateway, server):
    server.answer(wire.plain(429, wire.api_error("rate_limit_error", "Slow down"), Retry_After=7))
    error = await failure(gateway)
    assert (error.kind, error.retryable, error.retry_after_s, error.maybe_billed) == ("rate_limit", True, 7, False)
    assert len(server.seen) == 1


async def test_a_redirect_is_not_followed(gateway, server, start_server):
    elsewhere = await start_server(HELLO)
    server.answer(wire.plain(307, b"", location=elsewhere.url))
    assert ((await failure(gateway)).status, elsewhere.seen) == (307, [])


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        ([CLOSE], "connection"),
        ([b"not HTTP\r\n\r\n", CLOSE], "connection"),
        ([OPENING, CLOSE], "connection"),
        ([OPENING, b"not a chunk\r\n", CLOSE], "connection"),
        (streamed(sse(events(text("Hi"))[:-1])), "connection"),
        ([HANG], "idle"),
        ([OPENING, HANG], "idle"),
        ([OPENING + chunks(sse([wire.api_error("overloaded_error", "Overloaded")])), HANG], "overloaded"),
        (streamed([b"data: {\n\n"]), "server"),
    ],
)
async def test_a_broken_stream_may_be_retried_and_may_have_been_billed(connect, server, answer, kind):
    server.answer(answer, HELLO)
    gateway = connect(model_idle_timeout_s=0.3 if kind == "idle" else 60)
    error = await failure(gateway)
    assert (error.kind, error.retryable, error.maybe_billed) == (kind, True, True)
    assert (await gateway.send(request(gateway))).message["stop_reason"] == "end_turn"


async def test_a_refused_connection_costs_nothing(connect):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        gateway = connect(
            f'[providers.anthropic]\ntype="anthropic"\nbase_url="http://127.0.0.1:{deaf.getsockname()[1]}"'
        )
        error = await failure(gateway)
    assert (error.kind, error.retryable, error.maybe_billed) == ("connection", True, False)


async def test_a_web_page_in_place_of_a_stream_points_at_the_base_url(gateway, server):
    server.answer(wire.plain(200, b"<html>Sign in</html>", content_type="text/html"))
    error = await failure(gateway)
    assert not error.retryable
    assert "base URL" in str(error)


@pytest.mark.parametrize("frames", [[b"data: " + b"x" * 17_000_000], sse(events(text(*["x" * 10**6] * 9)))])
async def test_an_oversized_reply_is_refused(gateway, server, frames):
    server.answer(streamed(frames))
    error = await failure(gateway)
    assert not error.retryable
    assert "MiB" in str(error)


async def test_connections_are_kept_also_when_the_response_ends_after_its_last_event(gateway, server):
    ended = asyncio.Event()
    server.answer([head() + chunks(sse(events(text("Hi")))), ended.wait, chunks([b""])], HELLO)
    for _ in range(3):
        await gateway.send(request(gateway), lambda _: ended.set())
    assert server.connections == 1


async def test_a_server_that_never_ends_its_response_does_not_hold_the_reply(gateway, server):
    server.answer([head() + chunks(sse(events(text("Hi")))), HANG])
    assert (await gateway.send(request(gateway))).message["stop_reason"] == "end_turn"


async def test_a_request_whose_kept_connection_dies_is_not_sent_again_unreserved(gateway, server):
    server.answer(HELLO, [CLOSE], HELLO)
    await gateway.send(request(gateway))
    error = await failure(gateway)
    assert (error.retryable, error.maybe_billed, len(server.seen)) == (True, True, 2)


async def test_cancelling_hangs_up_on_the_provider(gateway, server):
    server.answer([OPENING, HANG])
    task = asyncio.create_task(gateway.send(request(gateway), lambda _: task.cancel()))
    await server.hung_up.wait()
    assert task.cancelled()


async def test_many_streams_are_open_at_once(gateway, server):
    server.answer([asyncio.Barrier(200).wait, *HELLO])
    sends = (gateway.send(request(gateway, messages=[message("user", str(n))])) for n in range(200))
    assert len(await asyncio.gather(*sends)) == server.connections == 200


def test_the_clouds_packages_load_only_when_one_is_configured():
    code = "import sys, app.gateway as g, app.settings as s; g.Gateway(s.Settings()).model(None); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"anthropic", "botocore", "google.auth", "azure.identity"} & set(loaded)
