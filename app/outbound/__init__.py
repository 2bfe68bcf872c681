"""Every connection that a run causes, under one address policy."""

from app.outbound.client import Outbound
from app.outbound.hosts import check_host_pattern, check_url, host_allowed, pattern_within
from app.outbound.policy import OutboundError
from app.outbound.remote_servers import RemoteServers

__all__ = [
    "Outbound",
    "OutboundError",
    "RemoteServers",
    "check_host_pattern",
    "check_url",
    "host_allowed",
    "pattern_within",
]
