import pytest
from playwright.sync_api import expect

from tests.console.browser import CHROMIUM, chromium

PATIENCE_MS = 30_000


# Playwright holds this thread's event loop, so it must be gone before another module's async tests run.
@pytest.fixture(scope="module")
def context():
    """One for all tabs, so that they share its cache. Each tab signs in by itself."""
    if not CHROMIUM:
        pytest.skip("chromium is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as browser:
        yield browser.new_context()


@pytest.fixture
def page(context):
    """A fresh tab. Any script error or breach of the content security policy fails the test."""
    faults = []
    with context.new_page() as tab:
        tab.on("pageerror", lambda error: faults.append(error.stack))
        tab.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        yield tab
    assert faults == []


@pytest.fixture
def tenant(service):
    """A tenant of the test's own, so that its lists hold nothing else."""
    made = service.post("/tenants", {"name": "Console", "limits": {"monthly_usd": 50}})
    return service.with_key(service.post(f"/tenants/{made['id']}/keys", {"scopes": ["read", "run", "manage"]})["key"])


@pytest.fixture
def visit(page):
    def signed_in(caller, address=""):
        page.goto(f"{caller.url}/console{address}#key={caller.key}")
        expect(page.get_by_role("navigation")).to_be_visible()

    return signed_in
