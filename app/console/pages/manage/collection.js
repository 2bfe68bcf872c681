// What the pages of profiles, schedules, secrets and tenants share: a list whose rows can be added, edited and deleted.

import { get, remove } from "../../core/api.js";
import { useList } from "../../core/hooks.js";
import { object } from "../../core/parse.js";
import { html } from "../../core/view.js";
import { DialogButton, Page } from "../../ui/controls.js";
import { FormDialog } from "../../ui/dialog.js";
import { Empty } from "../../ui/states.js";
import { List } from "../../ui/table.js";

/**
 * `Editor` gets the `row`, unless it makes a new one, and `onClose`. `extras(row, reload)` are more buttons for a row,
 * and `loss` says what deleting one does.
 */
export function Collection({ title, noun, icon, about, url, columns, Editor, extras, loss }) {
  const rows = useList(url, 10_000);
  const reloading = (close) => () => {
    close();
    rows.reload();
  };
  const editor = (row) => (close) => html`<${Editor} row=${row} onClose=${reloading(close)} />`;
  const nameOf = (row) => row.name ?? row.id;
  const deletion = (row) => (close) =>
    html`<${FormDialog} title="Delete ${nameOf(row)}?" verb="Delete the ${noun}" danger
    act=${() => remove(`${url}/${encodeURIComponent(row.id ?? row.name)}`)} onClose=${reloading(close)}
  ><p>${loss}</p><//>`;
  const name = (row) => html`<${DialogButton} kind="row-link" dialog=${editor(row)}>${nameOf(row)}<//>`;
  const buttons = (row) => html`<div class="actions">
    ${extras?.(row, rows.reload)}<${DialogButton} kind="quiet" icon="X" label="Delete ${nameOf(row)}" dialog=${deletion(row)} />
  </div>`;
  const add = html`<${DialogButton} kind="primary" icon="Plus" dialog=${editor()}>New ${noun}<//>`;
  return html`<${Page} title=${title} about=${about} actions=${add}>
    <${List} from=${rows} columns=${[{ label: "Name", cell: name }, ...columns, { kind: "buttons", cell: buttons }]}
      empty=${html`<${Empty} icon=${icon} title="No ${noun}s yet" />`} />
  <//>`;
}

/** The service shows `***` for values that may be secret, and saving that would lose them. */
export function unmasked(text, field) {
  if (text.includes('"***"')) throw new Error(`${field}: give the hidden values (***) again, or name a secret.`);
  return object(text, field);
}

/** A PUT under a name that is in use would replace what has it. */
export async function requireUnused(url) {
  const found = await get(url).catch((error) => {
    if (error.status !== 404) throw error;
  });
  if (found) throw new Error(`The name ${found.name} is taken. Open that one to change it.`);
}
