// Text that must be shown exactly: commands, output, JSON and prompts.

import { plural, pretty } from "../core/format.js";
import { classes, html } from "../core/view.js";
import { useState } from "../vendor/preact.js";
import { Button, CopyButton } from "./controls.js";

const CLIP_CHARS = 50_000;
const UNSEEN = /((?![\t\n]|\r\n|\r$)[\p{Cc}\p{Bidi_Control}\u200b\u2060\ufeff\u{e0000}-\u{e007f}])/u;

/** Names the characters that hide or reorder text, with which a command could pass for another. */
export function revealed(text) {
  const name = (character) => `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
  return text.split(UNSEEN).map((part, index) => (index % 2 ? html`<mark>${name(part)}</mark>` : part));
}

/** The start of a long text, and a button for more. It comes in steps, as megabytes at once would stall the page. */
function useClipped(text, whole) {
  const [length, setLength] = useState(CLIP_CHARS);
  if (whole || text.length <= length) return [text];
  const more = html`<${Button} kind="quiet" onClick=${() => setLength(4 * length)}>
    Show more of the ${plural(text.length, "character")}
  <//>`;
  return [text.slice(0, length), more];
}

/** Long text is clipped, and scrolls, unless it must be seen `whole`. */
export function Code({ text, tone, whole }) {
  const [shown, more] = useClipped(text, whole);
  return html`<div class=${classes("code", tone, whole && "whole")}>
    <pre>${revealed(shown)}</pre>
    <div class="corner"><${CopyButton} text=${text} /></div>
    ${more}
  </div>`;
}

export function Plain({ text }) {
  const [shown, more] = useClipped(text);
  return html`<div class="plain">${shown}</div>${more}`;
}

export const Json = ({ value, ...rest }) => html`<${Code} text=${pretty(value)} ...${rest} />`;
