import time
from email.utils import formatdate

import pytest

from app.gateway import ModelError, retry_delay_s
from app.gateway.errors import http_error
from tests.gateway.wire import api_error


@pytest.mark.parametrize(
    ("status", "body", "kind", "retryable"),
    [
        (400, api_error("invalid_request_error", "messages: required"), "bad_request", False),
        (400, api_error("invalid_request_error", "prompt is too long: 2 tokens > 1 maximum"), "too_long", False),
        (400, api_error("invalid_request_error", "is bound to a different conversation"), "thinking_mismatch", False),
        (
            400,
            api_error("invalid_request_error", "Invalid `signature` in `thinking` block"),
            "thinking_mismatch",
            False,
        ),
        (400, api_error("invalid_request_error", "Your credit balance is too low"), "billing", False),
        (400, {"message": "Input is too long for requested model."}, "too_long", False),
        (400, {"error": {"message": "This model's maximum context length is 4096 tokens."}}, "too_long", False),
        (402, api_error("billing_error", "Pay"), "billing", False),
        (404, {"error": "model 'x' not found"}, "not_found", False),
        (408, "", "server", True),
        (409, api_error("conflict_error", "Again"), "server", True),
        (413, "<html>Too large</html>", "too_long", False),
        (429, [{"error": {"code": 429, "message": "Quota", "details": []}}], "rate_limit", True),
        (429, api_error("x", "Limit", details={"error_code": "enforced_spend_limit_reached"}), "billing", False),
        (429, {"error": {"code": "insufficient_quota", "message": "Quota"}}, "billing", False),
        (502, None, "server", True),
        (529, api_error("overloaded_error", "Overloaded"), "overloaded", True),
    ],
)
def test_each_providers_errors_are_classified(status, body, kind, retryable):
    error = http_error(status, {}, body, "KEY")
    assert (error.kind, error.status, error.retryable, error.maybe_billed) == (kind, status, retryable, False)


def test_the_providers_word_on_retrying_wins():
    assert not http_error(500, {"x-should-retry": "false"}, "", "KEY").retryable
    assert http_error(400, {"x-should-retry": "true"}, "", "KEY").retryable


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "3"}, 3),
        ({"retry-after": "3", "retry-after-ms": "2500"}, 2.5),
        ({"retry-after": formatdate(0, usegmt=True)}, 0),
        ({"retry-after": "nan"}, None),
        ({}, None),
    ],
)
def test_retry_after_is_read_in_each_form(headers, seconds):
    assert http_error(429, headers, "", "KEY").retry_after_s == seconds


def test_retry_after_may_be_a_date_to_come():
    assert http_error(429, {"retry-after": formatdate(time.time() + 7200)}, "", "KEY").retry_after_s > 3600


@pytest.mark.parametrize(
    ("attempt", "retry_after_s", "least"),
    [(1, None, 0.5), (2, None, 1), (4, 1, 4), (1, 9, 9), (5000, None, 32), (1, 10**6, 300)],
)
def test_the_delay_doubles_up_to_a_cap_and_obeys_retry_after(attempt, retry_after_s, least):
    delays = {retry_delay_s(attempt, ModelError("server", "", retry_after_s=retry_after_s)) for _ in range(20)}
    assert least <= min(delays) < max(delays) <= least * 1.25
