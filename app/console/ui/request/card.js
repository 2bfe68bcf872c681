// A request that waits for an answer, in the inbox and on its run's page.

import { path, post } from "../../core/api.js";
import { relative } from "../../core/format.js";
import { useAction } from "../../core/hooks.js";
import { can } from "../../core/identity.js";
import { html } from "../../core/view.js";
import { Icon } from "../icon.js";
import { Failure } from "../states.js";
import { toolIcon } from "../tool.js";
import { Permission, Plan } from "./permission.js";
import { Questions } from "./questions.js";
import { HookAnswer, ToolAnswer } from "./stand-in.js";

export function RequestCard({ request, context, onAnswered }) {
  const answer = useAction(async (body) => {
    await post(path`/runs/${request.run_id}/requests/${request.id}`, typeof body === "function" ? body() : body);
    onAnswered?.();
  });
  const { title, Body } = describe(request);
  // The first click of two may answer a card, and the next card then moves up under the pointer.
  function dropRepeat(event) {
    if (event.detail < 2 || !event.target.closest("button")) return;
    event.preventDefault();
    event.stopPropagation();
  }
  return html`<article class="request" aria-label=${title} tabindex="-1" onClickCapture=${dropRepeat}>
    <header>
      <${Icon} name=${toolIcon(request.tool_name)} /><h2>${title}</h2>
      <span class="muted">expires ${relative(request.expires_at)}</span>
    </header>
    ${context}
    <fieldset disabled=${answer.busy || !can("run")}><${Body} request=${request} answer=${answer.run} /></fieldset>
    ${!can("run") && html`<p class="hint">Answering needs a key with the scope “run”.</p>`}
    <${Failure} error=${answer.error} />
  </article>`;
}

function describe(request) {
  if (request.kind === "hook") return { title: `${request.input.hook_event_name} hook`, Body: HookAnswer };
  if (request.kind === "tool") return { title: `${request.server}: ${request.name}`, Body: ToolAnswer };
  if (request.tool_name === "AskUserQuestion") return { title: "The agent has a question", Body: Questions };
  if (request.tool_name === "ExitPlanMode") return { title: "Approve this plan?", Body: Plan };
  return { title: `Allow ${request.tool_name}?`, Body: Permission };
}
