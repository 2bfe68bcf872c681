"""Servers that speak OpenAI's Chat Completions: vLLM, Ollama, llama.cpp and others. This is the way there."""

from collections.abc import Iterator

import msgspec

from app.gateway.config import ProviderConfig
from app.gateway.providers.base import Call, bearer, variable
from app.gateway.providers.openai_stream import ChatDecoder
from app.gateway.request import Request
from app.protocol.base import Json, text_block, text_of


class OpenAI:
    def __init__(self, config: ProviderConfig) -> None:
        self._url = f"{config.base_url}/chat/completions"
        self._setting = config.api_key_env
        self._key = variable(self._setting)
        # OpenAI's newer models refuse the old name, and not every other server knows the new one.
        is_openai = self._url.startswith("https://api.openai.com/")
        self._limit_field = "max_completion_tokens" if is_openai else "max_tokens"

    async def prepare(self, request: Request) -> Call:
        headers = {"Content-Type": "application/json"} | (bearer(self._key, self._setting) if self._setting else {})
        history = [msgspec.json.decode(message) for message in request.messages]
        system = [{"role": "system", "content": request.system}] if request.system.strip() else []
        fields: Json = {
            "model": request.model.remote_id,
            self._limit_field: request.output_limit,
            "stream": True,
            "stream_options": {"include_usage": True},
            "messages": [*system, *_messages(history)],
        }
        if tools := _tools(msgspec.json.decode(request.tools), history):
            fields["tools"] = tools
        if effort := request.model.nearest_effort(request.effort):
            fields["reasoning_effort"] = effort
        body = msgspec.json.encode(fields)
        decoder = ChatDecoder(request.model.remote_id, request.output_limit, len(body))
        return Call(self._url, headers, body, decoder, self._setting or "api_key_env in the models file")


def _tools(tools: list[Json], history: list[Json]) -> list[Json]:
    """These servers cannot defer a tool, so one is offered from the turn in which a result refers to it."""
    results = (block for message in history for block in message["content"] if block["type"] == "tool_result")
    loaded = {part["tool_name"] for result in results for part in _blocks(result) if part["type"] == "tool_reference"}
    return [
        {
            "type": "function",
            "function": {
                "name": tool["name"],
                "description": tool.get("description", ""),
                "parameters": tool["input_schema"],
            },
        }
        for tool in tools
        if not tool.get("defer_loading") or tool["name"] in loaded
    ]


def _messages(history: list[Json]) -> Iterator[Json]:
    """Neighbours of one role are merged, because many chat templates insist that roles alternate."""
    turns: list[tuple[bool, list[Json]]] = []
    for message in history:
        is_reply = message["role"] == "assistant"
        if not turns or turns[-1][0] != is_reply:
            turns.append((is_reply, []))
        turns[-1][1].extend(message["content"])
    for is_reply, blocks in turns:
        yield from [_assistant(blocks)] if is_reply else _user(blocks)


def _assistant(blocks: list[Json]) -> Json:
    """Thinking and server tools' blocks mean nothing to another provider, and are left out."""
    calls = [
        {
            "id": block["id"],
            "type": "function",
            "function": {"name": block["name"], "arguments": msgspec.json.encode(block["input"]).decode()},
        }
        for block in blocks
        if block["type"] == "tool_use"
    ]
    return {"role": "assistant", "content": text_of(blocks)} | ({"tool_calls": calls} if calls else {})


def _user(blocks: list[Json]) -> Iterator[Json]:
    said: list[Json] = []
    for block in blocks:
        if block["type"] != "tool_result":
            said.append(_part(block))
            continue
        parts = [_part(inner) for inner in _blocks(block)]
        text = text_of(parts)
        # A tool message holds only text, so its images follow as the user's.
        if images := [part for part in parts if part["type"] != "text"]:
            said += [text_block(f"From the result of {block['tool_use_id']}:"), *images]
            text = f"{text}\n[The images follow in the next message.]".lstrip()
        content = f"Error: {text}" if block.get("is_error") else text
        yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": content}
    if said:
        yield {"role": "user", "content": text_of(said) if all(part["type"] == "text" for part in said) else said}


def _blocks(result: Json) -> list[Json]:
    content = result.get("content") or []
    return [text_block(content)] if isinstance(content, str) else content


def _part(block: Json) -> Json:
    match block:
        case {"type": "text", "text": text} | {"type": "document", "source": {"type": "text", "data": text}}:
            return text_block(text)
        case {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}:
            return {"type": "image_url", "image_url": {"url": f"data:{media_type};base64,{data}"}}
        case {"type": "tool_reference", "tool_name": name}:
            return text_block(f"The tool {name} can now be called.")
    # Images by URL too: a self-hosted server would fetch them from inside the operator's network.
    return text_block(f"[A block of type {block['type']} was left out, because this model cannot take it.]")
