"""What a supervisor does on its worker's behalf, with the keys and connections that the worker must not have."""

from functools import partial
from typing import Any
from urllib.parse import urlsplit

from app.outbound import OutboundError, RemoteServers, host_allowed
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
from app.protocol.options import Options, RemoteServer
from app.runner.asking import Asking
from app.runner.budget import Budget
from app.runner.callbacks import Callbacks
from app.runner.run_files import RunFiles
from app.runner.journal import Journal
from app.runner.node import Node
from app.runner.plan import without_addresses
from app.runner.vetting import vet
from app.store.database import Row
from app.store.ledger import Totals


class Services:
    def __init__(
        self, node: Node, run: Row, tenant: Row, options: Options, journal: Journal, files: RunFiles, spent: Totals
    ) -> None:
        self._node, self._options, self._journal, self._files = node, options, journal, files
        self._run, self._tenant = run, tenant
        self._credentials = node.credentials(run.tenant)
        self._remote: RemoteServers | None = None
        budget = Budget(journal, run, options.max_budget_usd, spent)
        relay = partial(node.feeds.relay, run.session_id)
        self.asking = Asking(node.gateway, journal, budget, options, node.settings.model_retries, relay, run.id)
        self.callbacks = Callbacks(journal, run, options, node.outbound, self._credentials)

    async def job(self, recap: int) -> Job:
        run, model = self._run, self.asking.model
        options = without_addresses(run.plan["options"])
        return Job(run.id, run.session_id, options, model.id, model.web_search, Bounds(), recap)

    def screened(self, entries: list[WorkerEntry]) -> list[WorkerEntry]:
        """A worker's entries as they may enter the log."""
        for entry in entries:
            vet(entry)
        return entries

    def screened_ending(self, ending: Ending) -> Ending:
        return ending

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
                    return await self._node.outbound.fetch(call.url, network.allow if network else None)
                case CallMcp():
                    return await self._call_mcp(call)
        except OutboundError as error:
            raise FailureError(Failure("refused" if error.refused else "unreachable", str(error))) from error
        raise BadFrameError(f"{type(call).__name__} has no answer")

    async def close(self) -> None:
        if self._remote:
            await self._remote.close()

    async def _call_mcp(self, call: CallMcp) -> Json:
        server = self._declared(call.declared) if call.declared else self._options.mcp_servers.get(call.server)
        if not isinstance(server, RemoteServer):
            raise BadFrameError(f"there is no remote server named {call.server!r}")
        await self._journal.commit()
        self._remote = self._remote or self._node.outbound.remote_servers()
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
        plain = {name: value for name, value in server.headers.items() if isinstance(value, str)}
        return server.model_copy(update={"headers": plain})
