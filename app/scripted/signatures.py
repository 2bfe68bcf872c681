"""Thinking signatures. Each carries all that is needed to check it, so the rules keep no state."""

import hashlib
import json
from collections.abc import Iterator
from typing import NamedTuple

from app.scripted.request import Json, Request, Turn, inner_blocks

SIGNED_FIELD = {"thinking": "signature", "redacted_thinking": "data"}


class Signature(NamedTuple):
    reply: str
    prefix: str
    """The digest of the system prompt, the loaded tools and all before the reply that is not thinking."""
    previous: str
    """The seal of the thinking block before this one."""
    seal: str


def _seal(block: Json, *facts: str) -> str:
    return hashlib.sha256(json.dumps([block.get("thinking"), *facts]).encode()).hexdigest()[:16]


def read(block: Json) -> Signature | None:
    """The signature of a thinking block, unless either was changed."""
    *facts, seal = block[SIGNED_FIELD[block["type"]]].split(".")
    return Signature._make([*facts, seal]) if len(facts) == 3 and seal == _seal(block, *facts) else None


def sign(content: list[Json], request: Request, reply_id: str) -> list[Json]:
    """A reply's blocks, with a signature on each thinking block that has none."""
    if not any(block["type"] in SIGNED_FIELD for block in content):
        return content
    *_, (_, _, prefix) = prefixes(request)
    earlier = [read(block) for turn in request.turns for block in turn.blocks if block["type"] in SIGNED_FIELD]
    previous = earlier[-1].seal if earlier and earlier[-1] else ""
    signed = []
    for block in content:
        if (name := SIGNED_FIELD.get(block["type"])) and name not in block:
            seal = _seal(block, reply_id, prefix, previous)
            block, previous = block | {name: ".".join(Signature(reply_id, prefix, previous, seal))}, seal
        signed.append(block)
    return signed


def prefixes(request: Request) -> Iterator[tuple[Turn, Json, str]]:
    """Each block of the history, with the digest of the conversation up to and including it."""
    loaded = sorted((tool for tool in request.tools if not tool.get("defer_loading")), key=lambda tool: tool["name"])
    digest = hashlib.sha256(b"".join(map(_canonical, [*request.system, *loaded])))
    for turn in request.turns:
        for block in turn.blocks:
            if block["type"] not in SIGNED_FIELD:
                digest.update(turn.role.encode() + _canonical(block))
            yield turn, block, digest.hexdigest()[:16]


def _canonical(part: Json) -> bytes:
    plain = {key: value for key, value in part.items() if key != "cache_control"}
    if part.get("type") == "tool_result":
        plain["content"] = inner_blocks(part)
    return json.dumps(plain, sort_keys=True).encode()
