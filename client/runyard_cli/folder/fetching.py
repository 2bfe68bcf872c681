"""Copies a session's files to a staging folder."""

import asyncio
import shutil
import tarfile
from pathlib import Path

from runyard_client.errors import ApiError
from runyard_client.plain import Json
from runyard_client.session import Session

MAX_SINGLE_DOWNLOADS = 100
"""Past this many files, one archive of the whole workspace is quicker."""
PARALLEL_DOWNLOADS = 6


async def fetch(
    session: Session, rows: list[Json], staging: Path, *, singly: bool = False
) -> tuple[dict[str, Path], dict[str, int]]:
    """Returns where each file is, and for each other one the status with which it was refused.

    The copies get numbers, so that no name from the session is used before it has been checked. `singly` avoids the
    archive, unless there is a link, which no other route gives.
    """
    places = {row["path"]: staging / str(number) for number, row in enumerate(rows)}
    missing: dict[str, int] = {}
    slots = asyncio.Semaphore(PARALLEL_DOWNLOADS)

    async def download(row: Json) -> None:
        async with slots:
            try:
                await session.download(row["path"], places[row["path"]])
            except ApiError as error:
                missing[row["path"]] = error.status
            else:
                _set_executable(places[row["path"]], row["mode"])

    if (len(rows) > MAX_SINGLE_DOWNLOADS and not singly) or any(row["kind"] == "symlink" for row in rows):
        await session.download_archive(staging / "archive")
        absent = await asyncio.to_thread(_extract, staging / "archive", places)
        missing |= dict.fromkeys(absent, 404)
    else:
        await asyncio.gather(*map(download, rows))
    return {path: place for path, place in places.items() if path not in missing}, missing


def _extract(archive: Path, places: dict[str, Path]) -> list[str]:
    """Returns the paths that are not in the archive."""
    pending = dict(places)
    with tarfile.open(archive, "r:") as tar:
        for entry in tar:
            if entry.name in pending and entry.issym():
                pending.pop(entry.name).symlink_to(entry.linkname)
            elif entry.name in pending and entry.isreg() and (content := tar.extractfile(entry)):
                with (place := pending.pop(entry.name)).open("xb") as file:
                    shutil.copyfileobj(content, file)
                _set_executable(place, entry.mode)
    return list(pending)


def _set_executable(file: Path, mode: int) -> None:
    """The user's umask decides, but for the executable bit and a file that was made private."""
    local = file.stat().st_mode & (0o666 if mode & 0o077 else 0o600)
    file.chmod(local | ((local & 0o444) >> 2 if mode & 0o100 else 0))
