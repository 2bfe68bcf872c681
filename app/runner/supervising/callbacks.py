"""Puts a run's requests to its caller: on the stream for a client handler, by a signed POST for an http one."""

from collections.abc import Coroutine
from functools import partial
from typing import Any

from msgspec.json import encode
from pydantic import ValidationError

from app.outbound import Outbound, OutboundError
from app.permissions import check_rule
from app.protocol import bounded
from app.protocol.answers import ANSWERS, Allow, HookAnswer, PermissionUpdate
from app.protocol.base import Json, Shape
from app.protocol.channel import BadFrameError
from app.protocol.frames import AskCaller
from app.protocol.options import HttpHandler, Options
from app.runner.accepting.reach import handlers
from app.runner.credentials import Credentials
from app.runner.plan import to_json
from app.runner.supervising.journal import Journal
from app.store import requests, runs
from app.store.database import Row, Transaction

HTTP_TIMEOUT_S = 60
CLIENT_TIMEOUT_S = {"permission": 7 * 86400, "hook": 3600, "tool": 86400}


def parse_answer(kind: str, body: Any) -> Shape:
    """Raises ValueError where `body` is no answer to this kind of request."""
    answer: Shape = ANSWERS[kind].validate_python(body)
    for update in updates_in(answer):
        for rule in update.rules:
            check_rule(f"{rule.tool_name}({rule.rule_content})" if rule.rule_content else rule.tool_name)
    return answer


def updates_in(answer: Shape) -> list[PermissionUpdate]:
    approval = answer.hook_specific_output.decision if isinstance(answer, HookAnswer) else answer
    return (approval.updated_permissions or []) if isinstance(approval, Allow) else []


class Callbacks:
    def __init__(
        self, journal: Journal, run: Row, options: Options, outbound: Outbound, credentials: Credentials
    ) -> None:
        self._journal, self._run, self._outbound, self._credentials = journal, run, outbound, credentials
        self._handlers = handlers(options)

    def ask(self, call: AskCaller) -> Coroutine[Any, Any, None] | None:
        """Stores the request with the next commit. Returns the work of posting it, if it is to be posted."""
        handler = self._handlers.get(call.handler)
        if handler is None:
            raise BadFrameError(f"there is no handler at {call.handler!r}")
        call = self._credentials.masks.apply(call)
        if isinstance(handler, HttpHandler):
            return self._post(call, handler)
        timeout_s = handler.timeout_s or CLIENT_TIMEOUT_S[call.kind]
        self._journal.do(partial(self._open, call=call, timeout_s=timeout_s, client=True))
        return None

    def _open(self, transaction: Transaction, call: AskCaller, timeout_s: float, client: bool) -> tuple[Json, bool]:
        """The request, and whether it is new."""
        if earlier := requests.by_key(transaction, self._run.id, call.key):
            return earlier.request, False
        return requests.create(transaction, self._run, call, timeout_s, client=client), True

    async def _post(self, call: AskCaller, handler: HttpHandler) -> None:
        timeout_s = handler.timeout_s or HTTP_TIMEOUT_S
        request, new = await self._journal.result_of(partial(self._open, call=call, timeout_s=timeout_s, client=False))
        answer, by = None, handler.id or "http handler"
        try:
            if call.kind == "tool" and not new:
                raise ValueError("the service restarted during the call, and a tool is never called twice")
            answer = await self._exchange(request, handler, timeout_s)
        except (OutboundError, ValueError) as error:
            by = self._credentials.masks.text(_cause(error))

        def close(transaction: Transaction) -> None:
            row = requests.get(transaction, self._run.id, request["id"])
            if row.reason is None:
                closed = requests.close(transaction, row, "failed" if answer is None else "answered", answer, by)
                runs.tell(transaction, runs.get(transaction, self._run.id), closed)

        await self._journal.result_of(close)

    async def _exchange(self, request: Json, handler: HttpHandler, timeout_s: float) -> Json:
        status, body = await self._outbound.post_signed(
            handler.url,
            encode(request),
            message_id=request["id"],
            secret=self._credentials.signing_secret,
            headers=await self._credentials.headers(handler.headers, handler.url),
            timeout_s=timeout_s,
        )
        if not 200 <= status < 300:
            raise ValueError(f"the handler answered with HTTP {status}")
        try:
            document = bounded.parse(body or b"{}")
        except ValueError as error:
            raise ValueError(f"the handler's answer {error}") from None
        # A handler may echo its headers, and the worker must not learn them.
        return self._credentials.masks.apply(to_json(parse_answer(request["kind"], document)))


def _cause(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    faults = (f"{'.'.join(map(str, fault['loc']))} {fault['msg']}".strip() for fault in error.errors())
    return f"the handler's answer is not valid: {'; '.join(faults)}"
