"""The entry point of `runyard-cli`. The collector rests until the imports are done."""

import gc
import sys
from contextlib import closing

from runyard_cli.lease import Lease


def main() -> int:
    with closing(Lease()) as lease:
        gc.disable()
        from runyard_cli.command import run

        return run(sys.argv[1:], lease)
