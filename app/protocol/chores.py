"""What the service and a worker that handles archives and git say to each other."""

from typing import Literal

from msgspec import Struct

MAX_UPLOAD_BYTES = 2 * 2**30
CHUNK_BYTES = 2**18

INCOMING = ".runyard-incoming"
"""The folder in `home` where a worker builds a tree, for the service to move into the workspace once it is whole."""

ArchiveFormat = Literal["tar", "zip"]
ErrorCode = Literal[
    "bad_path", "not_found", "too_large", "bad_archive", "clone_failed", "workspace_lost", "blobs_unavailable"
]


class WorkspaceError(Exception):
    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(message)
        self.code = code


class Unpack(Struct, tag=True):
    """The archive follows as `Data` frames, then `Done`."""


class Pack(Struct, tag=True):
    format: ArchiveFormat


class Clone(Struct, tag=True):
    url: str
    ref: str | None
    authorization: str | None


class Data(Struct, tag=True):
    chunk: bytes


class Done(Struct, tag=True):
    pass


class Failed(Struct, tag=True):
    code: Literal["too_large", "bad_archive", "clone_failed"]
    message: str


Chore = Unpack | Pack | Clone
ToWorker = Chore | Data | Done
FromWorker = Data | Done | Failed
