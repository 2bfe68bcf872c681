"""What every subcommand starts with."""

import asyncio
import atexit
import gc
import sys
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import typer

if TYPE_CHECKING:
    from app.settings import Settings

T = TypeVar("T")


def leave_garbage() -> None:
    """For a short command, which would spend a third of its time looking for garbage among its imports."""
    gc.disable()
    atexit.register(gc.freeze)  # Python looks once more as it exits.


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

    from app.runner.confining.workers import NoSandboxError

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
