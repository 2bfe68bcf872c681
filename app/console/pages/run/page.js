// One run, live.

import { path } from "../../core/api.js";
import { useAll, useGet, useSettled } from "../../core/hooks.js";
import { can } from "../../core/identity.js";
import { setQuery } from "../../core/router.js";
import { html } from "../../core/view.js";
import { Json } from "../../ui/code.js";
import { CopyButton, Page, Status, Tabs } from "../../ui/controls.js";
import { Input } from "../../ui/fields.js";
import { RequestCard } from "../../ui/request/card.js";
import { Loaded, Notice } from "../../ui/states.js";
import { useEffect, useMemo, useState } from "../../vendor/preact.js";
import { Composer, RunActions } from "./actions.js";
import { Conversation } from "./conversation.js";
import { Changes, Files } from "./files.js";
import { useFollowEnd } from "./follow.js";
import { price, REFRESH_MS, useTranscript, useVerdicts } from "./live.js";
import { Summary } from "./summary.js";
import { Timeline } from "./timeline.js";
import { hasEnded } from "./transcript.js";

const TABS = {
  conversation: "Conversation",
  timeline: "Timeline",
  changes: "Changes",
  files: "Files",
  session: "Session",
  options: "Options",
};

export function RunPage({ id, query }) {
  const url = path`/runs/${id}`;
  const live = useTranscript(`${url}/events`);
  const { moves } = live.transcript;
  const found = useGet(url, !hasEnded(moves.at(-1)?.status) && !live.error && REFRESH_MS);
  useEffect(() => {
    if (found.data && !found.data.ended_at) found.reload();
  }, [moves.length]);
  const tab = Object.hasOwn(TABS, query.tab) ? query.tab : "conversation";
  // While the stream is down, the page says so itself.
  const from = found.data ? { data: found.data } : found;
  return html`<${Loaded} from=${from}>${(run) => html`<${Run} run=${run} live=${live} tab=${tab} />`}<//>`;
}

function Run({ run, live, tab }) {
  const { transcript } = live;
  const ended = hasEnded(run.status);
  const [find, setFind] = useState("");
  // A long run's first screen should not wait behind its audit and cost rows.
  const [openedActive] = useState(!ended);
  const replayed = useSettled(openedActive || hasEnded(transcript.moves.at(-1)?.status), 0);
  const verdicts = useVerdicts(replayed && { run_id: run.id }, !ended);
  const costs = useAll(replayed && path`/runs/${run.id}/costs`, !ended && 2 * REFRESH_MS);
  useMemo(() => price(transcript.replies, costs.data ?? []), [costs.data, transcript.replies.length]);
  const column = useFollowEnd(
    openedActive && tab === "conversation",
    transcript.last,
    transcript.draftOf().at(-1)?.text,
  );

  const views = {
    conversation: html`<${Conversation} live=${live} verdicts=${verdicts} find=${find} />
      ${!ended && [...transcript.requests.values()].map((request) => html`<${RequestCard} key=${request.id} request=${request} />`)}
      ${can("run") && html`<${Composer} run=${run} ended=${ended} />`}`,
    timeline: html`<${Timeline} run=${run} transcript=${transcript} verdicts=${verdicts} costs=${costs} />`,
    changes: html`<${Changes} run=${run} />`,
    files: html`<${Files} run=${run} />`,
    session: html`<${WholeSession} run=${run} find=${find} />`,
    options: html`<${Json} value=${run.options} whole />`,
  };
  const warnings = new Map([...run.warnings, ...transcript.warnings].map((each) => [each.field + each.message, each]));
  const title = run.prompt.trim().split("\n", 1)[0].slice(0, 200) || "Run";
  const about = html`<${Status} value=${run.status} /><span class="mono gist">${run.id}</span><${CopyButton} text=${run.id} />`;
  const actions = can("run") && html`<${RunActions} run=${run} ended=${ended} lastEvent=${transcript.last} />`;
  return html`<${Page} title=${title} about=${about} actions=${actions}>
    <div class="with-aside">
      <div class="stack" ref=${column}>
        <div class="tab-bar">
          <${Tabs} label="Views of the run" choices=${TABS} value=${tab} onChange=${(name) => setQuery({ tab: name })} />
          ${["conversation", "session"].includes(tab) && html`<${Input} type="search" aria-label="Find" placeholder="Find" value=${find} onChange=${setFind} />`}
        </div>
        ${[...warnings.values()].map(({ field, message }) => html`<${Notice} tone="warn"><code>${field}</code> ${message}<//>`)}
        ${views[tab]}
      </div>
      <${Summary} run=${run} />
    </div>
    ${!live.online && html`<div class="toast"><${Notice} tone="warn">The connection is lost. Reconnecting…<//></div>`}
  <//>`;
}

function WholeSession({ run, find }) {
  const live = useTranscript(path`/sessions/${run.session_id}/events`);
  const status = live.transcript.moves.at(-1)?.status;
  const verdicts = useVerdicts({ session_id: run.session_id }, !hasEnded(status));
  return html`<${Conversation} live=${live} verdicts=${verdicts} find=${find} linked />`;
}
