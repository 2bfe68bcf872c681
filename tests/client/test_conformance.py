"""The first case of each topic. With ALL_CASES=1, every case that needs no path outside the working folder."""

import pytest

from tests.client import official
from tests.conformance import checking
from tests.support.sampling import ALL_CASES

CASES = [case for case in checking.load_cases() if not official.needs_outside(case)]
SAMPLE = list({case["name"].partition("/")[0]: case for case in reversed(CASES)}.values())


@pytest.mark.filterwarnings("ignore::claude_agent_sdk.CanUseToolShadowedWarning")
@pytest.mark.parametrize("case", CASES if ALL_CASES else SAMPLE, ids=lambda c: c["name"])
def test_the_official_python_sdk_passes(connected, model, tmp_path, case):
    if found := official.differences(case, model, tmp_path):
        pytest.fail("\n".join(found), pytrace=False)
