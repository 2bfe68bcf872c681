"""Prometheus metrics. Counters and histograms are this node's, and gauges are the whole cluster's."""

from datetime import datetime
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from app.permissions.rules import TOOLS
from app.protocol.log import ENDED, Decided, Moved, Notice, Result, Returned
from app.store import log, telemetry
from app.store.database import Database
from app.store.tables import NANOS, now

MAX_LABEL_VALUES = 50

_REGISTRY = CollectorRegistry()
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)
_TOKENS = {
    "input": "input_tokens",
    "output": "output_tokens",
    "cache_read": "cache_read_input_tokens",
    "cache_write": "cache_creation_input_tokens",
}

_counter = partial(Counter, namespace="runyard", registry=_REGISTRY)
_gauge = partial(Gauge, namespace="runyard", registry=_REGISTRY)
_histogram = partial(Histogram, namespace="runyard", registry=_REGISTRY, unit="seconds", buckets=_SECONDS)

ProcessCollector(registry=_REGISTRY)

_RUNS = _gauge("runs", "Runs that have not ended", ["status"])
_QUEUE = _gauge("queue_depth", "Runs that wait only for a slot")
_QUEUE_AGE = _gauge("queue_age_seconds", "How long the oldest of them has waited")
_NODES = _gauge("nodes", "Nodes that are alive")
_SLOTS = _gauge("slots", "Slots on nodes that are alive and not draining")
_SLOTS_TAKEN = _gauge("slots_taken", "Runs that hold a slot")
_DELIVERIES = _gauge("webhooks_pending", "Deliveries that have an attempt to come")
_TICK_LAG = _gauge("schedule_lag_seconds", "How overdue the most overdue tick is")

_ENDED = _counter("runs_ended", "Runs that ended", ["status"])
_FAILURES = _counter("run_failures", "Runs that failed", ["code"])
_RECOVERIES = _counter("run_recoveries", "Times that a run went on after a crash")
_RUN_TIME = _histogram("run_duration", "From a run's first slot to its end")
_RUN_WAIT = _histogram("run_queued", "From a run's acceptance to its first slot")
_REQUESTS = _counter("model_requests", "Requests to models", ["model", "outcome"])
_REQUEST_TIME = _histogram("model_request_duration", "Requests that a model answered", ["model"])
_RETRIES = _counter("model_retries", "Requests that were tried again", ["error"])
_TOKEN_COUNT = _counter("tokens", "Tokens that were billed", ["model", "type"])
_COST = _counter("cost_usd", "What was billed, where the price is known", ["model"])
_CALLS = _counter("tool_calls", "Attempted tool calls", ["tool", "decision"])
_CALL_TIME = _histogram("tool_call_duration", "Tool calls that ran", ["outcome"])
TICKS = _counter("schedule_ticks", "Ticks that fell due", ["outcome"])
WEBHOOK_ATTEMPTS = _counter("webhook_attempts", "Posts of webhooks", ["outcome"])

# A series that first appears as 1 shows no increase.
for _status in ENDED:
    _ENDED.labels(_status)


class Bounded:
    """The values of a label that callers or models choose. Those past the limit are `other`."""

    def __init__(self) -> None:
        self._known: set[str] = set()

    def __call__(self, value: str, *, proven: bool = True) -> str:
        """Only a name that has worked takes up a place, so that typing errors cannot crowd out real ones."""
        if proven and len(self._known) < MAX_LABEL_VALUES and len(value) <= 200:
            self._known.add(value)
        return value if value in self._known else "other"


_model, _code, _error = Bounded(), Bounded(), Bounded()


def hear(signal: object) -> None:
    if isinstance(signal, log.Appended):
        _count_entries(signal)
    elif isinstance(signal, telemetry.Billed):
        _count_request(signal)
    elif isinstance(signal, telemetry.Started):
        _RUN_WAIT.observe(max(0, signal.queued_s))


def _count_entries(appended: log.Appended) -> None:
    for logged in appended.entries:
        match logged.entry:
            case Decided(tool=tool, decision=decision):
                _CALLS.labels(tool if tool in TOOLS else "mcp" if tool.startswith("mcp__") else "other", decision).inc()
            case Returned(outcome="succeeded" | "failed" as outcome, duration_ms=duration_ms):
                _CALL_TIME.labels(outcome).observe(duration_ms / 1000)
            case Moved(status=status, error=error) if status in ENDED:
                _ENDED.labels(status).inc()
                if error and status == "failed":
                    _FAILURES.labels(_code(error["code"])).inc()
            case Result(message=message):
                _RUN_TIME.observe(message["duration_ms"] / 1000)
            case Notice(subtype="api_retry", fields=fields):
                _RETRIES.labels(_error(str(fields.get("error")))).inc()
            case Notice(subtype="recovered"):
                _RECOVERIES.inc()


def _count_request(request: telemetry.Billed) -> None:
    model = _model(request.model, proven=request.priced or request.outcome == "succeeded")
    _REQUESTS.labels(model, request.outcome).inc()
    if request.outcome == "succeeded":
        _REQUEST_TIME.labels(model).observe(request.duration_ms / 1000)
        _COST.labels(model).inc(request.cost / NANOS)
        for kind, column in _TOKENS.items():
            _TOKEN_COUNT.labels(model, kind).inc(request.tokens[column])


async def scrape(database: Database) -> bytes:
    _show(await database.read(telemetry.load))
    return generate_latest(_REGISTRY)


def _show(load: telemetry.Load) -> None:
    for status, count in load.runs.items():
        _RUNS.labels(status).set(count)
    _QUEUE.set(load.ready)
    _QUEUE_AGE.set(_age_s(load.ready_since))
    _NODES.set(load.nodes)
    _SLOTS.set(load.slots)
    _SLOTS_TAKEN.set(load.slots_taken)
    _DELIVERIES.set(load.pending_deliveries)
    _TICK_LAG.set(_age_s(load.next_tick))


def _age_s(moment: datetime | None) -> float:
    return max(0, (now() - moment).total_seconds()) if moment else 0
