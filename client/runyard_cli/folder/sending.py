"""Makes a session's workspace hold what the folder holds."""

import asyncio
import tempfile
from collections.abc import Awaitable

from runyard_client.errors import ApiError
from runyard_client.session import Progress, Session

from runyard_cli.folder import git
from runyard_cli.folder.disk import FOLDER, Disk, parents
from runyard_cli.folder.ledger import Ledger
from runyard_cli.folder.packing import pack
from runyard_cli.folder.selection import Selection


async def send(
    disk: Disk, chosen: Selection, opening: Awaitable[Session], ledger: Ledger, progress: Progress | None
) -> None:
    """The files are read and packed while the session is being opened."""
    with tempfile.NamedTemporaryFile(prefix="runyard-") as archive:
        changed, session = await asyncio.gather(asyncio.to_thread(pack, disk, chosen, ledger, archive), opening)
        await _remove(session, _gone(disk, chosen, ledger, changed), ledger)
        await upload(session, archive.name, changed, ledger, progress)


async def upload(session: Session, archive: str, changed: Ledger, ledger: Ledger, progress: Progress | None) -> None:
    if not changed:
        return
    await session.upload_archive(archive, progress)
    async for row in session.files():
        if row["path"] in changed:
            ledger[row["path"]] = changed[row["path"]]._replace(version=row["version"])


async def _remove(session: Session, gone: set[str], ledger: Ledger) -> None:
    for path in sorted(gone):
        if gone.isdisjoint(parents(path)):
            try:
                await session.remove(path)
            except ApiError as error:
                if error.status != 404:
                    raise
    for path in [path for path in ledger if gone and not gone.isdisjoint([path, *parents(path)])]:
        del ledger[path]


def _gone(disk: Disk, chosen: Selection, ledger: Ledger, changed: Ledger) -> set[str]:
    """What was deleted here, or has turned from a file into a folder or back."""
    gone = set()
    for path, known in ledger.items():
        if known.state is None or path.startswith(git.OBJECTS):
            continue
        if path in changed:
            if (known.state == FOLDER) != (changed[path].state == FOLDER):
                gone.add(path)
        elif path not in chosen.entries and disk.state_at(path, disk.locate(path), shallow=True) is None:
            gone.add(path)
    return gone
