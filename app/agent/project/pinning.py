"""Keeps what a run's files permit and forbid as it was at the run's start.

Each wake-up loads the files again, and by then the agent may have changed them.
"""

from dataclasses import replace
from hashlib import sha256

from pydantic import BaseModel

from app.agent.notes import Notes
from app.agent.project.loading import Project
from app.protocol.options import AgentDefinition, Hook, Permissions

_NOTE = "run.project"


class _Pins(BaseModel):
    permissions: Permissions
    hooks: list[Hook]
    env: dict[str, str]
    agents: dict[str, AgentDefinition]
    servers: dict[str, str]
    """Digests, since a server's entry may hold a secret from the run's environment."""


def pinned(project: Project, notes: Notes) -> Project:
    digests = {name: sha256(server.model_dump_json().encode()).hexdigest() for name, server in project.servers.items()}
    if noted := notes.get(_NOTE):
        pins = _Pins.model_validate(noted)
        unchanged = {
            name: server for name, server in project.servers.items() if pins.servers.get(name) == digests[name]
        }
        kept = replace(project, permissions=pins.permissions, hooks=pins.hooks, env=pins.env, agents=pins.agents)
        return replace(kept, servers=unchanged, failure=None)
    if not project.failure:
        pins = _Pins(
            permissions=project.permissions,
            hooks=project.hooks,
            env=project.env,
            agents=project.agents,
            servers=digests,
        )
        notes.set(_NOTE, pins.model_dump(mode="json"))
    return project
