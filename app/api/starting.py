"""The one way from a call to an accepted run, whichever dialect the call came in."""

import hashlib
import json
import re
from uuid import UUID

from app.api import browsers
from app.api.auth import forbidden
from app.api.routing import Call
from app.api.tokens import Token
from app.protocol.options import Options
from app.protocol.runs import RunRequest
from app.runner.accepting import intake
from app.runner.accepting.intake import Accepted, Idempotency

_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
_OPEN_TO_TOKENS = {"prompt", "options", "if_busy", "workspace", "profile"}


async def start_run(call: Call, request: RunRequest, idempotency: Idempotency | None = None) -> Accepted:
    """With a token, the run joins the token's session, and lies on the token's profile if it has one."""
    if token := call.caller.token:
        request = await _as_granted(call, token, request)
        if idempotency:
            # A browser must neither take up nor learn of a key outside its session.
            idempotency = Idempotency(f"token:{token.session_id}:{idempotency.key}", idempotency.body_digest)
    elif "run" not in call.caller.scopes:
        raise forbidden("This key lacks the scope `run`.")
    traceparent = call.headers.get("traceparent", "").strip()
    valid = traceparent if _TRACEPARENT.fullmatch(traceparent) else None
    return await intake.accept(call.node, call.tenant, request, idempotency, valid)


def idempotency_of(key: str | None, body: object) -> Idempotency | None:
    if not key:
        return None
    return Idempotency(key, hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest())


async def _as_granted(call: Call, token: Token, request: RunRequest) -> RunRequest:
    caller, options, workspace = call.caller, request.options, request.workspace
    caller.require_grant("prompt")
    if options.resume:
        caller.require_session(str(options.resume))
    refused = [name for name in request.model_fields_set - _OPEN_TO_TOKENS if getattr(request, name)]
    refused += [f"options.{name}" for name in options.model_fields_set - {"resume"}]
    refused += [f"workspace.{name}" for name in workspace.model_fields_set - {"files"}]
    if request.profile not in (None, token.profile):
        refused.append("profile")
    if refused:
        raise forbidden(
            f"A token cannot set {', '.join(sorted(refused))}. Its runs take their options from the server."
        )
    if request.if_busy == "interrupt":
        caller.require_grant("cancel")
    plan = await browsers.latest_plan(call)
    if workspace.files:
        await browsers.require_plain_files(call, workspace.files)
    fixed = {"options": Options(resume=UUID(token.session_id)), "profile": token.profile}
    return request.model_copy(update=fixed | {"timeout_s": plan.get("timeout_s")})
