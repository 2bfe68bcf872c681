// Stepping in: steer, cancel, follow up, fork and rewind.

import { path, post } from "../../core/api.js";
import { useAction } from "../../core/hooks.js";
import { go, link, setQuery } from "../../core/router.js";
import { html } from "../../core/view.js";
import { Button, DialogButton } from "../../ui/controls.js";
import { FormDialog } from "../../ui/dialog.js";
import { Field, Form, Input } from "../../ui/fields.js";
import { Failure } from "../../ui/states.js";
import { useState } from "../../vendor/preact.js";

/** With no option but the choice of session, the new run inherits the options of the one before. */
async function continueSession(run, prompt, choice = {}) {
  const next = await post("/runs", { prompt, user: run.user, options: { resume: run.session_id, ...choice } });
  go(link(`/runs/${next.id}`));
}

export function Composer({ run, ended }) {
  const [prompt, setPrompt] = useState("");
  const [queued, setQueued] = useState(false);
  const send = useAction(async () => {
    await (ended ? continueSession(run, prompt) : post(path`/runs/${run.id}/messages`, { prompt }));
    setPrompt("");
    setQueued(true);
  });
  function write(text) {
    setPrompt(text);
    setQueued(false);
  }
  const label = ended ? "Follow up in this session" : "Steer the agent";
  return html`<div class="composer">
    <${Failure} error=${send.error} />
    <${Form} onSubmit=${send.run}>
      <${Input} rows="1" required aria-label=${label} placeholder="${label}…" value=${prompt} onChange=${write} />
      <${Button} type="submit" kind="primary" disabled=${send.busy}>${ended ? "Follow up" : "Steer"}<//>
    <//>
    ${queued && !ended && html`<p class="hint" role="status">Sent. It reaches the model at its next turn.</p>`}
  </div>`;
}

export function RunActions({ run, ended, lastEvent }) {
  if (!ended) {
    const cancel = (close) => html`<${FormDialog} title="Cancel this run?" verb="Cancel the run" danger onClose=${close}
      act=${() => post(path`/runs/${run.id}/cancel`)}
    ><p>Its commands are stopped. The session keeps its files and can be followed up.</p><//>`;
    return html`<${DialogButton} key="cancel" icon="Ban" dialog=${cancel}>Cancel<//>`;
  }
  async function rewindSession() {
    await post(path`/sessions/${run.session_id}/rewind`, { before_run: run.id });
    setQuery({ tab: "session" });
  }
  const fork = (close) => html`<${Fork} run=${run} at=${lastEvent.uuid} onClose=${close} />`;
  const rewind = (close) => html`<${FormDialog} title="Rewind to before this run?" verb="Rewind the session" danger
    act=${rewindSession} onClose=${close}
  ><p>The session's conversation and files go back to where they stood before this run. That undoes every later run
    too. Costs and audit rows stay.</p><//>`;
  return html`<${DialogButton} key="fork" icon="GitFork" disabled=${lastEvent?.type !== "run"} dialog=${fork}>Fork<//>
    <${DialogButton} icon="Undo2" dialog=${rewind}>Rewind<//>`;
}

function Fork({ run, at, onClose }) {
  const [prompt, setPrompt] = useState("");
  const act = () => continueSession(run, prompt, { fork_session: true, resume_session_at: at });
  return html`<${FormDialog} title="Fork from the end of this run" verb="Start the fork" act=${act} onClose=${onClose}>
    <${Field} label="Prompt" rows="4" required value=${prompt} onChange=${setPrompt}
      hint="A new session starts with a copy of the conversation and the files." />
  <//>`;
}
