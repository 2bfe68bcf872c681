"""The TaskStop tool."""

from app.agent.tools.base import BuiltIn, Input, Output, ToolContext, ToolError


class TaskStopInput(Input):
    task_id: str


class TaskStop(BuiltIn[TaskStopInput]):
    name = "TaskStop"
    description = "Stops a background command or subagent, by the task id that starting it gave."
    input_type = TaskStopInput

    async def run(self, given: TaskStopInput, context: ToolContext) -> Output:
        running = context.processes.task_ids
        if given.task_id not in running:
            raise ToolError(
                f"No task {given.task_id} is running; it may have ended. Running now: {', '.join(running) or 'none'}."
            )
        context.processes.stop_task(given.task_id)
        message = f"Stopped task {given.task_id}."
        return Output(message, {"message": message, "task_id": given.task_id})
