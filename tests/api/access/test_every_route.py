"""Walks the OpenAPI document, so that a new route cannot forget its check. What it may be open to is listed here."""

import re
from collections import defaultdict

import pytest

from app.protocol.base import text_block
from tests.support.steps import DONE, call

PUBLIC = re.compile(r"GET /(healthz|readyz|console.*)")
ADMIN_ONLY = re.compile(r"\w+ /(tenants|keys|metrics|nodes)\b.*")
OPEN_TO_A_PLAIN_TOKEN = {
    "GET /runs/{run_id}",
    "GET /runs/{run_id}/events",
    "GET /sessions/{session_id}",
    "GET /sessions/{session_id}/events",
    "GET /sessions/{session_id}/events/{event_id}",
}
MANAGE_ONLY = re.compile(r"GET /(signing-secret|schedules).*")
MARK = "owners-own"
BODIES = {
    "POST /runs/{run_id}/messages": {"prompt": "Go."},
    "POST /runs/{run_id}/requests/{request_id}": {"behavior": "allow"},
    "POST /sessions/{session_id}/rewind": {"before_run": "run_x"},
    "PUT /secrets/{name}": {"value": "another"},
}


class Estate:
    """A tenant with one of everything, and a run that waits for an answer."""

    def __init__(self, service, owner):
        self.service, self.owner = service, owner
        owner.put(f"/secrets/{MARK}", {"value": "made-up-value"})
        owner.put(f"/profiles/{MARK}", {})
        schedule = owner.post("/schedules", {"cron": "0 0 1 1 *", "run": {"prompt": MARK}})
        steps, options = [call("Write", file_path="b", content=MARK), DONE], {"can_use_tool": {"type": "client"}}
        self.run = run = owner.submit(steps, options, {MARK: MARK}, user=MARK, prompt=MARK)
        self.request = run.wait_for_request()
        known = {"run_id": run.id, "session_id": run.session_id, "request_id": self.request["id"], "event_id": "1"}
        known |= {"tenant_id": owner.id, "key_id": owner.key_id, "schedule_id": schedule["id"]}
        known |= {"chat_id": run.session_id}
        self.ids = defaultdict(lambda: MARK, known)
        said = {"id": "m", "role": "user"}
        self.bodies = BODIES | {
            "POST /ag-ui/{profile}": {
                "threadId": run.session_id,
                "runId": "r",
                "messages": [said | {"content": "Go."}],
            },
            "POST /ai-sdk/{profile}": {"id": run.session_id, "messages": [said | {"parts": [text_block("Go.")]}]},
        }

    def walk(self, caller):
        paths = self.service.get("/openapi.json")["paths"]
        assert len(paths) > 30
        routes = [f"{method.upper()} {path}" for path, operations in paths.items() for method in operations]
        # Reads come first, before a PUT has given the caller something of the same name.
        for route in sorted(routes, key=lambda route: not route.startswith("GET")):
            if not PUBLIC.fullmatch(route):
                method, url = route.format_map(self.ids).split()
                body = None if method in ("GET", "DELETE") else self.bodies.get(route, {})
                yield route, caller.http.request(method, url, json=body, headers={"accept": "application/json"})

    def token(self, session_id, *grants):
        return self.owner.with_key(self.owner.post(f"/sessions/{session_id}/tokens", {"grants": grants})["token"])


@pytest.fixture
def estate(service, tenant):
    made = Estate(service, tenant)
    yield made
    assert made.run.get()["requests"] == [made.request]
    assert tenant.get(f"/secrets/{MARK}") and tenant.get(f"/profiles/{MARK}")["version"] == 1
    made.run.cancel()
    tenant.delete(f"/schedules/{made.ids['schedule_id']}")


@pytest.mark.parametrize("key", [None, "ry_key_made-up", "ry_token_made.up"])
def test_without_a_valid_key_nothing_answers(estate, key):
    answers = {route: response.status_code for route, response in estate.walk(estate.owner.with_key(key))}
    assert answers == dict.fromkeys(answers, 401)


def test_another_tenant_finds_nothing(estate, new_tenant):
    for route, response in estate.walk(new_tenant()):
        if ADMIN_ONLY.fullmatch(route):
            assert response.status_code == 403, route
        elif "{chat_id}" in route:
            assert response.status_code in (204, 404), route  # The AI SDK takes 204 for "no stream".
        elif "_id}" in route:
            # A body is checked before its object is looked up.
            unread = response.status_code == 422 and route.startswith(("POST", "PUT")) and route not in BODIES
            assert response.status_code == 404 or unread, route
        elif route.startswith("GET") and "{" in route:
            assert response.status_code == 404, route
        elif "{" not in route:
            assert response.status_code < 500, route
            assert not any(text in response.text for text in (MARK, estate.run.id, estate.run.session_id)), route


def test_a_read_key_reads_and_changes_nothing(estate):
    key = estate.service.post(f"/tenants/{estate.owner.id}/keys", {"scopes": ["read"]})["key"]
    for route, response in estate.walk(estate.owner.with_key(key)):
        reads = route.startswith("GET") and not ADMIN_ONLY.fullmatch(route) and not MANAGE_ONLY.fullmatch(route)
        assert (response.status_code == 403) != reads and response.status_code < 500, route


def test_a_token_without_grants_only_follows_its_session(estate):
    for route, response in estate.walk(estate.token(estate.run.session_id)):
        if route in OPEN_TO_A_PLAIN_TOKEN:
            assert response.status_code == 200, route
        else:
            assert response.status_code == 403, route


def test_a_token_with_every_grant_reaches_no_other_session(estate):
    token = estate.token(estate.owner.post("/sessions")["id"], "prompt", "approve", "cancel", "files")
    for route, response in estate.walk(token):
        assert response.status_code in ((403, 404) if "{" in route else (403, 422)), route
