import pytest

from app.agent.tools.ask_user import AskUserQuestion
from app.agent.tools.base import ToolError

pytestmark = pytest.mark.anyio


def question(text):
    return {"question": text, "header": "H", "options": [{"label": size, "description": ""} for size in "SL"]}


def test_the_model_is_not_offered_the_answers():
    assert list(AskUserQuestion().input_schema["properties"]) == ["questions"]


async def test_answers_reach_the_model_and_a_missing_one_is_said_to_be(call):
    questions = [question("Size?"), question("Milk?")]
    output = await call(AskUserQuestion(), questions=questions, answers={"Size?": ["S", "huge"]})
    assert output.content == "Size?\nThe user answered: S, huge\n\nMilk?\nThe user gave no answer."


async def test_questions_must_differ(call):
    with pytest.raises(ToolError, match="same text"):
        await call(AskUserQuestion(), questions=[question("Size?")] * 2)
