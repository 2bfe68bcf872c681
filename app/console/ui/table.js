// Tables, and the filters above them.

import { useSettled } from "../core/hooks.js";
import { setQuery } from "../core/router.js";
import { html } from "../core/view.js";
import { useEffect, useState } from "../vendor/preact.js";
import { Button } from "./controls.js";
import { Input } from "./fields.js";
import { Loaded } from "./states.js";

/**
 * A column is `{label, cell(row), kind}`. Kinds: `main` takes the spare width, `number` aligns right, and `extra` is
 * hidden in a narrow window. A click anywhere in a row goes to its `.row-link`.
 */
export function Table({ columns, rows }) {
  function open(event) {
    const own = event.target.closest("a, button, dialog") || !getSelection().isCollapsed;
    if (!own) event.target.closest("tr").querySelector(".row-link")?.click();
  }
  return html`<div class="table"><table>
    <thead><tr>${columns.map(({ label, kind }) => html`<th class=${kind} scope="col">${label}</th>`)}</tr></thead>
    <tbody onClick=${open}>
      ${rows.map(
        (row) =>
          html`<tr key=${row.id ?? row.name}>${columns.map(({ cell, kind }) => html`<td class=${kind}>${cell(row)}</td>`)}</tr>`,
      )}
    </tbody>
  </table></div>`;
}

/** The table of a `useList`, in each of its states. */
export function List({ from, columns, empty }) {
  return html`<${Loaded} from=${from}>${(rows) => (rows.length ? html`<${Table} columns=${columns} rows=${rows} />` : empty)}<//>
    ${from.showMore && html`<div class="more"><${Button} onClick=${from.showMore}>Show more<//></div>`}`;
}

/** Inputs for the URL's query. `filters` has each parameter's `Input` props. Others in the URL show as chips. */
export function Filters({ filters, query }) {
  const others = Object.keys(query).filter((name) => !Object.hasOwn(filters, name));
  const clear = () => setQuery(Object.fromEntries(Object.keys(query).map((name) => [name, ""])));
  return html`<div class="filters" role="search">
    ${Object.entries(filters).map(([name, props]) => html`<${Filter} name=${name} value=${query[name] ?? ""} ...${props} />`)}
    ${others.map(
      (name) => html`<${Button} kind="chip" onClick=${() => setQuery({ [name]: "" })}>${name}: ${query[name]} ×<//>`,
    )}
    ${Object.keys(query).length > 0 && html`<${Button} kind="quiet" onClick=${clear}>Clear<//>`}
  </div>`;
}

function Filter({ name, value, label, ...props }) {
  const [typed, setTyped] = useState(value);
  const settled = useSettled(typed, props.choices ? 0 : 250);
  useEffect(() => setTyped(value), [value]);
  useEffect(() => {
    if (settled !== value) setQuery({ [name]: settled });
  }, [settled]);
  if (props.type === "date") {
    return html`<label class="dated">${label}<${Input} value=${typed} onChange=${setTyped} ...${props} /></label>`;
  }
  return html`<${Input} aria-label=${label} placeholder=${label} value=${typed} onChange=${setTyped} ...${props} />`;
}

export const DAY_FILTERS = { since: { label: "From", type: "date" }, until: { label: "To", type: "date" } };

/** The URL's query as the API takes it: the days of `DAY_FILTERS` are the viewer's own, and both count. */
export function apiQuery(query) {
  const instant = (day, time) => {
    const date = new Date(`${day}T${time}`);
    return Number.isNaN(date.getTime()) ? day : date.toISOString();
  };
  const given = Object.fromEntries(Object.entries(query).map(([name, value]) => [name, value.trim()]));
  return { ...given, since: instant(given.since, "00:00"), until: instant(given.until, "24:00") };
}
