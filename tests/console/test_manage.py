"""The set-up pages, and what each key may see."""

from uuid import uuid4

from playwright.sync_api import expect

from tests.console.browser import press


def fill(page, **fields):
    for label, text in fields.items():
        page.get_by_role("dialog").get_by_label(label).first.fill(text)


def save(page):
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_a_key_made_in_the_console_sees_only_its_scopes_until_it_is_revoked(page, visit, service):
    name = f"Team {uuid4()}"
    visit(service, "/nodes")
    expect(page.locator("tbody .status")).to_have_text("alive")
    page.get_by_role("link", name="Tenants").click()
    press(page, "New tenant")
    fill(page, **{"Name": name, "USD a month": "12.5", "Hosts": "(none)"})
    save(page)
    [made] = [each for each in service.get("/tenants", limit=1000)["data"] if each["name"] == name]
    assert made["limits"] == {"monthly_usd": 12.5, "hosts": []}

    page.goto(f"{service.url}/console/keys?tenant={made['id']}")
    press(page, "New key")
    page.get_by_label("Start, steer").uncheck()
    press(page, "Make the key")
    key = page.get_by_role("dialog").locator("pre").text_content()
    press(page, "Close")
    press(page, "Sign out")
    page.get_by_label("Key", exact=True).fill(key)
    press(page, "Sign in")
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Runs", "Approvals", "Usage", "Audit"])
    expect(page.get_by_text("This page needs a key with the scope")).to_be_visible()

    service.delete(f"/keys/{service.with_key(key).get('/me')['key_id']}")
    page.keyboard.type("gr")
    expect(page.get_by_role("button", name="Sign in")).to_be_visible()


def test_profiles_secrets_and_schedules_are_saved_and_hidden_values_are_not_overwritten(page, visit, tenant):
    tenant.put("/profiles/deploy", {"options": {"env": {"STAGE": "live"}}})
    visit(tenant, "/profiles")
    assert "#" not in page.url
    press(page, "deploy")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("hidden values")
    fill(page, Options='{"max_turns": 3}', Locked="max_turns")
    save(page)
    assert tenant.get("/profiles/deploy")["options"] == {"max_turns": 3}

    page.get_by_role("link", name="Secrets").click()
    expect(page.get_by_text("No secrets yet")).to_be_visible()
    press(page, "New secret")
    tenant.put("/secrets/unlisted", {"value": "made-up-value"})
    fill(page, Name="unlisted", Value="made-up-value", Hosts=" example.org \n")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("is taken")
    tenant.delete("/secrets/unlisted")
    fill(page, Name="token")
    save(page)
    assert tenant.get("/secrets/token")["hosts"] == ["example.org"]
    press(page, "Delete token")
    press(page, "Delete the secret")
    expect(page.get_by_text("No secrets yet")).to_be_visible()

    page.get_by_role("link", name="Schedules").click()
    press(page, "New schedule")
    fill(page, **{"Name": "Yearly", "Cron": "0 0 1 1 *", "The run, as JSON": '{"prompt": "Go."}'})
    save(page)
    press(page, "Pause")
    expect(page.locator("tbody .status")).to_have_text("paused")
    press(page, "Run now")
    page.get_by_role("link", name="started").click()
    expect(page.locator(".prompt")).to_have_text("Go.")
