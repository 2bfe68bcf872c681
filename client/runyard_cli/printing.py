"""`runyard-cli -p`: one prompt, and its answer as text, JSON or a stream of JSON lines."""

import json
import sys
from argparse import Namespace

from runyard_client.plain import Json
from runyard_client.service import Runyard

from runyard_cli import options
from runyard_cli.folder.head_start import HeadStart
from runyard_cli.lease import Lease
from runyard_cli.paths import Paths
from runyard_cli.stdio import complain, harmless, write, write_json
from runyard_cli.terminal import Terminal
from runyard_cli.turns import Turn, Turns


class Printing:
    def __init__(
        self,
        runyard: Runyard,
        flags: Namespace,
        paths: Paths,
        lease: Lease,
        settled: Json,
        head_start: HeadStart | None,
    ) -> None:
        self._flags, self._paths, self._turn = flags, paths, Turn(flags.prompt)
        self._options = settled
        self._messages: list[Json] = []
        lines_on_screen = flags.output_format == "stream-json" and sys.stdout.isatty()
        self._terminal = Terminal(str(paths.root)) if sys.stderr.isatty() and not lines_on_screen else None
        if self._terminal:
            self._options["include_partial_messages"] = True
            if sys.stdin and sys.stdin.isatty():
                self._options["can_use_tool"] = {"type": "client"}
        self.turns = Turns(runyard, paths, options.session_choice(flags), lease, self)
        self.turns.mirror.head_start = head_start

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
