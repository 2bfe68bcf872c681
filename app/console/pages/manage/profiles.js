import { path, put } from "../../core/api.js";
import { moment, pretty } from "../../core/format.js";
import { useAll, useForm } from "../../core/hooks.js";
import { lines } from "../../core/parse.js";
import { html } from "../../core/view.js";
import { DialogButton, Tags, When } from "../../ui/controls.js";
import { Dialog, FormDialog } from "../../ui/dialog.js";
import { Replacement } from "../../ui/diff.js";
import { Field } from "../../ui/fields.js";
import { Loaded } from "../../ui/states.js";
import { Collection, requireUnused, unmasked } from "./collection.js";

const COLUMNS = [
  { label: "Options", kind: "main muted", cell: (row) => Object.keys(row.options).join(", ") },
  { label: "Locked", kind: "extra", cell: (row) => html`<${Tags} values=${row.locked} />` },
  { label: "Changed", kind: "number extra muted", cell: (row) => html`<${When} time=${row.created_at} />` },
];

export function ProfilesPage() {
  const versions = (row) =>
    html`<${DialogButton} kind="quiet" dialog=${(close) => html`<${Versions} row=${row} onClose=${close} />`}>Version ${row.version}<//>`;
  return html`<${Collection} title="Profiles" noun="profile" icon="SlidersHorizontal" url="/profiles" columns=${COLUMNS}
    about="Options under a name, for runs to build on." Editor=${Editor} extras=${versions}
    loss="No new run can name it. Runs that have been accepted keep their options." />`;
}

function Editor({ row, onClose }) {
  const [form, bind] = useForm({
    name: row?.name ?? "",
    options: pretty(row?.options ?? { permission_mode: "dontAsk", allowed_tools: [] }),
    locked: row?.locked.join("\n") ?? "",
  });
  async function save() {
    const url = path`/profiles/${form.name.trim()}`;
    if (!row) await requireUnused(url);
    return put(url, { options: unmasked(form.options, "options"), locked: lines(form.locked) });
  }
  return html`<${FormDialog} title=${row ? "Edit the profile" : "New profile"} verb="Save" act=${save} onClose=${onClose}>
    <${Field} label="Name" required readonly=${Boolean(row)} ...${bind("name")} />
    <${Field} label="Options, as JSON" rows="8" mono ...${bind("options")} />
    <${Field} label="Locked" rows="2" mono hint="The options that a run may not set, one a line" ...${bind("locked")} />
  <//>`;
}

function Versions({ row, onClose }) {
  const versions = useAll(path`/profiles/${row.name}/versions`);
  const text = (version) => (version ? pretty({ options: version.options, locked: version.locked }) : "");
  const change = (
    version,
    index,
    all,
  ) => html`<${Replacement} name="Version ${version.version}, ${moment(version.created_at)}"
    before=${text(all[index + 1])} after=${text(version)} />`;
  return html`<${Dialog} title="Versions of ${row.name}" onClose=${onClose}>
    <${Loaded} from=${versions}>${(all) => all.map(change)}<//>
  <//>`;
}
