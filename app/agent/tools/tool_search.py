"""ToolSearch: loads the definitions of tools that were too many to send."""

import re
from collections.abc import Sequence

import msgspec
from pydantic import Field

from app.agent.tools.base import BuiltIn, Input, Output, Tool, ToolContext

DEFER_ABOVE_BYTES = 40_000
"""About 10,000 tokens."""


def to_defer(tools: Sequence[Tool]) -> list[Tool]:
    """The MCP tools, if their definitions together are large. Otherwise none."""
    candidates = [tool for tool in tools if tool.name.startswith("mcp__")]
    size = sum(len(msgspec.json.encode([tool.name, tool.description, tool.input_schema])) for tool in candidates)
    return candidates if size > DEFER_ABOVE_BYTES else []


class ToolSearchInput(Input):
    query: str = Field(min_length=1, description="`select:A,B` for tools by name, or keywords. `+word` must match.")
    max_results: int = Field(5, ge=1, le=50, description="How many tools keywords may load.")


class ToolSearch(BuiltIn[ToolSearchInput]):
    name = "ToolSearch"
    input_type = ToolSearchInput
    read_only = True

    def __init__(self, deferred: Sequence[Tool]) -> None:
        self._tools = sorted(deferred, key=lambda tool: tool.name)
        names = "\n".join(tool.name for tool in self._tools)
        self.description = f"Loads the definitions of these tools, which you need before you call them:\n{names}"

    async def run(self, given: ToolSearchInput, context: ToolContext) -> Output:
        query = given.query.strip().casefold()
        if query.startswith("select:"):
            wanted = set(re.split(r"[\s,]+", query.removeprefix("select:")))
            names = [tool.name for tool in self._tools if tool.name.casefold() in wanted]
        else:
            names = self._search(query)[: given.max_results]
        data = {"matches": names, "query": given.query, "total_deferred_tools": len(self._tools)}
        if not names:
            return Output("No tool matches. Try other keywords, or `select:` with a name from the list.", data)
        # The Messages API takes no other block beside a reference.
        return Output([{"type": "tool_reference", "tool_name": name} for name in names], data)

    def _search(self, query: str) -> list[str]:
        words = re.findall(r"[^\W_]+", query)
        required = re.findall(r"\+([^\W_]+)", query)
        scores = {}
        for tool in self._tools:
            name, description = tool.name.casefold(), tool.description.casefold()
            if all(word in name or word in description for word in required):
                matched = sum(3 * (word in name) + (word in description) for word in words)
                scores[tool.name] = (name == query, matched)
        return sorted((name for name in scores if any(scores[name])), key=scores.__getitem__, reverse=True)
