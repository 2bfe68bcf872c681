"""The entry point of `runyard-cli`. Imports are most of its start, so the collector rests until they are done."""

import gc
import sys
from contextlib import closing

from runyard_cli.lease import Lease


def main() -> int:
    with closing(Lease()) as lease:
        gc.disable()
        from runyard_cli.command import run

        gc.freeze()
        gc.enable()
        return run(sys.argv[1:], lease)
