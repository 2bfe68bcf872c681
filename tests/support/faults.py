"""Kills a service's processes under runs that use every kind of step, and checks what must survive."""

import os
import signal
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx

from app.protocol.log import ENDED
from tests.support.caller import Run, assert_nothing_rejected
from tests.support.processes import descendants, is_alive
from tests.support.steps import DONE, call, together
from tests.support.waiting import wait_until

VICTIMS = ("worker", "fork server", "service")
CLIENT = {"type": "client"}
ALLOW = {"behavior": "allow"}
ANSWERS = {"permission": ALLOW, "hook": {}, "tool": {"content": [{"type": "text", "text": "from the client"}]}}

TURNS, SUBAGENT_TURNS, REQUESTS, EVENTS = 7, 2, 4, 52
"""How many of each an undisturbed `Course` has."""
STATIONS = [
    *(("model", turn) for turn in range(TURNS)),
    *(("request", number) for number in range(REQUESTS)),
    ("command", 0),
    ("subagent", 0),
    ("http", 0),
]
"""The places at which a `Course` can be held until the kill."""


def processes_of(service, session_id):
    """A session's worker, then all that it started."""
    found = []
    for pid in service.descendants():
        with suppress(OSError):
            if Path(f"/proc/{pid}/cwd").samefile(service.data_dir / "sessions" / session_id / "workspace"):
                found.append(pid)
    return found


def _command_line(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    return b""


def _kill(pid):
    """Returns the tree that must now end."""
    tree = [pid, *descendants(pid)]
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    return tree


def kill_worker(service, session_id):
    """Returns the worker's tree, which is empty where there was no worker."""
    found = processes_of(service, session_id)
    return _kill(found[0]) if found else []


def kill_fork_server(service):
    return _kill(next(pid for pid in service.descendants() if b"app.worker.forkserver" in _command_line(pid)))


def wait_until_gone(pids):
    wait_until(lambda: not any(map(is_alive, pids)), "the processes to end")


def persistently(attempt):
    """Tries again while the service is down."""
    deadline = time.monotonic() + 90
    while True:
        try:
            return attempt()
        except httpx.TransportError:
            assert time.monotonic() < deadline, "the service stayed down"
            time.sleep(0.1)


def as_listed(event):
    """A streamed event as the JSON list shows it."""
    return {"id": event.sse_id} | event | {"event_id": event.sse_id}


def _tool_server(handler):
    return {"type": "sdk", "handler": handler, "tools": [{"name": "act", "input_schema": {"type": "object"}}]}


class Course:
    """One run, and a caller that follows it through any outage. Each effect leaves a mark that can be counted."""

    def __init__(self, service, handler_url, station=None):
        self.service, self.station, self.name = service, station, uuid.uuid4().hex
        self.released, self.answered = threading.Event(), []
        self.posted = []
        """The calls that reached the http handler."""
        self.run, self._withheld = None, False

        def effect(mark, then="sleep 0.02"):
            return call("Bash", command=f"echo {mark} >> effects; {then}")

        read = call("Read", file_path="a.txt")
        inner = effect("inner", "sleep 600") if station == ("subagent", 0) else effect("inner")
        self.inner_script = service.model.script([inner, DONE])
        steps = [
            read | {"thinking": "First a look.", "text": "Reading."},
            effect("first", "sleep 600") if station == ("command", 0) else effect("first"),
            together(effect("second"), call("Write", file_path="b.txt", content="b"), read, effect("third")),
            together(call("mcp__web__act", course=self.name), call("mcp__app__act")) | {"redacted_thinking": True},
            call("Agent", description="Help", prompt=self.inner_script.marker, run_in_background=False),
            effect("fourth", "setsid sleep 600 > /dev/null 2>&1 &"),
            DONE,
        ]
        for turn, step in enumerate(steps):
            hold = {"hold": "mid_stream" if turn % 2 else True} if station == ("model", turn) else {}
            steps[turn] = step | {"delay_ms": 5} | hold
        options = {
            "allowed_tools": ["Agent", "Bash", "mcp__web__act", "mcp__app__act"],
            "can_use_tool": CLIENT,
            "hooks": {event: [{"matcher": "Write", "hooks": [CLIENT]}] for event in ("PreToolUse", "PostToolUse")},
            "mcp_servers": {"web": _tool_server({"type": "http", "url": handler_url}), "app": _tool_server(CLIENT)},
        }
        self.script, self._body = service.prepare(steps, options, {"a.txt": "hello"})

    def follow(self, on_event=lambda course: None):
        headers = {"idempotency-key": self.name}
        accepted = persistently(lambda: self.service.post("/runs", self._body, headers=headers))
        self.run = run = Run(self.service, self.script, accepted["id"], accepted["session_id"])

        def read_on():
            after = run.events[-1].sse_id if run.events else None
            for event in self.service.stream(f"/runs/{run.id}/events", after=after):
                run.events.append(event)
                on_event(self)
                if event["type"] == "request":
                    self._answer(event)

        while not (run.events and run.events[-1].get("status") in ENDED):
            persistently(read_on)

    def _answer(self, request):
        if self.station == ("request", len(self.answered)):
            self._withheld = True
            self.released.wait(90)
        persistently(lambda: self.run.answer(request, ANSWERS[request["kind"]]))
        self.answered.append(request)

    def handle(self, request):
        self.posted.append(request)
        if self.station == ("http", 0):
            self.released.wait(90)
        return ANSWERS["tool"]

    def at_station(self):
        kind, number = self.station
        if self.run and kind == "model":
            return len(self.script.requests()) > number
        if self.run and kind in ("command", "subagent"):
            return self._marks()["first" if kind == "command" else "inner"]
        return self._withheld or (self.run and kind == "http" and self.posted)

    def _marks(self):
        return Counter((self.run.file("effects") or b"").decode().split())

    def release(self):
        self.released.set()
        self.script.release()

    def check(self):
        run = self.run
        shown, where = run.get(), f"at {self.station}: {run}"
        assert (shown["status"], run.result["result"]) == ("succeeded", "done"), where
        assert sum(event["status"] in ENDED for event in run.of_type("run")) == 1, where
        stored = self.service.get(f"/runs/{run.id}/events")["data"]
        assert stored == [as_listed(event) for event in run.events], f"events were lost {where}"
        assert_nothing_rejected(self.script)
        assert_nothing_rejected(self.inner_script)
        assert shown["usage"]["output_tokens"] == 20 * (TURNS + SUBAGENT_TURNS), f"a cost was lost or doubled {where}"

        marks, outcomes = self._marks(), self.outcomes
        assert (len(run.tool_results), len(outcomes)) == (10, 11), where
        [inner] = (each["outcome"] for each in run.of_type("user") if "outcome" in each and each["parent_tool_use_id"])
        assert marks["inner"] == 1 or (marks["inner"], inner) == (0, "unknown"), f"{marks} {where}"
        for result in run.tool_results:
            if result.name == "Bash":
                count = marks[result.input["command"].split()[1]]
                assert count == 1 or (count == 0 and "Outcome unknown" in result.text), f"{result} {marks} {where}"
            elif result.name == "Write":
                assert run.file("b.txt") == b"b" or "Outcome unknown" in result.text, f"{result} {where}"
            elif result.name == "mcp__web__act":
                assert len(self.posted) == 1 or (not self.posted and result.is_error), f"{self.posted} {where}"
            else:
                assert not result.is_error, f"{result} {where}"
        asked = Counter((each["kind"], each.get("input", {}).get("hook_event_name")) for each in self.answered)
        assert set(asked.values()) == {1}, f"something was asked again: {asked} {where}"
        assert not processes_of(self.service, run.session_id), f"processes are left {where}"

    @property
    def outcomes(self):
        return [event["outcome"] for event in self.run.of_type("user") if "outcome" in event]

    @property
    def recovered(self):
        return bool(self.run.of_type("system", "recovered"))


class Wave:
    """Several courses at once, each of which meets at most one kill."""

    def __init__(self, service, receiver, stations):
        self.service, self._doomed = service, []
        self.courses = [Course(service, receiver.url, station) for station in stations]
        receiver.reply = self._handle

    def _handle(self, received):
        if len(received.body) < int(received.headers["content-length"]):  # The service died while it sent this.
            return {}
        [course] = (course for course in self.courses if course.name == received.json["input"]["course"])
        return course.handle(received.json)

    def kill_at_stations(self, victim):
        with ThreadPoolExecutor(len(self.courses)) as pool:
            following = [pool.submit(course.follow) for course in self.courses]
            try:
                for course in self.courses:
                    wait_until(course.at_station, f"a run to get to {course.station}")
                self._kill(victim)
                wait_until_gone(self._doomed)
            finally:
                for course in self.courses:
                    course.release()
        self._check(following)

    def kill_at_random(self, victim, random):
        """A worker dies just after a chosen event of its run. Any other victim dies under runs at all stages."""
        with ThreadPoolExecutor(len(self.courses)) as pool:
            if victim == "worker":
                counts = random.sample(range(2, EVENTS), len(self.courses))
                triggers = [self._trigger(count, random.uniform(0, 0.01)) for count in counts]
                following = [pool.submit(each.follow, then) for each, then in zip(self.courses, triggers, strict=True)]
            else:
                following = []
                for course in self.courses:
                    following.append(pool.submit(course.follow))
                    time.sleep(random.uniform(0, 0.08))
                self._kill(victim)
        self._check(following)

    def _trigger(self, count, delay_s):
        def on_event(course):
            if len(course.run.events) == count:
                time.sleep(delay_s)
                self._doomed += kill_worker(self.service, course.run.session_id)

        return on_event

    def _kill(self, victim):
        if victim == "worker":
            for course in self.courses:
                self._doomed += kill_worker(self.service, course.run.session_id)
        elif victim == "fork server":
            self._doomed += kill_fork_server(self.service)
        else:
            tree = self.service.descendants()
            self.service.kill()
            wait_until_gone(tree)
            self.service.start()

    def _check(self, following):
        for future in following:
            future.result()
        for course in self.courses:
            course.check()
            course.script.remove()
            course.inner_script.remove()
        wait_until_gone(self._doomed)
