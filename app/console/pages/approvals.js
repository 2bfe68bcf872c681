// One inbox for all that waits for an answer.

import { path } from "../core/api.js";
import { useGet } from "../core/hooks.js";
import { link } from "../core/router.js";
import { html } from "../core/view.js";
import { Button, Page } from "../ui/controls.js";
import { RequestCard } from "../ui/request/card.js";
import { Empty, Loaded } from "../ui/states.js";

export function ApprovalsPage({ inbox }) {
  const card = (request) => html`<${RequestCard} key=${request.id} request=${request} onAnswered=${inbox.reload}
    context=${html`<${Origin} runId=${request.run_id} />`} />`;
  const empty = html`<${Empty} title="Nothing is waiting"><p>Calls and questions that need a person appear here.</p><//>`;
  return html`<${Page} title="Approvals" about="Oldest first. A call that expires is denied.">
    <div class="stack narrow"><${Loaded} from=${inbox}>${(requests) => (requests.length ? requests.map(card) : empty)}<//></div>
    ${inbox.showMore && html`<div class="more"><${Button} onClick=${inbox.showMore}>Show more<//></div>`}
  <//>`;
}

function Origin({ runId }) {
  const run = useGet(path`/runs/${runId}`).data;
  return html`<p class="origin">
    <a class="gist" href=${link(`/runs/${runId}`)}>${run?.prompt.slice(0, 300) || runId}</a>
    ${run?.user && html`<span class="tag">${run.user}</span>`}
  </p>`;
}
