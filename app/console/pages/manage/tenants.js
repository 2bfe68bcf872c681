import { patch, path, post } from "../../core/api.js";
import { useForm } from "../../core/hooks.js";
import { lines, number } from "../../core/parse.js";
import { link } from "../../core/router.js";
import { html } from "../../core/view.js";
import { Tags } from "../../ui/controls.js";
import { FormDialog } from "../../ui/dialog.js";
import { Field } from "../../ui/fields.js";
import { Collection } from "./collection.js";

const AMOUNTS = {
  monthly_usd: "USD a month",
  user_daily_usd: "USD a day for each user",
  max_active_runs: "Active runs",
  max_queued_runs: "Queued runs",
};
const LISTS = { models: "Models", tools: "Tools", modes: "Permission modes", hosts: "Hosts" };
const NOTHING = "(none)";

function limitTags({ limits }) {
  const tags = Object.entries({ ...AMOUNTS, ...LISTS })
    .filter(([name]) => name in limits)
    .map(([name, label]) => `${label}: ${limits[name].length ?? limits[name]}`);
  return html`<${Tags} values=${tags} />`;
}

const COLUMNS = [
  { label: "Id", kind: "extra muted", cell: (row) => html`<code>${row.id}</code>` },
  { label: "Limits", kind: "main", cell: limitTags },
];

export function TenantsPage() {
  const links = ({ id }) => html`<a class="button quiet" href=${link("/keys", { tenant: id })}>Keys</a>
    <a class="button quiet extra" href=${link("/usage", { tenant: id })}>Usage</a>`;
  return html`<${Collection} title="Tenants" noun="tenant" icon="Building2" url="/tenants" columns=${COLUMNS}
    about="Each has its own runs, keys, secrets and limits." Editor=${Editor} extras=${links}
    loss="Its keys, secrets and profiles go with it, and its cost and audit rows stay. It must have no sessions." />`;
}

// An empty list allows nothing and a missing one allows anything, so a blank cannot stand for both.
const listText = (names) => (names ? names.join("\n") || NOTHING : "");
const listOf = (text) => (text.trim() ? lines(text).filter((name) => name !== NOTHING) : null);

function Editor({ row, onClose }) {
  const each = (labels, convert) => Object.fromEntries(Object.keys(labels).map((name) => [name, convert(name)]));
  const [form, bind] = useForm({
    name: row?.name ?? "",
    ...each(AMOUNTS, (name) => String(row?.limits[name] ?? "")),
    ...each(LISTS, (name) => listText(row?.limits[name])),
  });
  function save() {
    const limits = {
      ...each(AMOUNTS, (name) => number(form[name]) ?? null),
      ...each(LISTS, (name) => listOf(form[name])),
    };
    const body = { name: form.name.trim(), limits };
    return row ? patch(path`/tenants/${row.id}`, body) : post("/tenants", body);
  }
  const fields = (labels, props) =>
    Object.entries(labels).map(([name, label]) => html`<${Field} label=${label} ...${props} ...${bind(name)} />`);
  return html`<${FormDialog} title=${row ? "Edit the tenant" : "New tenant"} verb="Save" act=${save} onClose=${onClose}>
    <${Field} label="Name" required ...${bind("name")} />
    <div class="pair">
      ${fields(AMOUNTS, { inputmode: "decimal", placeholder: "No limit" })}
      ${fields(LISTS, { rows: 2, mono: true, placeholder: "Any" })}
    </div>
    <p class="hint">Lists have one name a line. Write ${NOTHING} to allow no tool or no host. With no limit on queued
      runs, the service's own applies.</p>
  <//>`;
}
