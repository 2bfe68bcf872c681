"""The manual holds together."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from app.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "examples/README.md"]
README = (ROOT / "README.md").read_text()


def prose(page):
    return re.sub(r"```.*?```|`[^`\n]*\]\([^`\n]*`", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name}" not in README] == []


def test_every_setting_is_described():
    described = set(re.findall(r"RUNYARD_(\w+)", (ROOT / "docs/configuration.md").read_text()))
    assert described == {name.upper() for name in Settings.model_fields}


def test_the_readmes_request_streams_a_run(service):
    [command] = re.findall(r"```sh\n(curl .*?)```", README, re.DOTALL)
    env = {"PATH": os.environ["PATH"], "RUNYARD_KEY": service.key}
    printed = subprocess.check_output(command.replace("http://127.0.0.1:8000", service.url), shell=True, env=env)
    assert b'"status":"succeeded"' in printed.strip().splitlines()[-1]
