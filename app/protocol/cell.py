"""What a worker is confined to."""

import struct
from typing import Literal

from msgspec import Struct


class Quota(Struct, frozen=True):
    """What one run's whole process tree may use."""

    memory_mb: int = 4096
    processes: int = 512
    disk_mb: int = 10_240


class Cell(Struct, frozen=True):
    """What the service asks of the sandbox."""

    folder: str
    """The session's folder on the host. It holds `workspace`, `home`, `outputs` and `tmp`."""
    entry: Literal["agent", "chores", "probe"] = "agent"
    """The module of `app.worker` whose `main(connection, places)` the confined worker runs."""
    read_only: bool = False
    """Whether the workspace is read-only. The other places stay writable."""
    egress: bool = False
    """Whether commands get a proxy to reach hosts through."""
    quota: Quota = Quota()


class Places(Struct, frozen=True):
    """A cell as its worker sees it."""

    workspace: str
    home: str
    outputs: str
    """Where tool output too large for the model is kept."""
    tmp: str
    env: dict[str, str]
    """The environment that every command starts from: PATH, HOME, TMPDIR, LANG and any proxy."""


Tier = Literal["namespaces", "landlock", "none"]

SESSIONS_GROUP = 19_999
"""The group that lets sessions with a uid of their own pass through the data folder, where they must."""


class Setup(Struct, frozen=True):
    """How a fork server confines its workers: its one command-line argument, as JSON."""

    tier: Tier
    data_dir: str
    own_uid: bool
    """Whether a worker becomes the owner of its session's folder, instead of keeping the service's uid."""


ORDER = struct.Struct("=cq")
"""To the fork server: FORK, sent with a worker's connection and stderr, or STOP; then the worker's number.
Or LEASE, then the monotonic millisecond at which all workers are to be stopped unless another LEASE has come."""
FORK, STOP, LEASE = b"f", b"s", b"l"
ENDED = struct.Struct("=qi")
"""From the fork server, once a whole tree is gone: the worker's number and its exit code, or minus its signal."""
CONFINED = struct.Struct("=i")
"""A spare's answer to its `Cell` (a line of JSON): the pid at the root of its tree, with any egress socket."""
