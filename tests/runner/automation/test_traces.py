import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from app.runner.automation.traces import wanted
from tests.support.receiver import Reply
from tests.support.steps import DONE, call, say

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
ENDPOINT = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://collector.example"}


def spans_at(receiver):
    exports = [ExportTraceServiceRequest.FromString(got.body) for got in receiver.received if got.path == "/v1/traces"]
    scopes = [scope for export in exports for resource in export.resource_spans for scope in resource.scope_spans]
    return sorted((span for scope in scopes for span in scope.spans), key=lambda span: span.start_time_unix_nano)


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}


def test_a_run_continues_its_callers_trace_across_a_crash_and_shows_no_content(start_service, receiver):
    receiver.reply = Reply()
    service = start_service(OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url)
    service.http.headers["traceparent"] = f"00-{TRACE}-{PARENT}-01"
    steps = [call("Write", file_path="private.txt", content="private"), say("private")]
    run = service.submit(steps, {"can_use_tool": {"type": "client"}}, prompt="private")
    run.wait_for_request()
    service.kill()
    service.start()
    run.finish({"behavior": "deny", "message": "private"})
    service.http.headers["traceparent"] = f"00-{'1' * 32}-{PARENT}-00"
    service.run([DONE])
    model, cost = (run.get()[name] for name in ("model", "cost_usd"))
    service.stop()

    root, *children = spans = spans_at(receiver)
    assert [span.name for span in spans] == ["invoke_agent", f"chat {model}", "execute_tool Write", f"chat {model}"]
    assert ({span.trace_id.hex() for span in spans}, root.parent_span_id.hex()) == ({TRACE}, PARENT)
    assert {span.parent_span_id for span in children} == {root.span_id}
    totals = {"gen_ai.usage.input_tokens": 200, "runyard.cost_usd": cost, "gen_ai.conversation.id": run.session_id}
    assert attributes(root).items() >= totals.items()
    assert attributes(children[1]).items() >= {"runyard.tool.decision": "deny", "error.type": "denied"}.items()
    assert not any(b"private" in received.body for received in receiver.received)


@pytest.mark.parametrize(
    ("variables", "on"),
    [
        ({}, False),
        ({"OTEL_SERVICE_NAME": "agents", "OTEL_EXPORTER_OTLP_ENDPOINT": ""}, False),
        (ENDPOINT, True),
        (ENDPOINT | {"OTEL_SDK_DISABLED": "TRUE"}, False),
        (ENDPOINT | {"OTEL_TRACES_EXPORTER": "none"}, False),
    ],
)
def test_traces_are_off_unless_configured(variables, on):
    assert wanted(variables) == on


@pytest.mark.parametrize("variables", [{"OTEL_TRACES_EXPORTER": "zipkin"}, {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}])
def test_a_way_of_export_that_is_not_built_is_refused(variables):
    with pytest.raises(ValueError, match="OTEL_"):
        wanted(ENDPOINT | variables)
