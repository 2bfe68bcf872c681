"""What every tool is, whether built in, from an MCP server or the caller's own."""

import os
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Generic, TypeVar, cast

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from app.agent.host import Host
from app.agent.notes import Notes
from app.agent.processes import Processes
from app.protocol.base import Json
from app.protocol.cell import Places


class ToolError(Exception):
    """A failure for the model to read. Its text says what to do next."""


@dataclass(frozen=True)
class Output:
    content: str | list[Json]
    """What the model sees: text, or the Messages API's blocks."""
    data: Any = None
    """The structured form, for hooks (`tool_response`) and viewers (`tool_use_result`)."""
    is_error: bool = False
    follow_up: str | None = None
    """A user message to follow the batch's results."""
    for_hooks: Json | None = None
    """Takes the place of `data` for hooks, where they need a file's text too, which is not worth storing twice."""


@dataclass(frozen=True)
class ToolContext:
    call_id: str
    cwd: str
    """The run's working directory."""
    places: Places
    env: dict[str, str]
    notes: Notes
    """The calling agent's own."""
    session_notes: Notes
    """Shared by all agents."""
    hidden: Callable[[str], bool]
    """Whether a deny rule keeps this absolute path from being read."""
    processes: Processes
    host: Host
    committed: Awaitable[None] | None = None
    """Given to a tool that `starts_early`, which must have no effect until this is done."""

    def absolute(self, path: str) -> str:
        if path == "~" or path.startswith("~/"):
            path = self.places.home + path[1:]
        return os.path.normpath(os.path.join(self.cwd, path))


class Tool(ABC):
    name: str
    description: str
    aliases: tuple[str, ...] = ()
    """An MCP tool's original name, where the model had to be given another. Rules match it too."""
    read_only = False
    """Such a tool runs beside others, and again after a crash."""
    remote = False
    """Such a tool only waits on the supervisor or on subagents, so it does not count as work in the sandbox."""
    starts_early = False
    """Such a tool gets ready while its intent is being committed."""
    resumable = False
    """Such a tool takes up a call that it had begun by itself, without repeating its effect."""

    @property
    @abstractmethod
    def input_schema(self) -> Json: ...

    @abstractmethod
    def check(self, given: Json, context: ToolContext) -> Json:
        """The input as hooks and rules see it. Raises ToolError where it is not valid."""

    def foresee(self, checked: Json, context: ToolContext) -> None:
        """Raises the ToolError that the call is bound to end in, so that nobody is asked about it in vain."""
        return

    @abstractmethod
    async def call(self, checked: Json, context: ToolContext) -> Output: ...


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid")


InputT = TypeVar("InputT", bound=Input)


class BuiltIn(Tool, Generic[InputT]):
    input_type: ClassVar[type[Input]]
    path_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that are made absolute."""

    @abstractmethod
    async def run(self, given: InputT, context: ToolContext) -> Output: ...

    @property
    def input_schema(self) -> Json:
        return _schema_of(self.input_type)

    def check(self, given: Json, context: ToolContext) -> Json:
        try:
            checked = self.input_type.model_validate(given).model_dump(by_alias=True, exclude_unset=True)
        except ValidationError as error:
            faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
            raise ToolError(f"The input for {self.name} is not valid. {faults}. Mend it and call again.") from None
        for name in self.path_fields:
            if (path := checked.get(name)) is not None:
                if "\0" in path:
                    raise ToolError(f"{name} holds a NUL character, which no path can.")
                checked[name] = context.absolute(path)
        return checked

    async def call(self, checked: Json, context: ToolContext) -> Output:
        return await self.run(cast(InputT, self.input_type.model_validate(checked)), context)


class _PlainSchema(GenerateJsonSchema):
    """Leaves out titles and null alternatives, which cost tokens and tell a model nothing."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if schema.get("default") is None:
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)


@cache
def _schema_of(input_type: type[Input]) -> Json:
    schema = input_type.model_json_schema(schema_generator=_PlainSchema)
    del schema["title"]
    return schema
