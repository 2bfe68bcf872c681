"""Kills a run's tree when it uses more than its quota. One watchdog serves all runs, and sleeps when there is none."""

import asyncio
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from app.protocol.cell import Cell
from app.protocol.frames import Failure
from app.runner.confining import usage
from app.runner.confining.forks import Worker

_MB = 1 << 20
_INTERVAL_S = 0.25
_SHARE_OF_A_CORE = 0.02
_REWALK_S = 30


@dataclass(eq=False)
class _Watched:
    worker: Worker
    cell: Cell
    started: float = field(default_factory=lambda: time.time() - 0.01)  # files are stamped by a coarser clock
    walked_at: float = 0
    walk_at_growth: int = 0
    """The folder cannot be over its quota before the file system has grown this far."""


_Breaches = list[tuple[_Watched, Failure]]


class Watchdog:
    def __init__(self, sessions: Path) -> None:
        self._sessions = sessions
        self._watched: set[_Watched] = set()
        self._busy = asyncio.Event()
        self._used = self._growth = 0
        self._patrols = [asyncio.create_task(self._patrol(check)) for check in (_check_trees, self._check_folders)]

    def watch(self, worker: Worker, cell: Cell) -> None:
        watched = _Watched(worker, cell)
        self._watched.add(watched)
        worker.ended.add_done_callback(lambda _: self._watched.discard(watched))
        self._busy.set()

    async def close(self) -> None:
        for patrol in self._patrols:
            patrol.cancel()
        await asyncio.wait(self._patrols)

    async def _patrol(self, check: Callable[[list[_Watched]], _Breaches]) -> None:
        cost = 0.0
        while await self._busy.wait():
            await asyncio.sleep(max(_INTERVAL_S, cost / _SHARE_OF_A_CORE))
            if not self._watched:
                self._busy.clear()
                continue
            breaches, cost = await asyncio.to_thread(_timed, check, list(self._watched))
            for watched, failure in breaches:
                watched.worker.kill(failure)

    def _check_folders(self, runs: list[_Watched]) -> _Breaches:
        """Walking is dear, so it waits for growth that could matter, or for a long time, as deletions hide growth."""
        try:
            used = shutil.disk_usage(self._sessions).used
        except OSError:
            return []
        self._growth += max(0, used - self._used)
        self._used = used
        breaches, now = [], time.monotonic()
        for run in sorted(runs, key=lambda run: run.walked_at):
            if time.monotonic() - now > _INTERVAL_S:
                break
            if self._growth < run.walk_at_growth and now - run.walked_at < _REWALK_S:
                continue
            limit = run.cell.quota.disk_mb
            total, changed = usage.disk(run.cell.folder, run.started)
            run.walked_at, run.walk_at_growth = now, self._growth + max(limit * _MB - total, _MB)
            if total > limit * _MB and changed > _MB:  # a run may always clear up after an earlier one
                message = f"The session's files took {total // _MB} MB, over the limit of {limit} MB. Delete some."
                breaches.append((run, Failure("disk_limit", message)))
        return breaches


def _check_trees(runs: list[_Watched]) -> _Breaches:
    trees = usage.trees(run.worker.pid for run in runs)
    breaches = []
    for run in runs:
        tree, quota = trees.get(run.worker.pid, []), run.cell.quota
        if (count := sum(process.threads for process in tree)) > quota.processes:
            message = f"The run had {count} processes and threads, over the limit of {quota.processes}."
            breaches.append((run, Failure("process_limit", message)))
            continue
        memory = sum(process.resident for process in tree)  # cheap, but it counts shared pages many times
        if memory > quota.memory_mb * _MB and (memory := sum(map(usage.own_memory, tree))) > quota.memory_mb * _MB:
            message = f"The run used {memory // _MB} MB of memory, over the limit of {quota.memory_mb} MB."
            breaches.append((run, Failure("memory_limit", message)))
    return breaches


def _timed(check: Callable[[list[_Watched]], _Breaches], runs: list[_Watched]) -> tuple[_Breaches, float]:
    start = time.thread_time()
    return check(runs), time.thread_time() - start
