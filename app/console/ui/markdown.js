// Markdown goes from the parser's tokens straight to elements. No HTML string is ever made, so none needs cleaning:
// markup stays text, and an image is only a link.

import { html } from "../core/view.js";
import { Lexer } from "../vendor/marked.js";
import { h, useErrorBoundary, useMemo } from "../vendor/preact.js";
import { Code } from "./code.js";

// Parsing is worse than linear on some texts, so longer ones are shown plain.
const MAX_CHARS = 50_000;

export function Markdown({ text }) {
  const [failed] = useErrorBoundary();
  if (failed || text.length > MAX_CHARS) return html`<div class="plain">${text}</div>`;
  return html`<${Parsed} text=${text} />`;
}

function Parsed({ text }) {
  return useMemo(() => html`<div class="markdown">${elements(Lexer.lex(text))}</div>`, [text]);
}

const elements = (tokens) => tokens.map((token) => (ELEMENTS[token.type] ?? asText)(token));
const asText = (token) => (token.tokens ? elements(token.tokens) : token.text);
const within = (tag) => (token) => h(tag, null, elements(token.tokens));

function outside(href, label) {
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return label;
  return html`<a href=${href} title=${href} target="_blank" rel="noopener noreferrer">${label}</a>`;
}

function row(tag, cells) {
  return html`<tr>${cells.map((cell) => h(tag, { style: { textAlign: cell.align } }, elements(cell.tokens)))}</tr>`;
}

const ELEMENTS = {
  paragraph: within("p"),
  blockquote: within("blockquote"),
  list_item: within("li"),
  strong: within("strong"),
  em: within("em"),
  del: within("del"),
  heading: (token) => within(`h${Math.min(token.depth + 2, 6)}`)(token),
  list: (token) => h(token.ordered ? "ol" : "ul", token.ordered ? { start: token.start } : null, elements(token.items)),
  checkbox: (token) => (token.checked ? "☑ " : "☐ "),
  code: (token) => html`<${Code} text=${token.text} />`,
  codespan: (token) => html`<code>${token.text}</code>`,
  html: (token) => h(token.block ? "p" : "span", { class: "plain" }, token.text),
  link: (token) => outside(token.href, elements(token.tokens)),
  image: (token) => outside(token.href, `[image: ${token.text || token.href}]`),
  br: () => html`<br />`,
  hr: () => html`<hr />`,
  table: (token) =>
    html`<table><thead>${row("th", token.header)}</thead><tbody>${token.rows.map((cells) => row("td", cells))}</tbody></table>`,
};
