"""The syntax of URLs and host patterns. Nothing here touches the network."""

import ipaddress
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import httpx2
import idna

DEFAULT_PORTS = {"http": 80, "https": 443}

_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_PATTERN = re.compile(r"(?P<wildcard>\*\.)?(?P<host>\[[^\]]+\]|[^:]+)(:(?P<port>[0-9]{1,5}))?")


class _Pattern(NamedTuple):
    host: str
    port: int | None
    wildcard: bool = False

    def covers(self, other: "_Pattern") -> bool:
        if self.port not in (None, other.port):
            return False
        if self.wildcard and other.host.endswith(f".{self.host}"):
            return True
        return self.host == other.host and self.wildcard == other.wildcard


def canonical_host(host: str) -> str:
    """The one spelling of a name or an address. Raises ValueError if it is neither."""
    with suppress(ValueError):
        return str(ipaddress.ip_address(host.removeprefix("[").removesuffix("]")))
    name = (host.lower() if host.isascii() else idna.encode(host, uts46=True).decode()).removesuffix(".")
    if len(name) > 253 or not _NAME.fullmatch(name):
        raise ValueError(f"{host!r} is not a host name or an address")
    return name


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@lru_cache(maxsize=4096)
def _parse_pattern(pattern: str) -> _Pattern:
    text = pattern.strip()
    with suppress(ValueError):
        return _Pattern(str(ipaddress.IPv6Address(text)), None)
    if match := _PATTERN.fullmatch(text):
        with suppress(ValueError):
            port = int(match["port"]) if match["port"] else None
            parsed = _Pattern(canonical_host(match["host"]), port, bool(match["wildcard"]))
            is_address = ":" in parsed.host or parsed.host.rpartition(".")[2].isdigit()
            if (port is None or 0 < port < 2**16) and not (parsed.wildcard and is_address):
                return parsed
    raise ValueError(
        f"{pattern!r} is not a host pattern. Write example.org, *.example.org or example.org:8443, "
        "with no scheme or path"
    )


def check_host_pattern(pattern: str) -> None:
    _parse_pattern(pattern)


def host_allowed(host: str, port: int | None, patterns: Sequence[str]) -> bool:
    """Whether a pattern covers the host. An unknown port is covered only by a pattern that names none."""
    try:
        target = _Pattern(canonical_host(host), port)
    except ValueError:
        return False
    return any(_parse_pattern(pattern).covers(target) for pattern in patterns)


def pattern_within(pattern: str, patterns: Sequence[str]) -> bool:
    """Whether `patterns` open everything that `pattern` does."""
    return any(_parse_pattern(outer).covers(_parse_pattern(pattern)) for outer in patterns)


def parse_url(url: str) -> httpx2.URL:
    """Its errors do not quote the URL, which may hold a token."""
    try:
        parsed = httpx2.URL(url.strip())
    except (httpx2.InvalidURL, ValueError):
        raise ValueError("the URL's host, port or characters are not valid") from None
    if parsed.scheme not in DEFAULT_PORTS or not parsed.raw_host:
        raise ValueError("the URL must start with http:// or https:// and a host")
    if parsed.userinfo:
        raise ValueError("the URL must not hold a user name or password; send credentials in a header")
    if parsed.port is not None and not 0 < parsed.port < 2**16:
        raise ValueError("the URL's port must be between 1 and 65535")
    endpoint(parsed)
    return parsed


def endpoint(url: httpx2.URL) -> tuple[str, int]:
    return canonical_host(url.raw_host.decode()), url.port or DEFAULT_PORTS[url.scheme]


def check_url(url: str) -> None:
    parse_url(url)
