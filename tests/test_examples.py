"""Runs each example as it stands, in a process of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from app.demo.launch import free_port
from tests.support.caller import assert_nothing_rejected
from tests.support.steps import call, say, together

EXAMPLES = Path(__file__).parents[1] / "examples"


def environment(service):
    return {"PATH": os.environ["PATH"], "RUNYARD_URL": service.url, "RUNYARD_KEY": service.key}


@pytest.fixture
def script(model):
    """An example's prompt has no marker, so a script claims it by its words."""
    made = []

    def make(words, steps):
        made.append(model.script(steps, match=words))
        return made[-1]

    yield make
    for each in made:
        assert_nothing_rejected(each)
        each.remove()


@pytest.fixture
def run(service, tmp_path):
    def run(name, *arguments, typed=""):
        command = [sys.executable if name.endswith(".py") else "sh", EXAMPLES / name, *arguments]
        done = subprocess.run(
            command, input=typed, cwd=tmp_path, env=environment(service), capture_output=True, text=True, timeout=90
        )
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
        return done.stdout.splitlines()

    return run


def last_message(script):
    return json.dumps(script.requests()[-1]["body"]["messages"][-1])


def test_the_reviewer_cannot_write_and_searches_with_a_cheaper_model(run, script, tmp_path):
    (tmp_path / "cart.py").write_text("def total(items):\n    return sum(items[1:])\n")
    scout = script("Where is total?", [call("Grep", pattern="total", output_mode="content"), say("cart.py:1")])
    delegate = call("Agent", subagent_type="scout", description="Find total", prompt="Where is total?")
    reviewer = script("Review these files: cart.py", [delegate, say("cart.py:2 skips the first item.")])

    review, *costs = run("code_review.py", "cart.py")

    assert review == "cart.py:2 skips the first item."
    assert "def total" in last_message(scout)
    first, scouting = reviewer.requests()[0]["body"], scout.requests()[0]["body"]
    assert {tool["name"] for tool in first["tools"]} == {"Read", "Grep", "Glob", "Agent"}
    assert "sonnet" in first["model"] and "haiku" in scouting["model"]
    assert {line.partition(": $")[0] for line in costs} == {first["model"], scouting["model"]}


def test_the_scheduled_report_has_its_shape_and_its_budget(run, script, service):
    report = {"revenue": 240, "best_seller": "kettle", "summary": "A quiet week."}
    played = script("weekly sales report", [call("Read", file_path="orders.csv"), call("StructuredOutput", **report)])

    hint, printed = run("scheduled_report.py")

    assert json.loads(printed) == report
    assert "toaster" in json.dumps(played.requests()[1]["body"]["messages"])
    path = hint.split()[-1]
    schedule = service.post(path)
    service.delete(path.removesuffix("/resume"))
    assert schedule["next_times"]
    assert service.get(f"/runs/{schedule['last_tick']['run_id']}")["options"]["max_budget_usd"] == 0.5


def test_the_custom_tool_answers_and_is_audited(run, script, tmp_path):
    played = script("Where is order A-17?", [call("mcp__shop__order_status", order_id="A-17"), say("It has shipped.")])

    assert run("custom_tool.py") == ["It has shipped."]

    assert "shipped on Monday" in last_message(played)
    row = json.loads((tmp_path / "audit.jsonl").read_text())
    assert (row["tool"], row["input"]) == ("mcp__shop__order_status", {"order_id": "A-17"})


def test_the_guard_keeps_env_files_unread_and_unwritten(run, script):
    look = together(call("Read", file_path=".env"), call("Grep", pattern="=", output_mode="content"))
    write = together(call("Write", file_path="prod.env", content="PORT=9000"), call("Write", file_path="a", content=""))
    played = script("Move the app to port 9000", [look, write, say("Please edit .env yourself.")])

    answer, *refused = run("env_guard.py")

    assert answer == "Please edit .env yourself."
    assert [(line.split()[1], Path(line.split()[2]).name) for line in refused] == [
        ("Read", ".env"),
        ("Write", "prod.env"),
    ]
    seen = played.requests()[-1]["raw"]
    assert "PORT = 8000" in seen and "made-up-key" not in seen
    assert "Tell them what to change" in seen


def test_the_chat_remembers_earlier_turns(run, model):
    first, second = model.script([say("Hello, Ada.")]), model.script([say("You are Ada.")])

    printed = run("chat.py", typed=f"I am Ada. {first.marker}\n\nWho am I? {second.marker}\n")

    assert printed[1:] == ["Hello, Ada.", "You are Ada."]
    assert "Hello, Ada." in second.requests()[0]["raw"]


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="curl or jq is not installed")
def test_curl_approves_downloads_and_streams(run, script):
    script("a haiku about harbours", [call("Write", file_path="haiku.txt", content="Ropes creak.\n"), say("Written.")])
    script("Suggest a title.", [say("Low Tide")])

    allowing, *rest = run("curl.sh")

    assert allowing.startswith("Allowing Write ") and allowing.endswith("haiku.txt")
    assert rest == ["succeeded: Written.", "Ropes creak.", "Low Tide"]


@pytest.fixture
def page(start_service):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    port = free_port()
    service = start_service(cors_origins=f"http://127.0.0.1:{port}")
    command = [sys.executable, EXAMPLES / "page.py", str(port)]
    with subprocess.Popen(command, env=environment(service), stdout=subprocess.PIPE, text=True) as backend:
        try:
            with sync_playwright() as playwright:
                flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
                opened = playwright.chromium.launch(executable_path=chromium, args=flags).new_page()
                opened.goto(backend.stdout.readline().strip())
                yield opened
        finally:
            backend.kill()


def test_the_page_approves_denies_streams_stops_and_survives_a_reload(page, model):
    def send(steps):
        page.get_by_label("Message").fill(f"Go. {model.script(steps).marker}")
        page.get_by_role("button", name="Send").click()

    def click(name, within="body"):
        page.locator(within).get_by_role("button", name=name).click()

    markup = "<img src=x onerror=alert(1)> is done"
    send([call("Write", file_path="yes.txt", content=""), call("Write", file_path="no.txt", content=""), say(markup)])
    click("Allow", ".approval:has-text('yes.txt')")
    page.locator(".approval:has-text('no.txt')").wait_for()
    page.reload()
    click("Deny", ".approval:has-text('no.txt')")
    expect(page.locator(".reply")).to_have_text([markup], timeout=30_000)
    expect(page.locator(".approval, img, .error")).to_have_count(0)

    send([say("Once upon a time") | {"hold": "mid_stream", "chunk_chars": 4}])
    expect(page.locator(".draft")).to_have_text("Once", timeout=30_000)
    click("Stop")
    expect(page.locator(".error")).to_have_text("The run was cancelled.", timeout=30_000)
    expect(page.locator(".prompt")).to_have_count(2)
