import base64
import io

import pytest
from PIL import Image
from pypdf import PdfWriter

from app.scripted.request import Request
from app.scripted.rules import RULES, fields, history, media, rejection, thinking, tools
from app.scripted.signatures import sign


def text(words="hi", **more):
    return {"type": "text", "text": words, **more}


def user(*content):
    return {"role": "user", "content": list(content)}


def assistant(*content):
    return {"role": "assistant", "content": list(content)}


def use(call_id="a", arguments=None):
    return {"type": "tool_use", "id": call_id, "name": "t", "input": {} if arguments is None else arguments}


def result(*content, call_id="a", **more):
    return {"type": "tool_result", "tool_use_id": call_id, "content": list(content), **more}


def tool(name="t", schema=None, **more):
    return {"name": name, "input_schema": schema or {"type": "object"}, **more}


def body(*messages, model="sonnet-5-6", **more):
    return {"model": f"claude-{model}", "max_tokens": 4000, "messages": list(messages) or [HI], **more}


def answered(*content, **more):
    return body(HI, assistant(use()), user(*content), **more)


def closed(properties, required=True):
    names = list(properties) if required else []
    return {"type": "object", "properties": properties, "required": names, "additionalProperties": False}


def strict(field, **more):
    return body(tools=[tool(schema=closed({"x": field}) | more, strict=True)])


def attached(kind, media_type, data):
    return {
        "type": kind,
        "source": {"type": "base64", "media_type": media_type, "data": base64.b64encode(data).decode()},
    }


def image(kind, side, padding=0):
    file = io.BytesIO()
    Image.new("L", (side, 1)).save(file, kind)
    return attached("image", f"image/{kind}", file.getvalue() + bytes(padding))


def pdf(pages=1, password=None):
    writer, file = PdfWriter(), io.BytesIO()
    for _ in range(pages):
        writer.add_blank_page(10, 10)
    if password:
        writer.encrypt(password)
    writer.write(file)
    return attached("document", "application/pdf", file.getvalue())


def thought(earlier, reply_id="r", kind="thinking"):
    """A thinking block as the model would sign it after these messages."""
    block = {"type": kind, "thinking": "hm"} if kind == "thinking" else {"type": kind}
    return sign([block], Request(body(*earlier), {}), reply_id)[0]


def thinking_thrice(*dropped):
    messages = [HI]
    for turn in range(3):
        messages += [assistant(thought(messages, str(turn)), text()), HI]
    for turn in dropped:
        messages[1 + 2 * turn] = assistant(text())
    return body(*messages)


HI, SYSTEM = user(text()), {"role": "system", "content": "note"}
MARK, LONG_MARK = ({"cache_control": {"type": "ephemeral", "ttl": ttl}} for ttl in ("5m", "1h"))
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
REFERENCE = {"type": "tool_reference", "tool_name": "t"}
THOUGHT, REDACTED = thought([HI]), thought([HI], kind="redacted_thinking")
BUDGET = {"type": "enabled", "budget_tokens": 1024}
IMAGE_KINDS = ["png", "gif", "jpeg", "webp"]

REFUSED = {
    fields.required_fields: [
        body() | {"model": ""},
        body() | {"messages": []},
        body(max_tokens=128_001),
        body(max_tokens="1"),
        body(model="haiku-4-5-20251001", max_tokens=64_001),
        body(*[HI] * 100_001),
    ],
    fields.no_sampling: [body(temperature=1), body(top_p=1), body(top_k=0)],
    fields.known_fields: [
        body(extra=1),
        body(HI | {"id": "1"}),
        body(user(text(extra=1))),
        body(user({"type": "audio"})),
        body(user({"type": "image", "data": "", "mimeType": "image/png"})),
        answered(result(text(annotations={}))),
        body(tools=[tool(annotations={})]),
        body(tools=[{"name": "t"}]),
        body(tools=[{"type": "web_search_20250305", "name": "web_search", "query": ""}]),
        body(thinking={"type": "adaptive", "budget_tokens": 2000}),
        body(cache_control={"type": "forever"}),
        body(context_management={}),
        *(body(**{name: None}) for name in ("tools", "system", "thinking", "tool_choice", "output_config")),
    ],
    fields.no_lone_surrogate: [body(user(text("\ud800")))],
    history.no_blank_text: [body(user()), body(user(text(" \n"))), body(system=[text("")]), answered(result(text("")))],
    history.user_first_and_last: [body(assistant(text()), HI), body(HI, assistant(text()))],
    history.system_messages: [
        body(HI, SYSTEM, HI),
        body(HI, assistant(text()), SYSTEM),
        body(HI, SYSTEM, model="sonnet-5"),
    ],
    history.calls_have_results: [
        answered(text()),
        answered(result(), result()),
        answered(text(), result()),
        body(user(result())),
        body(HI, assistant(use()), model="haiku-4-5"),
    ],
    history.call_ids: [
        body(HI, *[assistant(use()), user(result())] * 2),
        body(HI, assistant(use("a.b")), user(result(call_id="a.b"))),
        body(HI, assistant(use(arguments="{}")), user(result())),
    ],
    history.error_results: [answered(result(is_error=True)), answered(result(image("png", 1), is_error=True))],
    history.server_calls_have_results: [
        body(HI, assistant(SEARCH), HI),
        body(HI, assistant(SEARCH, use()), user(result(), text())),
    ],
    thinking.thinking_is_intact: [
        body(user(THOUGHT, text())),
        body(HI, assistant(THOUGHT | {"thinking": "edited"}, text()), HI),
        body(HI, assistant(REDACTED | {"data": "made up"}, text()), HI),
        body(HI, assistant(text(), THOUGHT), HI),
        body(HI, assistant(THOUGHT, text()), assistant(thought([HI], "other"), text()), HI),
    ],
    thinking.thinking_is_bound: [
        body(user(text("edited")), assistant(THOUGHT, text()), HI),
        body(HI, assistant(THOUGHT, text()), HI, system="new"),
        body(HI, assistant(REDACTED, text()), HI, tools=[tool()]),
        thinking_thrice(1),
    ],
    thinking.thinking_settings: [
        body(thinking={"type": "disabled"}),
        body(model="haiku-4-5", thinking={"type": "adaptive"}),
        body(model="haiku-4-5", output_config={"effort": "low"}),
        body(model="opus-4-6", output_config={"effort": "xhigh"}),
        body(model="opus-4-6", thinking=BUDGET | {"budget_tokens": 1023}),
        body(model="opus-4-6", thinking=BUDGET, max_tokens=1024),
        body(model="opus-5", thinking={"type": "disabled"}, output_config={"effort": "max"}),
        body(tools=[tool()], tool_choice={"type": "any"}),
        body(model="opus-4-6", thinking=BUDGET, tools=[tool()], tool_choice={"type": "any"}),
    ],
    tools.tool_names: [
        body(tools=[tool(), tool()]),
        body(tools=[tool("a.b")]),
        body(tools=[tool("a" * 129)]),
        body(model="haiku-5-5", tools=[tool()], tool_choice={"type": "tool", "name": "other"}),
    ],
    tools.input_schemas: [
        body(tools=[tool(schema=schema)])
        for schema in ({"type": "array"}, {"type": "object", "anyOf": []}, closed({"a b": {}}))
    ],
    tools.strict_schemas: [
        *map(strict, [{"type": "object"}, {"$ref": "#"}, {"$ref": "other.json"}, {"oneOf": []}, {"minimum": 0}]),
        *map(strict, [{"items": {"maxLength": 1}}, {"minItems": 2}, {"pattern": "(?!a)"}, {"nullable": True}]),
        strict({"$ref": "#/$defs/a"}, **{"$defs": {"a": {"items": {"$ref": "#/$defs/b"}}, "b": {"$ref": "#/$defs/a"}}}),
        strict(closed({f"p{n}": {} for n in range(25)}, required=False)),
        strict(closed({f"p{n}": {"type": ["string", "null"]} for n in range(17)})),
        body(tools=[tool(f"t{n}", closed({}), strict=True) for n in range(21)]),
        body(output_config={"format": {"type": "json_schema", "schema": {"type": "object"}}}),
    ],
    fields.cache_marks: [
        body(user(*[text(**MARK)] * 4), **MARK),
        body(user(text(**LONG_MARK)), system=[text(**MARK)]),
        body(HI, assistant(THOUGHT | MARK, text()), HI),
        body(tools=[tool(), tool("late", defer_loading=True, **MARK)]),
        answered(result(text(**MARK))),
    ],
    tools.deferred_tools: [
        body(tools=[tool(defer_loading=True)]),
        answered(result(REFERENCE)),
        answered(result(REFERENCE, text()), tools=[tool()]),
    ],
    history.blocks_suit_their_role: [body(HI, assistant(pdf()), HI), body(user(text(citations=[{}])))],
    media.media_limits: [
        *(body(user(image(kind, 8001))) for kind in IMAGE_KINDS),
        body(user(*[image("png", 2001)] * 21)),
        body(user(image("png", 1, padding=8 * 2**20))),
        answered(result(attached("image", "image/png", b"GIF89a0000"))),
        body(user(attached("image", "image/jpeg", b"\xff\xd8\xff"))),
        body(user(attached("image", "image/bmp", b"BM"))),
        body(user(pdf(password="locked"))),
        body(user(pdf(600), image("png", 1))),
        body(user(pdf(101)), model="haiku-4-5"),
    ],
}

ACCEPTED = [
    body(HI, HI, SYSTEM, assistant(text()), assistant(use()), user(result()), HI),
    body(HI, assistant(text()), model="haiku-4-5", thinking=BUDGET),
    body(HI, assistant(SEARCH)),
    body(HI, assistant(SEARCH, use()), user(result())),
    body(model="unlisted", thinking=BUDGET),
    thinking_thrice(),
    thinking_thrice(0),
    thinking_thrice(2),
    body({"role": "user", "content": "hi"}, assistant(THOUGHT, text()), HI),
    body(user(text(**MARK)), assistant(REDACTED, text()), HI),
    body(HI, assistant(THOUGHT, text()), HI, system="new", model="opus-4-8"),
    strict({"$ref": "#/$defs/a"}, **{"$defs": {"a": closed({"minimum": {"minItems": 1}})}}),
    body(user(*[text(**MARK)] * 3), system=[text(**LONG_MARK)]),
    answered(result(REFERENCE), tools=[tool(defer_loading=True), tool("search")]),
    body(user(*(image(kind, 8000) for kind in IMAGE_KINDS), pdf(596))),
]


def test_every_rule_has_cases():
    assert list(REFUSED) == RULES


@pytest.mark.parametrize(
    ("rule", "refused"),
    [pytest.param(rule, case, id=f"{rule.__name__}-{n}") for rule in REFUSED for n, case in enumerate(REFUSED[rule])],
)
def test_a_fault_is_refused_by_its_own_rule(rule, refused):
    assert rejection(refused, {}) == next(rule(Request(refused, {})))


@pytest.mark.parametrize("accepted", ACCEPTED)
def test_a_request_at_the_edge_of_a_rule_is_accepted(accepted):
    assert rejection(accepted, {}) is None


def test_betas_must_be_known_and_open_their_fields():
    known = {"Anthropic-Beta": "context-management-2025-06-27, context-1m-2025-08-07"}
    assert rejection(body(context_management={}), known) is None
    assert "made-up" in rejection(body(), {"anthropic-beta": "made-up"})


def test_a_value_of_the_wrong_type_is_refused():
    assert "wrong type" in rejection(body(user(text(3))), {})
