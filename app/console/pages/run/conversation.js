// The conversation: what the agent was asked, said and did.

import { compact, duration, money, plural, promptTokens, textOf, words } from "../../core/format.js";
import { link } from "../../core/router.js";
import { classes, html } from "../../core/view.js";
import { Json, Plain } from "../../ui/code.js";
import { Icon } from "../../ui/icon.js";
import { Markdown } from "../../ui/markdown.js";
import { Empty, Failure, Loading, Notice } from "../../ui/states.js";
import { Windowed } from "../../ui/windowed.js";
import { Attachments, Call, Fold } from "./call.js";

export function Conversation({ live: { transcript, error }, verdicts, find, linked }) {
  if (error) return html`<${Failure} error=${error} />`;
  if (!transcript.last) return html`<${Loading} />`;
  const wanted = find?.trim().toLowerCase();
  const rows = wanted ? transcript.rows.filter((row) => mentions(row, wanted)) : transcript.rows;
  if (wanted && !rows.length) return html`<${Empty} icon="Search" title="Nothing here has that text" />`;
  if (!rows.length) return html`<${Empty} icon="Activity" title="Nothing has been said yet" />`;
  return html`<div class="conversation"><${Thread} rows=${rows} view=${{ transcript, verdicts, linked }} /></div>`;
}

/** Only rows near the viewport are drawn, so the browser's own search would miss the others. */
function mentions(row, wanted) {
  const texts = [row.text, row.name, row.input && JSON.stringify(row.input), textOf(row.output ?? row.content ?? "")];
  return texts.some((text) => text?.toLowerCase().includes(wanted)) || row.rows?.some((own) => mentions(own, wanted));
}

function Thread({ rows, agent, view }) {
  const draw = (row) => html`<div key=${row.id} class=${classes("row", `is-${row.kind}`, row.undone && "undone")}>
    <div><${ROWS[row.kind]} row=${row} view=${view} /></div>
    ${row.reply && html`<${TurnCost} ...${row.reply} />`}
  </div>`;
  return html`<${Windowed} rows=${rows} draw=${draw} rowHeight=${44} />
    ${view.transcript.draftOf(agent).map((block) => html`<div class="row is-text draft"><${Draft} ...${block} /></div>`)}`;
}

function Draft({ type, name, text }) {
  if (type === "text") return html`<${Markdown} text=${text} />`;
  return html`<p class="muted plain">${name ? `Preparing ${name}…` : text || "Thinking…"}</p>`;
}

function TurnCost({ model, usage, cost }) {
  const tokens = `${compact(promptTokens(usage))} in, ${compact(usage.output_tokens)} out`;
  const title = `This turn: ${model}, ${tokens}${cost ? `, ${duration(cost.duration_ms)}` : ""}`;
  return html`<span class="turn-cost" title=${title}>${cost ? money(cost.cost_usd) : `${compact(usage.output_tokens)} out`}</span>`;
}

function Result({ row: { result, runId }, view }) {
  const outcome = result.is_error ? words(result.terminal_reason) : "Finished";
  const facts = [outcome, duration(result.duration_ms), plural(result.num_turns, "turn"), money(result.total_cost_usd)];
  return html`${result.errors?.map((text) => html`<${Notice} tone="bad">${text}<//>`)}
    ${result.structured_output !== undefined && html`<${Json} value=${result.structured_output} />`}
    <p class="note">${facts.join(" · ")}${view.linked && html`<a href=${link(`/runs/${runId}`)}>Open this run</a>`}</p>`;
}

const ROWS = {
  prompt: ({ row }) =>
    html`<div class="prompt"><${Plain} text=${textOf(row.content)} /><${Attachments} content=${row.content} /></div>`,
  text: ({ row }) => html`<${Markdown} text=${row.text} />`,
  note: ({ row }) => html`<p class="note">${row.text}</p>`,
  result: Result,
  aside: ({ row }) => html`<${Fold} row=${row} kind="aside"
    summary=${html`<${Icon} name=${row.icon ?? "Info"} />${row.label}<span class="gist">${row.text.slice(0, 200)}</span>`}
  >${() => html`<${Plain} text=${row.text || "The provider gave no text."} />`}<//>`,
  call: ({ row, view }) => html`<${Call} row=${row} view=${view}>
    ${row.name === "Agent" && html`<div class="subagent"><${Thread} rows=${row.rows} agent=${row.callId} view=${view} /></div>`}
  <//>`,
};
