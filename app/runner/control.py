"""What callers do to a run that has been accepted. Each is stored state, so it works in any phase and on any node."""

from functools import partial

from pydantic import ValidationError

from app.permissions import RuleError
from app.protocol.access import Limits
from app.protocol.base import Json
from app.protocol.log import ENDED, Cancelled, Changed, Queued
from app.protocol.problems import conflict, from_faults, invalid
from app.protocol.runs import RunChange
from app.runner.accepting import checks
from app.runner.accepting.layering import locked_by
from app.runner.accepting.limits import Fence
from app.runner.node import Node
from app.runner.plan import Pinned, Plan, to_json
from app.runner.supervising.callbacks import parse_answer, updates_in
from app.store import admission, endings, requests, runs, tenants
from app.store.database import Row, Transaction
from app.store.tables import now


async def cancel(node: Node, tenant: str, run_id: str) -> None:
    def work(transaction: Transaction) -> None:
        admission.lock(transaction)
        cancel_locked(transaction, runs.locked(transaction, run_id, tenant))

    await node.database.write(work)


def cancel_locked(transaction: Transaction, run: Row) -> None:
    """A run without a slot ends here. One with a slot is ended by its supervisor, which first stops its worker."""
    if run.status in ENDED or run.cancelled:
        return
    if run.node:
        runs.tell(transaction, run, Cancelled(), cancelled=True)
    else:
        endings.end(transaction, run, endings.CANCELLED)


async def steer(node: Node, tenant: str, run_id: str, content: list[Json]) -> None:
    await node.database.write(lambda t: runs.tell(t, _active(t, tenant, run_id), Queued(content)))


async def change(node: Node, tenant: str, run_id: str, wanted: RunChange) -> None:
    model = node.gateway.model(wanted.model).id if wanted.model else None
    changes = {name: value for name, value in (("permission_mode", wanted.permission_mode), ("model", model)) if value}

    def work(transaction: Transaction) -> None:
        run = _active(transaction, tenant, run_id)
        plan = Plan.model_validate(run.plan)
        for name, value in changes.items():
            _require_open(node, transaction, run, name, value, name)
        options = plan.options.model_copy(update=changes)
        plan = plan.model_copy(update={"options": options})
        checks.check_models(node.gateway, plan, prefix="")
        runs.tell(transaction, run, Changed(wanted.permission_mode, model), plan=to_json(plan), model=options.model)

    await node.database.write(work)


async def answer(node: Node, tenant: str, run_id: str, request_id: str, body: Json, by: str) -> None:
    """The same answer twice is fine, so a caller may retry."""

    def work(transaction: Transaction) -> None:
        run = runs.locked(transaction, run_id, tenant)
        request = requests.get(transaction, run_id, request_id)
        if not request.client:
            raise conflict("not_for_clients", "This request went to an http handler, whose response is its answer.")
        try:
            parsed = parse_answer(request.kind, body)
        except ValidationError as error:
            raise from_faults(error.errors(), body) from None
        except RuleError as error:
            raise invalid("updated_permissions", str(error)) from None
        for update in updates_in(parsed):
            if update.type == "setMode" and update.mode:
                _require_open(node, transaction, run, "permission_mode", update.mode, "updated_permissions")
        given = to_json(parsed)
        if request.reason == "answered" and request.answer == given:
            return
        if request.reason or request.expires_at < now():
            why = "already has another answer" if request.reason == "answered" else f"is {request.reason or 'expired'}"
            raise conflict("request_closed", f"The request {why}, so this answer was not used.")
        runs.tell(transaction, run, requests.close(transaction, request, "answered", given, by))

    await node.database.write(work)


async def expire_requests(node: Node) -> None:
    def expire(run_id: str, request_id: str, transaction: Transaction) -> None:
        run, request = runs.locked(transaction, run_id), requests.get(transaction, run_id, request_id)
        if request.reason is None:
            runs.tell(transaction, run, requests.close(transaction, request, "expired"))

    for request in await node.database.read(requests.overdue):
        await node.database.write(partial(expire, request.run_id, request.id))


def _require_open(node: Node, transaction: Transaction, run: Row, option: str, value: str, field: str) -> None:
    """A run's model or mode changes only as far as its profile and its tenant's limits let it."""
    if (profile := run.plan.get("profile")) and option in profile["locked"]:
        raise invalid(field, f"{option} {locked_by(Pinned(**profile))}")
    fence = Fence(node.gateway, Limits.model_validate(tenants.get(transaction, run.tenant).limits))
    if fault := fence.model_fault(value) if option == "model" else fence.mode_fault(value):
        raise invalid(field, fault)


def _active(transaction: Transaction, tenant: str, run_id: str) -> Row:
    run = runs.locked(transaction, run_id, tenant)
    if run.status in ENDED or run.cancelled:
        raise conflict("run_ended", "The run has ended or is ending. Start a new one with options.resume instead.")
    return run
