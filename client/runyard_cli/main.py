"""The entry point of `runyard-cli`."""

import sys


def main() -> int:
    # httpx would import click and rich for a command of its own, which takes a sixth of this one's start.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    from runyard_cli.command import run

    return run(sys.argv[1:])
