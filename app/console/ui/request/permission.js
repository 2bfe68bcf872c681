// Allowing, editing or denying a call, and approving a plan.

import { pretty, words } from "../../core/format.js";
import { useForm } from "../../core/hooks.js";
import { object } from "../../core/parse.js";
import { html } from "../../core/view.js";
import { useState } from "../../vendor/preact.js";
import { revealed } from "../code.js";
import { Button } from "../controls.js";
import { Check, Field, Form } from "../fields.js";
import { reason, ToolInput, textFields } from "../tool.js";

export function Permission({ request, answer }) {
  const [step, setStep] = useState("choose");
  const back = html`<${Button} onClick=${() => setStep("choose")}>Back<//>`;
  if (step === "edit") return html`<${Editing} request=${request} answer=${answer} back=${back} />`;
  const offers = request.permission_suggestions ?? [];
  const always = () => answer({ behavior: "allow", updated_permissions: offers });
  const offer = revealed(`For this whole run, ${offers.map(offered).join(" and ")}`);
  const choices = html`<div class="actions">
    <${Button} kind="primary" icon="Check" onClick=${() => answer({ behavior: "allow" })}>Allow<//>
    <${Button} onClick=${() => setStep("edit")}>Edit<//>
    <${Button} icon="Ban" onClick=${() => setStep("deny")}>Deny<//>
    ${offers.length > 0 && html`<${Button} kind="wrapping" onClick=${always}><span>${offer}</span><//>`}
  </div>`;
  return html`<${ToolInput} name=${request.tool_name} input=${request.input} whole />
    <p class="hint">${request.reason.step === "default" ? "No rule allows this." : `Asked by ${reason(request.reason)}`}</p>
    ${step === "deny" ? html`<${Denying} verb="Deny the call" answer=${answer} back=${back} />` : choices}`;
}

/** The model carries out the plan that it wrote, so changes are asked for, not made here. */
export function Plan({ request, answer }) {
  const [objecting, setObjecting] = useState(false);
  const back = html`<${Button} onClick=${() => setObjecting(false)}>Back<//>`;
  const choices = html`<div class="actions">
    <${Button} kind="primary" icon="Check" onClick=${() => answer({ behavior: "allow" })}>Approve<//>
    <${Button} onClick=${() => setObjecting(true)}>Ask for changes<//>
  </div>`;
  return html`${request.input.plan ? html`<${ToolInput} name=${request.tool_name} input=${request.input} whole />` : html`<p>The plan is in the conversation.</p>`}
    ${objecting ? html`<${Denying} verb="Send the plan back" answer=${answer} back=${back} />` : choices}`;
}

function offered({ mode, rules }) {
  if (mode) return `switch to ${mode}`;
  return `allow ${rules.map(({ toolName, ruleContent }) => (ruleContent ? `${toolName}(${ruleContent})` : toolName)).join(", ")}`;
}

function Editing({ request: { tool_name: tool, input }, answer, back }) {
  const fields = textFields(tool, input);
  // A text area would turn CRLF into LF, which JSON spells out.
  const asText = fields?.every((field) => !input[field].includes("\r"));
  const [values, bind] = useForm(asText ? input : { input: pretty(input) });
  const shown = asText ? fields : ["input"];
  const edited = () => ({ behavior: "allow", updated_input: asText ? values : object(values.input, "Input") });
  const field = (
    name,
  ) => html`<${Field} label=${words(name).replace(/^./, (first) => first.toUpperCase())} rows="1" mono
    focused=${name === shown.at(-1)} ...${bind(name)} />`;
  return html`<${Form} onSubmit=${() => answer(edited)}>
    ${shown.map(field)}
    <div class="actions"><${Button} kind="primary" type="submit">Allow as edited<//>${back}</div>
  <//>`;
}

function Denying({ verb, answer, back }) {
  const [message, setMessage] = useState("");
  const [interrupt, setInterrupt] = useState(false);
  return html`<${Form} onSubmit=${() => answer({ behavior: "deny", message, interrupt })}>
    <${Field} label="What to tell the agent" placeholder="Optional" focused value=${message} onChange=${setMessage} />
    <${Check} label="Stop the run too" value=${interrupt} onChange=${setInterrupt} />
    <div class="actions"><${Button} kind="danger" type="submit">${verb}<//>${back}</div>
  <//>`;
}
