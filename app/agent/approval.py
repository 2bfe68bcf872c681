"""Takes a checked tool call to a yes or a no: hooks, then rules and mode, then whoever can be asked."""

import asyncio
from dataclasses import dataclass, replace

import msgspec

from app.agent.hooks import HookError, Hooks, answer_of
from app.agent.prompts import AUTO_MODE
from app.agent.seat import Seat
from app.agent.tools.base import Tool, ToolContext
from app.agent.tools.bash import shell_cwd
from app.permissions import Decision, ToolCall, decide, path_denial, scope_denial, suggestions, with_rules
from app.protocol.answers import PERMISSION_ANSWER, Allow, Deny
from app.protocol.base import Json, text_of
from app.protocol.frames import AskAside, AskCaller, Ending, Failure, FailureError
from app.protocol.masks import unmasked

NOTIFY_AFTER_S = 6
"""An approval that takes longer than this is waiting for a person, so Notification hooks are told."""


class Deferred(Exception):
    """A hook put the call off until the session is resumed."""


@dataclass(frozen=True)
class Ruling:
    decision: Decision
    input: Json

    @property
    def allowed(self) -> bool:
        return self.decision.behavior == "allow"


class Approval:
    """One call's. Where a rewrite leaves the input invalid, `rule` raises ToolError."""

    def __init__(self, seat: Seat, hooks: Hooks, tool: Tool, context: ToolContext, checked: Json) -> None:
        self._seat, self._hooks, self._tool, self._context, self._input = seat, hooks, tool, context, checked
        self._id = context.call_id

    async def rule(self) -> Ruling:
        seat, step = self._seat, f"asking:{self._id}"
        decision = path_denial(self._call(), seat.run.policy) or await self._by_hooks_and_rules()
        if seat.did(step):
            # The question was put before a wake-up. Its answer counts, whatever the mode or the rules now say.
            decision = msgspec.convert(seat.position.steps[step], Decision)
        if decision.behavior == "judge":
            decision = await self._judge(decision)
        if decision.behavior == "ask":
            if not seat.did(step):
                seat.mark(step, msgspec.to_builtins(decision))
            decision = await self._ask(decision)
        return Ruling(decision, self._input)

    async def _by_hooks_and_rules(self) -> Decision:
        seat, hooked = self._seat, self._hooks.matching("PreToolUse", self._tool.name)
        if hooked:
            self._foresee()
        opinion = await self._hooks_opinion() if hooked else None
        call = self._call()
        decision = next(filter(None, (scope_denial(call, scopes) for scopes in seat.scopes)), None)
        decision = decision or decide(call, seat.run.policy, seat.mode, opinion)
        if not hooked and decision.behavior != "allow":
            self._foresee()
        return decision

    def _foresee(self) -> None:
        self._tool.foresee(unmasked(self._tool.name, self._input, self._context.env), self._context)

    def _call(self) -> ToolCall:
        folder = shell_cwd(self._context) if self._tool.name == "Bash" else None
        return ToolCall(self._tool.name, self._input, folder, self._tool.aliases)

    def _fields(self) -> Json:
        return {"tool_name": self._tool.name, "tool_input": self._input, "tool_use_id": self._id}

    def _rewrite(self, given: Json | None) -> None:
        if given is not None and given is not self._input:
            self._input = self._tool.check(given, self._context)

    async def _hooks_opinion(self) -> Decision | None:
        verdict = await self._hooks.fire("PreToolUse", self._id, self._fields(), self._tool.name)
        if verdict.blocked:
            return Decision("deny", "hook", verdict.by, verdict.reason or "A hook denied this call.")
        if verdict.permission == "defer":
            if self._seat.parent:
                return Decision(
                    "deny", "hook", verdict.by, "A hook deferred this call, which a subagent cannot wait for."
                )
            raise Deferred
        self._rewrite(verdict.fields["tool_input"])
        if verdict.permission is None:
            return None
        return Decision("allow" if verdict.permission == "allow" else "ask", "hook", verdict.by, verdict.reason)

    async def _judge(self, asking: Decision) -> Decision:
        """Auto mode. Anything but a clear verdict from the small model leaves the call to be asked about."""
        seat, step = self._seat, f"judged:{self._id}"
        if not seat.did(step):
            case = {"tool_name": self._tool.name, "tool_input": self._input}
            try:
                blocks = await seat.host.call_out(AskAside("auto_mode", AUTO_MODE, msgspec.json.encode(case).decode()))
            except FailureError:
                blocks = []
            seat.mark(step, text_of(blocks).strip())
        verdict, _, reason = (part.strip() for part in seat.position.steps[step].partition("\n"))
        if verdict == "ALLOW":
            return Decision("allow", "auto_mode", reason)
        if verdict == "DENY":
            return Decision("deny", "auto_mode", reason, f"Auto mode denied this call. {reason}")
        return replace(asking, behavior="ask")

    async def _ask(self, asking: Decision) -> Decision:
        offers = suggestions(self._call(), asking)
        fields = self._fields() | {"permission_suggestions": offers}
        verdict = await self._hooks.fire("PermissionRequest", self._id, fields, self._tool.name)
        if verdict.blocked:
            denial = verdict.approval if isinstance(verdict.approval, Deny) else Deny(behavior="deny")
            return self._obey(denial.model_copy(update={"message": verdict.reason}), "hook", verdict.by)
        if verdict.approval:
            return self._obey(verdict.approval, "hook", verdict.by)
        handler = self._seat.run.options.can_use_tool
        if handler is None:
            message = f"{asking.message} This run has nobody to ask, so the call was denied.".strip()
            return Decision("deny", asking.step, asking.detail, message)
        request = {
            "tool_name": self._tool.name,
            "input": self._input,
            "tool_use_id": self._id,
            "permission_suggestions": offers,
            "reason": {"step": asking.step, "detail": asking.detail},
            "agent_id": self._seat.id or None,
        }
        notifying = asyncio.create_task(self._notify()) if self._hooks.matching("Notification") else None
        try:
            call = AskCaller(f"permission:{self._id}", "can_use_tool", "permission", request)
            closed = await self._seat.host.ask_caller(call, client=handler.type == "client")
            answer = PERMISSION_ANSWER.validate_python(answer_of(closed))
        except HookError as error:
            return Decision("deny", "callback", closed.reason, f"The call was denied, as its approval failed: {error}")
        finally:
            if notifying:
                notifying.cancel()
        return self._obey(answer, "callback", closed.answered_by or "")

    async def _notify(self) -> None:
        await asyncio.sleep(NOTIFY_AFTER_S)
        fields = {
            "message": f"Permission is needed to use {self._tool.name}.",
            "notification_type": "permission_prompt",
        }
        await self._hooks.fire("Notification", self._id, fields, "permission_prompt")

    def _obey(self, answer: Allow | Deny, step: str, approver: str) -> Decision:
        seat = self._seat
        if isinstance(answer, Deny):
            message = answer.message.strip() or "The user denied this call."
            if answer.interrupt:
                seat.halt(Ending(Failure("interrupted", message)))
            return Decision("deny", step, approver, message)
        self._rewrite(answer.updated_input)
        # The caller may overrule its own deny rules with another input, but not those that were set for it.
        if answer.updated_input is not None and (rules := seat.run.job.bounds.deny):
            checked = decide(self._call(), with_rules(seat.run.policy, allow=[], deny=rules), "bypassPermissions")
            if checked.step == "deny_rule":
                return replace(checked, behavior="deny")
        if answer.updated_permissions:
            seat.run.update_permissions(answer.updated_permissions)
        return Decision("allow", step, approver)
