import { useList } from "../../core/hooks.js";
import { html } from "../../core/view.js";
import { Page, Status, When } from "../../ui/controls.js";
import { Empty, Notice } from "../../ui/states.js";
import { List } from "../../ui/table.js";

function statusOf({ alive, role, slots }) {
  if (!alive) return "silent";
  return role !== "api" && slots === 0 ? "draining" : "alive";
}

const COLUMNS = [
  { label: "Status", cell: (node) => html`<${Status} value=${statusOf(node)} />` },
  { label: "Node", kind: "main", cell: (node) => html`<code>${node.id}</code>` },
  { label: "Role", kind: "extra", cell: (node) => node.role },
  { label: "Sandbox", kind: "extra", cell: (node) => node.sandbox },
  { label: "Version", kind: "extra muted", cell: (node) => node.version },
  { label: "Active runs", kind: "number", cell: (node) => `${node.active_runs} of ${node.slots}` },
  { label: "Started", kind: "number extra muted", cell: (node) => html`<${When} time=${node.started_at} />` },
];

export function NodesPage() {
  const nodes = useList("/nodes", 3000);
  const gaps = Map.groupBy(nodes.data ?? [], (node) => node.sandbox);
  const notices = [...gaps].map(([tier, own]) => {
    const all = [...new Set(own.flatMap((node) => node.sandbox_gaps))];
    return (
      all.length > 0 &&
      html`<${Notice}>The tier <b>${tier}</b> does not cover:<ul>${all.map((gap) => html`<li>${gap}</li>`)}</ul><//>`
    );
  });
  return html`<${Page} title="Nodes" about="The processes that share this database.">
    <${List} from=${nodes} columns=${COLUMNS} empty=${html`<${Empty} icon="Server" title="No node has reported" />`} />
    ${notices}
  <//>`;
}
