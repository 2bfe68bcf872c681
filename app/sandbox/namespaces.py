"""The `namespaces` tier: each worker is process 1 of a small system of its own.

The fork server moves into namespaces and builds the root folder once. A spare copies it, so that a cell
costs only four mounts. Every worker's pid namespace lies within the fork server's, and dies with it.
"""

import fcntl
import os
import signal
import socket
import struct
import sys
from pathlib import Path

from app.protocol.cell import Cell, Setup
from app.sandbox import kernel, orphans, rlimits, rules, view
from app.sandbox.kernel import call
from app.sandbox.root import UID, Root
from app.sandbox.seccomp import Filter
from app.sandbox.tier import Confined, Tier

_MOUNT, _UTS, _IPC, _USER, _PID, _NET = 0x20000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
_SIOCSIFFLAGS = 0x8914
_LOOPBACK_UP = struct.pack("16sH22x", b"lo", 1)
_PROXY_PORT = 3128


class Namespaces(Tier):
    needs_keeper = False

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        _enter_user_namespace(setup.own_uid)
        _continue_as_process_one()
        self._root = Root(setup.data_dir)
        self._own_pids = os.open("/proc/self/ns/pid", os.O_RDONLY)
        self._filter = Filter([*rules.ALWAYS, *rules.OWN_NETWORK])

    def fork(self) -> int:
        call("setns", self._own_pids, _PID)
        call("unshare", _PID)
        return os.fork()

    def get_ready(self) -> None:
        call("unshare", _MOUNT | _NET | _IPC | _UTS)
        self._proc = os.open("/proc/self", os.O_PATH)  # the one mounted next is read-only
        self._root.mount_private_parts()
        socket.sethostname("runyard")
        with socket.socket(type=socket.SOCK_DGRAM) as any_socket:
            fcntl.ioctl(any_socket, _SIOCSIFFLAGS, _LOOPBACK_UP)
        orphans.reap_from_now_on()

    def confine(self, cell: Cell, keeper: socket.socket | None) -> Confined:
        self._root.mount_session(os.path.basename(cell.folder), read_only=cell.read_only)
        if self.setup.own_uid:
            kernel.become(os.stat(self._root.places["workspace"]).st_uid, [])
            call("prctl", kernel.PR_SET_DUMPABLE, 1)  # or it could not write its own id maps
        # In a user namespace of its own, the run's processes are counted alone and its user has a name.
        uid, gid = os.geteuid(), os.getegid()
        call("unshare", _USER)
        _map_one_user(self._proc, f"{UID} {uid} 1", f"{UID} {gid} 1")
        os.close(self._proc)
        rlimits.apply(cell.quota, counted_alone=True)
        kernel.drop_capabilities()
        call("prctl", kernel.PR_SET_DUMPABLE, 0)
        self._filter.install()

        places = view.places(**self._root.places, proxy_port=_PROXY_PORT if cell.egress else None)
        if not cell.egress:
            return Confined(places, None)
        places.env.update(dict.fromkeys(("NO_PROXY", "no_proxy"), "localhost,127.0.0.1,::1"))
        return Confined(places, socket.create_server(("127.0.0.1", _PROXY_PORT)))


def _map_one_user(proc: int, uid_map: str, gid_map: str) -> None:
    kernel.write("setgroups", "deny", proc)
    kernel.write("uid_map", uid_map, proc)
    kernel.write("gid_map", gid_map, proc)


def _enter_user_namespace(every_uid: bool) -> None:
    """Gain the right to mount, while every id stays what it was."""
    uid, gid = os.geteuid(), os.getegid()
    proc = os.open("/proc/self", os.O_PATH)
    if every_uid:
        _enter_with_every_uid(proc)
    else:
        call("unshare", _USER)
        _map_one_user(proc, f"{uid} {uid} 1", f"{gid} {gid} 1")
    os.close(proc)


def _enter_with_every_uid(proc: int) -> None:
    """Only a process that stays outside may map more ids than one."""
    wait, entered = os.pipe()
    if (outsider := os.fork()) == 0:
        os.close(entered)
        if os.read(wait, 1):
            for name in ("uid_map", "gid_map"):
                ranges = [line.split() for line in Path("/proc/self", name).read_text().splitlines()]
                kernel.write(name, "".join(f"{first} {first} {count}\n" for first, _, count in ranges), proc)
        os._exit(0)
    call("unshare", _USER)
    os.write(entered, b".")
    os.close(entered)
    os.close(wait)
    if os.waitpid(outsider, 0)[1]:
        raise PermissionError("the ids of the user namespace could not be mapped")


def _continue_as_process_one() -> None:
    """Returns in a child. The process that the service started only waits for it."""
    call("unshare", _PID)
    if child := os.fork():
        os.close(0)
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    call("prctl", kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
    call("unshare", _MOUNT)
