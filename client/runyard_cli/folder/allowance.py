"""Keeps what comes back within the limits, by leaving the largest parts in the session."""

from collections import defaultdict
from collections.abc import Callable

from runyard_client.plain import Json

from runyard_cli.folder.disk import FOLDER, parents
from runyard_cli.folder.ledger import Ledger
from runyard_cli.folder.selection import MAX_ENTRIES, max_mb


def hold_back(wanted: dict[str, Json], ledger: Ledger) -> dict[str, str]:
    """Takes parts out of `wanted`, and returns each with its cause. A part is a new folder, whole, or one file."""
    parts = defaultdict[str, list[Json]](list)
    shared = {path for path, known in ledger.items() if known.state == FOLDER}
    for path, row in wanted.items():
        parts[next((folder for folder in reversed(parents(path)) if folder not in shared), path)].append(row)
    limits: list[tuple[Callable[[list[Json]], int], int, str]] = [
        (lambda rows: sum(row["size"] for row in rows), max_mb() * 10**6, f"{max_mb()} MB, see RUNYARD_MAX_FOLDER_MB"),
        (len, MAX_ENTRIES, f"{MAX_ENTRIES} files and folders"),
    ]
    held = {}
    for weigh, most, limit in limits:
        total = sum(map(weigh, parts.values()))
        for part in sorted(parts, key=lambda part: weigh(parts[part]), reverse=True):
            if total <= most:
                break
            total, held[part] = total - weigh(parts[part]), f"past the limit of {limit}"
            for row in parts.pop(part):
                del wanted[row["path"]]
    return held
