import pytest

from app.agent.tools.exit_plan import ExitPlanMode

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("given", [{}, {"plan": "1. Mend it."}])
async def test_the_plan_is_confirmed_with_or_without_its_text(call, given):
    output = await call(ExitPlanMode(), **given)
    assert "approved" in output.content and output.data == {"plan": given.get("plan")}
