"""Which addresses the service connects to on a run's behalf."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import TypeVar

from app.outbound.hosts import authority, check_host_pattern, host_allowed

T = TypeVar("T")

CONNECT_TIMEOUT_S = 15
NEXT_ADDRESS_AFTER_S = 3

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Ranges that `is_global` lets through in some versions of Python. The last is Azure's host agent.
_SPECIAL = [ip_network(text) for text in ("192.0.0.0/24", "192.88.99.0/24", "2002::/16", "168.63.129.16/32")]


class OutboundError(Exception):
    """A call out failed, or was `refused` by policy. The text never quotes a header's value."""

    def __init__(self, message: str, *, refused: bool = False) -> None:
        super().__init__(message)
        self.refused = refused


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in _NAT64:
            return is_public(IPv4Address(address.packed[-4:]))
        if address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in block for block in _SPECIAL)


def require_allowed(host: str, port: int, allow: Sequence[str]) -> None:
    if not host_allowed(host, port, allow):
        raise OutboundError(f"{authority(host, port)} is not among the hosts in this run's network.allow", refused=True)


async def resolve(host: str, port: int) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


class AddressPolicy:
    """Public addresses, and the private ones that the operator has named."""

    def __init__(self, private_hosts: Sequence[str]) -> None:
        for pattern in private_hosts:
            try:
                check_host_pattern(pattern)
            except ValueError as error:
                raise ValueError(f"RUNYARD_PRIVATE_HOSTS: {error}") from None
        self._private_hosts = private_hosts

    async def addresses(self, host: str, port: int) -> list[str]:
        """Connect to these and never to the name, which could resolve to something else the next time."""
        try:
            found = await resolve(host, port)
        except OSError as error:
            raise OutboundError(f"{host} could not be resolved: {error.strerror}") from None
        if host_allowed(host, port, self._private_hosts):
            return found
        if permitted := [a for a in found if is_public(ip_address(a)) or host_allowed(a, port, self._private_hosts)]:
            return permitted
        raise OutboundError(
            f"{authority(host, port)} is at a private or loopback address, "
            "which is refused unless the operator lists it in RUNYARD_PRIVATE_HOSTS",
            refused=True,
        )


async def connect_first(addresses: list[str], connect: Callable[[str], Awaitable[T]]) -> T:
    """The connection to the first address that takes one."""
    for address in addresses[:-1]:
        with suppress(Exception):
            return await asyncio.wait_for(connect(address), NEXT_ADDRESS_AFTER_S)
    return await asyncio.wait_for(connect(addresses[-1]), CONNECT_TIMEOUT_S)
