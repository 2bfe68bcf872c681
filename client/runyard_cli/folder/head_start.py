"""Packs the folder for a new session in a forked process, while this one imports what it takes to send it."""

import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from runyard_cli.folder.disk import Disk
from runyard_cli.folder.ledger import Ledger, Shared
from runyard_cli.folder.packing import pack
from runyard_cli.folder.selection import select


class HeadStart:
    def __init__(self, root: Path, also: Sequence[str]) -> None:
        """Make it before any thread starts."""
        self.archive = tempfile.NamedTemporaryFile(prefix="runyard-")  # noqa: SIM115
        self._reading, writing = os.pipe()
        self._packer = os.fork()
        if self._packer == 0:
            try:
                os.close(self._reading)
                chosen = select(disk := Disk(root), also, ())
                with open(writing, "w") as pipe:
                    json.dump([pack(disk, chosen, {}, self.archive), sorted(chosen.left_out)], pipe)
                os._exit(0)
            finally:
                os._exit(1)
        os.close(writing)

    def result(self) -> tuple[Ledger, set[str]] | None:
        """Waits for what is in the archive and what was left out. None after a failure: packing again tells why."""
        with open(self._reading) as pipe:
            report = pipe.read()
        if os.waitpid(self._packer, 0)[1]:
            return None
        packed, left_out = json.loads(report)
        return {path: Shared(*row) for path, row in packed.items()}, set(left_out)
