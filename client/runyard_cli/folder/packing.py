"""Puts what a session lacks of the folder into an archive."""

import hashlib
import os
import stat
from contextlib import suppress
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from runyard_cli.folder import git
from runyard_cli.folder.disk import Disk
from runyard_cli.folder.ledger import Ledger, Shared, stamp_of
from runyard_cli.folder.selection import Selection


def pack(disk: Disk, chosen: Selection, ledger: Ledger, archive: IO[bytes]) -> Ledger:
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
                # With a state, a config that was only touched does not pass for a changed one.
                changed[path] = Shared(hashlib.sha256(content).hexdigest() if path == git.CONFIG else None)
    archive.flush()
    return changed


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
