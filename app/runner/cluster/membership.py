"""A node's place in its cluster: joining, its heartbeat and lease, and taking over from nodes that fell silent."""

import asyncio
import hashlib
import time
from collections.abc import Iterable
from functools import partial

import structlog

from app import __version__
from app.runner.node import Node
from app.runner.supervising.lease import Lease
from app.store import admission, nodes
from app.store.database import Database, Transaction
from app.store.tables import now

BEATS_PER_TIMEOUT = 5
LEASE_SHARE = 0.9
"""A node's workers die a little before others may take over its runs."""

_SHARED = {
    "blobs": "RUNYARD_BLOB_URL, which must name one store that all of them reach",
    "secret_key": "RUNYARD_SECRET_KEY, which must be the same on all",
}
_logger = structlog.get_logger()


class Membership:
    def __init__(self, node: Node, role: str) -> None:
        if role != "all" and node.database.sqlite:
            raise ValueError(f"--role {role} is for a cluster, which needs Postgres: set RUNYARD_DATABASE_URL.")
        self._node, self._timeout_s = node, node.settings.node_timeout_s
        self.slots = 0 if role == "api" else node.settings.max_runs
        self.lease = Lease(node.workers)
        # With a thread and a connection of its own, a heartbeat never queues behind the work of a busy node.
        self._line = node.database if node.database.sqlite else Database(node.database.url, self._timeout_s / 2)
        self._beat_s = self._timeout_s / BEATS_PER_TIMEOUT
        self._beaten_at = self._steady_since = self._admitted_at = time.monotonic()
        self._about = {
            "role": role,
            "version": __version__,
            "sandbox": node.workers.tier,
            "sandbox_gaps": node.workers.gaps,
            "started_at": now(),
            "blobs": "shared" if node.workspaces.shared else node.id,
            "secret_key": hashlib.scrypt(node.identity.secret_key.encode(), salt=b"node", n=1024, r=8, p=1).hex()[:16],
        }

    async def join(self) -> None:
        """Whatever this node ran before it was restarted queues again."""
        node = self._node
        await self._refuse_strangers()
        await node.database.write(partial(_retire, [node.id]))
        await self.beat()
        await node.database.write(admit)
        await self.keep_up()

    async def leave(self) -> None:
        if self._line is not self._node.database:
            await self._line.close()
        await self._node.database.write(partial(_retire, [self._node.id]))

    async def beat(self) -> None:
        began = time.monotonic()
        await self._line.write(
            lambda transaction: nodes.beat(transaction, self._node.id, self.slots, self._about, self._timeout_s),
            grouped=True,
        )
        if began - self._beaten_at > self._timeout_s / 2:
            self._steady_since = began
        self._beaten_at = began
        if not self._line.sqlite:
            self.lease.renew(began + self._timeout_s * LEASE_SHARE)

    async def beat_if_due(self) -> None:
        if time.monotonic() - self._beaten_at > self._beat_s:
            await self.beat()

    async def keep_up(self) -> None:
        node = self._node
        others = [row for row in await node.database.read(nodes.listed) if row.id != node.id]
        node.peers.clear()
        node.peers.update(row.id for row in others if row.alive)
        # After an outage of the database every node looks silent, so the others get time to beat again.
        steady = self._beaten_at - self._steady_since > 2 * self._beat_s
        if steady and time.monotonic() - self._beaten_at < self._timeout_s / 2 and not all(row.alive for row in others):
            await node.database.write(self._take_over)
        elif self._admitted_at < self._beaten_at:
            # The beat may have brought slots back, and a signal that a run is ready may have been lost.
            self._admitted_at = time.monotonic()
            await node.database.write(admit)

    def _take_over(self, transaction: Transaction) -> None:
        admission.lock(transaction)
        if silent := [node_id for node_id in nodes.silent(transaction) if node_id != self._node.id]:
            _logger.warning("taking over from silent nodes", nodes=silent)
            _retire(silent, transaction)

    async def _refuse_strangers(self) -> None:
        """A node that shares no blobs or secret key with a live one would lose its workspaces and secrets. One that
        was just killed looks alive for a while, so only a fresh heartbeat counts."""
        last_beats: dict[str, object] = {}
        while True:
            others = [
                row for row in await self._node.database.read(nodes.listed) if row.alive and row.id != self._node.id
            ]
            clashes = [(row, name) for row in others for name in _SHARED if row.about[name] != self._about[name]]
            if not clashes:
                return
            for row, name in clashes:
                if last_beats.setdefault(row.id, row.alive_until) != row.alive_until:
                    raise ValueError(
                        f"The node {row.id} uses this database too. A cluster's nodes need {_SHARED[name]}."
                    )
            await asyncio.sleep(0.2)


def admit(transaction: Transaction) -> None:
    admission.lock(transaction)
    admission.admit(transaction)


def _retire(node_ids: Iterable[str], transaction: Transaction) -> None:
    admission.lock(transaction)
    for node_id in node_ids:
        nodes.retire(transaction, node_id)
    admission.admit(transaction)
