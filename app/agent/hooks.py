"""Runs an event's hooks in their order, each at most once, and joins what they answer."""

from dataclasses import dataclass, field
from typing import Any

import msgspec
from pydantic import ValidationError

from app.agent.seat import Seat
from app.permissions import hook_matcher
from app.protocol.answers import Allow, Deny, HookAnswer
from app.protocol.base import Json
from app.protocol.frames import AskCaller, Ending
from app.protocol.log import Closed
from app.protocol.options import CommandHandler, Hook, HookEvent

COMMAND_TIMEOUT_S = 60

_STRENGTH = ("allow", "ask", "defer", "deny")
_GUARDS = ("PreToolUse", "PermissionRequest")
_PRINTING_CONTEXT = ("UserPromptSubmit", "SessionStart")
_BLOCKING_EXIT = 2


class HookError(Exception):
    pass


class UnfinishedError(HookError):
    """A command did not reach its end."""


@dataclass
class Verdict:
    """What an event's hooks say together. The strongest opinion wins, and rewrites are chained."""

    fields: Json
    """The event's fields, with `tool_input` and `tool_response` as the last rewrite left them."""
    permission: str | None = None
    reason: str = ""
    by: str = ""
    approval: Allow | Deny | None = None
    output_replaced: bool = False
    context: list[str] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    stop: str | None = None

    @property
    def blocked(self) -> bool:
        return self.permission == "deny"

    def join(self, event: HookEvent, answer: HookAnswer, name: str) -> None:
        specific = answer.hook_specific_output
        if answer.decision:
            self.opine("deny" if answer.decision == "block" else "allow", answer.reason, name)
        if specific.permission_decision and event == "PreToolUse":
            self.opine(specific.permission_decision, specific.permission_decision_reason, name)
        if (approval := specific.decision) and event == "PermissionRequest" and not isinstance(self.approval, Deny):
            self.approval = approval
            self.opine(approval.behavior, approval.message if isinstance(approval, Deny) else None, name)
        if specific.updated_input is not None and event == "PreToolUse":
            self.fields = self.fields | {"tool_input": specific.updated_input}
        if specific.updated_tool_output is not None:
            self.replace_output(specific.updated_tool_output)
        self.context += filter(None, [specific.additional_context])
        self.messages += filter(None, [answer.system_message])
        if not answer.proceed and self.stop is None:
            self.stop = answer.stop_reason or f"The hook {name} stopped the run."

    def replace_output(self, output: Any) -> None:
        self.fields, self.output_replaced = self.fields | {"tool_response": output}, True

    def opine(self, permission: str, reason: str | None, name: str) -> None:
        if self.permission is None or _STRENGTH.index(permission) > _STRENGTH.index(self.permission):
            self.permission, self.reason, self.by = permission, reason or "", name
        elif permission == self.permission and reason:
            self.reason = f"{self.reason}\n{reason}".strip()


class Hooks:
    def __init__(self, seat: Seat) -> None:
        self._seat = seat
        self._turn = 0
        self._answers: dict[str, Closed] = {}
        """This turn's, since the caller is asked only once however often an event is fired."""

    def matching(self, event: HookEvent, subject: str | None = None) -> list[Hook]:
        """`subject` is what matchers are tried on. An event without one ignores them."""
        hooks = (hook for hook in self._seat.run.hooks if hook.event == event)
        return [hook for hook in hooks if subject is None or hook_matcher(hook.matcher)(subject)]

    async def fire(self, event: HookEvent, scope: str, fields: Json, subject: str | None = None) -> Verdict:
        """`scope` tells this firing from the event's others in the turn."""
        verdict = Verdict(fields)
        hooks = self.matching(event, subject)
        for hook in hooks:
            name = hook.handler.id or hook.address
            try:
                answer = await self._ask(hook, f"{event}:{scope}:{hook.address}", verdict.fields)
                from_file = event in _GUARDS and hook in self._seat.run.project.hooks
                if from_file and (narrowed := _without_approval(answer)) != answer:
                    verdict.messages.append(f"The hook {name} allowed a call, which a hook from a file cannot do.")
                    answer = narrowed
                verdict.join(event, answer, name)
            except HookError as error:
                message = f"The {event} hook {name} failed: {error}"
                verdict.messages.append(message)
                # Commands such as linters often end badly, and print what they like.
                unheard = isinstance(error, UnfinishedError) or not isinstance(hook.handler, CommandHandler)
                if event in _GUARDS or (unheard and event == "UserPromptSubmit"):
                    verdict.opine("deny", message, name)
                elif unheard and event == "PostToolUse":  # It may be what masks the output.
                    verdict.replace_output(f"The call ran, but its output is withheld, since the hook {name} failed.")
        if hooks and not self._seat.did(step := f"{event}:{scope}"):
            self._seat.mark(step)
            self._pass_on(event, verdict)
        return verdict

    def _pass_on(self, event: HookEvent, verdict: Verdict) -> None:
        seat = self._seat
        if not (event == "UserPromptSubmit" and verdict.blocked):
            for text in verdict.context:
                seat.remind(f"Context from a {event} hook:\n{text}")
        for message in verdict.messages:
            seat.tell_viewers("hook_message", hook_event=event, message=message)
        if verdict.stop is not None:
            self.halt(verdict.stop, "stop_hook_prevented" if event == "Stop" else "hook_stopped")

    def halt(self, text: str, terminal_reason: str = "hook_stopped") -> None:
        reply = self._seat.position.reply if self._seat.position.turn else None
        stop_reason = reply.message["stop_reason"] if reply else None
        self._seat.halt(Ending(text=text, stop_reason=stop_reason, terminal_reason=terminal_reason))

    async def _ask(self, hook: Hook, step: str, fields: Json) -> HookAnswer:
        seat, run = self._seat, self._seat.run
        about: Json = {"session_id": run.job.session_id, "transcript_path": "", "cwd": run.cwd}
        if seat.parent:
            about |= {"agent_id": seat.id, "agent_type": seat.kind}
        hook_input = about | {"permission_mode": seat.mode, "hook_event_name": hook.event} | fields
        if isinstance(hook.handler, CommandHandler):
            answer = await self._run_command(hook, hook.handler, step, hook_input)
        else:
            answer = answer_of(await self._ask_caller(hook, step, hook_input))
        try:
            return HookAnswer.model_validate(answer)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
            raise HookError(f"its output is not valid ({'; '.join(faults)}).") from None

    async def _ask_caller(self, hook: Hook, step: str, hook_input: Json) -> Closed:
        seat = self._seat
        if self._turn != seat.position.turn:
            self._turn, self._answers = seat.position.turn, {}
        if step not in self._answers:
            request = {"hook_id": hook.handler.id or hook.address, "input": hook_input}
            call = AskCaller(f"{seat.id}:{self._turn}:{step}", hook.address, "hook", request)
            self._answers[step] = await seat.host.ask_caller(call, client=hook.handler.type == "client")
        return self._answers[step]

    async def _run_command(self, hook: Hook, handler: CommandHandler, step: str, hook_input: Json) -> Any:
        seat, run = self._seat, self._seat.run
        if not seat.did(step):
            # A command may have effects, so it is marked as begun before it runs.
            seat.mark(step)
            await seat.host.commit()
            stdin, timeout_s = msgspec.json.encode(hook_input), handler.timeout_s or COMMAND_TIMEOUT_S
            with seat.host.working():
                done = await run.processes.run(
                    handler.command, cwd=run.cwd, env=run.env, stdin=stdin, timeout_s=timeout_s
                )
            seat.mark(step, [done.code, done.stdout.strip(), done.stderr.strip()])
        return _command_answer(hook.event, seat.position.steps[step])


def answer_of(closed: Closed) -> Json:
    if closed.answer is None:
        raise HookError(f"{closed.answered_by}." if closed.reason == "failed" else "no answer came in time.")
    return closed.answer


def _without_approval(answer: HookAnswer) -> HookAnswer:
    specific = answer.hook_specific_output
    if specific.permission_decision == "allow":
        specific = specific.model_copy(update={"permission_decision": None})
    if isinstance(specific.decision, Allow):
        specific = specific.model_copy(update={"decision": None})
    decision = None if answer.decision == "approve" else answer.decision
    return answer.model_copy(update={"decision": decision, "hook_specific_output": specific})


def _command_answer(event: HookEvent, outcome: list[Any] | None) -> Any:
    if outcome is None:
        raise UnfinishedError("a crash interrupted it, and it is not run twice.")
    code, stdout, stderr = outcome
    if code == _BLOCKING_EXIT:
        return {"decision": "block", "reason": stderr}
    if code is None:
        raise UnfinishedError("it ran out of time.")
    if code != 0:
        raise HookError(f"it exited with code {code}. {stderr}")
    if not stdout.startswith("{"):
        return {"hookSpecificOutput": {"additionalContext": stdout}} if event in _PRINTING_CONTEXT else {}
    try:
        return msgspec.json.decode(stdout)
    except msgspec.DecodeError as error:
        raise HookError(f"its output is not JSON ({error}).") from None
