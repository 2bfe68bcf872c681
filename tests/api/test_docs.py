import re
from pathlib import Path

import pytest

PAGES = {name: (Path(__file__).parents[2] / "docs" / name).read_text() for name in ("api.md", "sessions.md")}


@pytest.mark.parametrize(("page", "last"), [("api.md", "event"), ("sessions.md", "fork")])
def test_the_example_runs(service, monkeypatch, page, last):
    for name, value in {"RUNYARD_URL": service.url, "RUNYARD_KEY": service.key, "no_proxy": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    [example] = re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL)
    exec(example, names := {})
    names["api"].close()
    assert names[last]["status"] == "succeeded"


def test_the_reference_page_loads_nothing_from_elsewhere(service):
    stranger = service.with_key(None).http
    links = re.findall(r'(?:src|href)="([^"]*)"', stranger.get("/docs").text)
    assert links and all(link.startswith("/docs/") and stranger.head(link).is_success for link in links)


def test_every_route_of_runs_sessions_and_files_is_described(service):
    text, paths = "".join(PAGES.values()), service.get("/openapi.json")["paths"]
    ours = [
        path
        for path, methods in paths.items()
        if any({"runs", "sessions", "files"} & set(operation["tags"]) for operation in methods.values())
    ]
    assert ours
    assert [path for path in ours if f" {path}`" not in text] == []
