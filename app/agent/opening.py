"""What an agent records before its first request: its context and, for the main agent, the init message."""

from app.agent.prompts import subagent_prompt, system_prompt
from app.agent.seat import Seat
from app.agent.toolbox import Toolbox
from app.protocol.log import Context
from app.protocol.options import RunWarning

_PLAN_BEGINS = (
    "Plan mode is on: read and explore, but change nothing. When you have a plan, present it, with ExitPlanMode if "
    "you have that tool."
)
_PLAN_ENDS = "Plan mode is over. You may make changes now."


def open_once(seat: Seat, toolbox: Toolbox) -> None:
    """Not again after a wake-up: the files may have changed since, and a new context would void the prompt cache."""
    if not seat.notes.get("run.opened"):
        seat.notes.set("run.opened", True)
        _record_context(seat, toolbox)
        if not seat.parent:
            _announce(seat, toolbox)


def _record_context(seat: Seat, toolbox: Toolbox) -> None:
    run, project = seat.run, seat.run.project
    if definition := seat.definition:
        skills = [project.skills[name] for name in definition.skills if name in project.skills]
        system = subagent_prompt(definition, cwd=run.cwd, memory=project.memory, skills=skills)
    else:
        system = system_prompt(run.options.system_prompt, cwd=run.cwd, memory=project.memory)
    seat.host.record(Context(seat.id, system, toolbox.definitions()))


def _announce(seat: Seat, toolbox: Toolbox) -> None:
    run = seat.run
    seat.tell_viewers(
        "init",
        cwd=run.cwd,
        model=run.job.model,
        # The Agent SDK's clients know the Agent tool by its old name here.
        tools=["Task" if name == "Agent" else name for name in sorted(toolbox.tools)],
        mcp_servers=run.servers.statuses,
        permissionMode=seat.mode,
        agents=list(run.project.agents),
        skills=list(run.project.skills),
        slash_commands=["compact", *run.project.commands],
    )
    warnings = [*run.project.warnings, *run.servers.warnings]
    tools = run.options.tools if isinstance(run.options.tools, list) else []
    if not run.job.web_search and "WebSearch" in (*tools, *run.options.allowed_tools):
        message = f"WebSearch is not offered, because the provider of {run.job.model} cannot search the web."
        warnings.append(RunWarning(code="no_web_search", field="options.tools", message=message))
    for warning in warnings:
        seat.tell_viewers("warning", **warning.model_dump())


def remind_of_changes(seat: Seat) -> None:
    """Changes are appended as messages: a changed system prompt would void the cache and the thinking so far."""
    planning = seat.mode == "plan"
    if planning != bool(seat.notes.get("told_mode")):
        seat.notes.set("told_mode", planning)
        seat.remind(_PLAN_BEGINS if planning else _PLAN_ENDS)
    for notice in seat.run.processes.notices(seat.notes):
        seat.remind(notice)
