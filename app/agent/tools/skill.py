"""Skill: brings a skill's instructions into the conversation."""

from collections.abc import Mapping

from pydantic import Field

from app.agent.project import Skill, find_skill
from app.agent.tools.base import BuiltIn, Input, Output, ToolContext, ToolError
from app.protocol.base import Json

LISTING_CHARS = 40_000
"""What the descriptions share, so that hundreds of skills do not crowd out the task."""


class SkillInput(Input):
    skill: str = Field(description="The skill's name.")
    args: str | None = Field(None, description="Arguments for the skill.")


class SkillTool(BuiltIn[SkillInput]):
    name = "Skill"
    input_type = SkillInput
    read_only = True

    def __init__(self, skills: Mapping[str, Skill]) -> None:
        self._skills = skills
        share = LISTING_CHARS // max(len(skills), 1)
        listing = "\n".join(f"- {name}: {skills[name].description[:share]}" for name in sorted(skills))
        self.description = (
            "Loads a skill: instructions for one kind of task. When a skill fits the task, load it first and follow "
            f"it. The skills:\n{listing or '(none)'}"
        )

    def check(self, given: Json, context: ToolContext) -> Json:
        """Rules see the skill's full name, so another spelling does not get past a deny."""
        checked = super().check(given, context)
        skill = find_skill(self._skills, checked["skill"].strip().removeprefix("/"))
        if skill is None:
            names = ", ".join(sorted(self._skills)) or "none"
            raise ToolError(f"There is no skill named {checked['skill']}. The skills are: {names}.")
        return {**checked, "skill": skill.name}

    async def run(self, given: SkillInput, context: ToolContext) -> Output:
        skill = self._skills[self.check({"skill": given.skill}, context)["skill"]]
        return Output(
            f"Loaded the {skill.name} skill. Its instructions follow.",
            data={"success": True, "commandName": skill.name},
            follow_up=skill.render(given.args or ""),
        )
