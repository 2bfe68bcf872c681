"""What a supervisor does on its worker's behalf, with the keys and connections that the worker must not have."""

from functools import partial
from typing import Any
from urllib.parse import urlsplit

from app.outbound import OutboundError, RemoteServers, host_allowed
from app.protocol.access import Limits
from app.protocol.base import Json
from app.protocol.channel import BadFrameError
from app.protocol.frames import (
    AskAside,
    AskModel,
    Bounds,
    Call,
    CallMcp,
    Commit,
    Ending,
    Failure,
    FailureError,
    Fetch,
    Job,
    Summarize,
)
from app.protocol.log import WorkerEntry
from app.protocol.options import RemoteServer
from app.runner.accepting.limits import Fence
from app.runner.accepting.reach import environments, secret_uses
from app.runner.node import Node
from app.runner.plan import Plan, with_changed, without_addresses
from app.runner.supervising.asking import Asking
from app.runner.supervising.budget import Budget
from app.runner.supervising.callbacks import Callbacks
from app.runner.supervising.journal import Journal
from app.runner.supervising.run_files import RunFiles
from app.runner.supervising.vetting import vet
from app.store.database import Row
from app.store.ledger import Totals


class Services:
    def __init__(
        self, node: Node, run: Row, tenant: Row, plan: Plan, journal: Journal, files: RunFiles, spent: Totals
    ) -> None:
        options = plan.options
        self._node, self._options, self._journal, self._files = node, options, journal, files
        self._run, self._tenant, self._plan = run, tenant, plan
        self._credentials = node.credentials(run.tenant)
        self._masks, self._fence = self._credentials.masks, Fence(node.gateway, Limits.model_validate(tenant.limits))
        self._remote: RemoteServers | None = None
        budget = Budget(journal, run, plan, spent)
        relay = partial(node.feeds.relay, run.session_id)
        self.asking = Asking(
            node.gateway, journal, budget, options, node.settings.model_retries, relay, run.id, self._fence, self._masks
        )
        self.callbacks = Callbacks(journal, run, options, node.outbound, self._credentials)

    async def job(self, recap: int) -> Job:
        """Limits and secrets may have changed since the run was accepted, so both are checked again."""
        run, model, limits = self._run, self.asking.model, self._fence.limits
        if limits.model_fields_set and (faults := self._fence.faults(self._plan)):
            raise FailureError(Failure("outside_limits", "; ".join(f"{field}: {fault}" for field, fault in faults)))
        options = without_addresses(run.plan["options"])
        try:
            if sealed := self._tenant.model_key:
                self.asking.api_key = self._credentials.model_key(sealed)
            names = run.plan.get("secrets", [])
            if names or any(values for _, values in environments(self._options)):
                options = await self._with_variables(options, names)
        except ValueError as error:
            raise FailureError(Failure("secret_unavailable", f"The run cannot start: {error}.")) from None
        return Job(run.id, run.session_id, options, model.id, model.web_search, self._bounds(), recap)

    def screened(self, entries: list[WorkerEntry]) -> list[WorkerEntry]:
        """A worker's entries as they may enter the log."""
        for entry in entries:
            vet(entry)
        return self._masks.apply(entries)

    def screened_ending(self, ending: Ending) -> Ending:
        return self._masks.apply(ending)

    def switch_model(self, name: str) -> None:
        self.asking.model = self._node.gateway.model(name)

    async def carry_out(self, call: Call) -> Any:
        try:
            match call:
                case Commit():
                    await self._files.before_change()
                    return await self._journal.commit()
                case AskModel():
                    return await self.asking.reply(call)
                case Summarize():
                    return await self.asking.summary(call)
                case AskAside():
                    return await self.asking.aside(call)
                case Fetch():
                    await self._journal.commit()
                    network = self._options.network
                    allow = network.allow if network else self._fence.limits.hosts
                    return await self._node.outbound.fetch(call.url, allow)
                case CallMcp():
                    # A server may echo its headers, and the worker must not learn them.
                    return self._masks.apply(await self._call_mcp(call))
        except OutboundError as error:
            code = "refused" if error.refused else "unreachable"
            raise FailureError(Failure(code, self._masks.text(str(error)))) from error
        raise BadFrameError(f"{type(call).__name__} has no answer")

    async def close(self) -> None:
        if self._remote:
            await self._remote.close()

    def _bounds(self) -> Bounds:
        limits, options, profile = self._fence.limits, self._options, self._run.plan.get("profile")
        modes: list[str] | None = list(limits.modes) if limits.modes else None
        if profile and "permission_mode" in profile["locked"]:
            # Agent files and http handlers name modes too. An approved plan must still lead out of plan mode.
            given = [options.permission_mode, *(agent.permission_mode for agent in options.agents.values())]
            given.append("default" if options.permission_mode == "plan" else None)
            modes = [mode for mode in given if mode and not self._fence.mode_fault(mode)]
        return Bounds(limits.tools, modes, profile["deny"] if profile else [])

    async def _with_variables(self, options: Json, names: list[str]) -> Json:
        """Learns the masks of the session's secrets, and fills in the values of `env`."""
        credentials = self._credentials
        stored = await credentials.stored(names)
        credentials.learn_masks(stored)
        for use in secret_uses(self._options, None):
            credentials.reveal(use.secret, use.url, stored)
        options = with_changed(options, env=lambda env: credentials.opened(env, None, stored))
        # File tools turn a mask back into the variable of its name.
        for name, value in ((options.get("settings") or {}).get("env", {}) | options.get("env", {})).items():
            self._masks.rename(value, name)
        return options

    async def _call_mcp(self, call: CallMcp) -> Json:
        server = self._declared(call.declared) if call.declared else self._options.mcp_servers.get(call.server)
        if not isinstance(server, RemoteServer):
            raise BadFrameError(f"there is no remote server named {call.server!r}")
        await self._journal.commit()
        self._remote = self._remote or self._node.outbound.remote_servers()
        if call.declared:
            headers = {name: value for name, value in server.headers.items() if isinstance(value, str)}
        else:
            headers = await self._credentials.headers(server.headers, server.url)
        return await self._remote.call(
            call.server, server.url, server.type, headers, call.method, call.params, server.timeout_s
        )

    def _declared(self, entry: Json) -> RemoteServer:
        """A workspace's own server. It gets no secret, and no host that the caller did not open."""
        try:
            server = RemoteServer.model_validate(entry)
            url = urlsplit(server.url)
            port = url.port or (443 if url.scheme == "https" else 80)
        except ValueError as error:
            raise FailureError(Failure("refused", f"its entry is not valid: {error}")) from None
        opened = self._options.network.allow if self._options.network else []
        if not host_allowed(url.hostname or "", port, opened):
            raise FailureError(Failure("refused", f"{url.hostname} is not in the run's network.allow."))
        return server
