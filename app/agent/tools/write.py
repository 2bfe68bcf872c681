"""The Write tool."""

from pydantic import Field

from app.agent.tools.base import BuiltIn, Input, Output, ToolContext
from app.agent.tools.files import Change
from app.protocol.base import Json


class WriteInput(Input):
    file_path: str = Field(min_length=1)
    content: str = Field(description="The whole file, exactly as it is to be saved.")


class Write(BuiltIn[WriteInput]):
    name = "Write"
    description = (
        "Creates a file, with any missing folders, or replaces a whole file that you have read. "
        "To change part of a file, use Edit."
    )
    input_type = WriteInput
    path_fields = ("file_path",)

    def foresee(self, checked: Json, context: ToolContext) -> None:
        Change(checked["file_path"], context)

    async def run(self, given: WriteInput, context: ToolContext) -> Output:
        change = Change(given.file_path, context)
        change.save(given.content)
        data = {"type": "update" if change.exists else "create", "filePath": given.file_path}
        text = f"{'Replaced' if change.exists else 'Created'} {given.file_path}."
        return Output(text, data, for_hooks=data | {"content": given.content})
