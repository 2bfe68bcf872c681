"""Accepts a run: finds its session, settles its plan and queues it, all in one transaction."""

import time
from dataclasses import dataclass
from functools import partial

from app.protocol.access import Limits
from app.protocol.base import text_of
from app.protocol.log import Moved, Queued
from app.protocol.options import RunWarning
from app.protocol.problems import Problem, conflict
from app.protocol.runs import RunRequest
from app.runner import control
from app.runner.accepting import checks
from app.runner.accepting.limits import Fence
from app.runner.accepting.planning import Planner
from app.runner.files import require_idle
from app.runner.housekeeping import unused_id
from app.runner.node import Node
from app.runner.plan import Plan, to_json
from app.store import admission, branches, log, runs, secrets, sessions, spend, tenants
from app.store.database import Row, Transaction
from app.store.tables import new_id, now

SEARCHED_PROMPT_CHARS = 20_000
RETRY_AFTER_S = 5

_INEXACT_FILES = RunWarning(
    code="files_from_run_start",
    field="options.resume_session_at",
    message="That event lies between two changes of one run, so the fork has the files as that run found them.",
)


@dataclass(frozen=True)
class Idempotency:
    key: str
    body_digest: str


@dataclass(frozen=True)
class Accepted:
    id: str
    session_id: str
    first_seq: int


@dataclass(frozen=True)
class Draft:
    """A run as it would be accepted. Making one changes nothing."""

    plan: Plan
    warnings: list[RunWarning]
    user: str | None
    tenant: Row
    source: Row | None
    """The session that it resumes or forks."""
    point: branches.Point | None


async def accept(
    node: Node, tenant: str, request: RunRequest, idempotency: Idempotency | None = None, traceparent: str | None = None
) -> Accepted:
    await checks.check_request(request)
    return await node.database.write(partial(_accept, node, tenant, request, idempotency, traceparent))


async def rehearse(node: Node, tenant: str, request: RunRequest) -> Draft:
    await checks.check_request(request)
    return await node.database.read(lambda transaction: _draft(node, transaction, tenant, request, None, lock=False))


def latest_run(transaction: Transaction, session: Row) -> Row | None:
    """The run that a follow-up inherits from. A fork with none of its own has its source's."""
    while (run := runs.latest(transaction, session.id)) is None and session.forked_from:
        try:
            source = sessions.get(transaction, session.forked_from, session.tenant)
        except Problem:
            break
        if source.created_at > session.created_at:  # The source was deleted, and its id taken again.
            break
        session = source
    return run


def _accept(
    node: Node,
    tenant: str,
    request: RunRequest,
    idempotency: Idempotency | None,
    traceparent: str | None,
    transaction: Transaction,
) -> Accepted:
    admission.lock(transaction)
    if idempotency and (earlier := runs.by_key(transaction, tenant, idempotency.key)):
        if earlier.body_digest != idempotency.body_digest:
            raise conflict("idempotency_key_reused", "This Idempotency-Key was used with another body. Use a new key.")
        return Accepted(earlier.id, earlier.session_id, earlier.first_seq)

    draft = _draft(node, transaction, tenant, request, traceparent, lock=True)
    spend.require_funds(transaction, tenant, draft.tenant.limits, draft.user)
    session_id, busy = _open_session(node, transaction, request, draft)
    plan, run_id, content, at = draft.plan, new_id("run"), request.content, now()
    first_seq = log.append(transaction, session_id, run_id, [Moved("queued", time.time()), Queued(content)]) - 1
    prompt = text_of(content)
    if plan.secrets:
        prompt = node.credentials(tenant).learn_masks(secrets.named(transaction, tenant, plan.secrets)).text(prompt)
    runs.create(
        transaction,
        id=run_id,
        tenant=tenant,
        session_id=session_id,
        status="queued",
        user=draft.user,
        model=plan.options.model,
        profile=plan.profile and plan.profile.name,
        priority=request.priority,
        idempotency_key=idempotency and idempotency.key,
        body_digest=idempotency and idempotency.body_digest,
        first_seq=first_seq,
        ready_at=None if busy else at,
        created_at=at,
        metadata=request.metadata,
        warnings=[warning.model_dump() for warning in draft.warnings],
        plan=to_json(plan),
        prompt=prompt[:SEARCHED_PROMPT_CHARS],
    )
    if request.workspace.files:
        sessions.add_upload(transaction, session_id, tenant, first_seq, request.workspace.files)
    admission.admit(transaction)
    if not admission.has_admitted(transaction, run_id):
        _require_room(transaction, draft.tenant, node.settings.max_queued_runs)
    return Accepted(run_id, session_id, first_seq)


def _draft(
    node: Node, transaction: Transaction, tenant_id: str, request: RunRequest, traceparent: str | None, *, lock: bool
) -> Draft:
    options, tenant = request.options, tenants.get(transaction, tenant_id)
    source_id = str(options.resume) if options.resume else None
    if options.continue_conversation and request.user:
        source_id = _latest_session_of(transaction, tenant_id, request.user)
    source = sessions.get(transaction, source_id, tenant_id, lock=lock) if source_id else None
    previous = latest_run(transaction, source) if source else None
    user = request.user or (source.user if source else None) or (previous.user if previous else None)

    point = None
    if source and options.resume_session_at:
        point = branches.at_event(transaction, source.id, options.resume_session_at, "options.resume_session_at")
    elif source and options.fork_session:
        point = branches.latest_point(transaction, source)

    planner = Planner(node, transaction, tenant_id, Fence(node.gateway, Limits.model_validate(tenant.limits)))
    earlier = Plan.model_validate(previous.plan) if previous else None
    plan = planner.plan(request, earlier, traceparent)
    if spend.caps(tenant_id, tenant.limits, user, now()):
        checks.check_prices(node.gateway, plan.options, "options.model")
    inexact = [_INEXACT_FILES] if point and options.fork_session and not point.exact else []
    return Draft(plan, planner.warnings(plan, earlier) + inexact, user, tenant, source, point)


def _latest_session_of(transaction: Transaction, tenant: str, user: str) -> str | None:
    """The one of the user's latest run, unless an empty session has been made for the user since."""
    used = runs.latest_session_of(transaction, tenant, user)
    for newest in sessions.page(transaction, tenant, user, None, 1):
        run = runs.latest(transaction, used) if used else None
        if run is None or run.created_at < newest.created_at:
            return str(newest.id)
    return used


def _open_session(node: Node, transaction: Transaction, request: RunRequest, draft: Draft) -> tuple[str, bool]:
    """The run's session, and whether another run is ahead of it there."""
    source, point = draft.source, draft.point
    fresh_id = unused_id(transaction, request.options.session_id)
    if source is None:
        sessions.create(transaction, fresh_id, draft.tenant.id, draft.user, home=node.id)
        return fresh_id, False
    if point and request.options.fork_session:
        branches.fork(transaction, source, fresh_id, draft.user, point)
        return fresh_id, False

    if request.if_busy == "interrupt":
        # Last first, so that the end of one does not start the next.
        for run in reversed(runs.unfinished(transaction, source.id)):
            control.cancel_locked(transaction, run)
    if point or request.if_busy == "reject":
        require_idle(transaction, source.id)
    if point:
        branches.rewind(transaction, source.id, point.seq, source.manifest)
    return source.id, bool(runs.unfinished(transaction, source.id))


def _require_room(transaction: Transaction, tenant: Row, default: int) -> None:
    if tenants.queued(transaction, tenant.id) > (limit := tenant.limits.get("max_queued_runs", default)):
        detail = f"The tenant's queue is at its max_queued_runs of {limit}. Try again when some have started."
        raise Problem(429, "queue_full", detail, headers={"retry-after": str(RETRY_AFTER_S)})
