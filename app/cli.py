"""The `runyard` command. Each subcommand imports what it needs, so that the others start quickly."""

import asyncio
import sys
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Annotated, Any, Literal, NoReturn, TypeVar

import typer

if TYPE_CHECKING:
    from app.settings import Settings

T = TypeVar("T")

main = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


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
    from app.api import server

    run(server.serve(load_settings(), host, port, role))


@main.command()
def demo(
    keep_serving: Annotated[bool, typer.Option("--keep-serving", help="Leave the service up afterwards.")] = False,
    port: int | None = None,
) -> None:
    """Start the service and watch an agent fix a failing test."""
    from app import demo

    raise typer.Exit(demo.run(keep_serving, port))


@main.command()
def scripted_model(port: int = 0) -> None:
    """Serve a strict stand-in for the Messages API, for your own tests."""
    from app import scripted

    scripted.serve(port)


def load_settings() -> "Settings":
    from pydantic import ValidationError

    from app import logs
    from app.settings import Settings

    try:
        settings = Settings()
    except ValidationError as error:
        fail("\n".join(f"RUNYARD_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors()))
    logs.configure(settings.log_level)
    return settings


def run(work: Coroutine[Any, Any, T]) -> T:
    """Runs `work`, and reports what an operator can mend in a line or two instead of a traceback."""
    from sqlalchemy.exc import OperationalError

    from app.runner.workers import NoSandboxError

    if sys.platform == "win32":
        runner = asyncio.run
    else:
        from uvloop import run as runner
    try:
        return runner(work)
    except OperationalError as error:
        fail(f"The database cannot be used. Check RUNYARD_DATABASE_URL.\n{error.orig}")
    except (NoSandboxError, ValueError, OSError) as error:
        fail(str(error))


def fail(message: str) -> NoReturn:
    print(f"runyard: {message}", file=sys.stderr)
    raise typer.Exit(1)
