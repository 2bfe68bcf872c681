"""Jupyter notebooks: how Read shows one, and the NotebookEdit tool."""

import json
import os
import re
from typing import Any, Literal

from pydantic import Field

from app.agent.tools.base import BuiltIn, Input, Output, ToolContext, ToolError
from app.agent.tools.files import Change
from app.protocol.base import Json, clean

_OUTPUT_CHARACTERS = 4000


def parse_notebook(text: str | bytes) -> Json | None:
    try:
        notebook = json.loads(text)
    except (ValueError, RecursionError):
        return None
    cells = notebook.get("cells") if isinstance(notebook, dict) else None
    return notebook if isinstance(cells, list) and all(isinstance(cell, dict) for cell in cells) else None


def render_notebook(notebook: Json) -> str:
    parts = []
    for index, cell in enumerate(notebook["cells"]):
        parts += [f"[{cell.get('cell_type')} cell, id {_cell_id(cell, index)}]", _joined(cell.get("source"))]
        outputs = cell.get("outputs")
        if isinstance(outputs, list) and outputs:
            text = "\n".join(_output_text(output) for output in outputs if isinstance(output, dict))
            parts += ["[output]" if len(text) <= _OUTPUT_CHARACTERS else "[output, cut]", text[:_OUTPUT_CHARACTERS]]
    return clean("\n".join(parts))


def _cell_id(cell: Json, index: int) -> str:
    return str(cell.get("id", f"cell-{index}"))


def _joined(lines: Any) -> str:
    return ("".join(map(str, lines)) if isinstance(lines, list) else str(lines or "")).removesuffix("\n")


def _output_text(output: Json) -> str:
    if output.get("output_type") == "error":
        return f"{output.get('ename')}: {output.get('evalue')}"
    if isinstance(data := output.get("data"), dict):
        return _joined(data.get("text/plain")) or f"({', '.join(data)})"
    return _joined(output.get("text"))


class NotebookEditInput(Input):
    notebook_path: str = Field(min_length=1)
    cell_id: str | None = Field(None, description="As Read shows it. An insert goes after it, or first if omitted.")
    new_source: str = Field(description="The cell's whole source. Empty for a delete.")
    cell_type: Literal["code", "markdown"] | None = Field(None, description="Required for an insert.")
    edit_mode: Literal["replace", "insert", "delete"] = "replace"


class NotebookEdit(BuiltIn[NotebookEditInput]):
    name = "NotebookEdit"
    description = "Replaces, inserts or deletes one cell of a Jupyter notebook that you have read."
    input_type = NotebookEditInput
    path_fields = ("notebook_path",)

    async def run(self, given: NotebookEditInput, context: ToolContext) -> Output:
        change = Change(given.notebook_path, context)
        text = change.text()
        notebook = parse_notebook(text)
        if notebook is None:
            raise ToolError(f"{given.notebook_path} is not a notebook: JSON with a list of cells. Use Edit or Write.")
        cells = notebook["cells"]
        if given.edit_mode == "insert":
            if given.cell_type is None:
                raise ToolError("Give a cell_type, code or markdown, for the new cell.")
            index = 0 if given.cell_id is None else _index_of(cells, given.cell_id) + 1
            cells.insert(index, {"cell_type": given.cell_type, **_new_id(notebook), "metadata": {}})
        else:
            index = _index_of(cells, given.cell_id)
        cell = cells[index]
        if given.edit_mode == "delete":
            del cells[index]
        else:
            _fill(cell, given.cell_type or cell.get("cell_type", "code"), given.new_source)
        change.save(_laid_out_like(text, notebook))
        done = {"replace": "Replaced", "insert": "Inserted", "delete": "Deleted"}[given.edit_mode]
        cell_id = _cell_id(cell, index)
        return Output(
            f"{done} cell {cell_id} in {given.notebook_path}.",
            given.model_dump() | {"cell_id": cell_id, "cell_type": cell.get("cell_type")},
        )


def _index_of(cells: list[Json], cell_id: str | None) -> int:
    ids = [_cell_id(cell, index) for index, cell in enumerate(cells)]
    for names in (ids, [f"cell-{index}" for index in range(len(cells))]):
        if cell_id in names:
            return names.index(cell_id)
    raise ToolError(f"cell_id must name a cell of the notebook. Its first ids are: {', '.join(ids[:50]) or 'none'}.")


def _new_id(notebook: Json) -> Json:
    """Cells have ids from format 4.5 on, and must not have them before."""
    minor = notebook.get("nbformat_minor")
    return {"id": os.urandom(4).hex()} if isinstance(minor, int) and minor >= 5 else {}


def _fill(cell: Json, cell_type: str, source: str) -> None:
    cell.update(cell_type=cell_type, source=source.splitlines(keepends=True))
    if cell_type == "code":
        cell.update(execution_count=None, outputs=[])
        cell.pop("attachments", None)
    else:
        cell.pop("execution_count", None)
        cell.pop("outputs", None)


def _laid_out_like(old: str, notebook: Json) -> str:
    """Keeps the file's indentation and line endings, so that its diff is the one cell."""
    indent = re.match(r"\s*\{\r?\n([ \t]*)", old)
    text = json.dumps(notebook, indent=indent[1] if indent else 1, ensure_ascii=False) + "\n" * old.endswith("\n")
    return text.replace("\n", "\r\n") if "\r\n" in old else text
