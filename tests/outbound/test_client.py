import gzip
import tracemalloc

import pytest
from standardwebhooks import Webhook

from app.outbound import OutboundError

pytestmark = pytest.mark.anyio

SECRET = "whsec_c2VjcmV0LXNlY3JldC1zZWNyZXQ="


def post(outbound, url, headers=None, timeout_s=20):
    return outbound.post_signed(
        url, b'{"a":1}', message_id="msg_1", secret=SECRET, headers=headers or {}, timeout_s=timeout_s
    )


async def test_a_post_is_signed_and_ignores_proxy_variables(site, other_site, outbound_to, monkeypatch):
    monkeypatch.setenv("http_proxy", other_site.url())
    site.reply("/", 201, b"thanks")
    assert await post(outbound_to(site.host), site.url(), {"X-Key": "k\n", "Webhook-Id": "x"}) == (201, b"thanks")
    [(_, headers, body)] = site.requests
    assert Webhook(SECRET).verify(body, headers) == {"a": 1}
    assert (headers["x-key"], headers["webhook-id"]) == ("k", "msg_1")


async def test_a_private_address_is_refused_behind_any_name(site, outbound_to):
    for call in (post(outbound_to(), f"http://a.test:{site.port}"), outbound_to().fetch(site.url(), None)):
        with pytest.raises(OutboundError, match="RUNYARD_PRIVATE_HOSTS") as raised:
            await call
        assert raised.value.refused
    assert site.requests == []


async def test_a_name_is_resolved_once(site, outbound_to, lookups):
    site.reply("/")
    await post(outbound_to(site.host), f"http://a.test:{site.port}")
    assert lookups == ["a.test"]
    assert site.requests[0][1]["host"] == f"a.test:{site.port}"


async def test_a_redirect_passes_the_policy_too(site, other_site, outbound_to):
    site.reply("/", 307, location=other_site.url())
    for call in (post(outbound_to(site.host), site.url()), outbound_to(site.host).fetch(site.url(), None)):
        with pytest.raises(OutboundError, match="RUNYARD_PRIVATE_HOSTS"):
            await call
    assert other_site.requests == []


async def test_headers_follow_a_redirect_only_within_the_origin(site, other_site, outbound_to):
    site.reply("/", 308, location="/here")
    site.reply("/here", 307, location=other_site.url())
    other_site.reply("/")
    await post(outbound_to("127.0.0.1"), site.url(), {"X-Key": "k"})
    assert [headers.get("x-key") for _, headers, _ in site.requests + other_site.requests] == ["k", "k", None]


async def test_a_post_does_not_follow_a_redirect_to_another_host(site, other_site, outbound_to):
    site.reply("/", 307, location=other_site.url().replace("127.0.0.1", "localhost"))
    with pytest.raises(OutboundError, match="another host"):
        await post(outbound_to("127.0.0.1", "localhost"), site.url())
    assert other_site.requests == []


async def test_a_post_is_not_repeated(site, outbound_to):
    outbound = outbound_to(site.host)
    site.reply("/acted", 303, location="/next")
    site.replies["/cut"] = b""
    assert await post(outbound, site.url("/acted")) == (303, b"")
    with pytest.raises(OutboundError, match="connection broke"):
        await post(outbound, site.url("/cut"))
    assert [path for path, _, _ in site.requests] == ["/acted", "/cut"]


async def test_a_silent_host_runs_into_the_deadline(site, outbound_to):
    with pytest.raises(OutboundError, match=r"within 0\.05 s") as raised:
        await post(outbound_to(site.host), site.url(), timeout_s=0.05)
    assert not raised.value.refused


async def test_a_bad_header_is_named_but_not_quoted(site, outbound_to):
    with pytest.raises(OutboundError, match="x-key") as raised:
        await post(outbound_to(site.host), site.url(), {"X-Key": "hush\r\nOther: 1"})
    assert "hush" not in str(raised.value)


async def test_cookies_are_not_kept(site, outbound_to):
    outbound = outbound_to(site.host)
    site.reply("/", set_cookie="who=first-tenant")
    await outbound.fetch(site.url(), None)
    await outbound.fetch(site.url(), None)
    assert "cookie" not in site.requests[1][1]


@pytest.mark.parametrize(
    ("charset", "body"),
    [("ISO-8859-1", b"caf\xe9"), ("nonsense", "café".encode()), ("utf-8", "café".encode("utf-8-sig"))],
)
async def test_a_page_is_decompressed_and_decoded(site, outbound_to, charset, body):
    site.reply("/", 302, location="/page")
    site.reply("/page", 404, gzip.compress(body), content_encoding="gzip", content_type=f"Text/HTML; charset={charset}")
    page = await outbound_to(site.host).fetch(site.url(), [site.host])
    assert page == {"url": site.url("/page"), "status": 404, "content_type": "text/html", "text": "café"}


async def test_a_redirect_to_another_host_is_handed_back(site, outbound_to, lookups):
    site.reply("/", 301, location="https://b.test/x")
    assert await outbound_to(site.host).fetch(site.url(), None) == {"redirect": "https://b.test/x"}
    assert "b.test" not in lookups


@pytest.mark.parametrize(("location", "cause"), [("/", "more than 10 times"), ("file:///x", "not a plain HTTP")])
async def test_a_bad_redirect_is_named(site, outbound_to, location, cause):
    site.reply("/", 302, location=location)
    with pytest.raises(OutboundError, match=cause):
        await outbound_to(site.host).fetch(site.url(), None)


async def test_an_empty_allow_list_opens_nothing(site, outbound_to):
    with pytest.raises(OutboundError, match=r"network\.allow"):
        await outbound_to(site.host).fetch(site.url(), [])


async def test_a_compressed_flood_is_refused_before_it_fills_memory(site, outbound_to):
    site.reply("/", 200, gzip.compress(bytes(2**20)) * 500, content_encoding="gzip")
    tracemalloc.start()
    try:
        with pytest.raises(OutboundError, match="10 MiB"):
            await outbound_to(site.host).fetch(site.url(), None)
        assert tracemalloc.get_traced_memory()[1] < 40 * 2**20
    finally:
        tracemalloc.stop()
