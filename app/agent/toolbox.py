"""Which tools an agent is offered. Their order is fixed, since any change of it would miss the prompt cache."""

from app.agent.run import Run
from app.agent.seat import Seat
from app.agent.tools.ask_user import AskUserQuestion
from app.agent.tools.base import Tool
from app.agent.tools.bash import Bash
from app.agent.tools.edit import Edit
from app.agent.tools.exit_plan import ExitPlanMode
from app.agent.tools.glob import Glob
from app.agent.tools.grep import Grep
from app.agent.tools.notebook import NotebookEdit
from app.agent.tools.read import Read
from app.agent.tools.skill import SkillTool
from app.agent.tools.structured_output import StructuredOutput
from app.agent.tools.task_stop import TaskStop
from app.agent.tools.tasks import TaskCreate, TaskGet, TaskList, TaskUpdate
from app.agent.tools.tool_search import ToolSearch, to_defer
from app.agent.tools.web_fetch import WebFetch
from app.agent.tools.web_search import WebSearch
from app.agent.tools.write import Write
from app.permissions import lists, offers
from app.protocol.base import Json
from app.protocol.frames import Failure, FailureError

STATELESS_TOOLS: list[Tool] = [
    *(Read(), Write(), Edit(), NotebookEdit(), Glob(), Grep(), Bash(), TaskStop(), WebFetch(), WebSearch()),
    *(TaskCreate(), TaskUpdate(), TaskGet(), TaskList(), AskUserQuestion(), ExitPlanMode()),
]
_FOR_THE_USER = ("AskUserQuestion", "ExitPlanMode")


class Toolbox:
    def __init__(self, seat: Seat, agent_tool: Tool) -> None:
        run = seat.run
        delegation = [agent_tool] if seat.depth < len(run.subagent_slots) else []
        built_in = [*STATELESS_TOOLS, *delegation, SkillTool(run.project.skills)]
        tools = [tool for tool in built_in if _chosen(run, tool.name)] + run.servers.tools
        tools = [tool for tool in tools if _permitted(seat, tool)]
        self._deferred = {tool.name for tool in to_defer(tools)} if _may_search(run) else set()
        if self._deferred:
            tools.append(ToolSearch([tool for tool in tools if tool.name in self._deferred]))
        if run.options.output_format and not seat.parent:
            try:
                tools.append(StructuredOutput(run.options.output_format.json_schema))
            except ValueError as error:
                raise FailureError(Failure("bad_schema", f"options.output_format.schema: {error}")) from None
        self.tools = {tool.name: tool for tool in tools}

    def definitions(self) -> list[Json]:
        return [
            {"name": name, "description": tool.description, "input_schema": tool.input_schema}
            | ({"defer_loading": True} if name in self._deferred else {})
            for name, tool in self.tools.items()
        ]


def _chosen(run: Run, name: str) -> bool:
    """Without a `tools` list, a run gets each built-in tool that could do something for it."""
    if name == "WebSearch" and not run.job.web_search:
        return False
    if isinstance(run.options.tools, list):
        return lists(run.options.tools, name)
    if name in _FOR_THE_USER:
        return run.options.can_use_tool is not None or any(hook.event == "PermissionRequest" for hook in run.hooks)
    return name != "Skill" or bool(run.project.skills)


def _may_search(run: Run) -> bool:
    return _chosen(run, "ToolSearch") and not run.policy.removes("ToolSearch")


def _permitted(seat: Seat, tool: Tool) -> bool:
    run, names = seat.run, (tool.name, *tool.aliases)
    if seat.parent and (tool.name in _FOR_THE_USER or not all(offers(scopes, *names) for scopes in seat.scopes)):
        return False
    bound = run.job.bounds.tools
    return (bound is None or lists(bound, *names)) and not any(map(run.policy.removes, names))
