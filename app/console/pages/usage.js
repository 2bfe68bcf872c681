// What was spent. Days are UTC, as the budgets' are.

import { withQuery } from "../core/api.js";
import { compact, money, percent, plural, promptTokens, sum, utcDay } from "../core/format.js";
import { useAll } from "../core/hooks.js";
import { can, me } from "../core/identity.js";
import { setQuery } from "../core/router.js";
import { html } from "../core/view.js";
import { Columns, MAX_SERIES, Meter, Ranking, Stats } from "../ui/chart.js";
import { Card, DownloadButton, Page, Tabs } from "../ui/controls.js";
import { Input } from "../ui/fields.js";
import { Empty, Loaded } from "../ui/states.js";

const DAY_MS = 86_400_000;
const PERIODS = { 7: "7 days", 30: "30 days", 90: "90 days" };
const SHOWN_ROWS = 8;
const MEASURES = {
  cost: { amount: (row) => row.priced_usd, format: money },
  tokens: { amount: (row) => promptTokens(row) + row.output_tokens, format: compact },
};

const dayAgo = (count) => new Date(Date.now() - count * DAY_MS).toISOString().slice(0, 10);

/** Grouping by tenant is what lets the admin key see them all. */
function usageUrl(groups, firstDay, tenant) {
  return withQuery("/usage", { group_by: [...groups, "tenant"].join(), since: `${firstDay}T00:00:00Z`, tenant });
}

/** The rows' totals by one of their fields, the largest first. */
function ranked(rows, nameOf, amount) {
  const totals = [...Map.groupBy(rows, nameOf)].map(([name, own]) => ({ name, value: sum(own, amount) }));
  return totals.sort((a, b) => b.value - a.value);
}

export function UsagePage({ query }) {
  const period = Object.hasOwn(PERIODS, query.days) ? query.days : "30";
  const measureName = query.measure === "tokens" ? "tokens" : "cost";
  const measure = MEASURES[measureName];
  const days = Array.from({ length: Number(period) }, (_, index) => dayAgo(period - 1 - index));
  const dailyUrl = usageUrl(["day", "model"], days[0], query.tenant);
  const daily = useAll(dailyUrl);
  const users = useAll(usageUrl(["user"], days[0], query.tenant));
  const tenants = useAll(can("admin") && "/tenants").data ?? [me.tenant];
  const names = Object.fromEntries(tenants.map(({ id, name }) => [id, name]));

  const choose = (name) => (value) => setQuery({ [name]: value });
  const actions = html`
    ${tenants.length > 1 && html`<${Input} aria-label="Tenant" placeholder="All tenants" choices=${names} value=${query.tenant ?? ""} onChange=${choose("tenant")} />`}
    <${Tabs} kind="segments" label="Measure" choices=${{ cost: "Cost", tokens: "Tokens" }} value=${measureName} onChange=${choose("measure")} />
    <${Tabs} kind="segments" label="Period" choices=${PERIODS} value=${period} onChange=${choose("days")} />
    <${DownloadButton} url=${dailyUrl} name="usage.csv" accept="text/csv">CSV<//>`;
  const top = (title, from, nameOf) =>
    html`<${Card} title=${title}><${Loaded} from=${from}>${(rows) => {
      const all = ranked(rows, nameOf, measure.amount);
      return html`<${Ranking} rows=${all.slice(0, SHOWN_ROWS)} format=${measure.format} />
      ${all.length > SHOWN_ROWS && html`<p class="hint">The first ${SHOWN_ROWS} of ${all.length}</p>`}`;
    }}<//><//>`;
  function report(rows) {
    if (!rows.length) return html`<${Empty} icon="ChartColumn" title="No model was asked in this period" />`;
    return html`<${Totals} rows=${rows} />
      <${Card} title="By day"><${Daily} rows=${rows} days=${days} measure=${measure} /><//>
      <div class="cards">
        ${top("By model", daily, (row) => row.model)}
        ${top("By user", users, (row) => row.user ?? "(no user)")}
        ${tenants.length > 1 && top("By tenant", daily, (row) => names[row.tenant] ?? row.tenant)}
      </div>`;
  }
  return html`<${Page} title="Usage" about="Days are UTC." actions=${actions}>
    <${Loaded} from=${daily}>${report}<//>
    <${Budgets} tenants=${tenants.filter(({ id }) => !query.tenant || id === query.tenant)} />
  <//>`;
}

function Totals({ rows }) {
  const total = (name) => sum(rows, (row) => row[name]);
  const read = sum(rows, promptTokens);
  const doubts = [
    total("unconfirmed_usd") > 0 && `${money(total("unconfirmed_usd"))} more is unconfirmed`,
    total("unpriced_requests") > 0 && `${plural(total("unpriced_requests"), "request")} with no price`,
  ];
  const stats = [
    ["Cost", money(total("priced_usd")), doubts.filter(Boolean).join(", ")],
    ["Model requests", total("requests").toLocaleString("en-US")],
    ["Tokens", compact(read + total("output_tokens")), `${compact(read)} in, ${compact(total("output_tokens"))} out`],
    ["Cache hit rate", percent(total("cache_read_input_tokens"), read), "Of input tokens"],
  ];
  return html`<${Stats} stats=${stats} />`;
}

function Daily({ rows, days, measure }) {
  const models = ranked(rows, (row) => row.model, measure.amount).map(({ name }) => name);
  const series = models.length > MAX_SERIES ? [...models.slice(0, MAX_SERIES - 1), "Others"] : models;
  const byDay = Map.groupBy(rows, (row) => row.day);
  const columns = days.map((day) => {
    const values = series.map(() => 0);
    for (const row of byDay.get(day) ?? [])
      values[Math.min(models.indexOf(row.model), MAX_SERIES - 1)] += measure.amount(row);
    return { label: utcDay(day), values };
  });
  return html`<${Columns} series=${series} columns=${columns} format=${measure.format} />`;
}

function Budgets({ tenants }) {
  const capped = (limit) => tenants.filter(({ limits }) => typeof limits[limit] === "number");
  const month = useAll(capped("monthly_usd").length > 0 && usageUrl([], `${dayAgo(0).slice(0, 8)}01`));
  const today = useAll(capped("user_daily_usd").length > 0 && usageUrl(["user"], dayAgo(0)));
  const used = (row) => row.priced_usd + row.unconfirmed_usd;
  const ofTenants = (rows) =>
    capped("monthly_usd").map(({ id, name, limits }) => ({
      name,
      used: sum(rows, (row) => (row.tenant === id ? used(row) : 0)),
      limit: limits.monthly_usd,
    }));
  const ofUsers = (rows) =>
    capped("user_daily_usd").flatMap(({ id, name, limits }) =>
      rows
        .filter((row) => row.tenant === id && row.user)
        .map((row) => ({ name: `${row.user} (${name})`, used: used(row), limit: limits.user_daily_usd })),
    );
  const card = (title, from, metersOf) =>
    html`<${Card} title=${title}><${Loaded} from=${from}>${(rows) => {
      const meters = metersOf(rows).sort((a, b) => b.used * a.limit - a.used * b.limit);
      return html`<ol class="ranking">${meters.slice(0, SHOWN_ROWS).map((meter) => html`<${Meter} ...${meter} format=${money} />`)}</ol>
      ${meters.length > SHOWN_ROWS && html`<p class="hint">The fullest ${SHOWN_ROWS} of ${meters.length}</p>`}
      ${!meters.length && html`<p class="muted">No user has spent anything today.</p>`}`;
    }}<//><//>`;
  return html`<div class="cards">
    ${capped("monthly_usd").length > 0 && card("Tenants' budgets this month", month, ofTenants)}
    ${capped("user_daily_usd").length > 0 && card("Users' budgets today", today, ofUsers)}
  </div>`;
}
