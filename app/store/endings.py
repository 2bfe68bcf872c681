"""The one way in which a run ends: its open calls and requests close, and it gets its result and final status."""

import time
from collections.abc import Iterator, Sequence

from app.protocol.base import Json
from app.protocol.frames import Ending, Failure
from app.protocol.log import MAIN, Checkpointed, Decided, Entry, Moved, Result, Returned, Status
from app.store import admission, audit, deliveries, ledger, log, requests, runs, sessions
from app.store.database import Row, Transaction
from app.store.tables import NANOS, now

CANCELLED = Ending(Failure("cancelled", "The run was cancelled."))

_CANCELS = ("cancelled", "interrupted")
_SUBTYPES = {
    "max_turns": "error_max_turns",
    "max_budget_usd": "error_max_budget_usd",
    "max_structured_output_retries": "error_max_structured_output_retries",
}
_NEVER_RAN = "The run was interrupted before this call began, so it did nothing."
_CUT_SHORT = "The run was interrupted during this call. It may have had an effect: check before you repeat it."


def end(transaction: Transaction, run: Row, ending: Ending, manifest: str | None = None) -> Status:
    """Ends a locked run and admits the next. Take the admission lock first."""
    if run.cancelled:
        ending = CANCELLED
    failure = ending.failure
    status: Status = "succeeded" if not failure else "cancelled" if failure.code in _CANCELS else "failed"
    error = {"code": failure.code, "message": failure.message, "retryable": failure.retryable} if failure else None

    calls = audit.calls_of(transaction, run.id)
    entries = list(_close_calls(calls, deferred=ending.deferred is not None))
    audit.record_calls(transaction, run, entries)
    if ending.deferred:
        # Without a result in the log the calls stay open, for the next run to decide again.
        entries = [entry for entry in entries if not isinstance(entry, Returned) or entry.agent != MAIN]
    entries += [requests.close(transaction, request, "withdrawn") for request in requests.open_in(transaction, run.id)]
    if manifest:
        entries.append(Checkpointed(manifest))
    ledger.abandon(transaction, run)
    result = _result(run, ending, ledger.of_run(transaction, run), calls)
    last_seq = log.append(
        transaction, run.session_id, run.id, [*entries, Result(result), Moved(status, time.time(), error)]
    )

    outcome = {"status": status, "result": result, "error": error, "end_manifest": manifest or run.end_manifest}
    runs.update(transaction, run.id, **outcome, node=None, ready_at=None, ended_at=now(), last_seq=last_seq)
    if status == "failed" and run.start_manifest is None:
        # Files that cannot be written would fail every later run of the session too.
        sessions.drop_uploads(transaction, run.session_id, run.first_seq)
    deliveries.note(transaction, run, status)
    if run.node:
        sessions.update(transaction, run.session_id, lease=None, **({"manifest": manifest} if manifest else {}))
    following = runs.unfinished(transaction, run.session_id)
    if following and following[0].first_seq > run.first_seq:
        runs.update(transaction, following[0].id, ready_at=following[0].created_at)
    admission.admit(transaction)
    return status


def _close_calls(calls: Sequence[Row], *, deferred: bool) -> Iterator[Entry]:
    for call in calls:
        if call.outcome is None:
            if call.decision is None:
                step = "deferred" if deferred else "run_ended"
                yield Decided(call.agent, call.call_id, call.tool, call.input, "deny", step)
            text = _CUT_SHORT if call.decision == "allow" else _NEVER_RAN
            yield Returned(call.agent, call.call_id, text, "deferred" if deferred else "interrupted")


def _result(run: Row, ending: Ending, totals: ledger.Totals, calls: Sequence[Row]) -> Json:
    failure = ending.failure
    answered = sum(call.agent == MAIN and call.outcome is not None for call in calls)
    result = {
        "subtype": _SUBTYPES.get(failure.code, "error_during_execution") if failure else "success",
        "is_error": failure is not None,
        "num_turns": _turns(ending, answered, asked=bool(totals.by_model)),
        "stop_reason": ending.stop_reason,
        "terminal_reason": failure.code if failure else ending.terminal_reason or "completed",
        "duration_ms": round((now() - (run.started_at or now())).total_seconds() * 1000),
        "duration_api_ms": totals.sum("duration_ms"),
        "total_cost_usd": totals.cost_usd,
        "unconfirmed_usd": totals.sum("unconfirmed") / NANOS,
        "usage": totals.usage,
        "modelUsage": {row.model: _model_usage(row) for row in totals.by_model},
        "permission_denials": [
            {"tool_name": call.tool, "tool_use_id": call.call_id, "tool_input": call.input}
            for call in calls
            if call.outcome == "denied"
        ],
    }
    if failure:
        return result | {"errors": [failure.message], "api_error_status": failure.api_status}
    extras = {"structured_output": ending.structured_output, "deferred_tool_use": ending.deferred}
    return result | {"result": ending.text} | {name: value for name, value in extras.items() if value is not None}


def _turns(ending: Ending, answered: int, *, asked: bool) -> int:
    """As the Agent SDK counts: the prompt and each tool result, and at least each of the main agent's replies."""
    if ending.turns is None:
        return answered + asked
    return max(ending.turns, answered + bool(ending.turns or (ending.failure and asked)))


def _model_usage(row: Row) -> Json:
    return {
        "inputTokens": row.input_tokens,
        "outputTokens": row.output_tokens,
        "cacheReadInputTokens": row.cache_read_input_tokens,
        "cacheCreationInputTokens": row.cache_creation_input_tokens,
        "webSearchRequests": row.web_search_requests,
        "costUSD": None if row.unpriced else row.cost / NANOS,
    }
