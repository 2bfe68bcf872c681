"""Makes a session's workspace hold what the folder holds."""

import asyncio
import os
import stat
import tempfile
from collections.abc import Awaitable
from contextlib import suppress
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from runyard_client import ApiError, Session
from runyard_client.session import Progress

from runyard_cli.folder import git
from runyard_cli.folder.disk import FOLDER, Disk, parents
from runyard_cli.folder.ledger import Ledger, Shared, stamp_of
from runyard_cli.folder.selection import Selection


async def send(
    disk: Disk, chosen: Selection, opening: Awaitable[Session], ledger: Ledger, progress: Progress | None
) -> None:
    """The files are read and packed while the session is being opened."""
    with tempfile.NamedTemporaryFile(prefix="runyard-") as archive:
        changed, session = await asyncio.gather(asyncio.to_thread(_pack, disk, chosen, ledger, archive), opening)
        await _remove(session, _gone(disk, chosen, ledger, changed), ledger)
        if not changed:
            return
        await session.upload_archive(archive.name, progress)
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


def _changed(disk: Disk, chosen: Selection, ledger: Ledger) -> Ledger:
    """States are taken before packing: a file that is written in between then counts as changed here, and is kept."""
    changed: Ledger = {}
    for path, status in chosen.entries.items():
        known, stamp = ledger.get(path), stamp_of(status)
        if known and stamp and known.stamp == stamp:
            continue
        state = disk.state_at(path, disk.locate(path))
        if known and known.state == state:
            ledger[path] = known._replace(stamp=stamp)
        elif state is not None:
            changed[path] = Shared(state, stamp=stamp)
    return changed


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


def _pack(disk: Disk, chosen: Selection, ledger: Ledger, archive: IO[bytes]) -> Ledger:
    """Returns what is in the archive. In a zip, git's objects need not be compressed a second time."""
    changed = _changed(disk, chosen, ledger)
    with ZipFile(archive, "w", compresslevel=1, strict_timestamps=False) as packed:

        def add(path: str, mode: int, content: bytes = b"") -> None:
            entry = ZipInfo(path)
            entry.external_attr = mode << 16
            packed.writestr(entry, content)

        for path in sorted(changed):
            place, mode = disk.locate(path), chosen.entries[path].st_mode
            with suppress(FileNotFoundError):
                if stat.S_ISDIR(mode):
                    add(f"{path}/", mode | 0o700)
                elif stat.S_ISLNK(mode):
                    add(path, mode, os.fsencode(os.readlink(place)))
                else:
                    packed.write(place, path, ZIP_STORED if path.startswith(git.OBJECTS) else ZIP_DEFLATED)
        if disk.history and git.MARK not in ledger:
            for path, content in {git.CONFIG: disk.history.config(), git.MARK: b""}.items():
                add(path, stat.S_IFREG | 0o644, content)
                changed[path] = Shared(None)
    archive.flush()
    return changed
