"""The entry point of `runyard-cli`. Imports are most of its start, so it prepares the ground for them."""

import gc
import sys
from contextlib import closing

from runyard_cli.lease import Lease

_UNWANTED = ("httpx._main", "sniffio", "trio")
"""Optional imports of httpx: its own command with click and rich, and support for another event loop."""


def main() -> int:
    with closing(Lease()) as lease:
        gc.disable()
        sys.modules.update(dict.fromkeys(_UNWANTED))  # type: ignore[arg-type]
        from runyard_cli.command import run

        gc.freeze()
        gc.enable()
        return run(sys.argv[1:], lease)
