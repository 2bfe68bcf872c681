"""Checks callers' schemas without holding up the service.

Compiling patterns can take seconds and keeps the interpreter's lock, so a thread would not help: all but small,
plain schemas are compiled in a process of their own, which runs this module.
"""

import asyncio
import hashlib
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from app.protocol.base import Json
from app.schemas import check_schema

CPU_S = 4
INLINE_BYTES = 16 * 1024
REMEMBERED = 10_000

_ONE_AT_A_TIME = ThreadPoolExecutor(1, "schemas")
_passed: set[bytes] = set()


async def schema_faults(schemas: dict[str, Json]) -> list[tuple[str, str]]:
    """Takes and gives them by their fields."""
    document = json.dumps(schemas).encode()
    if len(document) <= INLINE_BYTES and b'"pattern' not in document:
        return _faults(schemas)
    if (digest := hashlib.sha256(document).digest()) in _passed:
        return []
    faults = await asyncio.get_running_loop().run_in_executor(_ONE_AT_A_TIME, _faults_apart, document)
    if faults is None:
        return [
            (next(iter(schemas)), f"the run's schemas take over {CPU_S} s to compile. Use fewer or simpler patterns")
        ]
    if not faults:
        if len(_passed) >= REMEMBERED:
            _passed.clear()
        _passed.add(digest)
    return faults


def _faults_apart(document: bytes) -> list[tuple[str, str]] | None:
    env = {"PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    child = subprocess.run([sys.executable, "-P", "-m", __name__], input=document, stdout=subprocess.PIPE, env=env)
    if child.returncode == -signal.SIGPROF:
        return None
    child.check_returncode()
    return [(field, message) for field, message in json.loads(child.stdout)]


def _faults(schemas: dict[str, Json]) -> list[tuple[str, str]]:
    faults = []
    for field, schema in schemas.items():
        try:
            check_schema(schema)
        except ValueError as error:
            faults.append((field, str(error)))
    return faults


if __name__ == "__main__":
    signal.setitimer(signal.ITIMER_PROF, CPU_S)
    json.dump(_faults(json.load(sys.stdin)), sys.stdout)
