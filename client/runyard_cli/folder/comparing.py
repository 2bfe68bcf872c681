"""Compares a session's files with the ledger. Nothing here writes to the folder."""

import asyncio
import tempfile
from collections.abc import Iterable
from pathlib import Path

from runyard_client.plain import Json
from runyard_client.session import Session
from runyard_client.transport import ENDED

from runyard_cli.folder import git
from runyard_cli.folder.disk import FOLDER, Disk
from runyard_cli.folder.fetching import fetch
from runyard_cli.folder.ledger import THEIRS, Ledger, Shared


def touched(rows: Iterable[Json], ledger: Ledger) -> list[Json]:
    """The rows that are new, or have been written since the ledger took them in."""
    return [
        row
        for row in rows
        if not (known := ledger.get(row["path"]))
        or not (known.version == row["version"] or known.state == FOLDER == row["kind"])
    ]


async def differing(disk: Disk, session: Session, rows: list[Json], ledger: Ledger) -> list[Json]:
    """Of rows that were touched, those with other content. A restore gives a file a new version, and so may git."""
    known = {row["path"]: ledger.get(row["path"], Shared(None)).state for row in rows}
    comparable = [row for row in rows if row["kind"] != FOLDER and known[row["path"]] not in (None, THEIRS, FOLDER)]
    same = {row["path"] for row in comparable if row["path"].startswith(git.OBJECTS)}  # Named by their content.
    if doubtful := [row for row in comparable if row["path"] not in same]:
        with tempfile.TemporaryDirectory(prefix="runyard-") as staging:
            places, _ = await fetch(session, doubtful, Path(staging))
            same |= await asyncio.to_thread(lambda: {p for p in places if disk.state_at(p, places[p]) == known[p]})
    for row in comparable:
        if row["path"] in same:
            ledger[row["path"]] = ledger[row["path"]]._replace(version=row["version"])
    return [row for row in rows if row["path"] not in same]


async def is_as_left_by(run_id: str, session: Session) -> bool:
    """Whether that run's end is the last thing that happened to the session."""
    revision = (await session.get())["revision"]
    async for last in session.events(max(revision - 1, 0)):
        return bool(last["run_id"] == run_id and last["type"] == "run" and last["status"] in ENDED)
    return False


async def overrule(disk: Disk, session: Session, ledger: Ledger) -> set[str]:
    """Notes where the session departs from the ledger, so that sending the folder undoes it. Returns those paths."""
    rows = {row["path"]: row async for row in session.files()}
    departures = {path for path in ledger.keys() - rows.keys() if ledger.pop(path).state}
    for row in await differing(disk, session, touched(rows.values(), ledger), ledger):
        path, known = row["path"], ledger.get(row["path"])
        if known and known.state is None:
            continue
        if not (known or disk.may_write(path)):
            ledger[path] = Shared(None, row["version"])
        elif not path.startswith(git.OBJECTS):  # Those may come back: they harm nothing, and a commit may rest on them.
            ledger[path] = Shared(FOLDER if row["kind"] == FOLDER else THEIRS, row["version"])
            if not (known and known.state == THEIRS):
                departures.add(path)
    if git.CONFIG in departures:
        ledger.pop(git.MARK, None)  # The two are sent together.
    return departures


async def meet(disk: Disk, session: Session, ledger: Ledger) -> None:
    """For a session that is new to the folder. What it alone has is left alone, until it comes down with a result."""
    # But its loose refs would hide packed ones here, and its merge would pass for one here.
    ours = {*disk.history.refs(), *(f".git/{part}" for part in git.MERGE_PARTS)} if disk.history else ()
    async for row in session.files():
        if row["path"] != git.MARK:
            ledger[row["path"]] = Shared(THEIRS if row["path"] in ours else None)
