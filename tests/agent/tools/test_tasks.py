import pytest

from app.agent.tools.base import ToolError
from app.agent.tools.tasks import TaskCreate, TaskGet, TaskList, TaskUpdate

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
async def three_tasks(call):
    for subject in ("wash", "dry", "stack"):
        await call(TaskCreate(), subject=subject, description=f"{subject} well", metadata={"a": 1, "b": 2})


async def test_a_deleted_task_is_gone_and_its_id_is_not_used_again(call):
    await call(TaskUpdate(), taskId="3", status="deleted")
    await call(TaskUpdate(), taskId=2, status="in_progress", owner="picker")
    await call(TaskCreate(), subject="rest", description="")
    assert (await call(TaskList())).content == "#1 [pending] wash\n#2 [in_progress] dry (picker)\n#4 [pending] rest"
    assert "no task 3" in (await call(TaskGet(), taskId="3")).content


async def test_a_task_waits_until_its_blockers_are_completed(call):
    await call(TaskUpdate(), taskId="2", addBlockedBy=["1"], addBlocks=["3"], metadata={"a": None})
    assert (await call(TaskGet(), taskId="2")).content == "#2 [pending] dry, waits for #1\ndry well\nBlocks #3\nb: 2"
    await call(TaskUpdate(), taskId="1", status="completed")
    assert [task["blockedBy"] for task in (await call(TaskList())).data["tasks"]] == [[], [], ["2"]]


@pytest.mark.parametrize(
    "link", [{"addBlockedBy": ["3"]}, {"addBlockedBy": ["1"]}, {"addBlocks": ["1"]}, {"addBlocks": ["2", "9"]}]
)
async def test_a_circular_or_dangling_link_changes_nothing(call, link):
    await call(TaskUpdate(), taskId="2", addBlockedBy=["1"], addBlocks=["3"])
    before = await call(TaskList())
    with pytest.raises(ToolError):
        await call(TaskUpdate(), taskId="1", subject="changed", **link)
    assert await call(TaskList()) == before
