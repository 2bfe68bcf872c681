// Hooks and custom tools are the caller's program's to answer, but a person can stand in for one that is gone.

import { useForm } from "../../core/hooks.js";
import { object } from "../../core/parse.js";
import { html } from "../../core/view.js";
import { Json } from "../code.js";
import { Button } from "../controls.js";
import { Check, Field, Form } from "../fields.js";

export function HookAnswer({ request, answer }) {
  const [form, bind] = useForm({ text: "{}" });
  return html`<${StandIn} request=${request} onSubmit=${() => answer(() => object(form.text, "Answer"))}>
    <${Field} label="Answer, as JSON" rows="2" mono ...${bind("text")}
      hint='{} has no opinion. {"decision": "block", "reason": "…"} blocks.' />
  <//>`;
}

export function ToolAnswer({ request, answer }) {
  const [form, bind] = useForm({ text: "", failed: false });
  const send = () => answer({ content: [{ type: "text", text: form.text }], is_error: form.failed });
  return html`<${StandIn} request=${request} onSubmit=${send}>
    <${Field} label="The tool's result" rows="2" required ...${bind("text")} />
    <${Check} label="It is an error" ...${bind("failed")} />
  <//>`;
}

function StandIn({ request, onSubmit, children }) {
  return html`<${Json} value=${request.input} />
    <details>
      <summary class="hint">The program that started the run should answer this. Answer in its place</summary>
      <${Form} onSubmit=${onSubmit}>
        ${children}
        <div class="actions"><${Button} kind="primary" type="submit">Send the answer<//></div>
      <//>
    </details>`;
}
