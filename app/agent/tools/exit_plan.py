"""ExitPlanMode: runs only once the plan is approved. The pipeline asks for that, and changes the mode."""

from pydantic import Field

from app.agent.tools.base import BuiltIn, Input, Output, ToolContext


class ExitPlanInput(Input):
    plan: str | None = Field(None, description="The plan, in Markdown, as the user will read it.")


class ExitPlanMode(BuiltIn[ExitPlanInput]):
    name = "ExitPlanMode"
    description = (
        "In plan mode, puts your finished plan to the user. If they approve it, plan mode ends and you carry it out."
    )
    input_type = ExitPlanInput
    resumable = True

    async def run(self, given: ExitPlanInput, context: ToolContext) -> Output:
        approved = f"\n\nThe plan as approved, with any changes by the user:\n{given.plan}" if given.plan else ""
        return Output(f"The plan is approved and plan mode is over. Carry it out.{approved}", data={"plan": given.plan})
