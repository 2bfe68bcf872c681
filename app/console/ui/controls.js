// Buttons, badges and the frame of a page.

import { download } from "../core/api.js";
import { moment, NONE, relative, words } from "../core/format.js";
import { useAction } from "../core/hooks.js";
import { classes, html } from "../core/view.js";
import { useEffect, useState } from "../vendor/preact.js";
import { Dialog } from "./dialog.js";
import { Icon } from "./icon.js";
import { Failure } from "./states.js";

const TONES = {
  good: ["succeeded", "allow", "alive", "active"],
  bad: ["failed", "deny", "denied", "invalid", "silent"],
  warn: ["waiting", "unknown", "interrupted", "draining"],
  busy: ["running"],
};

export function Page({ title, about, actions, children }) {
  useEffect(() => {
    document.title = `${title} · Runyard`;
  }, [title]);
  return html`<header class="page-head">
      <div><h1>${title}</h1>${about && html`<div class="about">${about}</div>`}</div>
      <div class="actions">${actions}</div>
    </header>
    ${children}`;
}

export function Card({ title, actions, children }) {
  return html`<section class="card">
    <header><h2>${title}</h2>${actions}</header>
    <div class="card-body">${children}</div>
  </section>`;
}

export function Button({ kind, icon, label, children, ...rest }) {
  return html`<button type="button" class=${classes("button", kind)} title=${label} aria-label=${label} ...${rest}>
    ${icon && html`<${Icon} name=${icon} />`}${children}
  </button>`;
}

/** A button that calls the service, and shows the refusal if there is one. */
export function ActionButton({ act, ...rest }) {
  const action = useAction(act);
  return html`<${Button} disabled=${action.busy} onClick=${() => action.run()} ...${rest} />
    ${action.error && html`<${Dialog} title="That did not work" onClose=${action.clear}><${Failure} error=${action.error} /><//>`}`;
}

/** A button that opens the dialog which `dialog(close)` draws. */
export function DialogButton({ dialog, ...rest }) {
  const [open, setOpen] = useState(false);
  return html`<${Button} onClick=${() => setOpen(true)} ...${rest} />${open && dialog(() => setOpen(false))}`;
}

export function DownloadButton({ url, name, accept, ...rest }) {
  return html`<${ActionButton} icon="Download" act=${() => download(url, name, accept)} ...${rest} />`;
}

export function CopyButton({ text }) {
  const [copied, setCopied] = useState(false);
  async function copy() {
    await navigator.clipboard.writeText(text);
    setCopied(true);
    setTimeout(() => setCopied(false), 1500);
  }
  // Browsers offer the clipboard only over HTTPS and on loopback.
  return (
    navigator.clipboard &&
    html`<${ActionButton} kind="quiet" icon=${copied ? "Check" : "Copy"} label="Copy" act=${copy} />`
  );
}

export function Status({ value }) {
  if (!value) return NONE;
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(value));
  return html`<span class=${classes("status", tone)}>${words(value)}</span>`;
}

export const Tags = ({ values }) =>
  values.length
    ? html`<span class="tags">${values.map((value) => html`<span class="tag">${value}</span>`)}</span>`
    : NONE;

export const When = ({ time }) =>
  time ? html`<time datetime=${time} title=${moment(time)}>${relative(time)}</time>` : NONE;

/** One of `choices`, an object of values and their labels. */
export function Tabs({ choices, value, onChange, label, kind = "tabs" }) {
  return html`<div class=${kind} role="group" aria-label=${label}>
    ${Object.entries(choices).map(
      ([name, text]) =>
        html`<button type="button" aria-pressed=${name === value} onClick=${() => onChange(name)}>${text}</button>`,
    )}
  </div>`;
}

/** Labels and their values. Those with no value are left out. */
export function Facts({ facts }) {
  const given = facts.filter(([, value]) => value !== undefined && value !== null && value !== false);
  return html`<dl class="facts">${given.map(([label, value]) => html`<dt>${label}</dt><dd>${value}</dd>`)}</dl>`;
}
