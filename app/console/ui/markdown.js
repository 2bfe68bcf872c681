// Markdown goes from the parser's tokens straight to elements. No HTML string is ever made, so none needs cleaning:
// markup stays text, and an image is only a link.

import { sum } from "../core/format.js";
import { html } from "../core/view.js";
import { Lexer } from "../vendor/marked.js";
import { h, useMemo } from "../vendor/preact.js";
import { Code, Plain } from "./code.js";

// The parser's time can grow with the square of a paragraph's emphasis marks. Past these limits, text is shown plain.
const MAX_CHARS = 50_000;
const MAX_MARK_PAIRS = 2000 ** 2;

const ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&nbsp;": "\u00a0" };

export function Markdown({ text }) {
  return useMemo(() => parsed(text) ?? html`<${Plain} text=${text} />`, [text]);
}

function parsed(text) {
  const markPairs = (paragraph) => paragraph.replace(/[^*_~]/g, "").length ** 2;
  if (text.length > MAX_CHARS || sum(text.split("\n\n"), markPairs) > MAX_MARK_PAIRS) return null;
  try {
    return html`<div class="markdown">${elements(Lexer.lex(text))}</div>`;
  } catch {
    return null; // It is nested deeper than the stack.
  }
}

const elements = (tokens) => tokens.map((token) => (ELEMENTS[token.type] ?? asText)(token));
const asText = (token) =>
  token.tokens ? elements(token.tokens) : token.text?.replace(/&\w+;/g, (name) => ENTITIES[name] ?? name);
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
