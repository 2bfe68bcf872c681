"""The routes of the AI SDK's DefaultChatTransport."""

from typing import Literal

from fastapi import Response
from pydantic import Field, StrictBool

from app.api.frontends import inputs
from app.api.frontends.ai_sdk_chunks import AiSdkChunks
from app.api.frontends.inputs import Answer, Answers, Foreign, ForeignMessage, Id, UserMessage, Verdict
from app.api.frontends.places import Place
from app.api.frontends.responses import RESPONSES, respond
from app.api.frontends.telling import Span
from app.api.frontends.threads import Thread
from app.api.routing import Call, open_to_tokens, router
from app.protocol.base import Json
from app.protocol.problems import invalid

routes = router("frontends")


class PartApproval(Foreign):
    id: str
    approved: StrictBool | None = None
    reason: str | None = None


class Part(Foreign):
    type: str
    text: str = ""
    url: str = ""
    state: str = ""
    approval: PartApproval | None = None


class UIMessage(ForeignMessage):
    parts: list[Part]


class ChatRequest(Foreign):
    id: Id
    messages: list[UIMessage] = Field(min_length=1, max_length=inputs.MAX_MESSAGES)
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    answers: dict[str, Answers] = Field(default_factory=dict, description="For AskUserQuestion, by approval id")


@routes.post("/ai-sdk/{profile}", response_class=Response, responses=RESPONSES)
@open_to_tokens()
async def send_ai_sdk(call: Call, profile: str, given: ChatRequest) -> Response:
    """Takes the new user messages, or the approvals that the last message has answered."""
    thread, messages = Thread.of(call, profile, given.id), given.messages
    trailing = inputs.trailing(messages)
    if not trailing:
        return _respond(call, await thread.answer(_answers(given)))
    said = [_user_message(index, messages[index]) for index in trailing]
    return _respond(call, await thread.say(said, again=given.trigger == "regenerate-message"))


@routes.get("/ai-sdk/{profile}/{chat_id:path}/stream", response_class=Response, responses=RESPONSES | {204: {}})
@open_to_tokens()
async def resume_ai_sdk(call: Call, profile: str, chat_id: Id) -> Response:
    """Replays the message that is under way from its start, and goes on live. 204 where there is none."""
    span = await Thread.of(call, profile, chat_id).latest(active=True)
    return _respond(call, span) if span else Response(status_code=204)


def _respond(call: Call, span: Span) -> Response:
    headers = {"x-vercel-ai-ui-message-stream": "v1"}
    return respond(call, span, AiSdkChunks(span.run_id, span.session_id), headers, trailer=b"data: [DONE]\n\n")


def _answers(given: ChatRequest) -> list[Answer]:
    answers, field = [], f"messages.{len(given.messages) - 1}"
    for position, part in enumerate(given.messages[-1].parts):
        if part.state == "approval-responded" and (approval := part.approval) and approval.approved is not None:
            chosen = given.answers.get(approval.id, {})
            verdict = Verdict(approved=approval.approved, reason=approval.reason or "", answers=chosen)
            answers.append(Answer(Place.parse(f"{field}.parts.{position}.approval.id", approval.id), verdict))
    if not answers:
        raise invalid(field, "must be a user message or answer an approval. To follow the run, use resumeStream")
    return answers


def _user_message(index: int, message: UIMessage) -> UserMessage:
    blocks: list[Json] = []
    for position, part in enumerate(message.parts):
        if part.type == "text":
            blocks += inputs.text_blocks(part.text)
        elif part.type == "file":
            blocks.append(inputs.linked_block(f"messages.{index}.parts.{position}.url", part.url))
    return UserMessage(message.id, blocks)
