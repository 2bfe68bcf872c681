import re
from pathlib import Path

from playwright.sync_api import expect

from app.api import console

SOURCES = Path(console.__file__).parents[1] / "console"


def test_any_page_and_its_assets_need_no_key_and_may_load_nothing_from_elsewhere(service):
    http = service.with_key(None).http
    page = http.get("/console/runs/some-run")
    assert page.text == http.get("/console").text
    assert set(re.findall(r"'[\w-]+'|\w+:|\*", page.headers["content-security-policy"])) == {
        *("'none'", "'self'", "'script'", "data:")
    }
    script = http.get(re.search(r'<script type="module" src="(.*?)"', page.text)[1])
    assert script.headers["content-type"].startswith("text/javascript")
    assert "immutable" in script.headers["cache-control"]


def test_another_versions_address_is_served_but_not_cached(service):
    assert service.http.get("/console/assets/older/console.js").headers["cache-control"] == "no-store"


def test_only_assets_are_served(service):
    for name in ("missing.js", "vendor/refresh", "..%2Fsettings.py"):
        assert service.http.get(f"/console/assets/any/{name}").status_code == 404


def test_every_style_sheet_is_served(service):
    served = service.http.get("/console/assets/any/console.css").text
    assert [path.name for path in SOURCES.rglob("*.css") if path.read_text("utf-8") not in served] == []


def test_the_modules_also_load_unjoined(service, page):
    """Only then does the browser check that each imported name is exported."""
    page.route("**/console.js", lambda route: route.fulfill(body='import "./main.js";', content_type="text/javascript"))
    page.route(
        re.compile(r"/assets/\w+/(?!console\.).*\.js$"),
        lambda route: route.fulfill(path=SOURCES / route.request.url.split("/", 6)[-1]),
    )
    page.goto(f"{service.url}/console")
    expect(page.get_by_role("button", name="Sign in")).to_be_visible()
