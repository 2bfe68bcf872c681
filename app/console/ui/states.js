// What stands in for content: while it loads, when it fails and when there is none.

import { classes, html } from "../core/view.js";
import { Icon } from "./icon.js";

export function Notice({ tone = "info", children }) {
  return html`<div class=${classes("notice", tone)} role=${tone === "bad" ? "alert" : "status"}>
    <${Icon} name=${tone === "info" ? "Info" : "TriangleAlert"} /><div>${children}</div>
  </div>`;
}

export const Failure = ({ error }) => error && html`<${Notice} tone="bad">${error.message}<//>`;

export function Empty({ icon = "Inbox", title, children }) {
  return html`<div class="empty"><${Icon} name=${icon} /><h2>${title}</h2><div>${children}</div></div>`;
}

export const Loading = () => html`<div class="loading" role="status" aria-label="Loading"><i /><i /><i /></div>`;

/** Calls its child with the data of `from`, a result of `useLoad`, once there is some. */
export function Loaded({ from: { data, error, reload }, children: show }) {
  if (data !== undefined) {
    const stale = error && html`<${Notice} tone="warn">${error.message} This may be out of date.<//>`;
    return html`${stale}${show(data)}`;
  }
  if (!error) return html`<${Loading} />`;
  return html`<${Empty} icon="TriangleAlert" title="This could not be loaded">
    <p role="alert">${error.message}</p>
    <button type="button" class="button" onClick=${reload}>Try again</button>
  <//>`;
}
