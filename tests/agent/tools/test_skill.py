import pytest

from app.agent.project import Skill
from app.agent.tools.base import ToolError
from app.agent.tools.skill import SkillTool

pytestmark = pytest.mark.anyio

TOOL = SkillTool({"kit:brew": Skill("kit:brew", "Makes tea.", "Warm the $1 pot.", aliases=("brew",))})


async def test_the_body_reaches_the_model_only_on_use(call):
    assert "- kit:brew: Makes tea." in TOOL.description and "Warm" not in TOOL.description
    assert (await call(TOOL, skill="kit:brew", args="big")).follow_up == "Warm the big pot."


def test_rules_see_the_full_name_however_it_is_spelt(context):
    assert TOOL.check({"skill": "/Brew"}, context) == {"skill": "kit:brew"}


async def test_an_unknown_skill_is_answered_with_the_known_ones(call):
    with pytest.raises(ToolError, match="The skills are: kit:brew"):
        await call(TOOL, skill="toast")
