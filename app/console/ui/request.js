// A request that waits for an answer, in the inbox and on its run's page.

import { path, post } from "../core/api.js";
import { pretty, relative } from "../core/format.js";
import { useAction } from "../core/hooks.js";
import { can } from "../core/identity.js";
import { object } from "../core/parse.js";
import { html } from "../core/view.js";
import { useState } from "../vendor/preact.js";
import { Json } from "./code.js";
import { Button } from "./controls.js";
import { Check, Field, Form } from "./fields.js";
import { Icon } from "./icon.js";
import { Questions } from "./questions.js";
import { Failure } from "./states.js";
import { reason, ToolInput, toolIcon } from "./tool.js";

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
  if (request.kind === "hook") return { title: `${request.input.hook_event_name} hook`, Body: ForProgram };
  if (request.kind === "tool") return { title: `${request.server}: ${request.name}`, Body: ForProgram };
  if (request.tool_name === "AskUserQuestion") return { title: "The agent has a question", Body: Questions };
  const title = request.tool_name === "ExitPlanMode" ? "Approve this plan?" : `Allow ${request.tool_name}?`;
  return { title, Body: Permission };
}

function Permission({ request, answer }) {
  const [step, setStep] = useState("choose");
  const back = html`<${Button} onClick=${() => setStep("choose")}>Back<//>`;
  if (step === "edit") return html`<${Editing} request=${request} answer=${answer} back=${back} />`;
  const offers = request.permission_suggestions ?? [];
  const always = () => answer({ behavior: "allow", updated_permissions: offers });
  const choices = html`<div class="actions">
    <${Button} kind="primary" icon="Check" onClick=${() => answer({ behavior: "allow" })}>Allow<//>
    <${Button} onClick=${() => setStep("edit")}>Edit<//>
    <${Button} icon="Ban" onClick=${() => setStep("deny")}>Deny<//>
    ${offers.length > 0 && html`<${Button} kind="wrapping" onClick=${always}>For this whole run, ${offers.map(offered).join(" and ")}<//>`}
  </div>`;
  return html`<${ToolInput} name=${request.tool_name} input=${request.input} whole />
    <p class="hint">${request.reason.step === "default" ? "No rule allows this." : `Asked by ${reason(request.reason)}`}</p>
    ${step === "deny" ? html`<${Denying} answer=${answer} back=${back} />` : choices}`;
}

function offered({ mode, rules }) {
  if (mode) return `switch to ${mode}`;
  return `allow ${rules.map(({ toolName, ruleContent }) => (ruleContent ? `${toolName}(${ruleContent})` : toolName)).join(", ")}`;
}

function Editing({ request, answer, back }) {
  const isCommand = request.tool_name === "Bash";
  const [text, setText] = useState(isCommand ? request.input.command : pretty(request.input));
  const edited = () => ({
    behavior: "allow",
    updated_input: isCommand ? { ...request.input, command: text } : object(text, "Input"),
  });
  return html`<${Form} onSubmit=${() => answer(edited)}>
    <${Field} label=${isCommand ? "Command" : "Input"} rows="3" mono required focused value=${text} onChange=${setText} />
    <div class="actions"><${Button} kind="primary" type="submit">Allow as edited<//>${back}</div>
  <//>`;
}

function Denying({ answer, back }) {
  const [message, setMessage] = useState("");
  const [interrupt, setInterrupt] = useState(false);
  return html`<${Form} onSubmit=${() => answer({ behavior: "deny", message, interrupt })}>
    <${Field} label="What to tell the agent" placeholder="Optional" focused value=${message} onChange=${setMessage} />
    <${Check} label="Stop the run too" value=${interrupt} onChange=${setInterrupt} />
    <div class="actions"><${Button} kind="danger" type="submit">Deny the call<//>${back}</div>
  <//>`;
}

/** Hooks and custom tools are the caller's program's to answer, but a person can stand in for one that is gone. */
function ForProgram({ request, answer }) {
  const [text, setText] = useState(request.kind === "hook" ? "{}" : '{"content": [{"type": "text", "text": ""}]}');
  return html`<${Json} value=${request.input} />
    <details>
      <summary class="hint">The program that started the run should answer this. Answer in its place</summary>
      <${Form} onSubmit=${() => answer(() => object(text, "Answer"))}>
        <${Field} label="Answer" rows="2" mono value=${text} onChange=${setText} />
        <div class="actions"><${Button} type="submit">Send the answer<//></div>
      <//>
    </details>`;
}
