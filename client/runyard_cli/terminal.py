"""What a person at a terminal sees and is asked, on stderr."""

import asyncio
import json
import os
import sys
import termios
from functools import cached_property

from runyard_client.plain import Json

from runyard_cli.input_lines import input_lines
from runyard_cli.stdio import harmless, write

_DIM, _BOLD, _RED, _YELLOW = "2", "1", "31", "33"
_SUBJECTS = ("command", "file_path", "notebook_path", "pattern", "url", "query", "description", "skill")
_SUMMARY_CHARS = 100


class Terminal:
    def __init__(self, root: str) -> None:
        self._root = root
        self._mid_line = False
        self._asking = asyncio.Lock()
        self._held: list[Json] = []
        self._streamed = ""
        self.last_text = ""
        """The main agent's latest text, which is on the screen."""

    def progress(self, sent: int, total: int) -> None:
        self._put(f"Sending the folder: {sent / 1e6:.1f} of {total / 1e6:.1f} MB", _DIM, before="\r")
        if sent == total:
            self._put("", before="\r\x1b[K")
            self._mid_line = False

    def show(self, message: Json) -> None:
        if self._asking.locked():
            self._held.append(message)
            return
        indent = "    " if message.get("parent_tool_use_id") else ""
        match message:
            case {"type": "stream_event", "event": {"delta": {"text": text}}} if not indent:
                self._streamed += text
                self._put(text)
            case {"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}} if not indent:
                if not self._streamed:
                    self._put(text)
                self.last_text = text
            case {"type": "assistant", "message": {"content": [{"type": "tool_use", "name": name, "input": given}]}}:
                subject = next((str(given[key]) for key in _SUBJECTS if key in given), "")
                self._line(f"{indent}● {name} {self._short(subject)}", _BOLD)
            case {"type": "user", "message": {"content": [{"type": "tool_result", "content": content} as block]}}:
                self._streamed = ""
                text = content if isinstance(content, str) else " ".join(p.get("text", p["type"]) for p in content)
                self._line(f"{indent}  {self._short(text)}", _RED if block["is_error"] else _DIM)
            case {"subtype": "api_retry"}:
                self._streamed = ""
                self._line(f"The model's provider failed ({message['error']}). Trying again.", _YELLOW)
            case {"subtype": "warning" | "hook_message"}:
                self._line(message["message"], _YELLOW)

    def summary(self, result: Json, changed: set[str]) -> None:
        cost = result["total_cost_usd"]
        parts = ["cost unknown" if cost is None else f"${cost:.4f}", f"{result['duration_ms'] / 1000:.1f} s"]
        parts += [f"{len(changed)} file{'s' * (len(changed) != 1)} changed", f"session {result['session_id']}"]
        self._line(" · ".join(parts), _DIM)

    async def approve(self, name: str, given: Json, suggestions: list[Json]) -> Json:
        try:
            async with self._asking:
                if name == "AskUserQuestion":
                    answers = {each["question"]: await self._choose(each) for each in given["questions"]}
                    return {"behavior": "allow", "updated_input": {"answers": answers}}
                return await self._confirm(name, given, suggestions)
        finally:
            held, self._held = self._held, []
            for message in held:
                self.show(message)

    async def _confirm(self, name: str, given: Json, suggestions: list[Json]) -> Json:
        self._line(f"{name} needs your approval:", _YELLOW)
        for key, value in given.items():
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            self._line(f"  {key}: {text}".replace("\n", "\n  │ "))
        if suggestions:
            self._line(f"  always: {', '.join(map(_granted, suggestions))}", _DIM)
        reply = await self._ask(f"Allow? [y]es, {'[a]lways, ' * bool(suggestions)}[N]o, or say what to do instead: ")
        if reply.lower() in ("y", "yes"):
            return {"behavior": "allow"}
        if reply.lower() in ("a", "always") and suggestions:
            return {"behavior": "allow", "updated_permissions": suggestions}
        return {"behavior": "deny", "message": "" if reply.lower() in ("n", "no") else reply}

    async def _choose(self, question: Json) -> str:
        labels = {str(number): option["label"] for number, option in enumerate(question["options"], 1)}
        self._line(question["question"], _YELLOW)
        for number, option in zip(labels, question["options"], strict=True):
            self._line(f"  {number}. {option['label']}: {option.get('description', '')}")
        reply = await self._ask(f"{'Numbers' if question.get('multiSelect') else 'A number'}, or your own answer: ")
        picked = reply.replace(",", " ").split()
        return ", ".join(labels[each] for each in picked) if set(picked) <= labels.keys() else reply

    async def _ask(self, question: str) -> str:
        # What was typed before the question appeared is no answer to it.
        termios.tcflush(0, termios.TCIFLUSH)
        while not self._lines.empty():
            if not self._lines.get_nowait():
                self._lines.put_nowait(b"")
                break
        self._put(question, _BOLD)
        if not (line := await self._lines.get()):
            self._lines.put_nowait(b"")
        self._mid_line = not line
        return line.decode(errors="replace").strip()

    @cached_property
    def _lines(self) -> asyncio.Queue[bytes]:
        return input_lines()

    def _short(self, text: str) -> str:
        first, _, more = text.replace(f"{self._root}/", "").strip().partition("\n")
        return first[:_SUMMARY_CHARS] + (" …" if more or len(first) > _SUMMARY_CHARS else "")

    def _line(self, text: str, style: str = "") -> None:
        self._put(f"{text}\n", style, before="\n" * self._mid_line)

    def _put(self, text: str, style: str = "", before: str = "") -> None:
        shown = harmless(text)
        if style and not os.environ.get("NO_COLOR"):
            shown = f"\x1b[{style}m{shown}\x1b[0m"
        write(before + shown, sys.stderr)
        self._mid_line = not text.endswith("\n") if text else self._mid_line


def _granted(update: Json) -> str:
    rules = (
        rule["toolName"] + (f"({rule['ruleContent']})" if "ruleContent" in rule else "")
        for rule in update.get("rules", [])
    )
    return ", ".join(rules) or f"the mode {update.get('mode')}"
