"""`runyard tenants` and `runyard keys`. They use the service's database and need no key. Each prints lines of JSON."""

import json
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from app.commands.launch import fail, leave_garbage, load_settings, run

if TYPE_CHECKING:
    from app.protocol.base import Shape
    from app.store.database import Row, Transaction

ShapeT = TypeVar("ShapeT", bound="Shape")

BY = "shell"
_SHOWN = ("id", "tenant", "name", "limits", "scopes", "hint", "created_at", "revoked_at")

tenant_commands = typer.Typer(
    no_args_is_help=True, callback=leave_garbage, help="Make, list, change and delete tenants."
)
key_commands = typer.Typer(no_args_is_help=True, callback=leave_garbage, help="Make, list and revoke tenants' keys.")

TenantId = Annotated[str, typer.Argument(help="The tenant's id.")]
LimitsJson = Annotated[str, typer.Option(help='As JSON, such as {"max_active_runs": 4}. null lifts a limit.')]


@tenant_commands.command("create")
def create_tenant(name: str, limits: LimitsJson = "{}") -> None:
    """Make a tenant."""
    from app.protocol.access import NewTenant
    from app.runner.accepting.limits import check_limits
    from app.store import tenants

    wanted = _valid(NewTenant, name=name, limits=_parsed(limits))

    def work(transaction: "Transaction") -> list[dict[str, Any]]:
        check_limits(wanted.limits)
        return _shown([tenants.create(transaction, wanted, BY)])

    _transact(work)


@tenant_commands.command("list")
def list_tenants() -> None:
    """List the tenants."""
    from app.store import tenants

    _transact(lambda transaction: _shown(tenants.page(transaction, None, None)))


@tenant_commands.command("update")
def update_tenant(tenant: TenantId, name: str | None = None, limits: LimitsJson = "{}") -> None:
    """Change a tenant's name, or the limits that are named."""
    from app.protocol.access import TenantChange
    from app.runner.accepting.limits import check_limits
    from app.store import tenants

    wanted = _valid(TenantChange, name=name, limits=_parsed(limits))

    def work(transaction: "Transaction") -> list[dict[str, Any]]:
        check_limits(wanted.limits)
        return _shown([tenants.change(transaction, tenant, wanted, BY)])

    _transact(work)


@tenant_commands.command("delete")
def delete_tenant(tenant: TenantId) -> None:
    """Delete a tenant that has no sessions, with all that it has stored."""
    from app.store import tenants

    _transact(lambda transaction: tenants.delete(transaction, tenant, BY))


@key_commands.command("create")
def create_key(
    tenant: TenantId,
    scopes: Annotated[str, typer.Option(help="Any of run, read and manage, with commas between.")] = "run,read",
    name: str | None = None,
) -> None:
    """Make a key. It is shown this once."""
    from app.protocol.access import NewKey
    from app.store import keys, tenants

    wanted = _valid(NewKey, name=name, scopes=scopes.replace(",", " ").split())

    def work(transaction: "Transaction") -> list[dict[str, Any]]:
        row, key = keys.create(transaction, tenants.get(transaction, tenant), wanted, BY)
        return [fields | {"key": key} for fields in _shown([row])]

    _transact(work)


@key_commands.command("list")
def list_keys(tenant: TenantId) -> None:
    """List a tenant's keys."""
    from app.store import keys, tenants

    _transact(lambda t: _shown(keys.page(t, tenants.get(t, tenant).id, None, None)))


@key_commands.command("revoke")
def revoke_key(key_id: Annotated[str, typer.Argument(help="The key's id, not the key.")]) -> None:
    """Revoke a key and its tokens, at once and on every node."""
    from app.store import keys

    _transact(lambda transaction: keys.revoke(transaction, key_id, BY))


def _parsed(limits: str) -> Any:
    try:
        return json.loads(limits)
    except ValueError as error:
        fail(f"--limits is not JSON: {error}")


def _valid(shape: type[ShapeT], **fields: Any) -> ShapeT:
    from pydantic import ValidationError

    from app.protocol.problems import from_faults

    try:
        return shape.model_validate(fields)
    except ValidationError as error:
        fail(from_faults(error.errors(), fields).detail)


def _shown(rows: Iterable["Row"]) -> list[dict[str, Any]]:
    return [{name: value for name, value in row._asdict().items() if name in _SHOWN} for row in rows]


def _transact(work: Callable[["Transaction"], list[dict[str, Any]] | None]) -> None:
    from msgspec.json import encode

    from app.protocol.problems import Problem
    from app.runner.startup import open_database
    from app.store.migrate import migrate

    async def transact() -> list[dict[str, Any]] | None:
        settings = load_settings()
        settings.data_dir.mkdir(0o700, parents=True, exist_ok=True)
        database = open_database(settings)
        try:
            await database.write(migrate)
            return await database.write(work)
        finally:
            await database.close()

    try:
        for fields in run(transact()) or []:
            print(encode(fields).decode())
    except Problem as problem:
        fail("There is none with this id. `list` shows the ids." if problem.status == 404 else problem.detail)
