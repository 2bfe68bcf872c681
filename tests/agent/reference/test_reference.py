"""Plays cases.py, then its cases and the conformance cases again with a wake-up at every client request."""

import pytest

from tests.agent.reference.cases import CASES
from tests.conformance import checking
from tests.conformance import test_cases as conformance
from tests.support.sampling import ALL_CASES


def lists_refusals(case):
    """Such a case lists calls to be refused, and each of its many wake-ups would be like the last."""
    answer = case["callbacks"].get("can_use_tool", {})
    refusing = len(case["callbacks"]) == 1 and isinstance(answer, dict) and answer.keys() == {"behavior", "message"}
    return refusing and (case in CASES or case["name"].startswith("permissions-bash/"))


ASKING = [case for case in (*CASES, *checking.load_cases()) if case.get("callbacks")]
WAKING = [case for case in ASKING if ALL_CASES or not lists_refusals(case)]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(service, model, case):
    conformance.test_case(service, model, case)


@pytest.mark.parametrize("case", WAKING, ids=lambda case: case["name"])
def test_case_across_wake_ups(parking, model, case):
    conformance.test_case(parking, model, case)
