import json
import uuid

import pytest

from app.api.routing import MAX_BODY_BYTES
from app.protocol.runs import MAX_PROMPT_CHARS
from tests.support.faults import CLIENT
from tests.support.steps import DONE, call

SOME_ID = "00000000-0000-4000-8000-000000000000"


def nested(depth):
    return "[" * depth + "]" * depth


def options(**given):
    return {"options": given}


def files(**given):
    return {"workspace": {"files": given}}


BAD_BODIES = [
    ("prompt", {"prompt": " \n"}),
    ("prompt", {"prompt": []}),
    ("prompt", {"prompt": 7}),
    ("prompt", {"prompt": "x" * (MAX_PROMPT_CHARS + 1)}),
    ("prompt.0", {"prompt": [{"type": "video"}]}),
    ("promt", {"promt": "Go."}),
    ("user", {"user": "a\0b"}),
    ("user", {"user": "u" * 201}),
    ("metadata", {"metadata": {str(key): key for key in range(101)}}),
    ("timeout_s", {"timeout_s": 0}),
    ("priority", {"priority": 2**63}),
    ("if_busy", {"if_busy": "wait"}),
    ("webhook.url", {"webhook": {"url": "not a url"}}),
    ("options.allowed_tool", options(allowed_tool=["Read"])),
    ("options.allowed_tools.1", options(allowed_tools=["Read", "Bash(ls"])),
    ("options.permission_mode", options(permission_mode="yolo")),
    ("options.max_turns", options(max_turns=0)),
    ("options.max_budget_usd", options(model="unheard-of", max_budget_usd=1)),
    ("options.hooks.PreToolUse.0.matcher", options(hooks={"PreToolUse": [{"matcher": "(", "hooks": [CLIENT]}]})),
    ("options.output_format.schema", options(output_format={"type": "json_schema", "schema": {"type": 7}})),
    ("options.settings", options(settings="{")),
    ("options.settings", options(settings=nested(100_000))),
    ("options.env", options(env={"A": "a\0b"})),
    ("options.cwd", options(cwd="../elsewhere")),
    ("options.resume", options(resume="latest")),
    ("options.fork_session", options(fork_session=True)),
    ("options.continue_conversation", options(continue_conversation=True, resume=SOME_ID)),
    ("workspace.files.../a", files(**{"../a": ""})),
    ("workspace.files./etc/a", files(**{"/etc/a": ""})),
    ("workspace.files.a\0b", files(**{"a\0b": ""})),
    ("workspace.files.a", files(a={"base64": "not base64!"})),
    ("workspace.files", files(**{"a": "", "a/b": ""})),
    ("workspace.git.url", {"workspace": {"git": {"url": "file:///repository"}}}),
]


def refusal(service, response, user):
    assert (response.status_code, response.headers["content-type"]) == (422, "application/problem+json"), response.text
    assert service.get("/sessions", user=user)["data"] == service.get("/runs", user=user)["data"] == []
    return response.json()


@pytest.mark.parametrize(("field", "body"), BAD_BODIES, ids=[ascii(field) for field, _ in BAD_BODIES])
def test_a_bad_field_is_named_and_nothing_is_stored(service, field, body):
    user = uuid.uuid4().hex
    problem = refusal(service, service.http.post("/runs", json={"prompt": "Go.", "user": user} | body), user)
    assert [error["field"] for error in problem["errors"]] == [field]
    assert field in problem["detail"]


@pytest.mark.parametrize(
    "metadata",
    [b"{", b"NaN", b"1e999", b'"\xff"', b"9" * 5000, nested(101).encode(), nested(100_000).encode()],
    ids=["cut off", "NaN", "infinite", "not UTF-8", "huge number", "deep", "very deep"],
)
def test_a_body_that_is_not_plain_json_is_refused(service, metadata):
    user = uuid.uuid4().hex
    body = b'{"prompt": "Go.", "user": "%s", "metadata": {"a": %s}}' % (user.encode(), metadata)
    assert refusal(service, service.http.post("/runs", content=body), user)["errors"][0]["field"] == "body"


def test_a_body_over_the_limit_is_refused(service):
    response = service.http.post("/runs", content=iter([b" " * 2**20] * (MAX_BODY_BYTES // 2**20 + 1)))
    assert (response.status_code, response.json()["code"]) == (413, "too_large")


@pytest.mark.parametrize(
    ("path", "field"),
    [
        ("/runs?limit=0", "limit"),
        ("/runs?status=asleep", "status"),
        ("/runs?status=failed&status=cancelled", "status"),
        ("/runs/run_1?wait=-1", "wait"),
        ("/runs/run_1?wait=nan", "wait"),
        ("/runs/run_1/events?after=x", "after"),
        ("/sessions?cursor=x", "cursor"),
        ("/sessions?cursor=00010101000000.0%2B0100_x", "cursor"),
    ],
)
def test_a_bad_parameter_is_named(service, path, field):
    response = service.http.get(path)
    assert response.status_code == 422
    assert field in response.json()["detail"]


@pytest.mark.parametrize("path", ["/runs/a%00b", f"/sessions/{SOME_ID}", "/sessions/%00/files", "/nowhere"])
def test_what_does_not_exist_is_a_404_problem(service, path):
    response = service.http.get(path)
    assert (response.status_code, response.json()["code"]) == (404, "not_found")


@pytest.mark.parametrize("key", [None, "wrong"])
def test_only_health_and_the_docs_need_no_key(service, key):
    stranger = service.with_key(key)
    assert stranger.http.post("/runs", json={"prompt": "Go."}).status_code == 401
    assert stranger.http.get("/sessions").status_code == 401
    assert [stranger.http.get(path).status_code for path in ("/healthz", "/readyz", "/openapi.json")] == [200] * 3


def test_nul_and_lone_surrogates_in_text_do_not_spoil_a_session(service):
    odd = "a\0b \ud83d \\u0000"
    mended = "a\0b \ufffd \\u0000"
    steps = [call("Bash", command=r"printf 'a\0b \360\237'", description=odd), {"text": odd}]
    script, body = service.prepare(steps, {"allowed_tools": ["Bash"]}, prompt=odd, metadata={odd: odd})
    run = service.post("/runs?wait=60", content=json.dumps(body))
    assert (run["status"], run["metadata"], run["result"]["result"]) == ("succeeded", {mended: mended}, mended)
    assert mended in str(script.requests()[0]["body"]["messages"][0]["content"][-1]["text"])
    assert service.run([DONE], {"resume": run["session_id"]}).status == "succeeded"


@pytest.mark.parametrize(("offset", "status"), [("+01:00", 200), ("+00:00", 422)])
def test_an_offset_counts_also_where_its_plus_was_not_escaped(service, offset, status):
    assert service.http.get(f"/runs?since=2020-01-01T10:00:00{offset}&until=2020-01-01T09:30:00Z").status_code == status


def test_a_bom_and_typescript_spellings_are_understood(service):
    _, body = service.prepare([DONE], {"allowedTools": ["Read"], "maxTurns": 3})
    run = service.post("/runs?wait=60", content=json.dumps(body).encode("utf-8-sig"))
    assert (run["options"]["allowed_tools"], run["options"]["max_turns"]) == (["Read"], 3)
