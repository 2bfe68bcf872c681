"""Talks to a service as a calling program would."""

import base64
from dataclasses import dataclass
from urllib.parse import quote

import httpx

from app.demo.stream import read_events
from app.protocol.base import text_of
from app.protocol.log import ENDED
from tests.support.waiting import wait_until


class Event(dict):
    """An event's JSON, with the id of its SSE frame. Deltas have none."""

    def __init__(self, event, sse_id):
        super().__init__(event)
        self.sse_id = sse_id


@dataclass
class ToolResult:
    name: str
    input: dict
    content: str | list
    is_error: bool

    @property
    def text(self):
        return text_of(self.content)


def ok(response):
    """The JSON of a response that must have succeeded."""
    request = response.request
    assert response.is_success, f"{request.method} {request.url.path}: {response.status_code} {response.read()[:2000]}"
    return response.json() if response.content else None


class Caller:
    """One key's view of a service. `http` returns raw responses; `get`, `post` and the like insist on success."""

    def __init__(self, url, key, model):
        self.url, self.key, self.model = url, key, model
        # No connection is kept, so that a restart of the service leaves none stale.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        headers = {"authorization": f"Bearer {key}"} if key else {}
        # It speaks plain HTTP, and loading certificates is slow.
        self.http = httpx.Client(
            base_url=url, headers=headers, timeout=90, limits=limits, trust_env=False, verify=False
        )

    def with_key(self, key):
        """The same service, as another key or token sees it. None sends no key."""
        return Caller(self.url, key, self.model)

    def get(self, path, **params):
        return ok(self.http.get(path, params=params or None, headers={"accept": "application/json"}))

    def post(self, path, body=None, **arguments):
        return ok(self.http.post(path, json=body, **arguments))

    def put(self, path, body=None, **arguments):
        return ok(self.http.put(path, json=body, **arguments))

    def patch(self, path, body):
        return ok(self.http.patch(path, json=body))

    def delete(self, path):
        return ok(self.http.delete(path))

    def stream(self, path, body=None, *, after=None, headers=None):
        """Yields each `Event` until the server ends the stream. With a body it is a POST."""
        headers = {"accept": "text/event-stream", **(headers or {})}
        if after is not None:
            headers["last-event-id"] = str(after)
        with self.http.stream("GET" if body is None else "POST", path, json=body, headers=headers) as response:
            if not response.is_success:
                ok(response)
            yield from (Event(event, sse_id) for sse_id, event in read_events(response))

    def file(self, session_id, path):
        """The bytes of a workspace file, or None where there is none."""
        response = self.http.get(f"/sessions/{session_id}/files/{quote(path)}")
        assert response.status_code in (200, 404), f"reading {path}: {response.status_code} {response.text}"
        return response.content if response.is_success else None

    def prepare(self, steps, options=None, files=None, *, prompt="Go.", **fields):
        """The script, and the body of a POST /runs that plays it. `steps` may be a script already."""
        script = self.model.script(steps) if isinstance(steps, list) else steps
        if isinstance(prompt, list):
            prompt = [*prompt, {"type": "text", "text": script.marker}]
        elif script.marker not in prompt:
            prompt = f"{prompt} {script.marker}"
        body = {"prompt": prompt, **fields}
        if options:
            body["options"] = options
        if files:
            body["workspace"] = body.get("workspace", {}) | {"files": {p: _encoded(c) for p, c in files.items()}}
        return script, body

    def submit(self, steps, options=None, files=None, **fields):
        """Posts a run and returns it at once. Further fields, `prompt` among them, go into the body."""
        script, body = self.prepare(steps, options, files, **fields)
        accepted = self.post("/runs", body)
        return Run(self, script, accepted["id"], accepted["session_id"])

    def run(self, steps, options=None, files=None, *, answer=None, **fields):
        """Plays a run to its end, with `answer(request)` answering its requests. See `Run.finish`."""
        script, body = self.prepare(steps, options, files, **fields)
        stream = self.stream("/runs", body)
        first = next(stream)
        run = Run(self, script, first["run_id"], first["session_id"])
        run.events.append(first)
        return run.finish(answer, stream)


def _encoded(content):
    return {"base64": base64.b64encode(content).decode()} if isinstance(content, bytes) else content


class Run:
    """`events`, and what is derived from them, hold what `finish` and `until` have read so far."""

    def __init__(self, caller, script, run_id, session_id):
        self.caller, self.script, self.id, self.session_id = caller, script, run_id, session_id
        self.events = []

    def __repr__(self):
        return f"<Run {self.id} {self.of_type('run')[-1:]} {self.of_type('result')}>"

    def get(self):
        """The run as the service shows it now."""
        return self.caller.get(f"/runs/{self.id}")

    @property
    def status(self):
        return self.get()["status"]

    @property
    def error(self):
        return self.get()["error"]

    @property
    def result(self):
        [result] = self.of_type("result")
        return result

    def of_type(self, kind, subtype=None):
        return [event for event in self.events if event["type"] == kind and subtype in (None, event.get("subtype"))]

    @property
    def tool_results(self):
        """The results of the main agent's calls, in the order of the calls."""
        messages = [e["message"] for e in self.events if e["type"] in ("assistant", "user") and _is_top_level(e)]
        blocks = [block for message in messages if isinstance(message["content"], list) for block in message["content"]]
        results = {block["tool_use_id"]: block for block in blocks if block["type"] == "tool_result"}
        return [
            ToolResult(call["name"], call["input"], result.get("content", ""), bool(result.get("is_error")))
            for call in blocks
            if call["type"] == "tool_use" and (result := results.get(call["id"]))
        ]

    @property
    def model_requests(self):
        return self.script.requests()

    def file(self, path):
        return self.caller.file(self.session_id, path)

    def answer(self, request, answer):
        return self.caller.post(f"/runs/{self.id}/requests/{request['id']}", answer)

    def cancel(self):
        return self.caller.post(f"/runs/{self.id}/cancel")

    def follow_up(self, steps, options=None, **fields):
        return self.caller.run(steps, {"resume": self.session_id, **(options or {})}, **fields)

    def wait_for_status(self, *statuses):
        """Returns the run once it has one of these statuses."""

        def reached():
            run = self.get()
            assert run["status"] in statuses or run["status"] not in ENDED, f"the run ended: {run}"
            return run["status"] in statuses and run

        return wait_until(reached, f"status {statuses}")

    def wait_for_request(self):
        """Returns the first open request."""
        return wait_until(lambda: self.wait_for_status("running", "waiting")["requests"], "a request")[0]

    def wait_for_model(self, count=1):
        """Returns the script's requests once there are `count` of them."""
        wait_until(lambda: len(self.model_requests) >= count, f"{count} model requests")
        return self.model_requests

    def until(self, condition):
        """Reads on, and returns the first event that meets the condition."""
        for event in self._stream():
            self.events.append(event)
            if condition(event):
                return event
        raise AssertionError(f"no such event came: {self}")

    def finish(self, answer=None, stream=None):
        """Reads on to the end, and checks that the model rejected no request.

        `answer` is a function of the request, or the answer to all. Where the function gives None, none is sent.
        """
        for event in stream or self._stream():
            self.events.append(event)
            if event["type"] == "request" and answer is not None:
                given = answer(event) if callable(answer) else answer
                if given is not None:
                    self.answer(event, given)
        assert_nothing_rejected(self.script)
        return self

    def _stream(self):
        after = next((event.sse_id for event in reversed(self.events) if event.sse_id is not None), None)
        return self.caller.stream(f"/runs/{self.id}/events", after=after)


def _is_top_level(event):
    return not event.get("parent_tool_use_id")


def assert_nothing_rejected(script):
    rejected = [
        f"step {request['step']}: {request['rejected']}" for request in script.requests() if request["rejected"]
    ]
    assert not rejected, f"the model rejected requests: {rejected}"
