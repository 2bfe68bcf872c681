"""The `runyard` command. Each subcommand imports what it needs, so that the others start quickly."""

import gc
from typing import Annotated, Literal

import typer

from app.commands.access import key_commands, tenant_commands
from app.commands.launch import leave_garbage, load_settings, run

main = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
main.add_typer(tenant_commands, name="tenants")
main.add_typer(key_commands, name="keys")


@main.callback()
def runyard() -> None:
    """Runs Claude Code-style agents as a service. Settings come from RUNYARD_* variables."""


@main.command()
def serve(
    host: str = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    role: Annotated[Literal["all", "api", "runner"], typer.Option(help="An api node takes no runs itself.")] = "all",
) -> None:
    """Migrate the database and serve."""
    # The imports make no garbage worth looking for. `server.serve` turns the collector on again.
    gc.disable()
    from app.api import server

    run(server.serve(load_settings(), host, port, role))


@main.command()
def doctor() -> None:
    """Check the database, the sandbox, ripgrep and each model provider. It makes one small request of each."""
    leave_garbage()
    from app.commands.doctor import examine

    raise typer.Exit(0 if run(examine(load_settings())) else 1)


@main.command()
def demo(
    keep_serving: Annotated[bool, typer.Option("--keep-serving", help="Leave the service up afterwards.")] = False,
    port: int | None = None,
) -> None:
    """Start the service and watch an agent fix a failing test."""
    from app import demo

    raise typer.Exit(demo.run(keep_serving, port))


@main.command()
def scripted_model(
    port: int = 0, api_key: Annotated[str | None, typer.Option(help="Answer 401 to any other key.")] = None
) -> None:
    """Serve a strict stand-in for the Messages API, for your own tests."""
    from app import scripted

    scripted.serve(port, api_key)
