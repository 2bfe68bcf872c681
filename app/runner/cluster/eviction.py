"""With shared blobs a node's session folders are only a cache, which this keeps within RUNYARD_WORKSPACE_CACHE_MB."""

import asyncio
from functools import partial

import structlog

from app.runner import files
from app.runner.confining import usage
from app.runner.node import Node
from app.store import log
from app.store.workspaces import WorkspaceError

SWEEP_S = 5

_logger = structlog.get_logger()


class Eviction:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._sizes: dict[str, tuple[float, int]] = {}
        """Each folder's last use and its size then, so that only folders used since are measured again."""

    async def sweep(self) -> None:
        """Also removes the folders of sessions that were deleted through another node."""
        node = self._node
        if not node.workspaces.shared:
            return
        await asyncio.to_thread(self._measure)
        alive = await node.database.read(partial(log.ends, session_ids=list(self._sizes)))
        excess = sum(size for _, size in self._sizes.values()) - node.settings.workspace_cache_mb * 2**20
        for session_id in sorted(self._sizes, key=lambda key: (key in alive, self._sizes[key])):
            if (excess > 0 or session_id not in alive) and await self._evict(session_id):
                excess -= self._sizes.pop(session_id)[1]

    async def _evict(self, session_id: str) -> bool:
        node = self._node
        lock = node.folder_lock(session_id)
        if lock.locked():
            return False
        async with lock:
            try:
                await files.give_up(node, session_id)
            except WorkspaceError as error:
                # A folder that cannot be checkpointed stays, but must not keep all the others.
                _logger.warning("folder not evicted", session_id=session_id, reason=str(error))
                return False
        return True

    def _measure(self) -> None:
        known, self._sizes = self._sizes, {}
        for folder in (self._node.settings.data_dir / "sessions").iterdir():
            used_at = folder.stat().st_mtime  # Each checkpoint touches it.
            same = folder.name in known and known[folder.name][0] == used_at
            self._sizes[folder.name] = known[folder.name] if same else (used_at, usage.disk(str(folder), used_at)[0])
