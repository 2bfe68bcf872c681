import ast
import inspect
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.client.official import CLI
from tests.support.steps import DONE, call

pytestmark = pytest.mark.anyio

WRITE = call("Write", file_path="notes.md", content="the notes")
SCRIPTS = {
    "Explain a.py.": ([call("Read", file_path="a.py"), {"text": "It prints 42."}], "It prints 42."),
    "Summarise ticket T-9.": ([call("mcp__crm__get_ticket", id="T-9"), DONE], "the export is slow"),
    "Review the change.": ([call("StructuredOutput", approved=True)], "True"),
    "Write notes.md.": ([WRITE, DONE], "b'the notes'"),
    "Shorten it.": ([{"text": "Shortened."}], "Shortened."),
    "Check the totals.": ([{"text": "They add up."}], "They add up."),
    "Fix the typo in README.md.": ([{"text": "No typo."}], "No typo."),
    "Fix the failing test.": ([WRITE, {"text": "Fixed."}], "Fixed."),
    "Describe the fix.": ([{"text": "Described."}], json.dumps("Described.")),
}
"""For each prompt of an example, the model's replies and what the example must print."""


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (Path(__file__).parents[2] / "docs" / page).read_text(), re.DOTALL)


@pytest.fixture
def scripted(connected, model, folder, monkeypatch, capfd):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", f"{Path(CLI).parent}:{os.environ['PATH']}")

    def scripted(example):
        prompts = [prompt for prompt in SCRIPTS if prompt in example]
        assert prompts
        for prompt in prompts:
            example = example.replace(prompt, model.script(SCRIPTS[prompt][0]).marker)
        return example, {SCRIPTS[prompt][1] for prompt in prompts}

    return scripted


@pytest.mark.parametrize("example", examples("client.md", "python") + examples("agent-sdk.md", "python"), ids=len)
async def test_a_python_example_runs(scripted, capfd, example):
    source, expected = scripted(example)
    running = eval(compile(source, "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), {"__name__": "example"})
    assert inspect.iscoroutine(running)
    await running
    printed = capfd.readouterr().out
    assert {text for text in expected if text in printed} == expected


def test_the_shell_example_runs(scripted, folder):
    source, expected = scripted(*examples("cli.md", "sh"))
    printed = subprocess.check_output(["sh", "-ec", source], stdin=subprocess.DEVNULL, text=True)
    assert {text for text in expected if text in printed} == expected
    assert (folder / "notes.md").exists()
