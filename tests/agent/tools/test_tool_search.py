from types import SimpleNamespace

import pytest

from app.agent.tools.tool_search import DEFER_ABOVE_BYTES, ToolSearch, to_defer

pytestmark = pytest.mark.anyio


def tool(name, description):
    return SimpleNamespace(name=name, description=description, input_schema={"type": "object"})


TOOLS = [tool("mcp__shop__refund", "Refunds an order."), tool("mcp__shop__get_order", "Finds one."), tool("mcp__x", "")]


def test_only_a_large_set_of_mcp_tools_is_deferred():
    assert to_defer([*TOOLS, tool("Bash", "x" * DEFER_ABOVE_BYTES)]) == []
    large = [*TOOLS, tool("mcp__big", "x" * DEFER_ABOVE_BYTES)]
    assert to_defer([tool("Bash", ""), *large]) == large


def test_the_listing_does_not_depend_on_the_order_of_servers():
    assert ToolSearch(TOOLS).description == ToolSearch(TOOLS[::-1]).description


@pytest.mark.parametrize(
    ("given", "names"),
    [
        ({"query": "select:mcp__x, mcp__shop__refund,nope", "max_results": 1}, ["mcp__shop__refund", "mcp__x"]),
        ({"query": "Order"}, ["mcp__shop__get_order", "mcp__shop__refund"]),
        ({"query": "order", "max_results": 1}, ["mcp__shop__get_order"]),
        ({"query": "+refund order"}, ["mcp__shop__refund"]),
    ],
)
async def test_matches_come_back_as_references_alone(call, given, names):
    output = await call(ToolSearch(TOOLS), **given)
    assert output.content == [{"type": "tool_reference", "tool_name": name} for name in names]


async def test_no_match_is_text(call):
    assert (await call(ToolSearch(TOOLS), query="weather")).content.startswith("No tool matches")
