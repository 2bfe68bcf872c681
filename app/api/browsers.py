"""What the holder of a token may see and change inside its session. A key passes all of it untouched."""

import asyncio
from collections.abc import Iterable

from app.api.auth import forbidden
from app.api.routing import Call
from app.api.setting_paths import first_setting
from app.protocol.answers import PERMISSION_ANSWER, Deny
from app.protocol.base import Json
from app.protocol.problems import not_found
from app.runner import files
from app.runner.accepting import intake
from app.store import profiles, requests, sessions
from app.store.database import Transaction

_ENVELOPE = ("type", "subtype", "uuid", "session_id", "run_id", "model")


def shown_to_token(event: Json) -> Json | None:
    match event:
        case {"type": "request" | "request_closed", "kind": kind} if kind != "permission":
            return None
        case {"type": "system", "subtype": "warning"}:
            return None
        case {"type": "system", "subtype": "init"}:
            return {name: event[name] for name in _ENVELOPE if name in event}
    return event


async def require_plain_answer(call: Call, run_id: str, request_id: str, body: Json) -> None:
    """A token says yes or no to a call as it stands, and answers questions."""
    if not call.caller.token:
        return
    call.caller.require_grant("approve")
    row = await call.node.database.read(lambda transaction: requests.get(transaction, run_id, request_id))
    call.caller.require_session(row.session_id)
    if row.kind != "permission" or not row.client:
        raise not_found("request")
    try:
        answer = PERMISSION_ANSWER.validate_python(body)
    except ValueError:
        return  # It is refused with its faults when it is posted.
    if isinstance(answer, Deny):
        if answer.interrupt:
            call.caller.require_grant("cancel")
        return
    if answer.updated_permissions:
        raise forbidden("A token cannot change the rules. Leave out updated_permissions.")
    asked, given = row.request["input"], answer.updated_input
    if given is not None and row.request["tool_name"] == "AskUserQuestion":
        asked, given = asked | {"answers": None}, given | {"answers": None}
    if given not in (None, asked):
        raise forbidden("A token cannot change a call's input. Leave out updated_input, or add only `answers` to it.")


async def require_plain_files(call: Call, paths: Iterable[str]) -> None:
    """Settings files and plugins hold rules and hooks, so writing one is setting an option."""
    if not (token := call.caller.token):
        return
    call.caller.require_grant("files")
    options = (await latest_plan(call)).get("options", {})
    if name := token.profile:
        profile = await call.node.database.read(lambda transaction: profiles.find(transaction, call.tenant, name))
        options = profile.options if profile else options
    workspace = await files.readable(call.node, call.tenant, token.session_id) / "workspace"
    if path := await asyncio.to_thread(first_setting, workspace, options, paths):
        raise forbidden(f"A token cannot change {path}, from which the session's runs may take settings.")


async def latest_plan(call: Call) -> Json:
    """Of the token's session. Empty before its first run."""

    def read(transaction: Transaction) -> Json:
        session_id = call.caller.token.session_id if call.caller.token else ""
        run = intake.latest_run(transaction, sessions.get(transaction, session_id, call.tenant))
        return dict(run.plan) if run else {}

    return await call.node.database.read(read)
