// The audit log.

import { withQuery } from "../core/api.js";
import { duration, moment, NONE, words } from "../core/format.js";
import { useAll, useList } from "../core/hooks.js";
import { can } from "../core/identity.js";
import { link } from "../core/router.js";
import { html } from "../core/view.js";
import { Json, revealed } from "../ui/code.js";
import { DialogButton, DownloadButton, Facts, Page, Status } from "../ui/controls.js";
import { Dialog } from "../ui/dialog.js";
import { Empty } from "../ui/states.js";
import { apiQuery, DAY_FILTERS, Filters, List } from "../ui/table.js";
import { gist, reason, ToolInput } from "../ui/tool.js";

const FILTERS = {
  kind: { label: "Any kind", choices: { tool: "Tool calls", egress: "Connections", change: "Changes" } },
  decision: { label: "Any decision", choices: ["allow", "deny"] },
  tool: { label: "Tool" },
  user: { label: "User" },
  run_id: { label: "Run id" },
  ...DAY_FILTERS,
};

const action = (row) => row.tool ?? row.action ?? "Connection";
const subject = (row) =>
  row.target ?? (row.kind === "egress" ? `${row.input.host}:${row.input.port}` : gist(row.input));

const COLUMNS = [
  { label: "Time", kind: "extra muted", cell: (row) => moment(row.at) },
  {
    label: "Action",
    cell: (row) =>
      html`<${DialogButton} kind="row-link" dialog=${(close) => html`<${Entry} row=${row} onClose=${close} />`}>${action(row)}<//>`,
  },
  { label: "Subject", kind: "main", cell: (row) => html`<span class="mono">${revealed(subject(row))}</span>` },
  { label: "Decision", cell: (row) => html`<${Status} value=${row.decision ?? "waiting"} />` },
  { label: "Decided by", kind: "extra muted", cell: (row) => (row.decided_by ? reason(row.decided_by) : NONE) },
  { label: "Outcome", kind: "extra muted", cell: (row) => words(row.outcome ?? NONE) },
  { label: "User", kind: "extra", cell: (row) => row.user ?? NONE },
];

export function AuditPage({ query }) {
  const url = withQuery("/audit", apiQuery(query));
  const rows = useList(url, 5000);
  const tenants = useAll(can("admin") && "/tenants").data ?? [];
  const choices = Object.fromEntries(tenants.map(({ id, name }) => [id, name]));
  const filters = tenants.length > 1 ? { tenant: { label: "This tenant", choices }, ...FILTERS } : FILTERS;
  const title = Object.keys(query).length ? "No row matches these filters" : "Nothing has been attempted yet";
  return html`<${Page} title="Audit" about="Every attempted tool call and connection, and every change to the set-up."
    actions=${html`<${DownloadButton} url=${url} name="audit.csv" accept="text/csv">CSV<//>`}
  >
    <${Filters} filters=${filters} query=${query} />
    <${List} from=${rows} columns=${COLUMNS} empty=${html`<${Empty} icon="ScrollText" title=${title} />`} />
  <//>`;
}

function Entry({ row, onClose }) {
  const facts = [
    ["Time", moment(row.at)],
    ["Target", row.target],
    ["Decision", html`<${Status} value=${row.decision ?? "waiting"} />`],
    ["Decided by", row.decided_by && reason(row.decided_by)],
    ["Outcome", row.outcome],
    ["Took", row.duration_ms > 0 && duration(row.duration_ms)],
    ["User", row.user],
    ["Run", row.run_id && html`<a class="mono" href=${link(`/runs/${row.run_id}`)}>${row.run_id}</a>`],
    ["Subagent", row.agent],
  ];
  return html`<${Dialog} title=${action(row)} onClose=${onClose}>
    <${Facts} facts=${facts} />
    ${row.tool ? html`<${ToolInput} name=${row.tool} input=${row.input} />` : html`<${Json} value=${row.input} />`}
  <//>`;
}
