// Where a run's time and money went.

import { compact, duration, money, promptTokens, sum, words } from "../../core/format.js";
import { useNow } from "../../core/hooks.js";
import { html } from "../../core/view.js";
import { Stats } from "../../ui/chart.js";
import { Loaded } from "../../ui/states.js";
import { gist } from "../../ui/tool.js";
import { Windowed } from "../../ui/windowed.js";

export function Timeline({ run, transcript, verdicts, costs }) {
  const now = useNow(!run.ended_at);
  const start = Date.parse(run.created_at);
  const end = Math.max(start + 1, run.ended_at ? Date.parse(run.ended_at) : now);
  const share = (ms) => `${Math.min(100, Math.max(0, (100 * ms) / (end - start)))}%`;
  const draw = (span) => html`<div class="span">
    <span class="gist" title=${span.detail}><b>${span.name}</b> <span class="muted">${span.detail}</span></span>
    <span class="track"><i class=${span.kind} style=${{ left: share(span.from - start), width: share(span.to - span.from) }} /></span>
    <span class="number">${duration(span.to - span.from)}</span><span class="number">${span.cost}</span>
  </div>`;
  return html`<${Loaded} from=${costs}>${(requests) => {
    const all = [
      ...modelSpans(requests, end),
      ...toolSpans(transcript, verdicts, end),
      ...pauses(transcript.moves, end),
    ];
    const spans = all.sort((a, b) => a.from - b.from);
    const total = (label, kind) => [
      html`<i class="swatch ${kind}" />${label}`,
      duration(sum(spans, (span) => (span.kind === kind ? span.to - span.from : 0))),
    ];
    const totals = [
      total("Model", "model"),
      total("Tools", "tool"),
      total("Waiting", "waiting"),
      total("Queued", "queued"),
    ];
    return html`<${Stats} stats=${totals} />
      <div class="timeline">
        <div class="span axis"><span>Step</span><span class="ends"><span>0</span><span>${duration(end - start)}</span></span>
          <span class="number">Took</span><span class="number">Cost</span></div>
        <${Windowed} rows=${spans} draw=${draw} rowHeight=${28} />
      </div>`;
  }}<//>`;
}

function modelSpans(requests, end) {
  let turn = 0;
  return requests.map((request) => ({
    kind: "model",
    name: request.purpose === "turn" ? `Turn ${++turn}` : `Model, ${words(request.purpose)}`,
    detail: `${compact(promptTokens(request))} in, ${compact(request.output_tokens)} out · ${request.model}`,
    from: Date.parse(request.at),
    to: request.state === "open" ? end : Date.parse(request.at) + request.duration_ms,
    cost: request.state === "settled" ? money(request.cost_usd) : request.state,
  }));
}

/** A call is drawn from its reply's arrival, or from the end of its wait. A subagent's steps are drawn as well. */
function toolSpans(transcript, verdicts, end) {
  const allowed = [...verdicts.values()].filter((verdict) => verdict.decision === "allow");
  return allowed.map(({ tool_use_id: id, tool, input, at, outcome, duration_ms: took }) => {
    const from = Math.max(Date.parse(at), transcript.calls.get(id)?.resumedAt ?? 0);
    return {
      kind: tool === "Agent" ? "agent" : "tool",
      name: tool,
      detail: gist(input),
      from,
      to: outcome ? from + took : end,
    };
  });
}

function pauses(moves, end) {
  const names = { queued: "Queued", waiting: "Waiting for an answer" };
  const spans = moves.map(({ status, time }, index) => ({
    kind: status,
    name: names[status],
    from: time,
    to: moves[index + 1]?.time ?? end,
  }));
  return spans.filter((span) => span.name);
}
