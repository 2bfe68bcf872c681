"""Starts a supervisor for each run that admission gives this node, and keeps the node's share of the cluster honest."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import structlog

from app import __version__
from app.protocol.frames import Ending, Failure
from app.protocol.log import Notice
from app.runner import control
from app.runner.node import Node
from app.runner.recap import CRASHES_IN_ALL
from app.runner.supervisor import Past, Supervisor
from app.store import admission, endings, log, nodes, runs
from app.store.database import Row, Transaction
from app.store.tables import now

TICK_S = 0.5
_logger = structlog.get_logger()


@dataclass
class _Attempt:
    task: asyncio.Task[None]
    supervisor: Supervisor | None = None


class Dispatcher:
    def __init__(self, node: Node, role: str) -> None:
        self._node, self._role = node, role
        self._slots = 0 if role == "api" else node.settings.max_runs
        self._attempts: dict[tuple[str, int], _Attempt] = {}
        self._started_at = now()
        self._ticking: asyncio.Task[None] | None = None
        self.draining = False

    async def start(self) -> None:
        """Whatever this node ran before it was restarted queues again."""

        def join(transaction: Transaction) -> None:
            admission.lock(transaction)
            nodes.retire(transaction, self._node.id)
            self._beat(transaction)

        self._node.database.listeners.append(self._hear)
        await self._node.database.write(join)
        self._ticking = asyncio.create_task(self._tick())

    async def stop(self) -> None:
        """Lets each run finish its turn, for up to RUNYARD_DRAIN_S, then hands it on."""
        self._slots, self.draining = 0, True
        try:
            await asyncio.wait_for(self._node.database.write(self._beat), 2)
            for action, patience_s in ((Supervisor.drain, self._node.settings.drain_s), (Supervisor.hand_on, 2)):
                for attempt in self._attempts.values():
                    if attempt.supervisor:
                        action(attempt.supervisor)
                if self._attempts:
                    await asyncio.wait([attempt.task for attempt in self._attempts.values()], timeout=patience_s)
        finally:
            tasks = [*filter(None, [self._ticking]), *(attempt.task for attempt in self._attempts.values())]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        await self._node.database.write(partial(_retire, [self._node.id]))

    def _hear(self, signal: object) -> None:
        if isinstance(signal, admission.Admitted) and signal.node == self._node.id:
            self._begin(signal.run_id, signal.attempt)
        elif signal is runs.READY:
            # If this fails, the next heartbeat admits the run.
            self._node.database.write(_admit).add_done_callback(asyncio.Future.exception)

    def _begin(self, run_id: str, number: int) -> None:
        key = (run_id, number)
        if key not in self._attempts:
            self._attempts[key] = attempt = _Attempt(asyncio.create_task(self._attend(run_id, number)))
            attempt.task.add_done_callback(lambda _: self._attempts.pop(key))

    async def _attend(self, run_id: str, number: int) -> None:
        node = self._node

        def read(transaction: Transaction) -> tuple[Row, Past]:
            run = runs.get(transaction, run_id)
            return run, Past.read(transaction, run)

        try:
            run, past = await node.database.read(read)
            lock = node.folder_lock(run.session_id)
            waited = lock.locked()
            async with lock:
                if waited:
                    run, past = await node.database.read(read)
                if past.session.lease == f"{run_id}:{number}":
                    self._attempts[run_id, number].supervisor = supervisor = Supervisor(node, run, past)
                    if self.draining:
                        supervisor.hand_on()
                    await supervisor.attend()
        except log.SupersededError:
            _logger.warning("run was taken over", run_id=run_id)
        except Exception as error:
            _logger.exception("supervisor failed", run_id=run_id)
            await self._give_back(run_id, number, f"its supervisor failed with {type(error).__name__}")

    async def _give_back(self, run_id: str, number: int, reason: str) -> None:
        def give_back(transaction: Transaction) -> None:
            admission.lock(transaction)
            run = runs.locked(transaction, run_id)
            if (run.node, run.attempt) != (self._node.id, number):
                return
            # A fault before the supervisor can count crashes, such as an unreadable log, must not go round for ever.
            notice = Notice("recovered", {"reason": reason})
            if log.count_like(transaction, run, notice) >= CRASHES_IN_ALL:
                endings.end(transaction, run, Ending(Failure("internal_error", f"The run failed: {reason}.")))
            else:
                admission.release(transaction, run, notice)
                admission.admit(transaction)

        while True:
            await asyncio.sleep(TICK_S)
            try:
                return await self._node.database.write(give_back)
            except Exception as error:
                _logger.warning("cannot give the run back yet", run_id=run_id, error=type(error).__name__)

    async def _tick(self) -> None:
        node, loop = self._node, asyncio.get_running_loop()
        beaten = loop.time()
        while True:
            await asyncio.sleep(min(TICK_S, node.settings.node_timeout_s / 5))
            try:
                if loop.time() - beaten > node.settings.node_timeout_s / 5:
                    await node.database.write(self._beat)
                    beaten = loop.time()
                await self._reconcile()
                await control.expire_requests(node)
            except Exception:
                _logger.exception("upkeep failed")

    async def _reconcile(self) -> None:
        """Signals are only hints. This takes up what was admitted unheard, and takes over from silent nodes."""
        node = self._node
        assigned, silent = await node.database.read(lambda t: (nodes.assigned(t, node.id), nodes.silent(t)))
        for run in assigned:
            self._begin(run.id, run.attempt)
        if set(silent) - {node.id}:
            await node.database.write(
                lambda transaction: _retire(set(nodes.silent(transaction)) - {node.id}, transaction)
            )

    def _beat(self, transaction: Transaction) -> None:
        node, workers = self._node, self._node.workers
        about = {"role": self._role, "version": __version__, "sandbox": workers.tier, "sandbox_gaps": workers.gaps}
        until = now() + timedelta(seconds=node.settings.node_timeout_s)
        admission.lock(transaction)
        nodes.beat(transaction, node.id, self._slots, about | {"started_at": self._started_at}, until)
        admission.admit(transaction)


def _admit(transaction: Transaction) -> None:
    admission.lock(transaction)
    admission.admit(transaction)


def _retire(node_ids: Iterable[str], transaction: Transaction) -> None:
    admission.lock(transaction)
    for node_id in node_ids:
        nodes.retire(transaction, node_id)
    admission.admit(transaction)
