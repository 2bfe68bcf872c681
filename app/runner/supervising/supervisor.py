"""One attempt at a run, from its slot to its end, its parking or its next attempt.

A first start, a follow-up, a wake-up and a recovery are all the same here: fold the log, then start a worker on it.
"""

import asyncio
from functools import partial

import msgspec
import structlog

from app.protocol.cell import Cell, Quota
from app.protocol.channel import BadFrameError, Channel
from app.protocol.frames import Ending, Failure, FailureError, Report, Tell
from app.protocol.log import Checkpointed, Logged, Notice, Status
from app.runner.confining.workers import Worker
from app.runner.node import Node
from app.runner.plan import Plan
from app.runner.supervising.clock import Clock
from app.runner.supervising.journal import Journal
from app.runner.supervising.lease import Lease
from app.runner.supervising.link import Link, Pause, Stop
from app.runner.supervising.past import Past
from app.runner.supervising.recap import fatal_crash, recap
from app.runner.supervising.run_files import RunFiles
from app.runner.supervising.services import Services
from app.store import admission, endings, log, runs, sessions, telemetry
from app.store.database import Transaction
from app.store.feed import Feed
from app.store.workspaces import WorkspaceError

CHECKPOINT_DELAY_S = 0.05
MOST_EGRESS_CONNECTIONS = 256
NOTE_TIME_S = 15
"""How often a run stores the time that it has used, and so the most that a crash of the service gives it back."""

_LAPSED = Notice("recovered", {"reason": "its node could not reach the database in time", "cause": "lease"})
_FAULTS_OF_THE_NODE = ("sandbox_failed", "storage_failed", "blobs_unavailable")
_REPORTS = msgspec.json.Decoder(Report)
_logger = structlog.get_logger()


class Supervisor:
    def __init__(self, node: Node, past: Past, lease: Lease) -> None:
        run = past.run
        self._node, self._run, self._past, self._lease = node, run, past, lease
        self._lapsed = False
        self._plan = plan = Plan.model_validate(run.plan)
        self._stop: asyncio.Future[Stop] = asyncio.get_running_loop().create_future()
        self._worker: Worker | None = None
        self._journal = Journal(node.database, run, lambda error: self._link.fail(error))
        self._files = RunFiles(node, run, self._journal)
        self._services = Services(node, run, past.tenant, plan, self._journal, self._files, past.spent)
        timed_out = Ending(Failure("timeout", f"The run used up its {plan.timeout_s:g} s. Resume it to go on."))
        self._clock = Clock(
            plan.timeout_s - run.active_s,
            node.settings.park_after_s,
            time_out=lambda: self._link.stop(timed_out),
            park=lambda: self._link.stop(Pause(parked=True)),
        )
        self._link: Link = Link(run, self._journal, self._files, self._services, self._clock, self._stop)

    def drain(self) -> None:
        self._link.drain()

    def hand_on(self) -> None:
        self._link.stop(Pause())

    async def attend(self, feed: Feed) -> None:
        """Raises where the outcome could not be stored. The run is then still assigned, and is taken up again."""
        feed.position = self._past.entries[-1].seq
        if self._run.attempt == 1:
            self._node.database.signal(telemetry.Started((self._run.started_at - self._run.created_at).total_seconds()))
        try:
            self._link.start(self._follow(feed))
            self._link.start(self._work())
            stop = await self._until_stopped()
        finally:
            self._clock.halt()
            await self._link.close()
            if self._worker:
                await self._worker.stop()
                self._worker.connection.close()
            await self._services.close()
        try:
            manifest = await self._files.final_checkpoint()
        except (WorkspaceError, OSError) as error:
            manifest, stop = None, self._storage_failure(error)
        status = await self._journal.result_of(partial(self._settle, stop, manifest), first=admission.lock)
        if status == "failed" and isinstance(stop, Ending) and (failure := stop.failure):
            # Other messages may quote the run's own text.
            cause = failure.message if failure.code in _FAULTS_OF_THE_NODE else None
            _logger.warning("run failed", run_id=self._run.id, code=failure.code, cause=cause)

    async def _until_stopped(self) -> Stop:
        try:
            return await self._stop
        except FailureError as error:
            return Ending(error.failure)
        except (WorkspaceError, OSError) as error:
            return self._storage_failure(error)
        except BadFrameError as error:
            return Pause(crash=f"the worker broke the protocol: {error}")

    async def _follow(self, feed: Feed) -> None:
        while items := await feed.next():
            for item in items:
                if isinstance(item, Logged):
                    self._link.hear(item)

    async def _work(self) -> None:
        node, run, plan, past = self._node, self._run, self._plan, self._past
        entries = log.standing(past.entries)
        reason = fatal_crash(entries, run.id)
        # An earlier attempt may have left changes, which the last checkpoint must hold however the run ends.
        if run.start_manifest or not (run.cancelled or reason):
            folder = await self._files.prepare(past.session, plan.git, past.uploads)
        if run.cancelled:
            return self._link.stop(Pause())
        if reason:
            raise FailureError(Failure("crashed", f"The run kept crashing and was given up. The last time, {reason}"))
        hosts = plan.options.network.allow if plan.options.network else []
        quota = Quota(node.settings.run_memory_mb, node.settings.run_processes, node.settings.run_disk_mb)
        cell = Cell(str(folder), read_only=plan.read_only, egress=bool(hosts), quota=quota)
        leased_at = await self._lease.held()
        self._worker = worker = await node.workers.spawn(cell)
        channel = await Channel.open(worker.connection, _REPORTS)
        position = recap(entries, run.id)
        channel.send(await self._services.job(len(position)), *map(Tell, position))
        self._journal.replay(entries)
        # From here on the history lives in the journal alone, as bytes.
        del entries, position
        past.entries, past.uploads = [], []
        if hosts:
            self._link.start(self._serve_egress(worker, hosts))
        self._link.start(self._keep_records())
        await self._link.serve(channel)
        self._lapsed = self._lease.lapsed_since(leased_at)
        how = await worker.stop()
        return self._link.stop(Ending(worker.breach) if worker.breach else Pause(crash=f"its worker was {how}"))

    async def _keep_records(self) -> None:
        await asyncio.sleep(CHECKPOINT_DELAY_S)
        self._files.begin_checkpoint()
        noted_s = 0.0
        while True:
            await asyncio.sleep(NOTE_TIME_S)
            if (active_s := self._clock.active_s) > noted_s:
                self._journal.do(partial(runs.update, run_id=self._run.id, active_s=self._run.active_s + active_s))
                noted_s = active_s

    async def _serve_egress(self, worker: Worker, hosts: list[str]) -> None:
        room = asyncio.Semaphore(MOST_EGRESS_CONNECTIONS)
        while await room.acquire():
            proxying = self._node.outbound.proxy(await worker.accept_egress(), hosts, self._files.audit_egress)
            self._link.start(proxying).add_done_callback(lambda _: room.release())

    def _settle(self, stop: Stop, manifest: str | None, transaction: Transaction) -> Status | None:
        """Returns the run's final status, if it has ended."""
        run = runs.get(transaction, self._run.id)
        runs.update(transaction, run.id, active_s=self._run.active_s + self._clock.active_s)
        # News that the worker never saw, such as a last message, sends a run that thought itself done back to work.
        informed = run.news_seq <= self._link.seen
        if run.cancelled or (isinstance(stop, Ending) and (informed or stop.failure)):
            return endings.end(transaction, run, stop if isinstance(stop, Ending) else endings.CANCELLED, manifest)
        if manifest:
            log.append(transaction, run.session_id, run.id, [Checkpointed(manifest)])
            sessions.update(transaction, run.session_id, manifest=manifest)
            runs.update(transaction, run.id, end_manifest=manifest)
        pause = stop if isinstance(stop, Pause) else Pause()
        why = []
        if pause.crash:
            why = [_LAPSED if self._lapsed else Notice("recovered", {"reason": pause.crash})]
            _logger.warning("worker crashed", run_id=run.id, **why[0].fields)
        admission.release(transaction, run, *why, parked=pause.parked and informed and run.status == "waiting")
        admission.admit(transaction)
        return None

    def _storage_failure(self, error: WorkspaceError | OSError) -> Ending:
        if isinstance(error, WorkspaceError):
            retryable = error.code == "blobs_unavailable"
            return Ending(Failure(error.code, f"The workspace could not be used: {error}.", retryable))
        _logger.error("system call failed", run_id=self._run.id, exc_info=error)
        return Ending(Failure("storage_failed", f"The workspace could not be stored: {error.strerror or error}.", True))
