import io
import os
import re
import socket
import subprocess
import sys

import httpx
import pytest
from rich.console import Console

from app import demo
from app.demo import sample
from app.demo.display import show
from tests.support.processes import descendants, is_alive
from tests.support.steps import say
from tests.support.waiting import wait_until


@pytest.fixture(autouse=True)
def no_real_model(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "RUNYARD_"))]:
        monkeypatch.delenv(name)


def test_the_demo_fixes_the_test_serves_on_and_leaves_nothing_behind(tmp_path):
    (tmp_path / "app.py").write_text("raise SystemExit('the user has an app too')")
    command = [sys.executable, "-P", "-m", "app", "demo", "--keep-serving"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            output = ""
            while "Ctrl-C" not in output and (line := process.stdout.readline()):
                output += line
            for expected in ("scripted model", "FAILED (failures=1)", "> Edit cart.py", "Run succeeded. Cost: $0.0"):
                assert expected in output
            url, key = re.search(r"Console: (\S+)/console#key=(\S+)\nKey: \2\n", output).groups()
            runs = httpx.get(f"{url}/runs", headers={"authorization": f"Bearer {key}"}, trust_env=False).json()
            assert [run["status"] for run in runs["data"]] == ["succeeded"]
            children = descendants(process.pid)
        finally:
            process.terminate()
    assert process.returncode == 0
    wait_until(lambda: not any(map(is_alive, children)), "the demo's processes to end")


def test_the_demo_uses_the_given_key_and_fails_on_a_claim_without_a_fix(model, monkeypatch, capsys):
    script = model.script([say("All fixed!")], match=sample.PROMPT)
    for name, value in model.env.items():
        monkeypatch.setenv(name, value)
    try:
        assert demo.run(keep_serving=False, port=None) == 1
    finally:
        script.remove()
    output = capsys.readouterr().out
    assert all(part in output for part in ("real model", "All fixed!", "not proven", "--keep-serving")), output
    assert "/console" not in output


def test_a_port_in_use_is_named(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert demo.run(keep_serving=False, port=taken.getsockname()[1]) == 1
    assert "already in use" in capsys.readouterr().out


def exchange(name, arguments, output):
    return [
        {
            "type": "assistant",
            "message": {"content": [{"type": "tool_use", "id": "1", "name": name, "input": arguments}]},
        },
        {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "1", "content": output}]}},
    ]


def test_only_a_pass_of_both_tests_after_the_last_edit_counts():
    edit = exchange("Edit", {}, "edited")
    both, one = (
        exchange("Bash", {"command": sample.TEST_COMMAND}, f"Ran {n} in 0s\n\nOK") for n in ("2 tests", "1 test")
    )
    assert sample.tests_passed(edit + both)
    assert not sample.tests_passed(both + edit)
    assert not sample.tests_passed(edit + one)


def test_a_models_text_is_neither_markup_nor_a_terminal_command():
    output = io.StringIO()
    text = {"type": "text", "text": "[/bold] :smile: \x1b[2J"}
    show(Console(file=output, color_system=None), {"type": "assistant", "message": {"content": [text]}})
    assert output.getvalue() == "\n[/bold] :smile: [2J\n"
