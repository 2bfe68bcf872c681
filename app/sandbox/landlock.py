"""The `landlock` tier, for hosts without user namespaces: Landlock guards files, and seccomp the rest."""

import itertools
import os
import socket
import stat
import struct

from app.protocol.cell import SESSIONS_GROUP, Cell, Setup
from app.sandbox import broker, kernel, rlimits, rules, view
from app.sandbox.kernel import call
from app.sandbox.seccomp import Filter
from app.sandbox.tier import Confined, Tier

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_DEVICE, _TRUNCATE = 1 << 6 | 1 << 11, 1 << 14
_READ = _EXECUTE | _READ_FILE | _READ_DIR
_ON_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_ABSTRACT_SOCKETS_AND_SIGNALS = 3
_GET_VERSION = _PATH_BENEATH = 1

_HOST_FACTS = ["/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/hosts"]
_HOST_FACTS += ["/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/sys/devices/system/cpu"]
# Any port would do: connect() does nothing, as each socket is born connected to the proxy.
_PROXY_PORT = 3128


class Landlock(Tier):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._version = call("landlock_create_ruleset", None, 0, _GET_VERSION)
        if self._version < 2:
            raise OSError("this kernel's Landlock cannot move files between folders; that takes Linux 5.19")
        self._rights = (1 << (14 if self._version == 2 else 15)) - 1
        self._readable = [*map(str, view.readable(setup.data_dir)), *filter(os.path.exists, _HOST_FACTS)]
        self._filters = {kind: self._filter(*kind) for kind in itertools.product((False, True), repeat=2)}

    def _filter(self, read_only: bool, egress: bool) -> Filter:
        shared_uid = not self.setup.own_uid
        return Filter(
            [
                *rules.ALWAYS,
                *(rules.BROKERED_EGRESS if egress else ()),
                *rules.SHARED_HOST,
                *(rules.BROKERED_METADATA if shared_uid or read_only else ()),
                *(rules.SHARED_UID if shared_uid else ()),
                *(rules.NO_BLIND_TRUNCATE if self._version < 3 and (shared_uid or read_only) else ()),
            ]
        )

    def get_ready(self) -> None:
        scopes = _ABSTRACT_SOCKETS_AND_SIGNALS if self._version >= 6 else 0
        self._ruleset = call("landlock_create_ruleset", struct.pack("3Q", self._rights, 0, scopes), 24)
        for path in self._readable:
            self._allow(path, _READ)
        for path in view.DEVICES:
            self._allow(path, _READ_FILE | _WRITE_FILE)

    def confine(self, cell: Cell, keeper: socket.socket | None) -> Confined:
        assert keeper
        places = view.places_in(cell.folder, _PROXY_PORT if cell.egress else None)
        places.env.update(GIT_CONFIG_NOSYSTEM="1", GIT_ATTR_NOSYSTEM="1")  # git gives up on a file it may not read
        writable = [places.home, places.outputs, places.tmp, *([] if cell.read_only else [places.workspace])]
        self._allow(places.workspace, _READ)
        for path in writable:
            self._allow(path, ~_MAKE_DEVICE)
        uid = os.stat(cell.folder).st_uid if self.setup.own_uid else None
        if uid is not None:
            kernel.become(uid, [SESSIONS_GROUP])
            # The broker reads paths from our memory. Commands cannot: they have neither /proc nor ptrace.
            call("prctl", kernel.PR_SET_DUMPABLE, 1)
        rlimits.apply(cell.quota, counted_alone=self.setup.own_uid)
        kernel.drop_capabilities()
        call("landlock_restrict_self", self._ruleset)
        os.close(self._ruleset)
        listener = self._filters[cell.read_only, cell.egress].install()
        return Confined(places, None if listener is None else broker.engage(keeper, listener, writable, uid, cell))

    def _allow(self, path: str, rights: int) -> None:
        fd = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        mode = os.fstat(fd).st_mode
        if not stat.S_ISLNK(mode):
            rights &= self._rights if stat.S_ISDIR(mode) else self._rights & _ON_FILES
            call("landlock_add_rule", self._ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, fd))
        os.close(fd)
