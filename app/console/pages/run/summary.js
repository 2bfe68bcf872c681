// The panel beside a run: its facts, and the other runs of its session.

import { path, withQuery } from "../../core/api.js";
import { compact, duration, elapsed, moment, money, percent, promptTokens } from "../../core/format.js";
import { useGet, useList, useNow } from "../../core/hooks.js";
import { link } from "../../core/router.js";
import { html } from "../../core/view.js";
import { Button, Card, CopyButton, Facts, Status } from "../../ui/controls.js";
import { Loaded } from "../../ui/states.js";

export function Summary({ run }) {
  const now = useNow(!run.ended_at);
  const { usage, options } = run;
  const filtered = (name, value) => html`<a href=${link("/runs", { [name]: value })}>${value}</a>`;
  const budget = options?.max_budget_usd && html` <span class="muted">of ${money(options.max_budget_usd)}</span>`;
  const facts = [
    ["Cost", html`${money(run.cost_usd)}${budget}`],
    ["Unconfirmed", run.unconfirmed_usd > 0 && money(run.unconfirmed_usd)],
    ["Tokens", `${compact(promptTokens(usage))} in, ${compact(usage.output_tokens)} out`],
    ["From cache", percent(usage.cache_read_input_tokens, promptTokens(usage))],
    ["Duration", duration(elapsed(run, now))],
    ["Created", moment(run.created_at)],
    ["Model", run.model],
    ["Mode", options?.permission_mode],
    ["Profile", run.profile && filtered("profile", run.profile)],
    ["User", run.user && filtered("user", run.user)],
    ...Object.entries(run.metadata).map(([key, value]) => [
      key,
      typeof value === "string" ? filtered(`metadata.${key}`, value) : JSON.stringify(value),
    ]),
  ];
  return html`<aside class="summary">
    <${Card} title="Run" actions=${html`<a href=${link("/audit", { run_id: run.id })}>Audit</a>`}><${Facts} facts=${facts} /><//>
    <${Session} key=${run.ended_at} run=${run} />
  </aside>`;
}

function Session({ run }) {
  const session = useGet(path`/sessions/${run.session_id}`).data;
  const runs = useList(withQuery("/runs", { session_id: run.session_id }));
  const source = session?.forked_from;
  const facts = [
    ["Cost", session && run.ended_at && money(session.cost_usd)],
    ["Forked from", source && html`<a href=${link("/runs", { session_id: source })}>${source.slice(0, 8)}</a>`],
  ];
  const entry = (own) => html`<li>
    <a href=${link(`/runs/${own.id}`)} aria-current=${own.id === run.id && "page"}>
      <span class="gist">${own.prompt.slice(0, 200)}</span><${Status} value=${(own.id === run.id ? run : own).status} />
    </a>
  </li>`;
  return html`<${Card} title="Session ${run.session_id.slice(0, 8)}" actions=${html`<${CopyButton} text=${run.session_id} />`}>
    ${runs.showMore && html`<${Button} kind="quiet" onClick=${runs.showMore}>Show earlier runs<//>`}
    <${Loaded} from=${runs}>${(rows) => html`<ol class="session-runs">${rows.toReversed().map(entry)}</ol>`}<//>
    <${Facts} facts=${facts} />
  <//>`;
}
