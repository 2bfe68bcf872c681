import asyncio
from contextlib import aclosing
from typing import Annotated, Literal, NotRequired, TypedDict

import pytest
import typing_extensions
from pydantic import BaseModel
from runyard_client import (
    AgentClient,
    AgentOptions,
    ApiError,
    AssistantMessage,
    HookMatcher,
    PermissionResultAllow,
    ResultError,
    ResultMessage,
    StreamEvent,
    SystemMessage,
    ToolResultBlock,
    UserMessage,
    create_sdk_mcp_server,
    query,
    tool,
)

from tests.support.steps import DONE, HOLD, call, say

pytestmark = pytest.mark.anyio

WRITE = call("Write", file_path="a.txt", content="one")


@pytest.fixture
def play(connected, model):
    async def play(steps, files=None, **options):
        prompt = model.script(steps).marker
        return [m async for m in query(prompt=prompt, options=AgentOptions(**options), files=files or {})]

    return play


def results(messages):
    blocks = [block for message in messages if isinstance(message, UserMessage) for block in message.content]
    return [block for block in blocks if isinstance(block, ToolResultBlock)]


async def test_query_yields_typed_messages_from_init_to_result(play):
    messages = await play([call("Read", file_path="a.txt"), say("a\u2028b")], {"a.txt": b"bytes"})
    kinds = [SystemMessage, AssistantMessage, UserMessage, AssistantMessage, ResultMessage]
    assert [type(message) for message in messages] == kinds
    assert "bytes" in results(messages)[0].content
    assert messages[3].text == messages[4].result == "a\u2028b"


async def test_deltas_add_up_to_the_reply(play):
    messages = await play([say("one two three")], include_partial_messages=True)
    deltas = [m.event.get("delta", {}).get("text", "") for m in messages if isinstance(m, StreamEvent)]
    assert "".join(deltas) == "one two three"


async def test_hooks_approvals_and_tools_are_functions(play, connected):
    class Sum(BaseModel):
        a: int
        b: int

    seen = []

    @tool("add", "Adds", Sum)
    def add(given):
        return str(given.a + given.b)

    async def hook(given, tool_use_id, context):
        seen.append(given["tool_name"])

    async def approve(name, given, context):
        return PermissionResultAllow(given | {"content": "two"} if name == "Write" else None)

    messages = await play(
        [call("mcp__calc__add", a=2, b=3), WRITE, DONE],
        mcp_servers={"calc": create_sdk_mcp_server("calc", tools=[add])},
        hooks={"PreToolUse": [HookMatcher(hooks=[hook])]},
        can_use_tool=approve,
    )
    assert seen == ["mcp__calc__add", "Write"]
    assert "5" in str(results(messages)[0].content)
    assert connected.file(messages[0].session_id, "a.txt") == b"two"


async def broken(*_):
    raise RuntimeError("out of order")


async def misspelt(*_):
    return {"permisionDecision": "deny"}


async def not_json(*_):
    return {"reason": object()}


@pytest.mark.parametrize(
    "options",
    [
        {"can_use_tool": broken},
        {"can_use_tool": misspelt},
        *(
            {"hooks": {"PreToolUse": [HookMatcher(hooks=[hook])]}, "allowed_tools": ["Write"]}
            for hook in (broken, misspelt, not_json)
        ),
    ],
)
async def test_a_guard_that_fails_denies_the_call(play, connected, options):
    messages = await play([WRITE, DONE], **options)
    assert results(messages)[0].is_error
    assert connected.file(messages[0].session_id, "a.txt") is None


async def test_a_hook_that_raises_lets_no_prompt_or_output_past(play):
    steps, hook = [call("Read", file_path="a.txt"), DONE], [HookMatcher(hooks=[broken])]
    [result] = results(await play(steps, {"a.txt": "apple"}, hooks={"PostToolUse": hook}))
    assert "withheld" in result.content and "apple" not in result.content
    assert (await play(steps, hooks={"UserPromptSubmit": hook}))[-1].num_turns == 0


async def test_structured_output_becomes_a_model(play):
    class Verdict(BaseModel):
        safe: bool

    messages = await play([call("StructuredOutput", safe=True)], output_format=Verdict)
    assert messages[-1].output(Verdict) == Verdict(safe=True)


async def test_a_failed_run_raises_and_a_bad_option_is_named(play):
    with pytest.raises(ResultError) as failed:
        await play([call("Glob", pattern="*"), DONE], max_turns=1)
    assert failed.value.result.subtype == "error_max_turns"
    with pytest.raises(ApiError, match=r"options\.max_turns"):
        await play([DONE], max_turns=0)


async def test_leaving_a_query_cancels_its_run(connected, model):
    async with aclosing(query(prompt=model.script([DONE | HOLD]).marker)) as messages:
        first = await anext(messages)
    assert connected.get(f"/runs/{first.run_id}", wait=30)["status"] == "cancelled"


async def test_a_conversation_goes_on_after_an_interrupt_with_another_model(connected, model):
    asked, withdrawn = asyncio.Event(), asyncio.Event()

    async def never(*_):
        asked.set()
        try:
            await asyncio.Event().wait()
        finally:
            withdrawn.set()

    async with AgentClient(AgentOptions(can_use_tool=never), files={"b.txt": "first"}) as client:
        await client.query(model.script([WRITE, DONE]).marker)
        await asked.wait()
        await client.interrupt()
        first = [message async for message in client.receive_response()][-1]
        await client.session.write("b.txt", "second")
        await client.set_model("claude-haiku-4-5")
        await client.query((script := model.script([DONE])).marker)
        second = [message async for message in client.receive_response()][-1]
        assert await client.session.read("b.txt") == b"second"
        await client.set_model(None)
        await client.query(script.marker)
        assert not [message async for message in client.receive_response()][-1].is_error
    assert withdrawn.is_set()
    assert (first.is_error, second.is_error, second.session_id) == (True, False, first.session_id)
    assert [request["body"]["model"].split("-")[1] for request in script.requests()] == ["haiku", "opus"]


@pytest.mark.parametrize("base", [TypedDict, typing_extensions.TypedDict])
def test_python_types_become_a_schema(base):
    class Place(base):
        city: typing_extensions.ReadOnly[Annotated[str, 1, "Its name"]]
        zip: "Annotated[NotRequired[int], 'Its code']"

    hints = {"type": Annotated[Literal["a"], "Which"], "places": list[Place], "n": float | None}
    city, code = {"type": "string", "description": "Its name"}, {"type": "integer", "description": "Its code"}
    place = {"type": "object", "properties": {"city": city, "zip": code}}
    assert tool("t", "", hints)(broken).declaration()["input_schema"]["properties"] == {
        "type": {"enum": ["a"], "description": "Which"},
        "places": {"type": "array", "items": place | {"required": ["city"]}},
        "n": {"anyOf": [{"type": "number"}, {"type": "null"}]},
    }
    with pytest.raises(TypeError, match="Pydantic"):
        tool("t", "", {"when": set})(broken).declaration()
