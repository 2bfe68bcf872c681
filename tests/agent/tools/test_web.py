from dataclasses import replace
from types import SimpleNamespace

import pytest

from app.agent.tools.base import ToolError
from app.agent.tools.web_fetch import PART_CHARS, WebFetch
from app.agent.tools.web_search import WebSearch
from app.protocol.base import text_block
from app.protocol.frames import Failure, FailureError

pytestmark = pytest.mark.anyio

URL = "https://example.org/docs/a"
DOWN = FailureError(Failure("down", "nobody answers"))


@pytest.fixture
def asked():
    return []


@pytest.fixture
def answering(context, asked):
    """A context whose supervisor gives these answers in turn."""

    def answering(*answers):
        async def call_out(call):
            asked.append(call)
            if isinstance(answer := answers[len(asked) - 1], Exception):
                raise answer
            return answer

        return replace(context, host=SimpleNamespace(call_out=call_out))

    return answering


def page(text, content_type="text/html; charset=utf-8", status=200):
    return {"url": URL, "status": status, "content_type": content_type, "text": text}


def found(content):
    return {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": content}


async def test_the_small_model_reads_the_page_as_markdown(call, answering, asked):
    html = "<script>track()</script><form><h1>Tea</h1><p>See <a href='../pots'>pots</a></p></form>"
    output = await call(WebFetch(), answering(page(html), [text_block("Use a pot.")]), url=URL, prompt="How?")
    assert output.content == "Use a pot."
    assert asked[1].prompt == "<page>\n# Tea\n\nSee [pots](https://example.org/pots)\n\n</page>\n\nThe request: How?"


async def test_a_long_page_is_read_in_parts(call, answering, asked):
    long = page("x" * PART_CHARS + "<b>tail", "text/plain")
    context = answering(long, [text_block("one")], long, [text_block("two")], long)
    assert f"give offset {PART_CHARS}" in (await call(WebFetch(), context, url=URL, prompt="p")).content
    assert (await call(WebFetch(), context, url=URL, prompt="p", offset=PART_CHARS)).content == "two"
    assert "tail" not in asked[1].prompt and "<page>\n<b>tail\n" in asked[3].prompt
    with pytest.raises(ToolError, match="smaller offset"):
        await call(WebFetch(), context, url=URL, prompt="p", offset=2 * PART_CHARS)


async def test_the_page_itself_comes_back_when_the_small_model_fails(call, answering):
    assert "# Tea" in (await call(WebFetch(), answering(page("<h1>Tea</h1>"), DOWN), url=URL, prompt="p")).content


async def test_a_redirect_to_another_host_is_reported(call, answering):
    output = await call(WebFetch(), answering({"redirect": "https://example.com/"}), url=URL, prompt="p")
    assert "https://example.com/" in output.content


@pytest.mark.parametrize(("answer", "cause"), [(DOWN, "nobody answers"), (page("Gone", status=404), "HTTP 404")])
async def test_a_failed_fetch_names_its_cause(call, answering, answer, cause):
    with pytest.raises(ToolError, match=cause):
        await call(WebFetch(), answering(answer), url=URL, prompt="p")


@pytest.mark.parametrize("url", ["example.org", "file:///a.txt", "http://[", "https://a.test\\@b.test", "http://a\nb"])
async def test_only_plain_web_urls_pass_the_check(context, url):
    with pytest.raises(ToolError, match="http or https"):
        WebFetch().check({"url": url, "prompt": "p"}, context)


async def test_a_search_gives_titles_urls_and_the_text(call, answering, asked):
    hit = {"type": "web_search_result", "title": "Tea", "url": URL, "encrypted_content": "opaque"}
    context = answering([found([hit, hit]), text_block("Tea is "), text_block("hot.")])
    output = await call(WebSearch(), context, query="tea", allowed_domains=["example.org"], blocked_domains=[])
    assert output.content == f"Results:\n- Tea: {URL}\n\nTea is hot."
    assert (asked[0].allowed_domains, asked[0].blocked_domains) == (["example.org"], None)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (DOWN, "nobody answers"),
        ([found({"type": "web_search_tool_result_error", "error_code": "too_many_requests"})], "too_many_requests"),
        ([text_block("From memory: tea is hot.")], "No search was made"),
    ],
)
async def test_a_failed_search_names_its_cause(call, answering, answer, cause):
    with pytest.raises(ToolError, match=cause):
        await call(WebSearch(), answering(answer), query="tea")
