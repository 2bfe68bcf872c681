"""Starts the scripted model and gives it scripts."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import httpx

from app.scripted.request import Json

API_KEY = "made-up-model-key"


def call(tool: str, /, **arguments: Any) -> Json:
    """A step that calls one tool."""
    return {"tools": [{"name": tool, "input": arguments}]}


@dataclass
class Script:
    http: httpx.Client
    id: str

    @property
    def marker(self) -> str:
        return f"[script:{self.id}]"

    def requests(self) -> list[Json]:
        """Each request so far: `at`, `step`, `body`, `raw`, `headers`, `rejected` and `billed`."""
        return list(self.http.get(f"/scripts/{self.id}").raise_for_status().json()["requests"])

    def release(self, step: int | None = None) -> None:
        """Lets a held step, or all of them, go on, now and from now on."""
        self.http.post(f"/scripts/{self.id}/release{'' if step is None else f'/{step}'}").raise_for_status()

    def remove(self) -> None:
        self.http.delete(f"/scripts/{self.id}").raise_for_status()


class ScriptedModel:
    def __init__(self, url: str) -> None:
        self.url = url
        self.http = httpx.Client(base_url=url, trust_env=False, timeout=30, verify=False)  # Plain HTTP.
        self.default = Script(self.http, "default")
        """Receives the requests that no script claims."""

    @property
    def env(self) -> dict[str, str]:
        """The variables that point a service at this model."""
        return {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": API_KEY}

    def script(
        self, steps: list[Json], *, match: str | None = None, record: bool = True, strict: bool = True
    ) -> Script:
        spec = {"steps": steps, "match": match, "record": record, "strict": strict}
        response = self.http.post("/scripts", content=json.dumps(spec))  # Escaped, so a step may hold any text.
        if response.is_error:
            raise ValueError(response.json()["error"]["message"])
        return Script(self.http, response.json()["id"])


@contextmanager
def scripted_model() -> Iterator[ScriptedModel]:
    """Runs the scripted model in a process of its own."""
    # -P keeps a package named `app` in the current folder from being taken for ours.
    command = [sys.executable, "-P", "-m", "app.scripted", "--api-key", API_KEY]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip() if process.stdout else ""
            if not url:
                raise RuntimeError("the scripted model did not start")
            model = ScriptedModel(url)
            with model.http:
                yield model
        finally:
            process.kill()
