import { patch, path, post, withQuery } from "../../core/api.js";
import { moment, NONE, pretty } from "../../core/format.js";
import { useForm, useGet, useList, useSettled } from "../../core/hooks.js";
import { link } from "../../core/router.js";
import { html } from "../../core/view.js";
import { ActionButton, DialogButton, Status, When } from "../../ui/controls.js";
import { Dialog, FormDialog } from "../../ui/dialog.js";
import { Field } from "../../ui/fields.js";
import { Empty } from "../../ui/states.js";
import { List } from "../../ui/table.js";
import { Collection, unmasked } from "./collection.js";

const OVERLAP = { skip: "Skip the tick", allow: "Start another", replace: "Cancel it, then start" };
const MISSED = { run_once: "Run once", skip: "Skip them" };

const outcome = (tick) =>
  tick.run_id ? html`<a href=${link(`/runs/${tick.run_id}`)}>${tick.outcome}</a>` : tick.outcome;

const COLUMNS = [
  { label: "Status", cell: (row) => html`<${Status} value=${row.paused ? "paused" : "active"} />` },
  {
    label: "When",
    kind: "main extra",
    cell: (row) => html`<code>${row.cron}</code> <span class="muted">${row.timezone}</span>`,
  },
  { label: "Next", kind: "extra", cell: (row) => html`<${When} time=${row.next_times[0]} />` },
  {
    label: "Last tick",
    kind: "extra",
    cell: ({ last_tick: tick }) => (tick ? html`${outcome(tick)} <${When} time=${tick.at} />` : NONE),
  },
];

export function SchedulesPage() {
  return html`<${Collection} title="Schedules" noun="schedule" icon="CalendarClock" url="/schedules" columns=${COLUMNS}
    about="Runs that start by the clock." Editor=${Editor} extras=${buttons}
    loss="Its runs stay, and one that is active goes on." />`;
}

function buttons(row, reload) {
  const url = path`/schedules/${row.id}`;
  async function runNow() {
    const tick = await post(`${url}/run`);
    reload();
    if (!tick.run_id) throw new Error(tick.detail);
  }
  const flip = () => post(`${url}/${row.paused ? "resume" : "pause"}`).then(reload);
  const ticks = (close) => html`<${Ticks} url="${url}/ticks" onClose=${close} />`;
  return html`<${ActionButton} kind="quiet" act=${runNow}>Run now<//>
    <${ActionButton} kind="quiet" act=${flip}>${row.paused ? "Resume" : "Pause"}<//>
    <${DialogButton} kind="quiet" dialog=${ticks}>Ticks<//>`;
}

function Ticks({ url, onClose }) {
  const columns = [
    { label: "Due", cell: (tick) => moment(tick.at) },
    { label: "Outcome", cell: outcome },
    {
      label: "Why",
      kind: "main muted",
      cell: (tick) => html`<span class="plain">${tick.detail ?? (tick.manual && "By hand")}</span>`,
    },
  ];
  return html`<${Dialog} title="Latest ticks" onClose=${onClose}>
    <${List} from=${useList(url)} columns=${columns} empty=${html`<${Empty} icon="CalendarClock" title="No ticks yet" />`} />
  <//>`;
}

function Editor({ row, onClose }) {
  const shownRun = pretty(row?.run ?? { prompt: "", options: { permission_mode: "dontAsk" } });
  const [form, bind] = useForm({
    name: row?.name ?? "",
    cron: row?.cron ?? "0 9 * * 1-5",
    timezone: row?.timezone ?? Intl.DateTimeFormat().resolvedOptions().timeZone,
    overlap: row?.overlap ?? "skip",
    missed: row?.missed ?? "run_once",
    run: shownRun,
  });
  const preview = useGet(
    useSettled(withQuery("/schedules/preview?count=3", { cron: form.cron, timezone: form.timezone }), 250),
  );
  const remarks = (name) =>
    preview.error?.fields.filter(({ field }) => field === name).map((fault) => ({ ...fault, tone: "bad" }));
  function save() {
    const run = row && form.run === shownRun ? undefined : unmasked(form.run, "run");
    const body = { ...form, name: form.name.trim() || null, run };
    return row ? patch(path`/schedules/${row.id}`, body) : post("/schedules", body);
  }
  return html`<${FormDialog} title=${row ? "Edit the schedule" : "New schedule"} verb="Save" act=${save} onClose=${onClose}>
    <${Field} label="Name" ...${bind("name")} />
    <div class="pair">
      <${Field} label="Cron" mono required remarks=${remarks("cron")} ...${bind("cron")} />
      <${Field} label="Time zone" required remarks=${remarks("timezone")} ...${bind("timezone")} />
    </div>
    ${preview.data && html`<p class="hint">Next, in your own time: ${preview.data.next_times.map(moment).join(" · ")}</p>`}
    <div class="pair">
      <${Field} label="While its last run is active" choices=${OVERLAP} ...${bind("overlap")} />
      <${Field} label="Ticks missed while no node was up" choices=${MISSED} ...${bind("missed")} />
    </div>
    <${Field} label="The run, as JSON" rows="6" mono hint="The body of POST /runs" ...${bind("run")} />
  <//>`;
}
