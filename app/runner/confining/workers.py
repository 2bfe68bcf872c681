"""Hands out confined workers, from the strongest sandbox tier that works on this host."""

import asyncio
import sys
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

import msgspec

from app.protocol.cell import LEASE, Cell, Setup, Tier
from app.protocol.frames import Failure, FailureError
from app.runner.confining import cgroups, folders, selftest
from app.runner.confining.forks import ForkServer, Worker
from app.runner.confining.watchdog import Watchdog

__all__ = ["NoSandboxError", "Worker", "Workers"]

_SPARES = 4
_REFILL_DELAY_S = 0.03  # long enough for the run that took a spare to get going
_START_TIMEOUT_S = 60
_OPEN_FILES = 65_536

_WAYS_OUT = (
    "Ways out: run it in a Linux container, with `docker compose up` and the project's compose.yaml; use Linux 5.12 "
    "with user namespaces allowed, or 5.19 with Landlock; or, if you trust every prompt and file, set "
    "RUNYARD_SANDBOX=none to run commands unconfined."
)
_UNCONFINED = "Nothing is confined: commands can reach all that the service can, its keys and other sessions included."
_LANDLOCK_GAPS = [
    "Commands can see whether a path outside their folders exists, and its size and times.",
    "Commands can signal their own worker, and so end their own run.",
]
_SHARED_UID_GAP = "Sessions share the service's uid, so only the watchdog holds a run to its number of processes."


class NoSandboxError(Exception):
    pass


class Workers:
    def __init__(self, data_dir: Path, tier: Tier, top_cgroup: Path | None) -> None:
        self.tier: str = tier
        self.gaps: list[str] = {"namespaces": [], "landlock": [*_LANDLOCK_GAPS], "none": [_UNCONFINED]}[tier]
        """What the tier does not cover."""
        uids = None if tier == "none" else folders.uids_to_give()
        if tier == "landlock":
            if uids and (closed := folders.closed_to_others(data_dir)):
                uids = None
                self.gaps.append(f"Sessions have no uids of their own, as other users may not pass through {closed}.")
            if uids:
                folders.let_sessions_through(data_dir)
            else:
                self.gaps.append(_SHARED_UID_GAP)
        self._sessions = data_dir / "sessions"
        self._setup = Setup(tier, str(data_dir), own_uid=uids is not None)
        self._folders = folders.Folders(self._sessions, uids)
        self._server = ForkServer(self._setup)
        self._watchdog = Watchdog(self._sessions)
        self._top_cgroup = top_cgroup
        self._spares: deque[Worker] = deque()
        self._refill: asyncio.TimerHandle | None = None
        self._lease_ms: int | None = None
        self._closed = False

    @classmethod
    async def start(cls, data_dir: Path, choice: Literal["auto", "namespaces", "landlock", "none"]) -> Self:
        if choice != "none" and sys.platform != "linux":
            raise NoSandboxError(f"The sandbox needs Linux. {_WAYS_OUT}")
        if sys.platform == "win32":
            raise NoSandboxError("Workers cannot be forked on Windows. Use WSL, or `docker compose up`.")
        data_dir = data_dir.resolve()
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        (data_dir / "sessions").mkdir(mode=0o700, exist_ok=True)
        _allow_many_open_files()
        top_cgroup = cgroups.claim()
        tiers: list[Tier] = ["namespaces", "landlock"] if choice == "auto" else [choice]
        reasons = ""
        for tier in tiers:
            workers = cls(data_dir, tier, top_cgroup)
            try:
                faults = await workers._test()
            except BaseException:
                await workers.close()
                raise
            if not faults:
                workers._fork_spares()
                return workers
            await workers.close()
            reasons += f"- {tier}: {'; '.join(faults)}\n"
        raise NoSandboxError(f"No sandbox works on this host.\n{reasons}{_WAYS_OUT}")

    def prepare(self, folder: Path) -> None:
        """Make a session's folder and its places, or set them right. It blocks."""
        self._folders.prepare(self._session_folder(folder))

    async def spawn(self, cell: Cell) -> Worker:
        """A worker that is confined to the cell and has begun its entry. Raises FailureError if there is none."""
        cell = msgspec.structs.replace(cell, folder=str(self._session_folder(Path(cell.folder))))
        for _ in range(len(self._spares) + 2):  # any spare may have died unnoticed, and so may the server
            worker = self._take()
            try:
                await worker.confine(cell)
                if self._top_cgroup:
                    worker.cgroup = cgroups.Cgroup(self._top_cgroup, worker.pid, cell.quota)
                    await asyncio.to_thread(worker.cgroup.enter)
            except BaseException as error:
                worker.connection.close()
                if not isinstance(error, ConnectionError):
                    raise
                ending = await worker.stop()
            else:
                self._watchdog.watch(worker, cell)
                return worker
        raise FailureError(Failure("sandbox_failed", f"No worker could be started: it {ending}"))

    def lease(self, seconds: float) -> None:
        """All workers are stopped after this long, even if we are frozen by then, unless it is called again."""
        self._lease_ms = round((time.monotonic() + seconds) * 1000)
        if self._server.alive:
            self._server.order(LEASE, self._lease_ms)

    async def close(self) -> None:
        """End every worker's tree, and the fork server."""
        self._closed = True
        if self._refill:
            self._refill.cancel()
        self._drop_spares()
        await self._watchdog.close()
        await self._server.close()

    async def _test(self) -> list[str]:
        try:
            async with asyncio.timeout(_START_TIMEOUT_S):
                faults = await selftest.faults(self._sessions, self.prepare, self.spawn)
        except FailureError as error:
            return [str(error).splitlines()[-1]]
        except TimeoutError:
            return [f"no answer within {_START_TIMEOUT_S} s"]
        return [] if self.tier == "none" else faults

    def _session_folder(self, folder: Path) -> Path:
        if (folder.parent != self._sessions and folder.parent.resolve() != self._sessions) or folder.name == "..":
            raise ValueError(f"{folder} is not a folder in {self._sessions}")
        return self._sessions / folder.name

    def _take(self) -> Worker:
        if self._closed:
            raise FailureError(Failure("sandbox_failed", "No worker could be started: the service is stopping."))
        if not self._server.alive:
            self._drop_spares()
            self._server = ForkServer(self._setup)
            if self._lease_ms:
                self._server.order(LEASE, self._lease_ms)
        self._refill = self._refill or asyncio.get_running_loop().call_later(_REFILL_DELAY_S, self._fork_spares)
        try:
            return self._spares.popleft() if self._spares else self._server.fork()
        except OSError as error:  # such as too many open files
            raise FailureError(Failure("sandbox_failed", f"No worker could be started: {error}", True)) from error

    def _fork_spares(self) -> None:
        self._refill = None
        while self._server.alive and not self._closed and len(self._spares) < _SPARES:
            self._spares.append(self._server.fork())

    def _drop_spares(self) -> None:
        while self._spares:
            self._spares.pop().connection.close()


def _allow_many_open_files() -> None:
    """Each active run holds a few descriptors, and the usual soft limit is 1,024."""
    import resource  # here, so that Windows gets as far as the message that it cannot run workers

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < _OPEN_FILES:
        with suppress(ValueError):  # macOS has a ceiling below its hard limit
            wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
