"""Starting and watching runs in a browser."""

import os
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

from tests.console.browser import finished, press
from tests.support.steps import DONE, HOLD, call, say, together

HALF_SAID = {"hold": "mid_stream", "chunk_chars": 11}


def test_sign_in_start_a_run_watch_it_stream_and_approve_its_call(page, tenant, model):
    speaking = say("First half, **second** half.") | HALF_SAID | call("Bash", command="cp a.txt b.txt")
    script = model.script([call("Glob", pattern="*") | HOLD, speaking, DONE])
    page.goto(f"{tenant.url}/console/new")
    page.get_by_label("Key").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("does not accept")
    page.get_by_label("Key").fill(f" {tenant.key} ")
    press(page, "Sign in")

    page.get_by_label("Prompt", exact=True).fill(f"Copy it. {script.marker}")
    page.get_by_label("Add files").set_input_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"hello\n"})
    page.get_by_label("Allow", exact=True).fill("Write(notes/**)")
    page.get_by_label("Deny", exact=True).fill("Write")
    expect(page.get_by_label("Allow", exact=True)).to_have_accessible_description(
        "One rule a line Write(notes/**) never applies: the deny rule Write comes first."
    )
    press(page, "Start the run")

    # Deltas are not replayed, so the model speaks only once the page is listening.
    expect(page.locator(".prompt")).to_contain_text("Copy it.")
    script.release(0)
    expect(page.locator(".draft")).to_have_text(["First half,"])
    script.release()
    expect(page.locator(".is-text strong")).to_have_text("second")
    press(page, "Allow")
    finished(page)
    expect(page.locator(".verdict").last).to_contain_text("approval")
    expect(page.locator(".turn-cost").first).to_contain_text("$0.0")

    press(page, "Timeline")
    expect(page.locator(".timeline")).to_contain_text("Waiting for an answer")
    press(page, "Changes")
    expect(page.locator(".diff .added")).to_contain_text("hello")
    press(page, "Files")
    press(page, "b.txt")
    expect(page.get_by_role("dialog").locator("pre")).to_have_text("hello")


def test_a_restart_in_mid_stream_loses_and_repeats_nothing(page, visit, start_service):
    service = start_service()
    steps = [say("Before.") | call("Glob", pattern="*") | HOLD, say("First half, second half.") | HALF_SAID]
    run = service.submit(steps, {"include_partial_messages": True})
    visit(service, f"/runs/{run.id}")
    expect(page.locator(".prompt")).to_be_visible()
    run.script.release(0)
    expect(page.locator(".draft")).to_have_text(["First half,"])
    service.kill()
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    run.script.release()
    service.start()
    finished(page)
    expect(page.locator(".is-text .markdown")).to_have_text(["Before.", "First half, second half."])
    expect(page.get_by_text("Reconnecting")).to_be_hidden()


def test_markup_stays_text_and_markdown_that_would_stall_the_parser_is_shown_plain(page, visit, tenant):
    markup = f'<img src="{tenant.url}/a.png"><script>document.title = "ran"</script><b>bold</b>'
    reply = f"{markup}\n\n![chart]({tenant.url}/b.png) [press](javascript:void(0)) <i>slanted</i>"
    hard = ["_a*" * 16_000, "> " * 20_000 + "deep"]
    blocks = [{"type": "text", "text": text} for text in (*hard, f"{reply} Fish &amp; chips")]
    steps = [call("Bash", command="cat page.html # \u202e"), {"blocks": blocks, "chunk_chars": 50_000}]
    run = tenant.run(steps, {"allowed_tools": ["Bash"]}, {"page.html": markup}, prompt=markup, user="<u>someone</u>")
    visit(tenant, f"/runs/{run.id}")
    page.locator(".call summary").click()
    expect(page.locator(".call pre")).to_have_text(["cat page.html # U+202E", markup])
    expect(page.locator(".prompt")).to_contain_text(markup)
    expect(page.locator(".markdown")).to_contain_text(markup)
    expect(page.locator(".markdown")).to_contain_text("Fish & chips")
    expect(page.locator(".is-text > div > .plain")).to_have_text(hard)
    expect(page.locator(".markdown a")).to_have_text(["[image: chart]"])
    expect(page.locator("main :is(img, script, u), .markdown :is(b, i)")).to_have_count(0)


def test_steer_cancel_follow_up_fork_and_rewind(page, visit, tenant, model):
    run = tenant.submit([call("Glob", pattern="*") | HOLD, DONE | HOLD], {"permission_mode": "acceptEdits"})
    run.wait_for_model()
    visit(tenant, f"/runs/{run.id}")
    page.get_by_label("Steer the agent").fill("Be brief.")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text("It reaches the model")).to_be_visible()
    run.script.release(0)
    expect(page.locator(".prompt").last).to_have_text("Be brief.")
    press(page, "Cancel")
    press(page, "Cancel the run")

    writing = model.script([call("Write", file_path="a.txt", content="a"), DONE])
    page.get_by_label("Follow up in this session").fill(writing.marker)
    press(page, "Follow up")
    finished(page)
    press(page, "Fork")
    page.get_by_label("Prompt").fill(f"Branch off. {model.script([DONE]).marker}")
    press(page, "Start the fork")
    expect(page.get_by_text("Forked from")).to_be_visible()
    finished(page)

    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text(writing.marker)
    press(page, "Rewind")
    press(page, "Rewind the session")
    expect(page.locator(".undone .prompt")).to_have_text(writing.marker)
    assert run.file("a.txt") is None
    assert tenant.file(tenant.get("/runs")["data"][0]["session_id"], "a.txt") == b"a"


def test_a_long_run_draws_only_what_is_near_and_find_reaches_the_rest(page, visit, tenant, model):
    helper = model.script([say("The subagent's report.")])
    globs = together(*(call("Glob", pattern=f"folder-{number}/*") for number in range(200)))
    run = tenant.run([globs, call("Agent", description="Look", prompt=helper.marker), DONE, DONE])
    visit(tenant, f"/runs/{run.id}")
    finished(page)
    expect(page.get_by_text("folder-150/*")).to_have_count(0)
    page.locator(".call summary", has_text="Look").click()
    expect(page.locator(".subagent .markdown")).to_have_text("The subagent's report.")
    page.keyboard.press("k")
    expect(page.locator(".call summary", has_text="folder-199/*")).to_be_focused()
    page.get_by_label("Find").fill("FOLDER-150/")
    expect(page.locator(".call .gist")).to_have_text(["folder-150/*"])


def test_the_curl_and_python_snippets_send_what_the_form_holds(page, visit, tenant):
    prompt = """It's "$HOME", `id` and \\n.\nÜber"""
    visit(tenant, "/new")
    page.get_by_label("Prompt", exact=True).fill(prompt)
    expect(page.locator("aside pre")).to_contain_text("Über")
    env = {"PATH": os.environ["PATH"], "RUNYARD_KEY": tenant.key}
    for language, program in (("curl", "sh"), ("Python", sys.executable)):
        press(page, language)
        code = page.locator("aside pre").text_content()
        subprocess.run([program, "-c", code], env=env, check=True, capture_output=True)
    assert [run["prompt"] for run in tenant.get("/runs")["data"]] == [prompt, prompt]


def test_filters_live_in_the_address_and_reach_the_csv_usage_and_audit(page, visit, tenant):
    tenant.run([call("Bash", command="rm x"), DONE], prompt="Tidy the garden.", user="first")
    visit(tenant, "/runs")
    tenant.run([DONE], prompt="Paint the fence.", user="second")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.keyboard.press("/")
    page.keyboard.type("garden")
    expect(page).to_have_url(f"{tenant.url}/console/runs?q=garden")
    page.reload()
    expect(page.locator("tbody tr")).to_contain_text(["Tidy the garden."])
    with page.expect_download() as download:
        press(page, "CSV")
    assert ["garden" in line for line in Path(download.value.path()).read_text().splitlines()] == [False, True]

    page.keyboard.type("gu")
    expect(page.locator(".stats div", has_text="Model requests")).to_have_text("Model requests3")
    expect(page.get_by_text("of $50.00")).to_be_visible()
    page.keyboard.type("gd")
    page.get_by_label("Any decision").select_option("deny")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody")).to_contain_text("rm x")
