// AskUserQuestion: it is answered by allowing the call with `answers` added to its input.

import { html } from "../../core/view.js";
import { useId, useState } from "../../vendor/preact.js";
import { Button } from "../controls.js";
import { Check, Form, Input } from "../fields.js";

export function Questions({ request, answer }) {
  const { questions } = request.input;
  const [replies, setReplies] = useState(questions.map(() => ({ chosen: [], own: "" })));
  const texts = replies.map(({ chosen, own }) => [...chosen, own.trim()].filter(Boolean).join(", "));
  const answers = Object.fromEntries(questions.map(({ question }, index) => [question, texts[index]]));
  return html`<${Form} onSubmit=${() => answer({ behavior: "allow", updated_input: { ...request.input, answers } })}>
    ${questions.map(
      (question, index) =>
        html`<${Question} ...${question} reply=${replies[index]} onChange=${(reply) => setReplies(replies.with(index, reply))} />`,
    )}
    <div class="actions">
      <${Button} kind="primary" type="submit" disabled=${!texts.every(Boolean)}>Answer<//>
      <${Button} onClick=${() => answer({ behavior: "deny", message: "The user chose not to answer." })}>Decline<//>
    </div>
  <//>`;
}

function Question({ question, options, multiSelect, reply, onChange }) {
  const name = useId();
  function choose(label, on) {
    const others = reply.chosen.filter((chosen) => chosen !== label);
    onChange(multiSelect ? { ...reply, chosen: on ? [...others, label] : others } : { chosen: [label], own: "" });
  }
  const write = (own) => onChange({ chosen: multiSelect ? reply.chosen : [], own });
  return html`<fieldset class="question">
    <legend>${question}</legend>
    ${options.map(
      ({ label, description }) => html`<${Check} type=${multiSelect ? "checkbox" : "radio"} name=${name} label=${label}
        hint=${description} value=${reply.chosen.includes(label)} onChange=${(on) => choose(label, on)} />`,
    )}
    <${Input} aria-label="In your own words" placeholder="In your own words" required=${!reply.chosen.length}
      value=${reply.own} onChange=${write} />
  </fieldset>`;
}
