"""Accepts a run: finds its session, settles its options and queues it, all in one transaction."""

import time
from dataclasses import dataclass
from functools import partial

from app.permissions import warnings as permission_warnings
from app.protocol.base import text_of
from app.protocol.log import Moved, Queued
from app.protocol.options import SESSION_CHOICE, Options, RunWarning
from app.protocol.problems import conflict
from app.protocol.runs import RunRequest
from app.runner import checks, control
from app.runner.files import require_idle
from app.runner.housekeeping import unused_id
from app.runner.node import Node
from app.runner.plan import Plan, to_json
from app.store import admission, branches, log, runs, sessions
from app.store.database import Row, Transaction
from app.store.tables import new_id, now

SEARCHED_PROMPT_CHARS = 20_000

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
class _Session:
    id: str
    previous: Plan | None = None
    busy: bool = False
    warnings: tuple[RunWarning, ...] = ()


async def accept(node: Node, tenant: str, request: RunRequest, idempotency: Idempotency | None = None) -> Accepted:
    checks.check_request(request)
    return await node.database.write(partial(_accept, node, tenant, request, idempotency))


def _accept(
    node: Node, tenant: str, request: RunRequest, idempotency: Idempotency | None, transaction: Transaction
) -> Accepted:
    admission.lock(transaction)
    if idempotency and (earlier := runs.by_key(transaction, tenant, idempotency.key)):
        if earlier.body_digest != idempotency.body_digest:
            raise conflict("idempotency_key_reused", "This Idempotency-Key was used with another body. Use a new key.")
        return Accepted(earlier.id, earlier.session_id, earlier.first_seq)

    session = _open_session(node, transaction, tenant, request)
    plan = plan_for(node, request, session.previous)
    run_id, content, at = new_id("run"), request.content, now()
    first_seq = log.append(transaction, session.id, run_id, [Moved("queued", time.time()), Queued(content)]) - 1
    runs.create(
        transaction,
        id=run_id,
        tenant=tenant,
        session_id=session.id,
        status="queued",
        user=request.user,
        model=plan.options.model,
        priority=request.priority,
        idempotency_key=idempotency and idempotency.key,
        body_digest=idempotency and idempotency.body_digest,
        first_seq=first_seq,
        ready_at=None if session.busy else at,
        created_at=at,
        metadata=request.metadata,
        warnings=[warning.model_dump() for warning in (*permission_warnings(plan.options), *session.warnings)],
        plan=to_json(plan),
        prompt=text_of(content)[:SEARCHED_PROMPT_CHARS],
    )
    if request.workspace.files:
        sessions.add_upload(transaction, session.id, tenant, first_seq, request.workspace.files)
    admission.admit(transaction)
    return Accepted(run_id, session.id, first_seq)


def _open_session(node: Node, transaction: Transaction, tenant: str, request: RunRequest) -> _Session:
    options = request.options
    fresh_id = unused_id(transaction, options.session_id)
    source_id = str(options.resume) if options.resume else None
    if options.continue_conversation and request.user:
        source_id = runs.latest_session_of(transaction, tenant, request.user)
    if source_id is None:
        sessions.create(transaction, fresh_id, tenant, request.user, home=node.id)
        return _Session(fresh_id)

    source = sessions.get(transaction, source_id, tenant, lock=True)
    previous = _previous_plan(transaction, source)
    point = None
    if options.resume_session_at:
        point = branches.at_event(transaction, source.id, options.resume_session_at, "options.resume_session_at")
    if options.fork_session:
        point = point or branches.latest_point(transaction, source)
        branches.fork(transaction, source, fresh_id, request.user, point)
        return _Session(fresh_id, previous, warnings=() if point.exact else (_INEXACT_FILES,))

    if request.if_busy == "interrupt":
        # Last first, so that the end of one does not start the next.
        for run in reversed(runs.unfinished(transaction, source.id)):
            control.cancel_locked(transaction, run)
    if point or request.if_busy == "reject":
        require_idle(transaction, source.id)
    if point:
        branches.rewind(transaction, source.id, point.seq, source.manifest)
    return _Session(source.id, previous, busy=bool(runs.unfinished(transaction, source.id)))


def _previous_plan(transaction: Transaction, session: Row) -> Plan | None:
    run = runs.latest(transaction, session.id)
    return Plan.model_validate(run.plan) if run else None


def plan_for(node: Node, request: RunRequest, previous: Plan | None) -> Plan:
    given, workspace = request.options, request.workspace
    chosen = {name: getattr(given, name) for name in given.model_fields_set - SESSION_CHOICE}
    read_only = workspace.read_only
    if previous and not chosen:
        chosen = {name: getattr(previous.options, name) for name in previous.options.model_fields_set}
        read_only = read_only if "read_only" in workspace.model_fields_set else previous.read_only
    elif previous and given.system_prompt is None and previous.options.system_prompt is not None:
        chosen["system_prompt"] = previous.options.system_prompt
    options = _with_defaults(node, Options().model_copy(update=chosen))
    checks.check_models(node.gateway, options)
    timeout_s = request.timeout_s or node.settings.run_timeout_s
    return Plan(options=options, timeout_s=timeout_s, read_only=read_only, git=workspace.git, webhook=request.webhook)


def _with_defaults(node: Node, options: Options) -> Options:
    settings, gateway = node.settings, node.gateway
    model = gateway.model(options.model or (options.settings.model if options.settings else None))
    priced = model.price and all(gateway.model(name).price for name in checks.models_of(options))
    defaults = {
        "permission_mode": options.permissions.default_mode or "default",
        "max_budget_usd": settings.run_budget_usd if priced else None,
        "max_subagent_depth": settings.run_subagent_depth,
        "max_parallel_subagents": settings.run_parallel_subagents,
    }
    unset = {name: value for name, value in defaults.items() if getattr(options, name) is None}
    return options.model_copy(update=unset | {"model": model.id})
