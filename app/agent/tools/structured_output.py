"""The tool through which a run with `output_format` gives its answer."""

import json
from contextlib import suppress
from typing import Any

from app.agent.mcp.adapt import offered_schema, takes_only_objects, wrapped
from app.agent.tools.base import Output, Tool, ToolContext, ToolError
from app.protocol.base import Json
from app.schemas import compile_schema, faults

KEY = "value"
"""A tool's input is always an object, so an answer of another type goes under this key."""

_DESCRIPTION = (
    "Gives your final answer to the program that started you, which reads nothing else that you write. "
    "Call it once, when the work is done. {where} If the answer is not valid you are told why, and can try again."
)


class StructuredOutput(Tool):
    name = "StructuredOutput"
    read_only = True

    def __init__(self, schema: Json) -> None:
        """Raises ValueError for a schema whose patterns are too large to compile."""
        self._validator = compile_schema(schema)
        self._wrapped = not takes_only_objects(schema)
        self._schema, note = offered_schema(wrapped(schema, KEY) if self._wrapped else schema)
        where = f"Put the answer under `{KEY}`." if self._wrapped else "The input itself is the answer."
        self.description = _DESCRIPTION.format(where=where) + note

    @property
    def input_schema(self) -> Json:
        return self._schema

    def check(self, given: Json, context: ToolContext) -> Json:
        if self._wrapped and given.keys() != {KEY}:
            raise ToolError(f'The input must have one key, "{KEY}", that holds the whole answer. Call again.')
        answer = self._answer(given)
        if not (found := faults(self._validator, answer)):
            return given
        listed = "".join(f"\n- {fault}" for fault in found)
        raise ToolError(f"The answer does not match the schema.{listed}\n{self._advice(answer)}")

    async def call(self, checked: Json, context: ToolContext) -> Output:
        # Checked once more, because an approval's `updated_input` need not have been.
        return Output("The answer was accepted.", self._answer(self.check(checked, context)))

    def _answer(self, given: Json) -> Any:
        return given[KEY] if self._wrapped else given

    def _advice(self, answer: Any) -> str:
        if isinstance(answer, dict) and len(answer) == 1:
            [(key, inner)] = answer.items()
            if self._fits(inner):
                return f'The answer is wrapped in "{key}". Call again with what is inside it, without that key.'
        if isinstance(answer, str) and self._fits(answer):
            return "The answer is JSON inside a string. Call again with the value itself."
        return f"Call {self.name} again with the whole answer, mended."

    def _fits(self, value: Any) -> bool:
        with suppress(ValueError, RecursionError):
            return not faults(self._validator, json.loads(value) if isinstance(value, str) else value)
        return False
