// Figures and charts, drawn with plain elements.

import { percent, sum } from "../core/format.js";
import { classes, html } from "../core/view.js";

export const MAX_SERIES = 6;

const share = (part, whole) => `${whole ? Math.min(100, (100 * part) / whole) : 0}%`;

/** Each of `stats` is `[label, value, remark]`. */
export function Stats({ stats }) {
  return html`<dl class="stats">
    ${stats.map(([label, value, remark]) => html`<div><dt>${label}</dt><dd>${value}</dd>${remark && html`<dd class="hint">${remark}</dd>`}</div>`)}
  </dl>`;
}

/** Stacked columns. Each of `columns` is `{label, values}`, with one value for each name in `series`. */
export function Columns({ series, columns, format }) {
  const top = roundedUp(Math.max(...columns.map(({ values }) => sum(values, Number))));
  const labelEvery = Math.ceil(columns.length / 5);
  function column({ label, values }, index) {
    const parts = series.flatMap((name, at) => (values[at] ? `${name}: ${format(values[at])}` : []));
    const title = [`${label}: ${format(sum(values, Number))}`, ...parts].join("\n");
    return html`<div class="column" role="img" aria-label=${title} title=${title}>
      ${values.map((value, at) => html`<i class="series-${at}" style=${{ height: share(value, top) }} />`)}
      ${(columns.length - 1 - index) % labelEvery === 0 && html`<span>${label}</span>`}
    </div>`;
  }
  return html`<div class="chart">
      <div class="scale">${[top, top / 2, 0].map((value) => html`<span>${format(value)}</span>`)}</div>
      <div class="columns">${columns.map(column)}</div>
    </div>
    <div class="legend">${series.map((name, at) => html`<span><i class="swatch series-${at}" />${name}</span>`)}</div>`;
}

function roundedUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value || 1));
  return [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].find((step) => step * unit >= value) * unit;
}

/** Each of `rows` is `{name, value}`, the largest first. */
export function Ranking({ rows, format }) {
  return html`<ol class="ranking">
    ${rows.map(
      ({ name, value }) => html`<li>
        <span class="gist">${name}</span><span class="number">${format(value)}</span>
        <span class="bar"><i style=${{ width: share(value, rows[0].value) }} /></span>
      </li>`,
    )}
  </ol>`;
}

export function Meter({ name, used, limit, format }) {
  const tone = used >= limit ? "bad" : used >= 0.8 * limit && "warn";
  return html`<li>
    <span class="gist">${name}</span>
    <span class="number">${format(used)} <span class="muted">of ${format(limit)} · ${percent(used, limit)}</span></span>
    <span class="bar"><i class=${classes(tone)} style=${{ width: share(used, limit) }} /></span>
  </li>`;
}
