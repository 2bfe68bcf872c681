import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from app.scripted.client import API_KEY
from tests.support.steps import DONE, HOLD, call, say
from tests.support.waiting import wait_until


def user(content):
    return {"role": "user", "content": content}


def body(*messages, **fields):
    return {"model": "claude-sonnet-5-6", "max_tokens": 1000, "messages": list(messages), **fields}


def post(model, payload, key=API_KEY):
    return model.http.post("/v1/messages", json=payload, headers={"x-api-key": key})


def stream(model, script, **arguments):
    payload = body(user(script.marker), stream=True)
    return model.http.stream("POST", "/v1/messages", json=payload, headers={"x-api-key": API_KEY}, **arguments)


def events(response):
    return (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))


def test_the_step_is_the_number_of_replies_since_the_last_marker(model):
    first, second = model.script([say("a"), say("b")]), model.script([say("c")])
    history, texts = [], []
    for prompt in (first.marker, "more", "more", second.marker):
        history.append(user(prompt))
        content = post(model, body(*history)).json()["content"]
        history.append({"role": "assistant", "content": content})
        texts.append(content[0]["text"])
    assert texts == ["a", "b", "(no scripted step)", "c"]


def test_a_match_claims_requests_until_its_script_is_removed(model):
    quoted, side = model.script([say("main")]), model.script([say("side")], match="judge-this-call")
    payload = body(user(f"The user said {quoted.marker}"), system="Please judge-this-call.")
    assert post(model, payload).json()["content"][0]["text"] == "side"
    side.remove()
    assert post(model, payload).json()["content"][0]["text"] == "main"


def test_unclaimed_requests_reach_the_default_script(model):
    post(model, body(user("nobody's")))
    assert model.default.requests()[-1]["body"]["messages"] == [user("nobody's")]


def test_anthropics_client_assembles_every_kind_of_block_and_may_send_them_back(model):
    import anthropic

    search = {"query": "tides", "results": [{"url": "https://example.org/", "title": "Tides"}]}
    step = call("Read", file_path="a") | {"thinking": "hm", "redacted_thinking": True, "web_search": search}
    script = model.script([step | {"text": "looking", "chunk_chars": 2}, DONE])
    with anthropic.Anthropic(base_url=model.url, api_key=API_KEY, max_retries=0) as client:
        with client.messages.stream(**body(user(script.marker))) as streamed:
            message = streamed.get_final_message()
        result = {"type": "tool_result", "tool_use_id": message.content[-1].id, "content": "A"}
        history = [user(script.marker), {"role": "assistant", "content": message.content}, user([result])]
        assert client.messages.create(**body(*history)).content[0].text == "done"
    kinds = ["thinking", "redacted_thinking", "server_tool_use", "web_search_tool_result", "text", "tool_use"]
    assert [block.type for block in message.content] == kinds
    assert (message.content[-1].input, message.stop_reason) == ({"file_path": "a"}, "tool_use")
    assert message.usage.server_tool_use.web_search_requests == 1


def test_a_paused_turn_and_raw_blocks_can_be_sent_back(model):
    novel = {"type": "hologram", "depth": 3}
    script = model.script([{"thinking": "a", "blocks": [novel], "stop_reason": "pause_turn"}, {"thinking": "b"} | DONE])
    history = [user(script.marker)]
    for _ in range(2):
        history.append({"role": "assistant", "content": post(model, body(*history)).json()["content"]})
    assert novel in history[1]["content"]
    assert post(model, body(*history, user("thanks"))).status_code == 200


def test_the_bytes_and_the_bill_are_recorded_but_not_the_key(model):
    script = model.script([DONE | {"usage": {"input_tokens": "measured", "output_tokens": 5000}}])
    raw = json.dumps(body(user(f"é {script.marker}")), indent=3, ensure_ascii=False).encode()
    reply = model.http.post("/v1/messages", content=raw, headers={"authorization": f"Bearer {API_KEY}"}).json()
    [request] = script.requests()
    assert request["raw"].encode() == raw
    assert request["billed"] == reply["usage"] == {"input_tokens": len(raw) // 4, "output_tokens": 1000}
    assert reply["stop_reason"] == "max_tokens"
    assert API_KEY not in json.dumps(request)


def test_the_output_limit_leaves_a_call_half_written(model):
    with stream(model, model.script([call("Read", file_path="a") | {"stop_reason": "max_tokens"}])) as response:
        written = "".join(event.get("delta", {}).get("partial_json", "") for event in events(response))
    assert written == '{"file_path":'


def test_a_wrong_key_is_refused(model):
    response = post(model, body(user("hi")), key="wrong")
    assert (response.status_code, response.json()["error"]["type"]) == (401, "authentication_error")


@pytest.mark.parametrize(("status", "fields"), [(400, {"top_k": 1}), (413, {"system": "x"})])
def test_a_rejection_is_recorded_and_costs_nothing(model, status, fields):
    script = model.script([DONE], record=False)
    padding = " " * 32_000_000 if status == 413 else ""
    response = post(model, body(user(script.marker + padding), **fields))
    [request] = script.requests()
    assert response.status_code == status
    assert (request["rejected"], request["billed"]) == (response.json()["error"]["message"], None)


def test_a_script_that_is_not_strict_skips_the_rules(model):
    assert post(model, body(user(model.script([DONE], strict=False).marker), top_k=1)).status_code == 200


@pytest.mark.parametrize("content", [b"{", b"[]", b"\xff", b"{}", b'{"messages": 3}'])
def test_a_malformed_body_is_a_400(model, content):
    assert model.http.post("/v1/messages", content=content, headers={"x-api-key": API_KEY}).status_code == 400


def test_a_misspelt_step_is_refused_by_name(model):
    with pytest.raises(ValueError, match=r"txet.*steps\[0\]"):
        model.script([{"txet": "hi"}])


def test_faults_are_served_one_for_each_attempt(model):
    spent = {"status": 429, "error_code": "enforced_spend_limit_reached", "headers": {"retry-after": "0"}}
    script = model.script([DONE | {"faults": [529, spent, "too_long"]}])
    responses = [post(model, body(user(script.marker))) for _ in range(4)]
    assert [response.status_code for response in responses] == [529, 429, 400, 200]
    assert responses[1].headers["retry-after"] == "0"
    assert responses[1].json()["error"]["details"] == {"error_code": "enforced_spend_limit_reached"}
    assert responses[2].json()["error"]["message"].startswith("prompt is too long")


def test_a_stream_can_drop_stall_or_end_in_an_error(model):
    script = model.script([DONE | {"faults": ["drop", "error_event", "stall"]}])
    with stream(model, script) as response, pytest.raises(httpx.RemoteProtocolError):
        response.read()
    with stream(model, script) as response:
        assert list(events(response))[-1]["error"]["type"] == "overloaded_error"
    with pytest.raises(httpx.ReadTimeout), stream(model, script, timeout=0.2) as response:
        response.read()


def test_a_held_reply_waits_for_its_own_release(model):
    script = model.script([DONE | HOLD, DONE | HOLD])
    with ThreadPoolExecutor() as pool:
        pending = pool.submit(post, model, body(user(script.marker)))
        wait_until(script.requests)
        script.release(1)
        assert not pending.done()
        script.release(0)
        assert pending.result().status_code == 200


def test_a_reply_can_be_held_after_its_first_delta(model):
    script = model.script([say("abcd") | {"hold": "mid_stream", "chunk_chars": 2, "chunk_delay_ms": 1}])
    with stream(model, script) as response:
        deltas = (event["delta"]["text"] for event in events(response) if event["type"] == "content_block_delta")
        assert next(deltas) == "ab"
        script.release()
        assert list(deltas) == ["cd"]
