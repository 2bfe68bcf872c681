"""Runs `runyard serve` as a child process on loopback."""

import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import httpx

START_TIMEOUT_S = 90
STOP_TIMEOUT_S = 15


class StartError(RuntimeError):
    """The service did not become ready. The message ends with its log."""


def free_port(wanted: int = 0) -> int:
    """Any free port, or the wanted one. Raises OSError where that is taken."""
    with socket.create_server(("127.0.0.1", wanted)) as probe:
        return int(probe.getsockname()[1])


def start_service(
    port: int, env: Mapping[str, str], log: Path, arguments: Sequence[str] = ()
) -> subprocess.Popen[bytes]:
    """Returns once the service is ready."""
    # -P keeps a package named `app` in the current folder from being taken for ours.
    command = [sys.executable, "-P", "-m", "app", "serve", "--port", str(port), *arguments]
    with log.open("ab") as output:
        process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    return once_ready(process, port, log)


def once_ready(process: subprocess.Popen[bytes], port: int, log: Path) -> subprocess.Popen[bytes]:
    try:
        if not _becomes_ready(process, port):
            raise StartError(f"The service did not start:\n{log.read_text(errors='replace')[-4000:]}")
    except BaseException:
        stop_service(process)
        raise
    return process


def _becomes_ready(process: subprocess.Popen[bytes], port: int) -> bool:
    deadline = time.monotonic() + START_TIMEOUT_S
    with httpx.Client(trust_env=False, verify=False) as http:  # Plain HTTP, and loading certificates is slow.
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if http.get(f"http://127.0.0.1:{port}/readyz").is_success:
                    return True
            time.sleep(0.05)
    return False


def stop_service(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(STOP_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
