"""Schemathesis against the OpenAPI document: no request gets a 5xx, and no reply is off its schema.

FUZZ_EXAMPLES and FUZZ_SEED make a longer or another run, and FUZZ_ONLY narrows it by a pattern such as `^POST /runs`.
"""

import os
import re

import hypothesis
import pytest
import requests
import schemathesis
from schemathesis import checks
from schemathesis.specs.openapi import checks as openapi

from tests.support.forked import ForkedService
from tests.support.receiver import Receiver
from tests.support.steps import DONE, call

EXAMPLES, SEED = int(os.environ.get("FUZZ_EXAMPLES", 2)), int(os.environ.get("FUZZ_SEED", 0))
ONLY = os.environ.get("FUZZ_ONLY", "")
CHECKS = [
    checks.not_a_server_error,
    openapi.status_code_conformance,
    openapi.content_type_conformance,
    openapi.response_schema_conformance,
]
FOR_THE_ADMIN = ("/tenants", "/keys", "/metrics", "/nodes")
ODD_TEXTS = ["a\0b", "'\"\\%\U0010ffff", "9" * 5000]
ODD_VALUES = ["\0\ud800(", "", 10**30, None, {"\0": []}]

HOOK = {"matcher": "Read", "hooks": [{"type": "http", "url": "", "headers": {"a": "b"}, "timeout": 1}]}
OPTIONS = {
    "model": "sonnet",
    "allowed_tools": ["Read"],
    "max_turns": 1,
    "max_budget_usd": 1,
    "thinking": {"type": "adaptive"},
    "settings": {"env": {"A": "b"}},
    "hooks": {"PreToolUse": [HOOK]},
    "agents": {"a": {"description": "a", "prompt": "a", "model": "haiku", "tools": ["Read"]}},
    "output_format": {"type": "json_schema", "schema": {"type": "object"}},
    "cwd": "a",
}
RUN = {"prompt": "Go.", "options": OPTIONS, "workspace": {"files": {"a/b": "c"}}, "user": "u", "metadata": {"a": "b"}}
BODIES = {
    "POST /runs": RUN,
    "POST /schedules": {"cron": "0 0 1 1 *", "timezone": "UTC", "name": "a", "run": {"prompt": "Go."}},
    "POST /tenants": {"name": "a", "limits": {"monthly_usd": 1, "models": ["haiku"]}},
    "PUT /secrets/{name}": {"value": "made-up-value"},
    "PUT /profiles/{name}": {"options": {"system_prompt": "a"}, "locked": ["tools"]},
    "POST /sessions/{session_id}/tokens": {"ttl_s": 1, "profile": "one"},
}
"""Valid ones to spoil, since generated bodies seldom get past the first check."""


class Target:
    """A tenant with one of everything. It is then paused, so that no generated command ever runs."""

    def __init__(self, service, receiver):
        self.service, self.receiver = service, receiver
        tenant = service.post("/tenants", {"name": "fuzzed", "limits": {"hosts": [f"127.0.0.1:{receiver.port}"]}})
        key = service.post(f"/tenants/{tenant['id']}/keys", {"scopes": ["run", "read", "manage"]})
        self.owner = owner = service.with_key(key["key"])
        owner.put("/secrets/one", {"value": "made-up-value"})
        owner.put("/profiles/one", {})
        steps = [call("Write", file_path="one", content="text"), DONE]
        run = owner.run(steps, {"allowed_tools": ["Write"]}, webhook={"url": receiver.url})
        receiver.wait_for()
        service.patch(f"/tenants/{tenant['id']}", {"limits": {"max_active_runs": 0}})
        spare = service.post("/tenants", {"name": "spare"})["id"]
        self.ids = dict.fromkeys(("name", "profile", "path"), "one") | {
            "run_id": run.id,
            "session_id": run.session_id,
            "event_id": 1,
            "tenant_id": spare,
            "key_id": service.post(f"/tenants/{spare}/keys")["id"],
            "schedule_id": owner.post("/schedules", {"cron": "0 0 1 1 *", "run": {"prompt": "Go."}})["id"],
            "delivery_id": owner.get("/deliveries")["data"][0]["id"],
        }
        schema = schemathesis.openapi.from_dict(service.get("/openapi.json"))
        found = [result.ok() for result in schema.get_all_operations()]
        # What is deleted is gone for the operations that follow.
        self.operations = sorted(found, key=lambda each: (each.method == "delete", -len(each.path)))

    def aimed_home(self, value):
        """With the receiver in place of every URL and host."""
        match value:
            case list():
                return [self.aimed_home(item) for item in value]
            case dict():
                hosts = [f"127.0.0.1:{self.receiver.port}"]
                ours = {"url": self.receiver.url, "hosts": hosts, "network": {"allow": hosts}}
                return {name: ours.get(name) or self.aimed_home(item) for name, item in value.items()}
        return value

    def check(self, case):
        case.body = self.aimed_home(case.body)
        if "wait" in case.query:
            case.query["wait"] = 0.001
        key = (self.service if case.path.startswith(FOR_THE_ADMIN) else self.owner).key
        with requests.Session() as session:
            session.trust_env = False
            session.hooks["response"].append(hang_up_on_streams)
            headers = {"authorization": f"Bearer {key}", "accept": "application/json"}
            response = case.call(self.service.url, session=session, headers=headers, allow_redirects=False, timeout=30)
        case.validate_response(response, checks=CHECKS)
        return response


def spoiled(value):
    """Copies that each have one odd value or key."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from (value | {name: odd} for odd in spoiled(item))
        yield value | {"\0": "a"}
    elif isinstance(value, list):
        yield from ([odd] for odd in spoiled(value[0]))
    else:
        yield from ODD_VALUES


def hang_up_on_streams(response, **_):
    if "text/event-stream" in response.headers.get("content-type", ""):
        response._content = b""
        response.close()


@pytest.fixture(scope="module")
def target(model, new_database):
    with Receiver() as receiver:
        home = f"127.0.0.1:{receiver.port}"
        with ForkedService(model, database_url=new_database(), private_hosts=home) as service:
            yield Target(service.start(), receiver)


def test_odd_text_in_any_parameter_is_no_server_error(target):
    for operation in target.operations:
        ids = {each.name: target.ids.get(each.name, "none") for each in operation.path_parameters}
        for text in ODD_TEXTS:
            quoted = requests.utils.quote(text, safe="")
            for name in ids:
                target.check(operation.Case(path_parameters=ids | {name: quoted}))
            for parameter in operation.query:
                target.check(operation.Case(path_parameters=ids, query={parameter.name: text}))


def test_an_odd_value_in_any_field_is_no_server_error(target):
    operations = {operation.label: operation for operation in target.operations}
    for label, valid in BODIES.items():
        ids = {each.name: target.ids[each.name] for each in operations[label].path_parameters}
        for body in (valid, *spoiled(valid)):
            response = target.check(operations[label].Case(path_parameters=ids, body=body))
            assert response.status_code < 300 or body is not valid, response.text


@pytest.mark.filterwarnings("ignore:Generating overly large repr")
def test_generated_requests_get_documented_replies(target):
    for operation in (each for each in target.operations if re.search(ONLY, each.label)):

        @hypothesis.seed(SEED)
        @hypothesis.settings(
            max_examples=EXAMPLES,
            database=None,
            deadline=None,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(operation.as_strategy())
        def fuzz(case):
            case.path_parameters |= {name: target.ids[name] for name in case.path_parameters.keys() & target.ids}
            target.check(case)

        fuzz()
