"""The task list that all agents of a session share.

Each task is one note, so a change logs that task alone. Notes are committed with the call's result, so a call that a
crash cut short has changed nothing and can be taken up again.
"""

from typing import Literal

from pydantic import ConfigDict, Field

from app.agent.notes import Notes
from app.agent.tools.base import BuiltIn, Input, Output, ToolContext, ToolError
from app.protocol.base import Json

MAX_TASKS = 10_000

_COUNT = "tasks"


class TaskCreateInput(Input):
    model_config = ConfigDict(extra="ignore")

    subject: str = Field(min_length=1, description="A short title, such as 'Fix the login test'.")
    description: str = Field(description="What is to be done.")
    active_form: str | None = Field(None, alias="activeForm", description="Such as 'Fixing the login test'.")
    metadata: Json | None = None


class TaskGetInput(Input):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    task_id: str = Field(alias="taskId")


class TaskUpdateInput(TaskGetInput):
    subject: str | None = Field(None, min_length=1)
    description: str | None = None
    active_form: str | None = Field(None, alias="activeForm")
    status: Literal["pending", "in_progress", "completed", "deleted"] | None = None
    owner: str | None = None
    metadata: Json | None = Field(None, description="Merged into the task's. A null value removes its key.")
    add_blocks: list[str] | None = Field(None, alias="addBlocks", description="Tasks that must wait for this one.")
    add_blocked_by: list[str] | None = Field(None, alias="addBlockedBy", description="Tasks that this one waits for.")


class TaskCreate(BuiltIn[TaskCreateInput]):
    name = "TaskCreate"
    description = "Adds a pending task to the session's list. Use the list to plan and track work of several steps."
    input_type = TaskCreateInput
    resumable = True

    async def run(self, given: TaskCreateInput, context: ToolContext) -> Output:
        notes = context.session_notes
        number = notes.get(_COUNT, 0) + 1
        if number > MAX_TASKS:
            raise ToolError(f"A session may create {MAX_TASKS:,} tasks. Update an existing one instead.")
        fields = given.model_dump(by_alias=True, exclude_none=True)
        notes.set(_COUNT, number)
        _save(notes, {"id": str(number), **fields, "status": "pending", "blockedBy": []})
        return Output(
            f"Created task #{number}: {given.subject}", data={"task": {"id": str(number), "subject": given.subject}}
        )


class TaskUpdate(BuiltIn[TaskUpdateInput]):
    name = "TaskUpdate"
    description = (
        "Changes the given fields of a task. Mark it in_progress when you start, and completed only once it is done."
    )
    input_type = TaskUpdateInput
    resumable = True

    async def run(self, given: TaskUpdateInput, context: ToolContext) -> Output:
        notes = context.session_notes
        if not (task := _get(notes, given.task_id)):
            return Output(_missing(given.task_id), data={"success": False, "taskId": given.task_id})
        blockers = [_find(notes, other)["id"] for other in given.add_blocked_by or []]
        blocked = [_find(notes, other) for other in given.add_blocks or []]
        changes = given.model_dump(by_alias=True, exclude_none=True, exclude={"task_id"})
        updated = task | {key: value for key, value in changes.items() if not key.startswith("add")}
        if given.metadata:
            merged = task.get("metadata", {}) | given.metadata
            updated["metadata"] = {key: value for key, value in merged.items() if value is not None}
        updated = _waiting_for(updated, blockers)
        ahead = _ahead_of(notes, updated)
        if task["id"] in ahead or any(other["id"] in (task["id"], *ahead) for other in blocked):
            raise ToolError(f"Task #{task['id']} would wait for itself. Nothing was changed.")
        _save(notes, updated)
        for other in blocked:
            _save(notes, _waiting_for(other, [task["id"]]))
        return Output(
            f"Updated task #{task['id']}. It is {updated['status']}.",
            data={"success": True, "taskId": task["id"], "updatedFields": list(changes)},
        )


class TaskGet(BuiltIn[TaskGetInput]):
    name = "TaskGet"
    description = "Shows one task in full."
    input_type = TaskGetInput
    read_only = True

    async def run(self, given: TaskGetInput, context: ToolContext) -> Output:
        if not (task := _get(context.session_notes, given.task_id)):
            return Output(_missing(given.task_id), data={"task": None})
        tasks = _all(context.session_notes)
        task = _shown(task, tasks)
        task["blocks"] = [other["id"] for other in tasks.values() if task["id"] in other["blockedBy"]]
        lines = [_line(task), task["description"]]
        if task["blocks"]:
            lines.append(f"Blocks {_ids(task['blocks'])}")
        lines += [f"{key}: {value}" for key, value in task.get("metadata", {}).items()]
        return Output("\n".join(lines), data={"task": task})


class TaskList(BuiltIn[Input]):
    name = "TaskList"
    description = "Lists the session's tasks, with their status, owner and the open tasks that they wait for."
    input_type = Input
    read_only = True

    async def run(self, given: Input, context: ToolContext) -> Output:
        tasks = _all(context.session_notes)
        shown = [_shown(task, tasks) for task in tasks.values()]
        return Output("\n".join(map(_line, shown)) or "There are no tasks.", data={"tasks": shown})


def _save(notes: Notes, task: Json) -> None:
    notes.set(f"task:{task['id']}", None if task["status"] == "deleted" else task)


def _get(notes: Notes, task_id: str) -> Json | None:
    task: Json | None = notes.get(f"task:{task_id.removeprefix('#')}")
    return task


def _find(notes: Notes, task_id: str) -> Json:
    if not (task := _get(notes, task_id)):
        raise ToolError(_missing(task_id))
    return task


def _missing(task_id: str) -> str:
    return f"There is no task {task_id}. TaskList shows the tasks."


def _all(notes: Notes) -> dict[str, Json]:
    tasks = (notes.get(f"task:{number + 1}") for number in range(notes.get(_COUNT, 0)))
    return {task["id"]: task for task in tasks if task}


def _waiting_for(task: Json, blockers: list[str]) -> Json:
    return task | {"blockedBy": sorted({*task["blockedBy"], *blockers}, key=int)}


def _ahead_of(notes: Notes, task: Json) -> set[str]:
    """The tasks that this one waits for, directly or through others."""
    ahead: set[str] = set()
    pending = list(task["blockedBy"])
    while pending:
        other = notes.get(f"task:{pending.pop()}")
        if other and other["id"] not in ahead:
            ahead.add(other["id"])
            pending += other["blockedBy"]
    return ahead


def _shown(task: Json, tasks: dict[str, Json]) -> Json:
    """The task with only the blockers that are still open."""
    still_open = [other for other in task["blockedBy"] if other in tasks and tasks[other]["status"] != "completed"]
    return task | {"blockedBy": still_open}


def _line(task: Json) -> str:
    owner = f" ({task['owner']})" if task.get("owner") else ""
    waits = f", waits for {_ids(task['blockedBy'])}" if task["blockedBy"] else ""
    return f"#{task['id']} [{task['status']}] {task['subject']}{owner}{waits}"


def _ids(ids: list[str]) -> str:
    return ", ".join(f"#{task_id}" for task_id in ids)
