"""A run's spans by the GenAI conventions. They are built from its rows, so parking and crashes leave no hole.

No prompt, reply, tool input or error text goes into one.
"""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from app import __version__
from app.protocol.base import Json
from app.store.database import Row
from app.store.tables import NANOS, TOKEN_COLUMNS

_FLUSH_EVERY = 512
"""A long run has more spans than the processor's queue holds."""


class Spans:
    def __init__(self, node_id: str, provider_of: Callable[[str], str]) -> None:
        ours = {"service.name": "runyard", "service.version": __version__, "service.instance.id": node_id}
        resource = Resource.create(ours).merge(OTELResourceDetector().detect())
        # Not made the global provider, which would have libraries add spans of their own, with URLs in them.
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("runyard", __version__)
        self._provider_of, self._made = provider_of, 0

    def add(self, run: Row, requests: Sequence[Row], calls: Sequence[Row]) -> None:
        caller = TraceContextTextMapPropagator().extract({"traceparent": run.plan.get("traceparent") or ""})
        attributes = self._about("invoke_agent", run.model, requests) | {
            "gen_ai.agent.name": run.profile,
            "gen_ai.conversation.id": run.session_id,
            "runyard.run.id": run.id,
            "runyard.run.status": run.status,
            "runyard.run.attempts": run.attempt,
            "runyard.tenant": run.tenant,
            "error.type": run.error["code"] if run.status == "failed" else None,
        }
        name = f"invoke_agent {run.profile or ''}".strip()
        root = self._span(name, caller, run.created_at, run.ended_at, attributes)
        for request in requests:
            self._request(request, root)
        by_call: dict[str, Context] = {}
        for call in calls:
            by_call[call.call_id] = self._call(call, by_call.get(call.agent, root))

    def close(self) -> None:
        self._provider.shutdown()

    def _request(self, request: Row, parent: Context) -> None:
        attributes = self._about("chat", request.model, [request]) | {
            "gen_ai.conversation.id": request.session_id,
            "runyard.purpose": request.purpose,
            "error.type": _fault(request),
        }
        self._span(f"chat {request.model}", parent, request.at, _end(request), attributes, trace.SpanKind.CLIENT)

    def _call(self, call: Row, parent: Context) -> Context:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call.tool,
            "gen_ai.tool.call.id": call.call_id,
            "runyard.tool.decision": call.decision,
            "runyard.tool.decided_by": call.step,
            "error.type": None if call.outcome in ("succeeded", "deferred") else call.outcome,
        }
        return self._span(f"execute_tool {call.tool}", parent, call.at, _end(call), attributes)

    def _about(self, operation: str, model: str, requests: Sequence[Row]) -> Json:
        def total(column: str) -> int:
            return sum(getattr(request, column) or 0 for request in requests)

        read, written = total("cache_read_input_tokens"), total("cache_creation_input_tokens")
        return {
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": self._provider_of(model),
            "gen_ai.request.model": model,
            # The conventions count cached tokens as input too, where the Messages API does not.
            "gen_ai.usage.input_tokens": total("input_tokens") + read + written,
            "gen_ai.usage.output_tokens": total("output_tokens"),
            "gen_ai.usage.cache_read.input_tokens": read,
            "gen_ai.usage.cache_creation.input_tokens": written,
            "runyard.cost_usd": None if any(row.cost is None for row in requests) else total("cost") / NANOS,
        }

    def _span(
        self,
        name: str,
        parent: Context,
        start: datetime,
        end: datetime,
        attributes: Json,
        kind: trace.SpanKind = trace.SpanKind.INTERNAL,
    ) -> Context:
        known = {key: value for key, value in attributes.items() if value is not None}
        span = self._tracer.start_span(name, parent, kind, known, start_time=_nanoseconds(start))
        if "error.type" in known:
            span.set_status(trace.StatusCode.ERROR)
        span.end(_nanoseconds(end))
        self._made += 1
        if self._made % _FLUSH_EVERY == 0:
            self._provider.force_flush()
        return trace.set_span_in_context(span)


def _fault(request: Row) -> str | None:
    """A request that the provider refused is settled with no tokens."""
    if request.state != "settled":
        return "unconfirmed"
    return None if any(getattr(request, column) for column in TOKEN_COLUMNS) else "failed"


def _end(row: Row) -> datetime:
    start: datetime = row.at
    return start + timedelta(milliseconds=row.duration_ms or 0)


def _nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 10**6) * 1000
