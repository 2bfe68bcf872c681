"""The AG-UI route. One run of ours is several of AG-UI's where it stops for approvals."""

from typing import Annotated, Literal

from fastapi import Response
from pydantic import Field

from app.api.frontends import inputs
from app.api.frontends.ag_ui_events import AgUiEvents
from app.api.frontends.inputs import Answer, Foreign, ForeignMessage, Id, UserMessage, Verdict
from app.api.frontends.places import Place
from app.api.frontends.responses import RESPONSES, respond
from app.api.frontends.threads import Thread
from app.api.routing import Call, open_to_tokens, router
from app.protocol.base import Json
from app.protocol.problems import invalid

routes = router("frontends")

_ABANDONED = Verdict(approved=False, reason="The user did not answer, so the call was denied.")


class AgUiMessage(ForeignMessage):
    content: str | list[Json] | Json | None = None


class Resolved(Foreign):
    status: Literal["resolved"]
    interrupt_id: str
    payload: Verdict


class Abandoned(Foreign):
    status: Literal["cancelled"]
    interrupt_id: str


class RunAgentInput(Foreign):
    thread_id: Id
    run_id: Id
    messages: list[AgUiMessage] = Field(max_length=inputs.MAX_MESSAGES)
    resume: list[Annotated[Resolved | Abandoned, Field(discriminator="status")]] | None = Field(None, max_length=1000)


@routes.post("/ag-ui/{profile}", response_class=Response, responses=RESPONSES)
@open_to_tokens()
async def run_ag_ui(call: Call, profile: str, given: RunAgentInput) -> Response:
    """Takes the new user messages, or the answers in `resume`. With neither, it replays the thread's latest run."""
    thread = Thread.of(call, profile, given.thread_id)
    entries, messages = given.resume or [], given.messages
    trailing = inputs.trailing(messages)
    if trailing and not any(entry.status == "resolved" for entry in entries):
        span = await thread.say([_user_message(index, messages[index]) for index in trailing])
    elif trailing:
        raise invalid("resume", "cannot resolve an interrupt beside a new user message. Send one after the other")
    elif entries:
        span = await thread.answer([_answer(*each) for each in enumerate(entries)])
    elif latest := await thread.latest():
        span = latest
    else:
        raise invalid("messages", "must end with a user message, since the thread has no run to replay")
    held = [message.model_dump(by_alias=True, exclude_unset=True) for message in messages]
    ids = {"threadId": given.thread_id, "runId": given.run_id}
    return respond(call, span, AgUiEvents(span.run_id, span.session_id, ids, held))


def _answer(index: int, entry: Resolved | Abandoned) -> Answer:
    place = Place.parse(f"resume.{index}.interruptId", entry.interrupt_id)
    return Answer(place, entry.payload if entry.status == "resolved" else _ABANDONED)


def _user_message(index: int, message: AgUiMessage) -> UserMessage:
    field = f"messages.{index}.content"
    match message.content:
        case str(text):
            return UserMessage(message.id, inputs.text_blocks(text))
        case list(parts):
            blocks = (_blocks(f"{field}.{position}", part) for position, part in enumerate(parts))
            return UserMessage(message.id, [block for some in blocks for block in some])
    raise invalid(field, "must be text or a list of parts")


def _blocks(field: str, part: Json) -> list[Json]:
    match part:
        case {"type": "text", "text": str(text)}:
            return inputs.text_blocks(text)
        case {"source": {"type": "data", "value": str(data), "mimeType": str(media_type)}}:
            return [inputs.file_block(field, media_type, data)]
        case {"source": {"type": "url", "value": str(url)}}:
            return [inputs.linked_block(field, url)]
    raise invalid(field, "must be a text part, or an image or a document that holds its own data")
