"""Loads conformance cases, which state the Agent SDK's behaviour, and judges what a run did.

A file cases/<topic>.json is a list of cases. Only name, options, steps and expect are required.

    name        unique within the topic
    files       {path: text or {"base64": ...}}, relative to the case's folder
    options     Python SDK options as JSON. setting_sources defaults to []. The working directory is
                the case's folder; cwd and add_dirs, where given, are relative to that folder.
    callbacks   can_use_tool: REPLY, which is {"behavior": "allow", "updated_input"?} or
                    {"behavior": "deny", "message", "interrupt"?}; left out, there is no callback
                hooks: [{"event", "matcher"?, "reply": hook output in its wire spelling}]
                tools: [{"server", "name", "description", "input_schema",
                    "reply": {"content": [MCP blocks], "is_error"?}}]
                A list in place of a reply answers successive calls, and its last item repeats.
    prompt      default "Go."; the marker of `steps` replaces {script:main}, or else is appended
    steps       the model's replies, in the scripted model's format
    scripts     {name: steps}; the text {script:name} in a step becomes that script's marker
    then        follow-ups {prompt?, options?, steps, scripts?, expect, fork?}. Each resumes the
                case's first session (fork: a copy of it) in the same folder, with the same
                callbacks and with its options laid over the case's.
    beyond_reference    true where the real SDK does harm and the case holds the right outcome
    runyard_expects     one `expect` for each run, where Runyard departs from the SDK on purpose

`expect` holds any of these. "Matches" means that objects may have further keys, lists have the
same length, and everything else is equal.

    result      matches the last result message; a null also matches an absent field
    denied      the tool names in that message's permission_denials, in order
    calls       one entry for each top-level tool call, in the order the model made them:
                {"is_error"?, "contains"?: [text], "lacks"?: [text], "image"?: bool}
    asked       what reached can_use_tool, in order: a tool name, or a match for {"tool_name", "input"}
    hooks       the hook callbacks called, in order: "Event", "Event:Tool", or a match for the input
    handled     the custom tool handlers called, in order: a match for {"name", "input"}
    files       {path: text, {"base64": ...}, or null for absent} after the run
    offered     exactly these tools were in the first model request, not counting deferred ones
    requests    [{"script"?: default "main", "step"?: default all, "count"?, "saw"?: [text],
                "never_saw"?: [text], "offered"?, "model"?}] about the chosen requests, of which
                there must be one at least unless count says 0; count includes failed attempts
    messages    patterns that the message stream matches in this order, with gaps allowed
    same_session    whether a follow-up kept the id of the session it resumed

Always checked: there is a result message, and the scripted model rejected no request.
"""

import base64
import itertools
import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from app.protocol.base import Json
from app.scripted.client import Script, ScriptedModel


@dataclass
class Run:
    """One prompt of a case, ready to send. Every run but a case's first resumes its session."""

    prompt: str
    options: Json
    callbacks: Json
    fork: bool
    expect: Json
    scripts: dict[str, Script]


@dataclass
class Observation:
    """What one run did, leaving out earlier runs of the same case."""

    read_file: Callable[[str], bytes | None]
    """The bytes at a path relative to the case's folder, or None where there is no such file."""
    messages: list[Json] = field(default_factory=list)
    """Every message in the SDK's stream-json wire shape, in order."""
    asked: list[Json] = field(default_factory=list)
    """{"tool_name", "input"} for each call of can_use_tool."""
    hooks: list[Json] = field(default_factory=list)
    """The input of each hook callback called: hook_event_name, tool_name and so on."""
    handled: list[Json] = field(default_factory=list)
    """{"name": "mcp__server__tool", "input"} for each call of a custom tool's handler."""
    requests: dict[str, list[Json]] = field(default_factory=dict)
    """For each script, the requests that it answered."""
    resumed: str | None = None
    """In a follow-up, the id of the session that was resumed or forked."""


def load_cases() -> list[Json]:
    """The cases, renamed "<topic>/<name>"."""
    return [
        {**case, "name": f"{path.stem}/{case['name']}"}
        for path in sorted(Path(__file__).with_name("cases").glob("*.json"))
        for case in json.loads(path.read_text(encoding="utf-8"))
    ]


def starting_files(case: Json) -> dict[str, bytes]:
    return {path: _bytes(content) for path, content in case.get("files", {}).items()}


def replies(reply: Json | list[Json]) -> Iterator[Json]:
    """The endless answers of one callback."""
    answers = reply if isinstance(reply, list) else [reply]
    return itertools.chain(answers, itertools.repeat(answers[-1]))


def prepare(case: Json, model: ScriptedModel) -> list[Run]:
    """Registers the case's scripts. Faults get used up, so prepare a case each time it runs."""
    runs = []
    for part in [case, *case.get("then", [])]:
        registered: dict[str, Script] = {}
        prompt = part.get("prompt", "Go.")
        if "{script:main}" not in prompt:
            prompt += " {script:main}"
        prompt = _with_markers(prompt, {**part.get("scripts", {}), "main": part["steps"]}, registered, model)
        options = {"setting_sources": [], **case["options"], **part.get("options", {})}
        runs.append(
            Run(prompt, options, case.get("callbacks", {}), part.get("fork", False), part["expect"], registered)
        )
    return runs


def differences(expect: Json, observation: Observation) -> list[str]:
    """One line for each way the observation departs from the expectation; none means a pass."""
    found = [
        f"script {name} step {request['step']} was rejected: {request['rejected']}"
        for name, requests in observation.requests.items()
        for request in requests
        if request["rejected"]
    ]
    results = [message for message in observation.messages if message["type"] == "result"]
    if not results:
        return [*found, "there is no result message"]
    for key, wanted in expect.items():
        found += [f"{key}: {line}" for line in _check(key, wanted, observation, results[-1])]
    return found


def _check(key: str, wanted: Any, seen: Observation, result: Json) -> Iterator[str]:
    if key == "result":
        yield from _compare(wanted, {name: result.get(name) for name in wanted})
    elif key == "denied":
        yield from _compare(wanted, [denial["tool_name"] for denial in result.get("permission_denials", [])])
    elif key == "calls":
        yield from _check_calls(wanted, seen.messages)
    elif key == "asked":
        yield from _compare_labelled(wanted, seen.asked, ["tool_name"])
    elif key == "hooks":
        yield from _compare_labelled(wanted, seen.hooks, ["hook_event_name", "tool_name"])
    elif key == "handled":
        yield from _compare(wanted, seen.handled)
    elif key == "files":
        for path, content in wanted.items():
            yield from _compare(None if content is None else _bytes(content), seen.read_file(path), path)
    elif key == "offered":
        yield from _check_requests({"step": 0, "offered": wanted}, seen.requests)
    elif key == "requests":
        for entry in wanted:
            yield from _check_requests(entry, seen.requests)
    elif key == "messages":
        stream = iter(seen.messages)
        missing = [pattern for pattern in wanted if not any(_matches(pattern, message) for message in stream)]
        yield from (f"nothing in its place matches {pattern}" for pattern in missing[:1])
    elif key == "same_session":
        yield from _compare(wanted, result["session_id"] == seen.resumed)
    else:
        raise ValueError(f"unknown expectation: {key}")


def _check_calls(wanted: list[Json], messages: list[Json]) -> Iterator[str]:
    contents = [
        message["message"]["content"]
        for message in messages
        if message["type"] in ("assistant", "user") and not message.get("parent_tool_use_id")
    ]
    blocks = [block for content in contents if isinstance(content, list) for block in content]
    calls = [block for block in blocks if block["type"] == "tool_use"]
    answers = {block["tool_use_id"]: block for block in blocks if block["type"] == "tool_result"}
    yield from _compare(len(wanted), len(calls), "number")
    for index, (entry, call) in enumerate(zip(wanted, calls, strict=False)):
        where = f"#{index} {call['name']} {json.dumps(call['input'])[:100]}"
        if call["id"] not in answers:
            yield f"{where}: has no result"
            continue
        answer = answers[call["id"]]
        content = answer.get("content", "")
        parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
        text = "\n".join(part["text"] for part in parts if part["type"] == "text")
        facts = {"is_error": bool(answer.get("is_error")), "image": any(part["type"] == "image" for part in parts)}
        for name in entry.keys() - {"contains", "lacks"}:
            yield from _compare(entry[name], facts[name], f"{where} {name}")
        yield from _search(text, entry.get("contains", []), entry.get("lacks", []), where)


def _check_requests(wanted: Json, recorded: dict[str, list[Json]]) -> Iterator[str]:
    if unknown := wanted.keys() - {"script", "step", "count", "saw", "never_saw", "offered", "model"}:
        raise ValueError(f"unknown expectation: {unknown}")
    script, step = wanted.get("script", "main"), wanted.get("step")
    where = script if step is None else f"{script} step {step}"
    bodies = [request["body"] for request in recorded[script] if step in (None, request["step"])]
    if "count" in wanted:
        yield from _compare(wanted["count"], len(bodies), f"{where} count")
    elif not bodies:
        yield f"{where}: was never requested"
    text = "\n".join(_strings([[body.get(part) for part in ("system", "tools", "messages")] for body in bodies]))
    yield from _search(text, wanted.get("saw", []), wanted.get("never_saw", []), where)
    for body in bodies:
        if "offered" in wanted:
            offered = [tool["name"] for tool in body.get("tools", []) if not tool.get("defer_loading")]
            yield from _compare(sorted(wanted["offered"]), sorted(offered), f"{where} tools")
        if "model" in wanted:
            yield from _compare(wanted["model"], body["model"], f"{where} model")


def _compare_labelled(wanted: list[str | Json], got: list[Json], label_keys: list[str]) -> Iterator[str]:
    """Compares each item by its label, or as a whole where the expectation is an object."""
    shown: list[str | Json] = [":".join(item[key] for key in label_keys if key in item) for item in got]
    for index, (pattern, item) in enumerate(zip(wanted, got, strict=False)):
        if isinstance(pattern, dict):
            shown[index] = {key: item.get(key) for key in pattern}
    return _compare(wanted, shown)


def _compare(wanted: Any, got: Any, where: str = "") -> Iterator[str]:
    if not _matches(wanted, got):
        yield f"{where + ': ' if where else ''}expected {wanted!r:.400}, got {got!r:.400}"


def _matches(wanted: Any, got: Any) -> bool:
    if isinstance(wanted, dict):
        return isinstance(got, dict) and all(_matches(value, got.get(key)) for key, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(got, list) and len(wanted) == len(got) and all(map(_matches, wanted, got))
    if isinstance(wanted, float):
        return isinstance(got, int | float) and math.isclose(wanted, got, abs_tol=1e-9)
    return bool(wanted == got)


def _search(text: str, present: list[str], absent: list[str], where: str) -> Iterator[str]:
    yield from (f"{where}: should contain {part!r}" for part in present if part not in text)
    yield from (f"{where}: should not contain {part!r}" for part in absent if part in text)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _bytes(content: str | Json) -> bytes:
    return content.encode() if isinstance(content, str) else base64.b64decode(content["base64"])


def _with_markers(
    text: str, scripts: dict[str, list[Json]], registered: dict[str, Script], model: ScriptedModel
) -> str:
    """Replaces each {script:name}, registering that script on first use."""

    def marker(found: re.Match[str]) -> str:
        name = found[1]
        if name not in registered:
            steps = json.loads(_with_markers(json.dumps(scripts[name]), scripts, registered, model))
            registered[name] = model.script(steps)
        return registered[name].marker

    return re.sub(r"\{script:(\w+)\}", marker, text)
