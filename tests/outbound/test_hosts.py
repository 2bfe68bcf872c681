import pytest

from app.outbound import check_host_pattern, check_url, host_allowed, pattern_within


@pytest.mark.parametrize(
    ("host", "port", "pattern", "allowed"),
    [
        ("example.org", 443, "example.org", True),
        ("EXAMPLE.org.", 443, " Example.ORG. ", True),
        ("www.example.org", 443, "example.org", False),
        ("a.b.example.com", 80, "*.example.com", True),
        ("example.com", 80, "*.example.com", False),
        ("badexample.com", 80, "*.example.com", False),
        ("example.org.bad.test", 80, "example.org", False),
        ("bad.test/.example.com", 80, "*.example.com", False),
        ("example.org", 8443, "example.org:8443", True),
        ("example.org", 443, "example.org:8443", False),
        ("example.org", None, "example.org:8443", False),
        ("example.org", None, "example.org", True),
        ("xn--bcher-kva.example", 80, "Bücher.example", True),
        ("bücher.example", 80, "xn--bcher-kva.example", True),
        ("0:0::1", 80, "[::1]:80", True),
        ("[::1]", 80, "::1", True),
    ],
)
def test_a_pattern_covers_its_hosts_in_any_spelling(host, port, pattern, allowed):
    assert host_allowed(host, port, [pattern]) is allowed


@pytest.mark.parametrize(
    "pattern", ["", "*", "a.*.org", "*example.org", "https://a.org", "a.org/x", "a.org:0", "a.org:70000", "*.0.0.1"]
)
def test_a_bad_pattern_is_named(pattern):
    with pytest.raises(ValueError, match="is not a host pattern"):
        check_host_pattern(pattern)


@pytest.mark.parametrize(
    ("inner", "outer", "within"),
    [
        ("a.example.com", "*.example.com", True),
        ("*.a.example.com:443", "*.example.com", True),
        ("*.example.com", "*.example.com", True),
        ("*.example.com", "example.com", False),
        ("*.com", "*.example.com", False),
        ("example.com", "example.com:443", False),
    ],
)
def test_a_pattern_is_within_one_that_opens_all_its_hosts(inner, outer, within):
    assert pattern_within(inner, [outer]) is within


@pytest.mark.parametrize(
    "url",
    [
        "",
        "a.org/hush",
        "file:///hush",
        "http://",
        "http://u:hush@a.org",
        "http://a.org:99999",
        "http://a b/",
        "http://[",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(ValueError) as raised:
        check_url(url)
    assert "hush" not in str(raised.value)
