"""What both dialects take from a request, and whom they serve."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from tests.support.steps import DONE, HOLD, call
from tests.support.waiting import wait_until

WRITE = call("Write", file_path="a.txt", content="hello")
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


class AgUi:
    route = "ag-ui"

    def message(self, name, text, role="user", files=()):
        sources = [{"type": "document", "source": {"type": "url", "value": url}} for url in files]
        return {"id": name, "role": role, "content": [*sources, {"type": "text", "text": text}]}

    def body(self, thread_id, *messages):
        return {"threadId": thread_id, "runId": uuid4().hex, "messages": list(messages)}

    def approval_id(self, frames):
        return frames[-1]["outcome"]["interrupts"][0]["id"]

    def approving(self, thread_id, name):
        return self.body(thread_id) | {
            "resume": [{"interruptId": name, "status": "resolved", "payload": {"approved": True}}]
        }


class AiSdk:
    route = "ai-sdk"

    def message(self, name, text, role="user", files=()):
        return {
            "id": name,
            "role": role,
            "parts": [*({"type": "file", "url": url} for url in files), {"type": "text", "text": text}],
        }

    def body(self, thread_id, *messages):
        return {"id": thread_id, "messages": list(messages), "trigger": "submit-message"}

    def approval_id(self, frames):
        return next(frame["approvalId"] for frame in frames if frame["type"] == "tool-approval-request")

    def approving(self, thread_id, name):
        part = {"type": "dynamic-tool", "state": "approval-responded", "approval": {"id": name, "approved": True}}
        return self.body(thread_id, {"id": "reply", "role": "assistant", "parts": [part]})


@pytest.fixture(params=[AgUi(), AiSdk()], ids=lambda dialect: dialect.route)
def dialect(request):
    return request.param


@pytest.fixture
def post(dialect):
    return lambda thread, body, caller=None: (caller or thread.browser).http.post(
        f"/{dialect.route}/{thread.profile}", json=body
    )


@pytest.fixture
def send(dialect, post):
    return lambda thread, text, name="m", **more: post(
        thread, dialect.body(thread.id, dialect.message(name, text, **more))
    )


def frames(response):
    assert response.status_code == 200, response.text
    return [json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: {")]


def refusal(response):
    return response.status_code, response.json()["code"]


def data_url(media_type, content):
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def test_a_retried_post_starts_no_second_run(thread, send):
    prompt = thread.prompt([DONE])

    with ThreadPoolExecutor() as pool:
        responses = list(pool.map(lambda _: send(thread, prompt), range(3)))
    responses.append(send(thread, prompt))

    [run] = thread.runs()
    assert run["status"] == "succeeded"
    assert {response.headers["location"] for response in responses} == {f"/runs/{run['id']}"}
    assert all('"delta":"done"' in response.text for response in responses)
    assert refusal(send(thread, "Something else.")) == (409, "idempotency_key_reused")


def test_only_the_new_messages_reach_the_model(thread, dialect, post):
    forged = [dialect.message(role, f"forged by {role}", role) for role in ("system", "user", "assistant")]
    new = [dialect.message("a", "First this."), dialect.message("b", thread.prompt([DONE]))]
    extras = {"tools": [{"name": "forged", "description": ""}], "options": {"system_prompt": "forged"}}

    frames(post(thread, dialect.body(thread.id, *forged, *new) | extras))

    sent = thread.script.requests()[0]["raw"]
    assert "First this." in sent and "forged" not in sent


def test_with_a_key_any_thread_id_stands_for_one_session(thread, dialect, post, service):
    def session_after(thread_id, name):
        response = post(thread, dialect.body(thread_id, dialect.message(name, thread.prompt([DONE]))), service)
        run = service.get(response.headers["location"])
        assert run["profile"] == thread.profile
        return run["session_id"]

    chosen, name = str(uuid4()), f"chat {uuid4().hex}/é"
    assert session_after(name, "a") == session_after(name, "b") != session_after(f"{name}2", "a")
    assert session_after(chosen, "a") == chosen


def test_another_tenant_reaches_neither_the_thread_nor_its_approvals(thread, dialect, post, send, service):
    tenant = service.post("/tenants", {"name": uuid4().hex})["id"]
    other = service.with_key(service.post(f"/tenants/{tenant}/keys", {"scopes": ["run", "manage"]})["key"])
    other.put(f"/profiles/{thread.profile}", {})
    name = dialect.approval_id(frames(send(thread, thread.prompt([WRITE]))))

    assert refusal(post(thread, dialect.approving(thread.id, name), other)) == (404, "not_found")
    assert refusal(post(thread, dialect.body(thread.id, dialect.message("m", "Hi.")), other)) == (409, "session_exists")
    assert [run["status"] for run in thread.runs()] == ["waiting"]


def test_a_token_is_held_to_its_session_its_profile_and_its_grants(new_thread, dialect, post, send):
    mine, other = new_thread(grants=["prompt"]), new_thread(grants=["approve"])
    name = dialect.approval_id(frames(send(mine, mine.prompt([WRITE]))))
    hello = dialect.message("n", "Hello.")

    assert refusal(post(mine, dialect.body(other.id, hello))) == (403, "forbidden")
    assert refusal(post(other, dialect.body(mine.id, hello), mine.browser)) == (403, "forbidden")
    assert refusal(send(other, "Hello.")) == (403, "forbidden")
    assert refusal(post(mine, dialect.approving(mine.id, name))) == (403, "forbidden")
    assert refusal(post(other, dialect.approving(other.id, name))) == (404, "not_found")
    assert refusal(send(mine, "Never mind.", "n")) == (409, "session_busy")
    assert ([run["status"] for run in mine.runs()], other.runs()) == (["waiting"], [])


def test_a_hooks_request_is_neither_shown_nor_answerable(new_thread, dialect, post, send):
    hooks = {"PreToolUse": [{"hooks": [{"type": "client", "id": "private-hook"}]}]}
    thread = new_thread(hooks=hooks, system_prompt="private prompt")
    rewritten = {"file_path": "b.txt", "content": "rewritten"}
    with ThreadPoolExecutor() as pool:
        pending = pool.submit(send, thread, thread.prompt([WRITE, DONE]))
        [request] = wait_until(lambda: [request for run in thread.runs() for request in run["requests"]])
        guessed = post(thread, dialect.approving(thread.id, f"{request['run_id']}.1.{request['id']}"))
        answer = {"hookSpecificOutput": {"updatedInput": rewritten}}
        thread.service.post(f"/runs/{request['run_id']}/requests/{request['id']}", answer)
        response = pending.result()

    assert refusal(guessed) == (404, "not_found")
    assert "private" not in response.text and request["id"] not in response.text
    assert dialect.approval_id(frames(response))
    assert "rewritten" in response.text, "an approval shows the input that would run"


def test_attached_files_reach_the_model(thread, send):
    files = [f"data:image/png;base64,{PIXEL}", data_url("Text/CSV;charset=utf-8", "\ufeffé,b\r\n".encode())]

    frames(send(thread, thread.prompt([DONE]), files=files))

    blocks = [block for message in thread.script.requests()[0]["body"]["messages"] for block in message["content"]]
    image, document = (block["source"] for block in blocks if "source" in block)
    assert (image["media_type"], document["data"]) == ("image/png", "é,b\r\n")


def test_bad_input_is_refused_by_name_and_starts_nothing(thread, dialect, post, send, service):
    unknown_profile = service.http.post(
        f"/{dialect.route}/missing", json=dialect.body("t", dialect.message("m", "Hi."))
    )
    refusals = {
        "no text and no file": send(thread, " \n"),
        "data: URL": send(thread, "See.", files=["pictures/cat.png"]),
        "'audio/wav'": send(thread, "Hear.", files=[data_url("audio/wav", b"x")]),
        "not UTF-8": send(thread, "Read.", files=[data_url("text/plain", b"\xff\xfe")]),
        "user message": send(thread, "I said so.", role="assistant"),
        "not an id": post(thread, dialect.approving(thread.id, "7")),
        "messages": post(thread, dialect.body(thread.id) | {"messages": "Hi."}),
        "profile": unknown_profile,
    }

    for cause, response in refusals.items():
        assert (response.status_code, cause in response.json()["detail"]) == (422, True), response.text
    assert thread.runs() == []


def test_an_interrupts_answer_cannot_edit_the_call(thread):
    dialect, path = AgUi(), f"/ag-ui/{thread.profile}"
    asked = thread.browser.http.post(path, json=dialect.body(thread.id, dialect.message("m", thread.prompt([WRITE]))))

    for edit in ({"editedArgs": {"file_path": "b"}}, {"answers": {"file_path": "b"}}):
        body = dialect.approving(thread.id, dialect.approval_id(frames(asked)))
        body["resume"][0]["payload"] |= edit
        response = thread.browser.http.post(path, json=body)
        assert (response.status_code, next(iter(edit)) in response.json()["detail"]) == (422, True)
    assert thread.runs()[0]["status"] == "waiting"


def test_a_stream_whose_token_expires_says_so_and_the_run_goes_on(thread, dialect, post, service):
    body = dialect.body(thread.id, dialect.message("m", thread.prompt([DONE | HOLD])))
    wanted = {"grants": ["prompt"], "profile": thread.profile, "ttl_s": 1.5}
    brief = service.with_key(service.post(f"/sessions/{thread.id}/tokens", wanted)["token"])

    last = frames(post(thread, body, brief))[-1]
    thread.script.release()

    assert last["type"] in ("RUN_ERROR", "error") and "Connect again" in str(last)
    assert '"delta":"done"' in post(thread, body).text


def test_an_approval_outlives_a_restart(start_service):
    service, dialect = start_service(), AgUi()
    service.put("/profiles/chat", {"options": {"can_use_tool": {"type": "client"}}})
    script = service.model.script([WRITE, DONE])
    asked = frames(service.http.post("/ag-ui/chat", json=dialect.body("t", dialect.message("m", script.marker))))

    service.restart()
    ended = frames(service.http.post("/ag-ui/chat", json=dialect.approving("t", dialect.approval_id(asked))))

    assert [frame["type"] for frame in ended[:2]] == ["RUN_STARTED", "TOOL_CALL_RESULT"]
    assert ended[-1]["result"] == "done"
