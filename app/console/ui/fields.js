// Forms and their fields. A field's `onChange` gets its value, not the event.

import { classes, html } from "../core/view.js";
import { useId, useLayoutEffect, useRef } from "../vendor/preact.js";

/** Ctrl+Enter submits it from a text area too. */
export function Form({ onSubmit, children, ...rest }) {
  function submit(event) {
    event.preventDefault();
    event.stopPropagation();
    onSubmit();
  }
  function submitByKey(event) {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    event.currentTarget.requestSubmit();
  }
  return html`<form class="form" onSubmit=${submit} onKeyDown=${submitByKey} ...${rest}>${children}</form>`;
}

/** A list where it has `choices`, a text area where it has `rows`, else one line. */
export function Input({ choices, rows, mono, focused, onChange, ...rest }) {
  const ref = useRef();
  useLayoutEffect(() => {
    if (focused) ref.current.focus();
  }, []);
  const shared = {
    ref,
    class: classes("input", mono && "mono"),
    onInput: (event) => onChange(event.target.value),
    ...rest,
  };
  if (choices) {
    const pairs = Array.isArray(choices) ? choices.map((name) => [name, name]) : Object.entries(choices);
    return html`<select ...${shared}>
      ${rest.placeholder && html`<option value="">${rest.placeholder}</option>`}
      ${pairs.map(([value, label]) => html`<option value=${value}>${label}</option>`)}
    </select>`;
  }
  if (rows) return html`<textarea rows=${rows} spellcheck=${!mono} ...${shared} />`;
  return html`<input autocomplete="off" autocapitalize="off" spellcheck=${false} ...${shared} />`;
}

/** `remarks` are what the service says about this field: `{tone, message}`. */
export function Field({ label, hint, remarks = [], ...rest }) {
  const id = useId();
  const invalid = remarks.some((remark) => remark.tone === "bad");
  return html`<div class="field">
    <label for=${id}>${label}</label>
    <${Input} id=${id} aria-describedby="${id}-notes" aria-invalid=${invalid} ...${rest} />
    <div id="${id}-notes" aria-live="polite">
      ${hint && html`<p class="hint">${hint}</p>`}
      ${remarks.map(({ tone, message }) => html`<p class=${classes("remark", tone)}>${message}</p>`)}
    </div>
  </div>`;
}

export function Check({ label, hint, value, onChange, type = "checkbox", ...rest }) {
  return html`<label class="check">
    <input type=${type} checked=${value} onChange=${(event) => onChange(event.target.checked)} ...${rest} />
    <span>${label}${hint && html`<span class="hint">${hint}</span>`}</span>
  </label>`;
}
