"""What a worker is confined to."""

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
    """The session's folder on the host. It holds `workspace`, `home` and `outputs`."""
    entry: Literal["agent", "chores"] = "agent"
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
