"""A frontend's thread is a session. This takes its new input, and says what to stream in return."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Self
from uuid import NAMESPACE_URL, UUID, uuid5

from pydantic import ValidationError

from app.api import browsers
from app.api.auth import forbidden
from app.api.frontends.inputs import Answer, UserMessage, Verdict
from app.api.frontends.telling import Span
from app.api.routing import Call
from app.api.starting import idempotency_of, start_run
from app.protocol.base import Json
from app.protocol.problems import Problem, conflict, from_faults, invalid, not_found
from app.protocol.runs import RunRequest
from app.runner import control
from app.store import requests, runs, sessions
from app.store.database import Row, Transaction

_IN_A_CHATS_WORDS = {
    "idempotency_key_reused": "This message was sent before with other content. Send it as a new message.",
    "session_exists": "This thread's id is taken, or its session was deleted. Start a thread with another id.",
    "session_busy": "A run of this thread has not ended, and this token cannot cancel it. Answer it, or wait for it.",
}


@dataclass(frozen=True)
class Thread:
    call: Call
    profile: str
    session_id: str

    @classmethod
    def of(cls, call: Call, profile: str, thread_id: str) -> Self:
        """A UUID is the session's own id. Any other id stands for one session of its tenant."""
        try:
            session_id = str(UUID(thread_id))
        except ValueError:
            session_id = str(uuid5(NAMESPACE_URL, f"runyard:{call.tenant}:{thread_id}"))
        if (token := call.caller.token) and token.session_id != session_id:
            raise forbidden(f"This token opens one thread. Use its session's id, {token.session_id}, as the thread's.")
        if token and token.profile != profile:
            raise forbidden(f"This token is not for the profile {profile!r}. Make it with that `profile`.")
        return cls(call, profile, session_id)

    async def say(self, messages: list[UserMessage], *, again: bool = False) -> Span:
        """Starts a run, unless the last message has one already. `again` asks for another answer to it."""
        call, keys = self.call, [self._key(message) for message in messages]
        session, latest = await call.node.database.read(self._state)
        # A message whose run left no reply still stands at the end of the client's list, before the new one.
        latest_key = (latest and latest.idempotency_key) or ""
        taken = next((count for count, key in enumerate(keys[:-1], 1) if latest_key.endswith(key)), 0)
        request = self._request([block for message in messages[taken:] for block in message.content], session)
        try:
            accepted = await start_run(call, request, idempotency_of(keys[-1], messages[-1].content))
        except Problem as problem:
            if problem.code not in _IN_A_CHATS_WORDS:
                raise
            raise conflict(problem.code, _IN_A_CHATS_WORDS[problem.code]) from None
        if not session or accepted.first_seq > session.last_seq:
            return Span(accepted.id, self.session_id, accepted.first_seq)
        return await call.node.database.read(partial(self._replay, accepted.id, again))

    async def answer(self, answers: list[Answer]) -> Span:
        """An answer that comes too late is passed over, and the stream shows what happened instead."""
        call, run_id = self.call, answers[0].place.run_id
        seen = max(answer.place.seq for answer in answers)
        if len({answer.place.request_id for answer in answers}) < len(answers):
            raise invalid("body", "answers one approval twice")
        asked = await call.node.database.read(partial(self._asked, run_id, seen, answers))
        bodies = [(row.id, _body(row.request, answer.verdict)) for row, answer in zip(asked, answers, strict=True)]
        for request_id, body in bodies:
            await browsers.require_plain_answer(call, run_id, request_id, body)
        for request_id, body in bodies:
            try:
                await control.answer(call.node, call.tenant, run_id, request_id, body, call.caller.name)
            except Problem as problem:
                if problem.code != "request_closed":
                    raise
        return await call.node.database.read(lambda t: self._span(t, runs.get(t, run_id), seen))

    async def latest(self, *, active: bool = False) -> Span | None:
        def read(transaction: Transaction) -> Span | None:
            _, run = self._state(transaction)
            return self._span(transaction, run) if run and not (active and run.ended_at) else None

        return await self.call.node.database.read(read)

    def _key(self, message: UserMessage) -> str:
        return "chat:" + hashlib.sha256(f"{self.session_id}:{message.id}".encode()).hexdigest()

    def _state(self, transaction: Transaction) -> tuple[Row | None, Row | None]:
        """The session and its latest run."""
        with suppress(Problem):
            return sessions.get(transaction, self.session_id, self.call.tenant), runs.latest(
                transaction, self.session_id
            )
        return None, None

    def _request(self, content: list[Json], session: Row | None) -> RunRequest:
        if not content:
            raise invalid("messages", "the new message has no text and no file")
        token = self.call.caller.token
        body = {
            "prompt": content,
            "profile": self.profile,
            "options": {"resume" if session or token else "session_id": self.session_id},
            # Queued behind an approval that the user has typed past, the message would wait for days.
            "if_busy": "reject" if token and "cancel" not in token.grants else "interrupt",
        }
        try:
            return RunRequest.model_validate(body)
        except ValidationError as error:
            raise from_faults(error.errors(), body) from None

    def _replay(self, run_id: str, again: bool, transaction: Transaction) -> Span:
        run = runs.get(transaction, run_id)
        if again and run.ended_at:
            detail = "This message's run has ended, and a run is never repeated. Send a new message."
            raise conflict("cannot_regenerate", detail)
        return self._span(transaction, run)

    def _asked(self, run_id: str, seen: int, answers: list[Answer], transaction: Transaction) -> list[Row]:
        run = runs.get(transaction, run_id, self.call.tenant)
        if run.session_id != self.session_id:
            raise not_found("request")
        rows = [requests.get(transaction, run_id, answer.place.request_id) for answer in answers]
        last = run.last_seq - 1 if run.last_seq else self._span(transaction, run).present
        if seen > last or any(row.kind != "permission" for row in rows):
            raise not_found("request")
        return rows

    def _span(self, transaction: Transaction, run: Row, seen: int = 0) -> Span:
        present = sessions.get(transaction, self.session_id, self.call.tenant).last_seq
        return Span(run.id, self.session_id, run.first_seq, seen, present)


def _body(request: Json, verdict: Verdict) -> Json:
    if not verdict.approved:
        return {"behavior": "deny", "message": verdict.reason}
    if not verdict.answers:
        return {"behavior": "allow"}
    if request["tool_name"] != "AskUserQuestion":
        raise invalid("answers", f"are for AskUserQuestion, and this approval is for {request['tool_name']}")
    return {"behavior": "allow", "updated_input": request["input"] | {"answers": verdict.answers}}
