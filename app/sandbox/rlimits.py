"""The kernel's limits for each process. They lie above the quota, so that the watchdog can name what was exceeded."""

import resource
import sys

from app.protocol.cell import Quota

_MB = 1 << 20


def apply(quota: Quota, *, counted_alone: bool) -> None:
    """`counted_alone` says whether the kernel counts this run's processes apart from the service's."""
    _lower(resource.RLIMIT_CORE, 0)
    _lower(resource.RLIMIT_FSIZE, (quota.disk_mb + 2) * _MB)
    if sys.platform == "linux":  # it counts what is reserved, such as thread stacks, and not only what is used
        _lower(resource.RLIMIT_DATA, (2 * quota.memory_mb + 1024) * _MB)
    if counted_alone:
        _lower(resource.RLIMIT_NPROC, quota.processes + 16)
    elif (shared := resource.getrlimit(resource.RLIMIT_NPROC)[0]) != resource.RLIM_INFINITY:
        _lower(resource.RLIMIT_NPROC, shared * 3 // 4)  # the rest stays the service's


def _lower(kind: int, value: int) -> None:
    ceiling = resource.getrlimit(kind)[1]
    if ceiling != resource.RLIM_INFINITY:
        value = min(value, ceiling)
    resource.setrlimit(kind, (value, value))
