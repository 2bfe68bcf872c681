// The live list of runs.

import { withQuery } from "../core/api.js";
import { duration, elapsed, money, NONE } from "../core/format.js";
import { useList, useNow } from "../core/hooks.js";
import { can } from "../core/identity.js";
import { link } from "../core/router.js";
import { html } from "../core/view.js";
import { DownloadButton, Page, Status, When } from "../ui/controls.js";
import { Icon } from "../ui/icon.js";
import { Empty } from "../ui/states.js";
import { apiQuery, DAY_FILTERS, Filters, List } from "../ui/table.js";

const FILTERS = {
  q: { label: "Search prompts and results", type: "search" },
  status: { label: "Any status", choices: ["queued", "running", "waiting", "succeeded", "failed", "cancelled"] },
  user: { label: "User" },
  model: { label: "Model" },
  profile: { label: "Profile" },
  ...DAY_FILTERS,
};

function Elapsed({ run }) {
  return duration(elapsed(run, useNow(!run.ended_at)));
}

function Prompt({ run }) {
  return html`<a class="row-link" href=${link(`/runs/${run.id}`)}>${run.prompt.slice(0, 300) || "(no text)"}</a>
    ${run.status === "failed" && html`<span class="cause">${run.error.message}</span>`}`;
}

const COLUMNS = [
  { label: "Status", cell: (run) => html`<${Status} value=${run.status} />` },
  { label: "Prompt", kind: "main", cell: (run) => html`<${Prompt} run=${run} />` },
  { label: "User", kind: "extra", cell: (run) => run.user ?? NONE },
  { label: "Model", kind: "extra muted", cell: (run) => run.model },
  { label: "Duration", kind: "number extra", cell: (run) => html`<${Elapsed} run=${run} />` },
  { label: "Cost", kind: "number", cell: (run) => money(run.cost_usd) },
  { label: "Created", kind: "number extra muted", cell: (run) => html`<${When} time=${run.created_at} />` },
];

export function RunsPage({ query }) {
  const url = withQuery("/runs", apiQuery(query));
  const runs = useList(url, 2000);
  const start = can("run") && html`<a class="button primary" href=${link("/new")}><${Icon} name="Plus" />New run</a>`;
  const empty = Object.keys(query).length
    ? html`<${Empty} icon="Search" title="No run matches these filters" />`
    : html`<${Empty} icon="Activity" title="No runs yet"><p>Runs appear here as soon as they are accepted.</p><//>`;
  const actions = html`<${DownloadButton} url=${url} name="runs.csv" accept="text/csv">CSV<//>${start}`;
  return html`<${Page} title="Runs" actions=${actions}>
    <${Filters} filters=${FILTERS} query=${query} />
    <${List} from=${runs} columns=${COLUMNS} empty=${empty} />
  <//>`;
}
