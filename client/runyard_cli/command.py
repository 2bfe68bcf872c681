"""Chooses between one prompt and the bridge. Imports are most of a start, so each comes as late as it can."""

import signal
import sys
from argparse import Namespace
from importlib import import_module
from pathlib import Path

from runyard_client.errors import RunyardError

from runyard_cli import flags, options
from runyard_cli.folder.head_start import HeadStart
from runyard_cli.lease import Lease
from runyard_cli.paths import Paths
from runyard_cli.stdio import complain, read_prompt


def run(arguments: list[str], lease: Lease) -> int:
    try:
        given = flags.parse(arguments)
        return (_bridge if given.input_format == "stream-json" else _one_prompt)(given, Paths(Path.cwd()), lease)
    except (RunyardError, OSError) as error:
        complain(str(error))
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _one_prompt(given: Namespace, paths: Paths, lease: Lease) -> int:
    given.prompt, settled = read_prompt(given.prompt), options.from_flags(given, paths)
    head_start = None if given.resume or given.latest else HeadStart(paths.root, options.always_sent(settled))
    _import_asyncio_without_tls()
    from runyard_cli.printing import Printing
    from runyard_cli.serving import serve

    return serve(lambda runyard: Printing(runyard, given, paths, lease, settled, head_start))


def _bridge(given: Namespace, paths: Paths, lease: Lease) -> int:
    _import_asyncio_without_tls()
    from runyard_cli.bridge.bridge import Bridge
    from runyard_cli.serving import serve

    return serve(lambda runyard: Bridge(runyard, given, paths, lease))


def _import_asyncio_without_tls() -> None:
    """Loading OpenSSL for it would be wasted: httpx, which carries https, does its own TLS."""
    if "ssl" not in sys.modules:
        sys.modules["ssl"] = None  # type: ignore[assignment]
        import_module("asyncio")
        del sys.modules["ssl"]
