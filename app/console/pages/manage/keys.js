import { path, post, remove } from "../../core/api.js";
import { NONE } from "../../core/format.js";
import { useAll, useForm, useList } from "../../core/hooks.js";
import { me } from "../../core/identity.js";
import { setQuery } from "../../core/router.js";
import { html } from "../../core/view.js";
import { Code } from "../../ui/code.js";
import { DialogButton, Page, Status, Tags, When } from "../../ui/controls.js";
import { Dialog, FormDialog } from "../../ui/dialog.js";
import { Check, Field, Input } from "../../ui/fields.js";
import { Empty } from "../../ui/states.js";
import { List } from "../../ui/table.js";
import { useState } from "../../vendor/preact.js";

const SCOPES = {
  read: "See runs, files, usage and the audit log",
  run: "Start, steer and cancel runs, and answer their requests",
  manage: "Change profiles, secrets and schedules",
};

export function KeysPage({ query }) {
  const tenant = query.tenant ?? me.tenant.id;
  const url = path`/tenants/${tenant}/keys`;
  const keys = useList(url);
  const tenants = Object.fromEntries((useAll("/tenants").data ?? []).map(({ id, name }) => [id, name]));
  const [fresh, setFresh] = useState(null);
  function made(key) {
    setFresh(key);
    keys.reload();
  }
  const revocation = (key) => (close) =>
    html`<${FormDialog} title="Revoke ${key.name ?? key.id}?" verb="Revoke the key" danger
    act=${() => remove(path`/keys/${key.id}`).then(keys.reload)} onClose=${close}
  ><p>It stops working at once, and so do its tokens. Its runs go on.</p><//>`;
  const columns = [
    { label: "Name", cell: (key) => key.name ?? NONE },
    { label: "Key", kind: "extra muted", cell: (key) => html`<code>…${key.hint}</code>` },
    { label: "Scopes", kind: "main", cell: (key) => html`<${Tags} values=${key.scopes} />` },
    { label: "Created", kind: "number extra muted", cell: (key) => html`<${When} time=${key.created_at} />` },
    {
      kind: "number",
      cell: (key) =>
        key.revoked_at
          ? html`<${Status} value="revoked" />`
          : html`<${DialogButton} kind="quiet" dialog=${revocation(key)}>Revoke<//>`,
    },
  ];
  const maker = (close) =>
    html`<${NewKey} url=${url} tenant=${tenants[tenant] ?? tenant} onMade=${made} onClose=${close} />`;
  const actions = html`<${Input} aria-label="Tenant" choices=${tenants} value=${tenant} onChange=${(id) => setQuery({ tenant: id })} />
    <${DialogButton} kind="primary" icon="Plus" dialog=${maker}>New key<//>`;
  return html`<${Page} title="Keys" about="A key acts for one tenant, within its scopes." actions=${actions}>
    <${List} from=${keys} columns=${columns} empty=${html`<${Empty} icon="KeyRound" title="This tenant has no keys" />`} />
    ${
      fresh &&
      html`<${Dialog} title="Copy the key now" onClose=${() => setFresh(null)}>
      <p>It is shown only this once.</p><${Code} text=${fresh.key} />
    <//>`
    }
  <//>`;
}

function NewKey({ url, tenant, onMade, onClose }) {
  const [form, bind] = useForm({ name: "", read: true, run: true, manage: false });
  const scopes = Object.keys(SCOPES).filter((scope) => form[scope]);
  const make = () => post(url, { name: form.name.trim() || null, scopes }).then(onMade);
  return html`<${FormDialog} title="New key for ${tenant}" verb="Make the key" act=${make} onClose=${onClose}>
    <${Field} label="Name" placeholder="What it is for" ...${bind("name")} />
    ${Object.entries(SCOPES).map(([scope, hint]) => html`<${Check} label=${scope} hint=${hint} ...${bind(scope)} />`)}
  <//>`;
}
