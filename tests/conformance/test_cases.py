"""Plays every case of cases/ against the service. checking.py describes their format."""

import pytest

from app.protocol.base import Json
from tests.conformance import checking
from tests.conformance.checking import Observation
from tests.support.sampling import sample

CLIENT = {"type": "client"}


class Callbacks:
    """Plays the calling program: declares a run's callbacks and answers its requests."""

    def __init__(self, callbacks: Json, seen: Observation) -> None:
        self.seen = seen
        self.options: Json = {}
        self.replies = {}
        if "can_use_tool" in callbacks:
            self.options["can_use_tool"] = CLIENT
            self.replies["permission"] = checking.replies(callbacks["can_use_tool"])
        for index, hook in enumerate(callbacks.get("hooks", [])):
            entry = {"matcher": hook.get("matcher"), "hooks": [{**CLIENT, "id": f"hook-{index}"}]}
            self.options.setdefault("hooks", {}).setdefault(hook["event"], []).append(entry)
            self.replies[f"hook-{index}"] = checking.replies(hook["reply"])
        for tool in callbacks.get("tools", []):
            servers = self.options.setdefault("mcp_servers", {})
            server = servers.setdefault(tool["server"], {"type": "sdk", "handler": CLIENT, "tools": []})
            server["tools"].append({key: tool[key] for key in ("name", "description", "input_schema")})
            self.replies[f"mcp__{tool['server']}__{tool['name']}"] = checking.replies(tool["reply"])

    def answer(self, request: Json) -> Json:
        if request["kind"] == "permission":
            self.seen.asked.append({"tool_name": request["tool_name"], "input": request["input"]})
            return next(self.replies["permission"])
        if request["kind"] == "hook":
            self.seen.hooks.append(request["input"])
            return next(self.replies[request["hook_id"]])
        name = f"mcp__{request['server']}__{request['name']}"
        self.seen.handled.append({"name": name, "input": request["input"]})
        return next(self.replies[name])


def observe(service, part, files, resumed):
    seen = Observation(read_file=lambda path: run.file(path), resumed=resumed)
    callbacks = Callbacks(part.callbacks, seen)
    options = part.options | callbacks.options
    if resumed:
        options |= {"resume": resumed, "fork_session": part.fork}
    run = service.run(part.scripts["main"], options, files, prompt=part.prompt, answer=callbacks.answer)
    seen.messages = run.events
    seen.requests = {name: script.requests() for name, script in part.scripts.items()}
    return seen


def pytest_generate_tests(metafunc):
    """The cases differ in what the agent does, and hardly in what is stored, so Postgres gets a sample."""
    one_in = 3 if metafunc.config.getoption("database") == "postgres" else 1
    metafunc.parametrize("case", sample(checking.load_cases(), one_in), ids=lambda case: case["name"])


def test_case(service, model, case):
    session = None
    for index, part in enumerate(checking.prepare(case, model)):
        seen = observe(service, part, None if session else checking.starting_files(case), session)
        session = session or seen.messages[0]["session_id"]
        expect = case["runyard_expects"][index] if "runyard_expects" in case else part.expect
        if found := checking.differences(expect, seen):
            results = [message for message in seen.messages if message["type"] == "result"]
            pytest.fail("\n".join([f"run {index}:", *found, f"The result was {results}"]), pytrace=False)
