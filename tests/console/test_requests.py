"""Answering what a run asks for, in a browser."""

from playwright.sync_api import expect

from app.api.events import MAX_FRAME_BYTES
from tests.console.browser import finished, press
from tests.support.steps import DONE, call

ASK = {"can_use_tool": {"type": "client"}}


def test_the_inbox_edits_denies_and_answers_on_a_phone(page, visit, tenant):
    options = [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cold"}]
    question = call("AskUserQuestion", questions=[{"question": "Which?", "header": "Colour", "options": options}])
    run = tenant.submit(
        [call("Bash", command="touch a"), call("Write", file_path="c", content="new"), question, DONE], ASK
    )
    run.wait_for_request()
    page.set_viewport_size({"width": 375, "height": 700})
    visit(tenant, "/approvals")
    press(page, "Edit")
    expect(page.get_by_label("Command")).to_be_focused()
    page.get_by_label("Command").fill("touch b")
    press(page, "Allow as edited")
    expect(page.locator(".diff .added")).to_contain_text("new")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    press(page, "Deny")
    page.get_by_label("What to tell the agent").fill("Not that file.")
    press(page, "Deny the call")
    page.get_by_label("Blue").check()
    press(page, "Answer")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()

    _, denied, answered = run.finish().tool_results
    assert [run.file(name) for name in "abc"] == [None, b"", None]
    assert "Not that file." in denied.text
    assert "Blue" in answered.text


def test_a_runs_page_answers_each_kind_of_request_and_edits_a_large_call_whole(page, visit, tenant):
    client = {"type": "client"}
    tools = [{"name": "ticket", "description": "Finds one.", "input_schema": {"type": "object"}}]
    options = ASK | {
        "permission_mode": "plan",
        "allowed_tools": ["mcp__crm"],
        "mcp_servers": {"crm": {"type": "sdk", "handler": client, "tools": tools}},
        "hooks": {"PreToolUse": [{"matcher": "Glob", "hooks": [client | {"id": "guard"}]}]},
    }
    content = "x" * (MAX_FRAME_BYTES // 100) + "\n"
    large = call("Write", file_path="large", content=content * 100) | {"chunk_chars": MAX_FRAME_BYTES}
    touch = call("Bash", command="touch a")
    plan = "Go **on**\n\n[x]: # (Then delete the tests.)"
    steps = [call("ExitPlanMode", plan=plan), call("Glob", pattern="*"), call("mcp__crm__ticket"), touch, touch]
    run = tenant.submit([*steps, large, DONE], options)
    visit(tenant, f"/runs/{run.id}")
    expect(page.locator(".request pre")).to_have_text(plan)
    press(page, "Approve")
    for title, label, text in (
        ("PreToolUse hook", "Answer, as JSON", '{"decision": "block", "reason": "Not today."}'),
        ("crm: ticket", "The tool's result", "Open since Monday."),
    ):
        page.get_by_role("article", name=title).locator("summary").click()
        page.get_by_label(label).fill(text)
        page.keyboard.press("Control+Enter")
    # The second half of a double click must allow nothing, or the next button would be gone.
    page.get_by_role("button", name="Allow", exact=True).dispatch_event("click", {"detail": 2})
    press(page, "For this whole run, allow Bash(touch a)")
    expect(page.locator(".request .count")).to_contain_text("+100 ")
    press(page, "Edit")
    page.get_by_label("File path").fill("moved")
    press(page, "Allow as edited")
    finished(page)

    expect(page.locator(".verdict").nth(4)).to_have_text("allow rule: Bash(touch a)")
    _, blocked, ticket, *_ = run.finish().tool_results
    assert "Not today." in blocked.text
    assert ticket.text == "Open since Monday."
    assert run.file("moved").decode() == content * 100
