"""What all of a run's agents share."""

import asyncio
import os
from typing import cast

from app.agent import project
from app.agent.host import Host
from app.agent.mcp import Servers
from app.agent.notes import Notes
from app.agent.position import MODE_NOTE, State
from app.agent.processes import Processes
from app.agent.project.pinning import pinned
from app.permissions import Policy, lists
from app.protocol.answers import PermissionUpdate
from app.protocol.cell import Places
from app.protocol.frames import Failure, FailureError, Job
from app.protocol.log import MAIN, Notice
from app.protocol.options import Mode, Options, Permissions, StdioServer

_UPDATES_NOTE = "run.permission_updates"


class Run:
    def __init__(self, job: Job, places: Places, host: Host, state: State) -> None:
        self.job, self.places, self.host, self.state = job, places, host, state
        self.options = options = Options.model_validate(job.options)
        self.notes = Notes(MAIN, state.positions[MAIN].notes, host.record)
        self.processes = Processes(places)
        self.servers = Servers()
        # Each depth has slots of its own: parents that held every slot would wait for their children for ever.
        depths = range(options.max_subagent_depth or 0)
        self.subagent_slots = [asyncio.Semaphore(options.max_parallel_subagents or 1) for _ in depths]

        self.cwd = os.path.normpath(os.path.join(places.workspace, options.cwd or "."))
        if not os.path.isdir(self.cwd):
            raise FailureError(Failure("bad_cwd", f"options.cwd: the workspace has no folder {options.cwd!r}."))

        permissions = options.permissions
        self._first_mode: Mode = permissions.default_mode or "default"
        self.policy = self._policy_of(permissions)
        self.project = project.load(options, places, self.cwd, self.policy.hides)
        if options.setting_sources or options.plugins:
            self.project = pinned(self.project, self.notes)
        if self.project.failure:
            raise FailureError(self.project.failure)
        if job.bounds.tools is not None and not lists(job.bounds.tools, "Bash"):
            self.project = self.project.without_commands()
        found = self.project.permissions
        if found.allow or found.ask or found.deny:
            joined = {kind: getattr(permissions, kind) + getattr(found, kind) for kind in ("allow", "ask", "deny")}
            self.policy = self._policy_of(permissions.model_copy(update=joined))
        if updates := self.notes.get(_UPDATES_NOTE):
            self.policy = self.policy.updated([PermissionUpdate.model_validate(update) for update in updates])

        given_env = {**(options.settings.env if options.settings else {}), **options.env}
        self.env = places.env | self.project.env | cast(dict[str, str], given_env)
        # The files' hooks go first, so that none can rewrite a call after the caller's hooks have judged it.
        self.hooks = [*self.project.hooks, *options.all_hooks()]

    async def connect(self) -> None:
        given, declared = self.options.mcp_servers, self.project.servers
        if any(isinstance(server, StdioServer) for server in (*given.values(), *declared.values())):
            await self.host.commit()
        if given or declared:
            self.servers = await Servers.connect(given, declared, host=self.host, cwd=self.cwd, env=self.env)

    @property
    def holding(self) -> bool:
        return self.processes.holding or self.servers.holding

    @property
    def mode(self) -> Mode:
        mode: Mode = self.notes.get(MODE_NOTE, self._first_mode)
        return mode

    def may_use(self, mode: Mode) -> bool:
        return self.job.bounds.modes is None or mode in self.job.bounds.modes

    def switch_to(self, mode: Mode) -> None:
        if mode != self.mode and self.may_use(mode):
            self.notes.set(MODE_NOTE, mode)
            self.host.record(Notice("status", {"permissionMode": mode}))

    def update_permissions(self, updates: list[PermissionUpdate]) -> None:
        self.policy = self.policy.updated(updates)
        self.notes.set(_UPDATES_NOTE, [*self.notes.get(_UPDATES_NOTE, []), *(each.model_dump() for each in updates)])
        for update in updates:
            if update.type == "setMode" and update.mode:
                self.switch_to(update.mode)

    def _policy_of(self, permissions: Permissions) -> Policy:
        places = self.places
        return Policy.of(
            permissions, workspace=places.workspace, cwd=self.cwd, home=places.home, readable=[places.outputs]
        )
