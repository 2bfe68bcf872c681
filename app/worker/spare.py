"""A worker from its fork to its entry: it gets ready, waits for a cell, and confines itself to it."""

import os
import socket
import sys
from contextlib import suppress

import msgspec

from app.protocol.cell import CONFINED, Cell
from app.sandbox import kernel
from app.sandbox.tier import Tier

_CELLS = msgspec.json.Decoder(Cell)


def work(tier: Tier, connection_fd: int, keeper: socket.socket | None) -> int:
    """Returns the exit code."""
    root_pid = os.getppid() if keeper else int(os.readlink("/proc/self"))  # as the service numbers it
    os.setsid()
    os.umask(0o022)
    os.set_inheritable(connection_fd, False)
    with suppress(OSError):
        kernel.write("/proc/self/oom_score_adj", "1000")  # a host that runs out of memory kills runs first
    tier.get_ready()
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, connection_fd)

    line = b""
    while not line.endswith(b"\n"):  # the service sends no more until we answer
        if not (part := connection.recv(4096)):
            return 0
        line += part
    cell = _CELLS.decode(line)
    places, egress = tier.confine(cell, keeper)
    if keeper:
        keeper.close()
    os.chdir(places.workspace)
    os.environ.update(places.env)  # so that libraries in the worker find the home and temporary folders
    socket.send_fds(connection, [CONFINED.pack(root_pid)], [egress.fileno()] if egress else [])
    if egress:
        egress.close()
    sys.modules[f"app.worker.{cell.entry}"].main(connection, places)
    return 0
