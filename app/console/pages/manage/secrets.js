import { path, put } from "../../core/api.js";
import { useForm } from "../../core/hooks.js";
import { lines } from "../../core/parse.js";
import { html } from "../../core/view.js";
import { Tags, When } from "../../ui/controls.js";
import { FormDialog } from "../../ui/dialog.js";
import { Check, Field } from "../../ui/fields.js";
import { Collection, requireUnused } from "./collection.js";

const COLUMNS = [
  { label: "Sent only to", kind: "main", cell: (row) => html`<${Tags} values=${row.hosts} />` },
  { label: "In env", kind: "extra", cell: (row) => (row.allow_env ? "Allowed" : "No") },
  { label: "Changed", kind: "number extra muted", cell: (row) => html`<${When} time=${row.updated_at} />` },
];

export function SecretsPage() {
  return html`<${Collection} title="Secrets" noun="secret" icon="Lock" url="/secrets" columns=${COLUMNS} Editor=${Editor}
    about="A value can be replaced, but never read back." loss="Runs that name it can no longer use it." />`;
}

function Editor({ row, onClose }) {
  const [form, bind] = useForm({
    name: row?.name ?? "",
    value: "",
    hosts: row?.hosts.join("\n") ?? "",
    inEnv: row?.allow_env ?? false,
  });
  async function save() {
    const url = path`/secrets/${form.name.trim()}`;
    if (!row) await requireUnused(url);
    return put(url, { value: form.value, hosts: lines(form.hosts), allow_env: form.inEnv });
  }
  // A password field would drop the line breaks of a pasted certificate.
  return html`<${FormDialog} title=${row ? "Replace the secret" : "New secret"} verb="Save" act=${save} onClose=${onClose}>
    <${Field} label="Name" required readonly=${Boolean(row)} ...${bind("name")} />
    <${Field} label="Value" rows="1" required spellcheck=${false} autocomplete="off" class="input concealed" ...${bind("value")} />
    <${Field} label="Hosts" rows="2" mono hint="The only hosts that it is sent to, one a line" ...${bind("hosts")} />
    <${Check} label="Allow it in env" hint="There the agent can read it" ...${bind("inEnv")} />
  <//>`;
}
