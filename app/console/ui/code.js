// Text that must be shown exactly: commands, output and JSON.

import { plural, pretty } from "../core/format.js";
import { classes, html } from "../core/view.js";
import { useState } from "../vendor/preact.js";
import { Button, CopyButton } from "./controls.js";

const CLIP_CHARS = 20_000;
const UNSEEN = /((?![\t\n]|\r\n|\r$)[\p{Cc}\p{Bidi_Control}\u200b\u2060\ufeff\u{e0000}-\u{e007f}])/u;

/** Names the characters that hide or reorder text, with which a command could pass for another. */
export function revealed(text) {
  const name = (character) => `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
  return text.split(UNSEEN).map((part, index) => (index % 2 ? html`<mark>${name(part)}</mark>` : part));
}

/** Long text is clipped, and scrolls, unless it must be seen `whole`. */
export function Code({ text, tone, whole }) {
  const [unclipped, setUnclipped] = useState(false);
  const hidden = whole || unclipped ? 0 : Math.max(0, text.length - CLIP_CHARS);
  return html`<div class=${classes("code", tone, whole && "whole")}>
    <pre>${revealed(text.slice(0, text.length - hidden))}</pre>
    <div class="corner"><${CopyButton} text=${text} /></div>
    ${hidden > 0 && html`<${Button} kind="quiet" onClick=${() => setUnclipped(true)}>Show ${plural(hidden, "more character")}<//>`}
  </div>`;
}

export const Json = ({ value, ...rest }) => html`<${Code} text=${pretty(value)} ...${rest} />`;
