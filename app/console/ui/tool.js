// A tool call's input and verdict, wherever one is shown. A model may send any input, so no field is taken on trust.

import { words } from "../core/format.js";
import { html } from "../core/view.js";
import { Code, Json, revealed } from "./code.js";
import { Replacement } from "./diff.js";
import { Markdown } from "./markdown.js";

const ICONS = new Map(
  Object.entries({
    Agent: "Bot",
    AskUserQuestion: "MessageCircleQuestionMark",
    Bash: "Terminal",
    Edit: "FilePen",
    Glob: "Search",
    Grep: "Search",
    NotebookEdit: "FilePen",
    Read: "File",
    WebFetch: "Globe",
    WebSearch: "Globe",
    Write: "FilePen",
  }),
);
const TELLING_FIELDS = ["command", "pattern", "file_path", "notebook_path", "url", "query", "subject", "description"];

export const toolIcon = (name) => ICONS.get(name) ?? "Wrench";

/** What a call is about, for one line. */
export function gist(input) {
  const texts = [...TELLING_FIELDS.map((name) => input?.[name]), input?.questions?.[0]?.question, input?.plan];
  return (texts.find((text) => typeof text === "string") ?? JSON.stringify(input ?? {})).slice(0, 300);
}

/** The step that decided a call, with its rule, hook or approver. */
export function reason({ step, detail }) {
  if (step === "callback") return `approval: ${detail}`;
  if (detail && (step === "default" || step === "read_only")) return detail;
  return detail ? `${words(step)}: ${detail}` : words(step);
}

/** The tools with a view of their own: the text fields that it shows, and how. */
const VIEWS = new Map(
  Object.entries({
    Bash: [["command"], (command, whole) => html`<${Code} text=${command} tone="command" whole=${whole} />`],
    Edit: [
      ["file_path", "old_string", "new_string"],
      (name, before, after) => html`<${Replacement} name=${name} before=${before} after=${after} />`,
    ],
    Write: [["file_path", "content"], (name, after) => html`<${Replacement} name=${name} before="" after=${after} />`],
    // Markdown can hold text that it does not draw, such as a link's definition, and an approval covers all of it.
    ExitPlanMode: [["plan"], (plan, whole) => html`<${whole ? Code : Markdown} text=${plan} whole=${whole} />`],
  }),
);

/** The fields that the tool's own view shows, if it has one and the input fits it. */
export function textFields(name, input) {
  const [fields] = VIEWS.get(name) ?? [];
  return fields?.every((field) => typeof input?.[field] === "string") ? fields : undefined;
}

/** All of the input is shown: what the tool's view leaves out follows it. */
export function ToolInput({ name, input, whole }) {
  const fields = textFields(name, input);
  if (!fields) return html`<${Json} value=${input} whole=${whole} />`;
  const [, view] = VIEWS.get(name);
  const rest = Object.entries(input).filter(
    ([field, value]) => !fields.includes(field) && value !== null && value !== false,
  );
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  return html`${view(...fields.map((field) => input[field]), whole)}
    ${rest.map(([field, value]) => html`<p class="hint">${words(field)}: ${revealed(text(value))}</p>`)}`;
}
