import json
import shutil
import subprocess
from pathlib import Path
from uuid import uuid4

import pytest

HERE = Path(__file__).parent
OPTIONS = {"can_use_tool": {"type": "client"}, "include_partial_messages": True}


@pytest.fixture(scope="session")
def node():
    """Calls a method of one of the clients in clients.mjs."""
    if not (shutil.which("node") and (HERE.parents[2] / "node_modules/@ag-ui/client").exists()):
        pytest.skip("the npm packages are not installed")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["node", HERE / "clients.mjs"], **pipes) as process:

        def ask(**request):
            print(json.dumps(request), file=process.stdin, flush=True)
            outcome = json.loads(process.stdout.readline())
            assert "crash" not in outcome, outcome["crash"]
            assert outcome["warnings"] == []
            return outcome

        yield ask
        process.kill()


class Thread:
    """A session with a profile of its own, and a browser's token for both."""

    def __init__(self, service, options, grants):
        self.service, self.profile = service, f"chat-{uuid4().hex}"
        service.put(f"/profiles/{self.profile}", {"options": OPTIONS | options})
        self.id = service.post("/sessions")["id"]
        self.token = service.post(f"/sessions/{self.id}/tokens", {"grants": grants, "profile": self.profile})["token"]
        self.browser = service.with_key(self.token)

    def prompt(self, steps):
        self.script = self.service.model.script(steps)
        return f"Go. {self.script.marker}"

    def release_at(self, frame_type):
        """A cue that lets the model's held step go on once the client has such a frame."""
        return {"at": frame_type, "post": f"{self.service.model.url}/scripts/{self.script.id}/release"}

    def runs(self):
        return self.service.get("/runs", session_id=self.id)["data"][::-1]

    def file(self, path):
        return self.service.file(self.id, path)

    def client(self, node, kind, route):
        name = uuid4().hex
        settings = {"url": self.service.url, "path": f"/{route}/{self.profile}", "key": self.token, "thread": self.id}
        return lambda method, /, **given: node(name=name, kind=kind, settings=settings, method=method, given=given)


@pytest.fixture
def new_thread(service):
    return lambda grants=("prompt", "approve", "cancel"), **options: Thread(service, options, grants)


@pytest.fixture
def thread(new_thread):
    return new_thread()
