// One tool call in a conversation: a line that unfolds into its input and result.

import { duration, plural, textOf, words } from "../../core/format.js";
import { useRedraw } from "../../core/hooks.js";
import { classes, html } from "../../core/view.js";
import { Code, revealed } from "../../ui/code.js";
import { Status } from "../../ui/controls.js";
import { Icon } from "../../ui/icon.js";
import { gist, reason, ToolInput, toolIcon } from "../../ui/tool.js";

const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/** Whether it is open is kept in the row, which outlives this element when that scrolls out of view. */
export function Fold({ row, kind, summary, startsOpen = false, children: body }) {
  const redraw = useRedraw();
  const open = row.open ?? startsOpen;
  function toggle(event) {
    event.preventDefault();
    row.open = !open;
    redraw();
  }
  return html`<details class=${classes("fold", kind)} open=${open}>
    <summary onClick=${toggle}><${Icon} name="ChevronRight" />${summary}</summary>
    ${open && html`<div class="fold-body">${body()}</div>`}
  </details>`;
}

export function Call({ row, view, children: thread }) {
  const verdict = view.verdicts.get(row.callId);
  const state = row.outcome ?? (view.transcript.waitsOn(row.callId) ? "waiting" : "running");
  const summary = html`<${Icon} name=${toolIcon(row.name)} /><b>${row.name}</b>
    <span class="gist mono">${revealed(gist(verdict?.input ?? row.input))}</span>
    ${row.rows.length > 0 && html`<span class="muted">${plural(row.rows.filter((own) => own.kind === "call").length, "call")}</span>`}
    ${verdict?.decision && html`<span class=${classes("verdict", verdict.decision)}>${reason(verdict.decided_by)}</span>`}
    ${state !== "succeeded" && html`<${Status} value=${state} />`}
    ${state === "succeeded" && verdict?.duration_ms > 0 && html`<span class="took">${duration(verdict.duration_ms)}</span>`}`;
  return html`<${Fold} row=${row} kind="call" summary=${summary} startsOpen=${row.name === "Edit" && state === "succeeded"}>
    ${() => html`<${Details} row=${row} verdict=${verdict} thread=${thread} />`}
  <//>`;
}

function Details({ row, verdict, thread }) {
  const changed = verdict?.input && differs(row.input, verdict.input);
  const failed = row.outcome !== "succeeded";
  // A diff, or a subagent's own last words, already say what such a result would.
  const repeats = !failed && (["Edit", "Write"].includes(row.name) || row.rows.length > 0);
  const output = !repeats && row.output && textOf(row.output);
  return html`${(!row.rows.length || changed) && html`<${ToolInput} name=${row.name} input=${row.input} />`}
    ${changed && html`<p class="hint">It was decided with this input instead:</p><${ToolInput} name=${row.name} input=${verdict.input} />`}
    ${thread}
    ${output && html`<${Code} text=${output} tone=${failed && "bad"} />`}
    ${row.output && html`<${Attachments} content=${row.output} />`}
    <p class="hint decided">${verdict?.decision && `${verdict.decision === "allow" ? "Allowed" : "Denied"} · ${reason(verdict.decided_by)}`}</p>`;
}

/** The service fills in defaults and makes paths absolute, and neither is a change worth showing. */
function differs(asked, decided) {
  const same = (name, value) =>
    JSON.stringify(value) === JSON.stringify(decided[name]) ||
    (name.endsWith("path") && String(decided[name]).endsWith(`/${value}`));
  return !Object.entries(asked).every(([name, value]) => same(name, value)) || "answers" in decided;
}

/** The blocks that are not text. Only images that came with the event are shown: none is ever fetched. */
export function Attachments({ content }) {
  const blocks = typeof content === "string" ? [] : content.filter((block) => block.type !== "text");
  return blocks.map(({ type, source, title, tool_name: tool }) =>
    source?.type === "base64" && IMAGE_TYPES.includes(source.media_type)
      ? html`<img class="attachment" alt="An attached picture" src="data:${source.media_type};base64,${source.data}" />`
      : html`<span class="tag">${title ?? tool ?? words(type)}</span>`,
  );
}
