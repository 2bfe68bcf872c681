"""One process of the service: the parts that everything else in it works with."""

import asyncio
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from app.gateway import Gateway
from app.outbound import Outbound
from app.runner.confining.workers import Workers
from app.runner.credentials import Credentials
from app.runner.identity import Identity
from app.settings import Settings
from app.store.database import Database
from app.store.feed import Feeds
from app.store.workspaces import Workspaces


@dataclass(frozen=True)
class Node:
    settings: Settings
    identity: Identity
    database: Database
    feeds: Feeds
    gateway: Gateway
    outbound: Outbound
    workers: Workers
    workspaces: Workspaces
    peers: set[str] = field(default_factory=set)
    """The other nodes that are known to be alive."""
    _folder_locks: WeakValueDictionary[str, asyncio.Lock] = field(default_factory=WeakValueDictionary)

    @property
    def id(self) -> str:
        return self.identity.node_id

    def folder_lock(self, session_id: str) -> asyncio.Lock:
        """Held by whoever may change the session's folder on this node."""
        return self._folder_locks.setdefault(session_id, asyncio.Lock())

    def credentials(self, tenant: str) -> Credentials:
        return Credentials(self.identity.secret_key, tenant, self.database)
