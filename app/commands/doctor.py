"""`runyard doctor`: tries what the service depends on, and says how to mend what fails."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
import sqlalchemy as sa

from app.gateway import Gateway, ModelError, Request, config
from app.protocol.base import text_block
from app.protocol.cell import Cell
from app.protocol.frames import FailureError
from app.runner.confining.workers import NoSandboxError, Workers
from app.runner.startup import open_database
from app.settings import Settings

MODEL_TIMEOUT_S = 120
REPLY_TOKENS = 2000

_TOOL = {
    "name": "ping",
    "description": "Confirms that tool calls work.",
    "input_schema": {"type": "object", "properties": {}},
}
_PROMPT = "This is runyard doctor. Call the ping tool once, and say nothing else."
_ADVICE = {
    "billing": "Check the account's credit and spending limit.",
    "not_found": "Check the model's id and the provider's base URL.",
    "rate_limit": "The key works but is at its rate limit. Try again later.",
    "overloaded": "The provider is busy. Try again later.",
    "connection": "Check the provider's base URL, and that this host can reach it.",
}


class Finding(NamedTuple):
    verdict: Literal["ok", "warn", "FAIL"]
    subject: str
    text: str


async def examine(settings: Settings) -> bool:
    """Prints each finding, and says whether none was a failure."""
    healthy = True
    for check in (_database, _sandbox, _providers):
        async for verdict, subject, text in check(settings):
            print(f"{verdict:<5} {subject}: {text}".replace("\n", "\n      "), flush=True)
            healthy &= verdict != "FAIL"
    return healthy


async def _database(settings: Settings) -> AsyncIterator[Finding]:
    mend = "RUNYARD_DATABASE_URL, and that Postgres is up" if settings.database_url else "RUNYARD_DATA_DIR"
    try:
        settings.data_dir.mkdir(0o700, parents=True, exist_ok=True)
        database = open_database(settings)
        try:
            await database.write(lambda transaction: transaction.execute(sa.select(1)).all())
        finally:
            await database.close()
    except (sa.exc.SQLAlchemyError, ValueError, OSError) as error:
        yield Finding("FAIL", "database", f"{str(getattr(error, 'orig', error)).strip()}\nCheck {mend}.")
    else:
        where = f"SQLite at {database.url.database}" if database.sqlite else f"Postgres {database.url.database}"
        yield Finding("ok", "database", where)


async def _sandbox(settings: Settings) -> AsyncIterator[Finding]:
    """In a folder of its own on the same disk, so that a running service's sessions are left alone."""
    try:
        with tempfile.TemporaryDirectory(prefix="doctor-", dir=settings.data_dir) as folder:
            workers = await Workers.start(Path(folder), settings.sandbox)
            try:
                verdict: Literal["ok", "warn"] = "warn" if workers.tier == "none" else "ok"
                yield Finding(verdict, "sandbox", "\n".join([f"tier {workers.tier}", *workers.gaps]))
                yield await _ripgrep(workers, Path(folder).resolve() / "sessions" / "doctor")
            finally:
                await workers.close()
    except (NoSandboxError, FailureError) as error:
        yield Finding("FAIL", "sandbox", str(error))
    except OSError as error:
        yield Finding("FAIL", "sandbox", f"{error}\nCheck RUNYARD_DATA_DIR.")


async def _ripgrep(workers: Workers, folder: Path) -> Finding:
    """It is tried from inside the sandbox, whose PATH is not the service's."""
    workers.prepare(folder)
    worker = await workers.spawn(Cell(str(folder), entry="probe"))
    reader, writer = await asyncio.open_unix_connection(sock=worker.connection)
    try:
        writer.write(msgspec.json.encode(["sh", "-c", "rg --version"]) + b"\n")
        await reader.readline()
        code, output = msgspec.json.decode(await reader.readline(), type=tuple[int, str])
    finally:
        writer.close()
        await worker.stop()
    if code:
        return Finding("warn", "ripgrep", "not found, so Grep is slower. Install your system's package `ripgrep`.")
    return Finding("ok", "ripgrep", output.splitlines()[0])


async def _providers(settings: Settings) -> AsyncIterator[Finding]:
    try:
        gateway, configured = Gateway(settings), config.load(settings.models_file)
    except ValueError as error:
        yield Finding("FAIL", "models", str(error))
        return
    try:
        for name in configured.providers:
            if _in_use(name, configured, gateway):
                yield await _provider(name, configured, gateway)
    finally:
        await gateway.close()


def _in_use(name: str, configured: config.Config, gateway: Gateway) -> bool:
    """The built-in provider is there even when the operator has chosen another."""
    has_key = configured.providers[name].api_key_env or os.environ.get("ANTHROPIC_API_KEY")
    return name != config.BUILT_IN or gateway.model(None).provider == name or bool(has_key)


async def _provider(name: str, configured: config.Config, gateway: Gateway) -> Finding:
    subject, provider = f"provider {name}", configured.providers[name]
    small = provider.small_model or (None if provider.type == "openai" else "haiku")
    names = [None, *configured.aliases, *configured.models, *([f"{name}/{small}"] if small else [])]
    model = next((model for model in map(gateway.model, names) if model.provider == name), None)
    if model is None:
        return Finding("warn", subject, "not tried, as the models file names none of its models. Give it small_model.")
    message = msgspec.json.encode({"role": "user", "content": [text_block(_PROMPT)]})
    request = Request(model, "", msgspec.json.encode([_TOOL]), [message], REPLY_TOKENS, cache=False)
    try:
        completion = await asyncio.wait_for(gateway.send(request), MODEL_TIMEOUT_S)
    except ModelError as error:
        return Finding("FAIL", subject, f"{model.id}: {error}\n{_ADVICE.get(error.kind, '')}".strip())
    except TimeoutError:
        return Finding("FAIL", subject, f"{model.id} did not answer in {MODEL_TIMEOUT_S} s.\n{_ADVICE['connection']}")
    if not any(block["type"] == "tool_use" for block in completion.message["content"]):
        advice = "Choose a model that can call tools, and turn tool calling on in its server."
        return Finding("FAIL", subject, f"{model.id} answered without calling the tool.\n{advice}")
    if model.price is None:
        advice = "Budgets cannot hold until it has one in RUNYARD_MODELS_FILE."
        return Finding("warn", subject, f"{model.id} called a tool, but has no known price.\n{advice}")
    return Finding("ok", subject, f"{model.id} called a tool")
