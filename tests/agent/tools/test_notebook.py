import json

import pytest

from app.agent.tools.base import ToolError
from app.agent.tools.edit import Edit
from app.agent.tools.notebook import NotebookEdit
from app.agent.tools.read import Read

pytestmark = pytest.mark.anyio

TITLE = {"cell_type": "markdown", "id": "title", "metadata": {}, "source": ["# Café"]}
OUTPUTS = [{"output_type": "stream", "text": ["2\n"]}, {"output_type": "display_data", "data": {"image/png": "AAAA"}}]
SUM = {"cell_type": "code", "id": "sum", "metadata": {}, "source": "1 + 1", "execution_count": 1, "outputs": OUTPUTS}


def saved(*cells):
    return json.dumps({"cells": cells, "nbformat": 4, "nbformat_minor": 5}, indent=2, ensure_ascii=False) + "\n"


@pytest.fixture
def change(call, workspace):
    (workspace / "a.ipynb").write_text(saved(TITLE, SUM))

    async def change(**given):
        await call(Read(), file_path="a.ipynb")
        await call(NotebookEdit(), notebook_path="a.ipynb", **given)
        return (workspace / "a.ipynb").read_text()

    return change


async def test_read_shows_cells_with_their_ids_and_outputs(call, change):
    lines = [line.split("\t")[1] for line in (await call(Read(), file_path="a.ipynb")).content.split("\n")]
    assert lines == [
        "[markdown cell, id title]",
        "# Café",
        "[code cell, id sum]",
        "1 + 1",
        "[output]",
        "2",
        "(image/png)",
    ]


async def test_replacing_code_clears_its_outputs_and_keeps_the_layout(change):
    expected = saved(TITLE, SUM | {"source": ["a\n", "b"], "execution_count": None, "outputs": []})
    assert await change(cell_id="sum", new_source="a\nb") == expected


async def test_cells_are_inserted_and_deleted(change):
    cells = json.loads(await change(edit_mode="insert", cell_id="title", cell_type="markdown", new_source="x"))["cells"]
    assert cells == [TITLE, TITLE | {"id": cells[1]["id"], "source": ["x"]}, SUM]
    assert await change(edit_mode="delete", cell_id="cell-1", new_source="") == saved(TITLE, SUM)


@pytest.mark.parametrize(("given", "cause"), [({"cell_id": "x"}, "title, sum"), ({"edit_mode": "insert"}, "cell_type")])
async def test_a_bad_request_says_what_to_give(change, given, cause):
    with pytest.raises(ToolError, match=cause):
        await change(new_source="", **given)


async def test_edit_leaves_notebooks_to_notebook_edit(call, change):
    await call(Read(), file_path="a.ipynb")
    with pytest.raises(ToolError, match="NotebookEdit"):
        await call(Edit(), file_path="a.ipynb", old_string="1 + 1", new_string="2")
