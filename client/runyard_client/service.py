"""A connection to one Runyard service."""

import asyncio
import base64
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack
from uuid import UUID, uuid4

from runyard_client.answering import Handler
from runyard_client.errors import RunyardError
from runyard_client.plain import Json, Prompt, without_nulls
from runyard_client.run import Run
from runyard_client.session import Session, segment
from runyard_client.transport import Transport
from runyard_client.wire import Wire

if TYPE_CHECKING:
    from runyard_client.options import AgentOptions


class RunFields(TypedDict, total=False):
    """What a run takes besides its prompt and options."""

    files: Mapping[str, str | bytes]
    workspace: Json
    profile: str
    user: str
    metadata: Json
    webhook: Json
    timeout_s: float
    priority: int
    if_busy: str
    idempotency_key: str


class Runyard:
    """`url` and `key` default to RUNYARD_URL and RUNYARD_KEY. An outage is waited out for `retry_s` seconds."""

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        retry_s: float = 120,
        wire: Wire | None = None,
    ) -> None:
        self.transport = Transport(url, key, retry_s, wire)
        self._followed: set[Run] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Stops following runs. They go on."""
        await asyncio.gather(*(run.detach() for run in self._followed))
        await self.transport.aclose()

    async def submit(self, prompt: Prompt, options: "AgentOptions | None" = None, **fields: Unpack[RunFields]) -> Json:
        """Queues a run without following it, and returns it as the service shows it."""
        body, headers = _request(prompt, _or_default(options).to_json(), fields)
        return await self.transport.json("POST", "/runs", body=body, headers=headers)

    async def start(self, prompt: Prompt, options: "AgentOptions | None" = None, **fields: Unpack[RunFields]) -> Run:
        """Starts a run and follows it."""
        options = _or_default(options)
        return await self.start_raw(prompt, options.to_json(), options.answer, **fields)

    async def start_raw(self, prompt: Prompt, options: Json, handler: Handler, **fields: Unpack[RunFields]) -> Run:
        """As `start`, with the options in the HTTP API's own shape and one function for all requests."""
        body, headers = _request(prompt, options, fields)
        stream = await self.transport.stream("POST", "/runs", body=body, headers=headers)
        run_id = stream.headers.get("location", "").rpartition("/")[2]
        if not run_id:
            await stream.aclose()
            raise RunyardError(f"{self.transport.url} did not answer with a run. Is it a Runyard service?")
        if "idempotency_key" in fields:
            # The run may be an earlier one, whose requests are closed already.
            await stream.aclose()
            return self._keep(Run(self.transport, run_id, handler))
        return self._keep(Run(self.transport, run_id, handler, stream=stream))

    async def attach(self, run_id: str, options: "AgentOptions | None" = None, *, after: int = 0) -> Run:
        """Follows an existing run from its start, or after an event. The options' functions answer what is open."""
        run, handler = await self.get_run(run_id), _or_default(options).answer
        return self._keep(Run(self.transport, run["id"], handler, after=after, open_requests=run["requests"]))

    async def get_run(self, run_id: str) -> Json:
        return await self.transport.json("GET", f"/runs/{segment(run_id)}")

    def runs(self, **filters: Any) -> AsyncIterator[Json]:
        """All runs that match, newest first. The filters are those of GET /runs."""
        return self.transport.pages("/runs", filters)

    def session(self, session_id: str) -> Session:
        return Session(self.transport, session_id)

    def sessions(self, *, user: str | None = None) -> AsyncIterator[Json]:
        return self.transport.pages("/sessions", {"user": user})

    async def create_session(
        self,
        session_id: str | None = None,
        *,
        user: str | None = None,
        fork_of: str | None = None,
        at: str | None = None,
    ) -> Session:
        """An empty session, or a copy of `fork_of` up to the message `at`, to put files into and then `resume`."""
        # With an id of our own making, a retry cannot leave a second session behind.
        chosen = session_id or str(uuid4())
        body = without_nulls({"session_id": chosen, "user": user, "fork_of": fork_of, "at": at})
        await self.transport.send("POST", "/sessions", body=body, done_if="session_exists")
        return self.session(str(UUID(chosen)))

    async def signing_secret(self) -> str:
        """The secret for `verify_webhook`."""
        return str((await self.transport.json("GET", "/signing-secret"))["secret"])

    def _keep(self, run: Run) -> Run:
        self._followed.add(run)
        run.following.add_done_callback(lambda _: self._followed.discard(run))
        return run


def _or_default(options: "AgentOptions | None") -> "AgentOptions":
    from runyard_client.options import AgentOptions

    return options or AgentOptions()


def _request(prompt: Prompt, options: Json, fields: RunFields) -> tuple[Json, dict[str, str]]:
    """The key makes a retry return the first attempt's run."""
    body: Json = {"prompt": prompt, "options": options, **fields}
    if files := body.pop("files", None):
        body["workspace"] = body.get("workspace", {}) | {"files": {path: _encoded(files[path]) for path in files}}
    return body, {"idempotency-key": body.pop("idempotency_key", None) or str(uuid4())}


def _encoded(content: str | bytes) -> str | Json:
    return content if isinstance(content, str) else {"base64": base64.b64encode(content).decode()}
