"""AskUserQuestion: the caller answers by adding `answers` to the input as it approves the call."""

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from app.agent.tools.base import BuiltIn, Input, Output, ToolContext, ToolError
from app.protocol.base import Json


class Choice(Input):
    label: str = Field(min_length=1, description="A few words.")
    description: str = Field(description="What choosing this means.")


class Question(Input):
    question: str = Field(min_length=1)
    header: str = Field(description="A label of a word or two.")
    options: list[Choice] = Field(min_length=2, max_length=4)
    multi_select: bool = Field(False, alias="multiSelect", description="Whether several options may be chosen.")


class AskUserInput(Input):
    questions: list[Question] = Field(min_length=1, max_length=4)
    answers: SkipJsonSchema[dict[str, str | list[str]] | None] = None


class AskUserQuestion(BuiltIn[AskUserInput]):
    name = "AskUserQuestion"
    description = (
        "Asks the user up to four multiple-choice questions, and waits for the answers. Use it for decisions that are "
        "the user's to make. The user can always answer in their own words, so offer no option such as 'Other'."
    )
    input_type = AskUserInput
    read_only = True

    def check(self, given: Json, context: ToolContext) -> Json:
        checked = super().check(given, context)
        questions = [entry["question"] for entry in checked["questions"]]
        if len(set(questions)) < len(questions):
            raise ToolError("Two questions have the same text, so their answers could not be told apart.")
        return checked

    async def run(self, given: AskUserInput, context: ToolContext) -> Output:
        answers = {entry.question: "" for entry in given.questions} | (given.answers or {})
        parts = []
        for question, answer in answers.items():
            text = answer if isinstance(answer, str) else ", ".join(answer)
            parts.append(f"{question}\n" + (f"The user answered: {text}" if text else "The user gave no answer."))
        return Output("\n\n".join(parts), data=given.model_dump(by_alias=True) | {"answers": given.answers or {}})
