"""Keeps the Agent SDK's binary, which would otherwise call home, to loopback."""

import os
import socket
import sys

_THEN = 'ip link set lo up && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"'


def go_offline() -> None:
    """Starts this program again in a network namespace of its own, unless it has no network already."""
    if len(socket.if_nameindex()) > 1:
        privileged = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
        environment = os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin"}
        os.execvpe("unshare", ["unshare", "--net", *privileged, "sh", "-c", _THEN, "sh", *sys.orig_argv], environment)
