"""Where a run's options lead: the URLs that it has us call, and the secrets that it uses."""

from collections.abc import Iterator
from typing import NamedTuple

from app.outbound.hosts import endpoint, host_allowed, parse_url
from app.protocol.options import (
    ClientHandler,
    CommandHandler,
    HttpHandler,
    Options,
    RemoteServer,
    SdkServer,
    SecretRef,
    StdioServer,
    Values,
)
from app.protocol.runs import GitSource


class SecretUse(NamedTuple):
    field: str
    secret: str
    url: str | None
    """Where it is sent. None for a variable."""


def handlers(options: Options) -> dict[str, ClientHandler | HttpHandler]:
    """The handlers outside the sandbox, by their addresses."""
    found = {hook.address: hook.handler for hook in options.all_hooks() if not isinstance(hook.handler, CommandHandler)}
    servers = options.mcp_servers.items()
    found |= {f"mcp_servers.{name}": server.handler for name, server in servers if isinstance(server, SdkServer)}
    return found | ({"can_use_tool": options.can_use_tool} if options.can_use_tool else {})


def targets(options: Options) -> dict[str, HttpHandler | RemoteServer]:
    """All that has a URL and headers, by its field."""
    servers = {f"mcp_servers.{name}": server for name, server in options.mcp_servers.items()}
    found = (*servers.items(), *handlers(options).items())
    return {field: target for field, target in found if isinstance(target, HttpHandler | RemoteServer)}


def environments(options: Options) -> Iterator[tuple[str, Values]]:
    yield "env", options.env
    if options.settings:
        yield "settings.env", options.settings.env
    for name, server in options.mcp_servers.items():
        if isinstance(server, StdioServer):
            yield f"mcp_servers.{name}.env", server.env


def named_values(options: Options) -> Iterator[tuple[str, Values, str | None]]:
    """Each set of variables or headers, with its field and the URL that it is sent to."""
    yield from ((field, values, None) for field, values in environments(options))
    yield from ((f"{field}.headers", target.headers, target.url) for field, target in targets(options).items())


def secret_uses(options: Options, git: GitSource | None) -> Iterator[SecretUse]:
    for field, values, url in named_values(options):
        for name, value in values.items():
            if isinstance(value, SecretRef):
                yield SecretUse(f"options.{field}.{name}", value.secret, url)
    if git and git.secret:
        yield SecretUse("workspace.git.secret", git.secret, git.url)


def host_outside(url: str, patterns: list[str]) -> str | None:
    """The URL's host, unless the patterns cover it."""
    host, port = endpoint(parse_url(url))
    return None if host_allowed(host, port, patterns) else host
