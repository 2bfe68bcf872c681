"""Starts a supervisor for each run that admission gives this node."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import structlog
from sqlalchemy.exc import DBAPIError

from app.protocol.frames import Ending, Failure
from app.protocol.log import Notice
from app.runner import control, files
from app.runner.cluster import eviction
from app.runner.cluster.membership import BEATS_PER_TIMEOUT, Membership, admit
from app.runner.cluster.reserve import Reserve, is_full_disk
from app.runner.node import Node
from app.runner.supervising.past import Past
from app.runner.supervising.recap import CRASHES_IN_ALL
from app.runner.supervising.supervisor import Supervisor
from app.store import admission, endings, log, nodes, runs
from app.store.admission import Admitted
from app.store.database import Transaction
from app.store.engines import is_outage

TICK_S = 0.5
STEP_PATIENCE_S = 2
"""How long a stopping node waits for each of its last writes."""

_DISK_FULL = Ending(
    Failure("storage_failed", "There is no space left on the service's disk. Delete sessions, or give it room.", True)
)
_logger = structlog.get_logger()


@dataclass
class _Attempt:
    task: asyncio.Task[None]
    supervisor: Supervisor | None = None


class Dispatcher:
    def __init__(self, node: Node, role: str) -> None:
        self._node, self._membership = node, Membership(node, role)
        self._attempts: dict[Admitted, _Attempt] = {}
        self._upkeep: list[asyncio.Task[None]] = []
        self._reserve = Reserve(node.settings.data_dir)
        self.draining = False

    async def start(self) -> None:
        node = self._node
        node.database.listeners.append(self._hear)
        cut_off = await node.database.read(partial(nodes.assigned, node=node.id))
        await self._membership.join()
        tick_s = min(TICK_S, node.settings.node_timeout_s / BEATS_PER_TIMEOUT)
        chores: list[tuple[Callable[[], Awaitable[None]], float]] = [
            (self._membership.beat_if_due, tick_s),
            (self._membership.keep_up, tick_s),
            (self._reconcile, tick_s),
            (partial(control.expire_requests, node), TICK_S),
            (eviction.Eviction(node).sweep, eviction.SWEEP_S),
        ]
        self._upkeep = [asyncio.create_task(_repeat(chore, every_s)) for chore, every_s in chores]
        for admitted in cut_off:
            if not any(other.run_id == admitted.run_id for other in self._attempts):
                await files.salvage(node, admitted.run_id)

    async def stop(self) -> None:
        """Lets each run finish its turn, for up to RUNYARD_DRAIN_S, then hands it on."""
        self._membership.slots, self.draining = 0, True
        with suppress(DBAPIError, TimeoutError):
            await asyncio.wait_for(self._membership.beat(), STEP_PATIENCE_S)
        for action, wait_s in ((Supervisor.drain, self._node.settings.drain_s), (Supervisor.hand_on, STEP_PATIENCE_S)):
            for attempt in self._attempts.values():
                if attempt.supervisor:
                    action(attempt.supervisor)
            if self._attempts:
                await asyncio.wait([attempt.task for attempt in self._attempts.values()], timeout=wait_s)
        tasks = [*self._upkeep, *(attempt.task for attempt in self._attempts.values())]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        with suppress(DBAPIError, TimeoutError):
            await asyncio.wait_for(self._membership.leave(), STEP_PATIENCE_S)

    def _hear(self, signal: object) -> None:
        if isinstance(signal, Admitted) and signal.node == self._node.id:
            self._begin(signal)
        elif signal is runs.READY:
            # If this fails, the next heartbeat admits the run.
            self._node.database.write(admit).add_done_callback(asyncio.Future.exception)

    async def _reconcile(self) -> None:
        """Signals are only hints. This takes up what was admitted unheard, and drops what was taken away."""
        self._reserve.adjust(idle=not self._attempts)
        before = dict(self._attempts)
        assigned = await self._node.database.read(partial(nodes.assigned, node=self._node.id))
        for admitted in assigned - before.keys():
            self._begin(admitted)
        for admitted in before.keys() - assigned:
            if supervisor := before[admitted].supervisor:
                supervisor.hand_on()

    def _begin(self, admitted: Admitted) -> None:
        if admitted not in self._attempts:
            self._attempts[admitted] = attempt = _Attempt(asyncio.create_task(self._attend(admitted)))
            attempt.task.add_done_callback(lambda _: self._attempts.pop(admitted))

    async def _attend(self, admitted: Admitted) -> None:
        node = self._node
        try:
            async with node.folder_lock(admitted.session_id):
                with node.feeds.follow(admitted.session_id, None) as feed:
                    if past := await node.database.read(partial(Past.read, admitted=admitted), patient=True):
                        self._attempts[admitted].supervisor = supervisor = Supervisor(
                            node, past, self._membership.lease
                        )
                        if self.draining:
                            supervisor.hand_on()
                        await supervisor.attend(feed)
        except log.SupersededError:
            _logger.warning("run was taken over", run_id=admitted.run_id)
        except Exception as error:
            _logger.exception("supervisor failed", run_id=admitted.run_id)
            await self._give_back(admitted, error)

    async def _give_back(self, admitted: Admitted, error: Exception) -> None:
        """Queues a run again whose supervisor could not store its outcome, or ends it if that would not help."""
        reason = f"its supervisor failed with {type(error).__name__}"

        def give_back(transaction: Transaction) -> None:
            admission.lock(transaction)
            if admitted not in nodes.assigned(transaction, self._node.id):
                return
            run, notice = runs.locked(transaction, admitted.run_id), Notice("recovered", {"reason": reason})
            if is_full_disk(error):
                endings.end(transaction, run, _DISK_FULL)
            # A fault before the supervisor can count crashes, such as an unreadable log, must not go round for ever.
            elif log.count_like(transaction, run, notice) >= CRASHES_IN_ALL:
                endings.end(transaction, run, Ending(Failure("internal_error", f"The run failed: {reason}.")))
            else:
                admission.release(transaction, run, notice)
                admission.admit(transaction)

        while True:
            await asyncio.sleep(TICK_S)
            if is_full_disk(error):
                self._reserve.release()
            with suppress(DBAPIError):
                return await self._node.database.write(give_back)


async def _repeat(chore: Callable[[], Awaitable[None]], every_s: float) -> None:
    while True:
        await asyncio.sleep(every_s)
        try:
            await chore()
        except Exception as error:
            _logger.error("upkeep failed", error=type(error).__name__, exc_info=not is_outage(error))
