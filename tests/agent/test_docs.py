import json
import re
from pathlib import Path

import pytest

from app.agent.toolbox import STATELESS_TOOLS
from app.permissions import ToolCall
from app.permissions.rules import FILE_TOOLS
from app.protocol.options import Options
from tests.support.steps import DONE

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["options", "hooks", "subagents"])
def test_the_example_makes_a_run_without_warnings(service, receiver, page):
    [example] = re.findall(r"```json\n(.*?)```", (DOCS / f"{page}.md").read_text(), re.DOTALL)
    run = service.run([DONE], json.loads(example.replace("https://example.org", receiver.url)))
    assert (run.status, run.get()["warnings"]) == ("succeeded", [])


def test_every_option_is_described():
    assert set(Options.model_fields) <= set(re.findall(r"`(\w+)`", (DOCS / "options.md").read_text()))


@pytest.mark.parametrize("tool", [tool for tool in STATELESS_TOOLS if tool.path_fields], ids=lambda tool: tool.name)
def test_path_rules_see_the_path_of_each_tool_that_takes_one(tool):
    assert tool.name in FILE_TOOLS
    assert ToolCall(tool.name, dict.fromkeys(tool.path_fields, "here")).path == "here"
