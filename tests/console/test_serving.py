import re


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
    assert service.http.get("/console/assets/older/main.js").headers["cache-control"] == "no-store"


def test_only_assets_are_served(service):
    for name in ("missing.js", "vendor/refresh", "..%2Fsettings.py"):
        assert service.http.get(f"/console/assets/any/{name}").status_code == 404
