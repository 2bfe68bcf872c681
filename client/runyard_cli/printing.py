"""`runyard-cli -p`: one prompt, and its answer as text, JSON or a stream of JSON lines."""

import json
import select
import sys
from argparse import Namespace

from runyard_client import Runyard
from runyard_client.messages import Json

from runyard_cli import options
from runyard_cli.errors import RefusedError
from runyard_cli.lease import Lease
from runyard_cli.paths import Paths
from runyard_cli.stdio import complain, harmless, write, write_json
from runyard_cli.terminal import Terminal
from runyard_cli.turns import Turn, Turns

STDIN_WAIT_S = 3
"""A parent process may leave stdin open and never write to it."""


def read_prompt(given: str | None) -> str:
    piped = ""
    if sys.stdin and not sys.stdin.isatty():
        if given and not select.select([sys.stdin], [], [], STDIN_WAIT_S)[0]:
            complain(f"Nothing came on stdin in {STDIN_WAIT_S} s, so it is not read. Add </dev/null to skip the wait.")
        else:
            try:
                piped = sys.stdin.buffer.read().decode("utf-8-sig")
            except UnicodeDecodeError as error:
                raise RefusedError(f"What was piped in is not UTF-8 text: {error}") from None
    if not (prompt := "\n\n".join(part for part in (given, piped) if part and part.strip())):
        raise RefusedError('There is no prompt. Put it first, as in runyard-cli -p "prompt" --allowedTools Read.')
    return prompt


class Printing:
    def __init__(self, runyard: Runyard, flags: Namespace, paths: Paths, lease: Lease) -> None:
        self._flags, self._paths, self._turn = flags, paths, Turn(flags.prompt)
        self._options = options.from_flags(flags, paths)
        self._messages: list[Json] = []
        lines_on_screen = flags.output_format == "stream-json" and sys.stdout.isatty()
        self._terminal = Terminal(str(paths.root)) if sys.stderr.isatty() and not lines_on_screen else None
        if self._terminal:
            self._options["include_partial_messages"] = True
            if sys.stdin and sys.stdin.isatty():
                self._options["can_use_tool"] = {"type": "client"}
        self.turns = Turns(runyard, paths, options.session_choice(flags), lease, self)

    async def serve(self) -> int:
        if self._flags.replay_user_messages:
            prompt = {"role": "user", "content": self._turn.prompt}
            self.show(self.turns.message("user", message=prompt, parent_tool_use_id=None, isReplay=True))
        result = await self.turns.play(self._turn, lambda: self._options)
        if self._terminal:
            self._terminal.summary(result, self.turns.mirror.changed)
        self.show(result)
        if self._flags.output_format == "json":
            write_json(self._messages if self._flags.verbose else result)
        elif self._flags.output_format == "text" and not result["is_error"]:
            self._print_answer(result)
        for error in result.get("errors", []):
            complain(error)
        return int(result["is_error"])

    async def stop(self) -> None:
        await self._turn.interrupt()

    def show(self, message: Json) -> None:
        if self._terminal:
            self._terminal.show(message)
        elif message.get("subtype") == "warning":
            complain(message["message"])
        if message["type"] == "stream_event" and not self._flags.include_partial_messages:
            return
        if self._flags.output_format == "stream-json":
            write_json(message)
        elif self._flags.verbose:
            self._messages.append(message)

    def progress(self, sent: int, total: int) -> None:
        if self._terminal:
            self._terminal.progress(sent, total)

    async def answer(self, request: Json) -> Json | None:
        if not self._terminal or request["kind"] != "permission":
            return None
        shown = self._paths.shown(request["input"])
        answer = await self._terminal.approve(request["tool_name"], shown, request["permission_suggestions"])
        return answer | (
            {"updated_input": request["input"] | answer["updated_input"]} if "updated_input" in answer else {}
        )

    def _print_answer(self, result: Json) -> None:
        structured = "structured_output" in result
        text = json.dumps(result["structured_output"], ensure_ascii=False) if structured else result["result"]
        if not sys.stdout.isatty():
            write(f"{text}\n")
        elif not (self._terminal and self._terminal.last_text == text):
            write(f"{harmless(text)}\n")
