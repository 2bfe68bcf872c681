// Starts a run. A dry run, as the form is filled in, puts the service's errors and warnings beside their fields.

import { post } from "../../core/api.js";
import { useAction, useForm, useLoad, useSettled } from "../../core/hooks.js";
import { go, link } from "../../core/router.js";
import { html } from "../../core/view.js";
import { Code } from "../../ui/code.js";
import { Button, Card, Page, Tabs } from "../../ui/controls.js";
import { Check, Field, Form } from "../../ui/fields.js";
import { Failure, Notice } from "../../ui/states.js";
import { useMemo, useState } from "../../vendor/preact.js";
import { asCurl, asPython, BLANK, toBody } from "./request.js";
import { Uploads } from "./uploads.js";

const MODES = ["default", "dontAsk", "acceptEdits", "plan", "auto", "bypassPermissions"];

/** Each field's place in the request. The first that holds a remark's place shows it. */
const PLACES = {
  prompt: "prompt",
  gitUrl: "workspace.git",
  model: "options.model",
  mode: "options.permission_mode",
  allowed: "options.allowed_tools",
  denied: "options.disallowed_tools",
  hosts: "options.network",
  budget: "options.max_budget_usd",
  turns: "options.max_turns",
  system: "options.system_prompt",
  ask: "options.can_use_tool",
  profile: "profile",
  user: "user",
  more: "options",
};

const fieldOf = (place) => Object.keys(PLACES).find((name) => `${place}.`.startsWith(`${PLACES[name]}.`));

export function NewRunPage() {
  const [form, bind] = useForm(BLANK);
  const settled = useSettled(form, 300);
  // The options are checked before there is a prompt, and without sending the files each time.
  const trial = { ...settled, prompt: "Dry run", files: {} };
  const check = useLoad(JSON.stringify(trial), async (signal) => post("/runs/dry-run", toBody(trial), { signal }));
  const start = useAction(async () => go(link(`/runs/${(await post("/runs", toBody(form))).id}`)));

  const remarks = [
    ...(check.error?.fields ?? []).map((fault) => ({ ...fault, tone: "bad" })),
    ...(check.data?.warnings ?? []).map((warning) => ({ ...warning, tone: "warn" })),
  ];
  const beside = (name) => remarks.filter((remark) => fieldOf(remark.field) === name);
  const named = (name) => beside(name).map((remark) => ({ ...remark, message: `${remark.field}: ${remark.message}` }));
  const field = (name, label, props) =>
    html`<${Field} label=${label} remarks=${beside(name)} ...${bind(name)} ...${props} />`;
  const notice = ({ tone, message }) => html`<${Notice} tone=${tone}>${message}<//>`;

  return html`<${Page} title="New run">
    <div class="with-aside even">
      <${Form} onSubmit=${start.run}>
        ${field("prompt", "Prompt", { rows: 4, required: true, placeholder: "What should the agent do?" })}
        <${Card} title="Workspace">
          <${Uploads} ...${bind("files")} />
          ${field("gitUrl", "Git URL", { placeholder: "https://example.com/team/project.git" })}
        <//>
        <${Card} title="Permissions">
          <div class="pair">
            ${field("allowed", "Allow", { rows: 3, mono: true, placeholder: "Edit\nBash(pytest *)", hint: "One rule a line" })}
            ${field("denied", "Deny", { rows: 3, mono: true, placeholder: "Read(.env)\nBash(git push *)" })}
            ${field("mode", "Mode", { choices: MODES, placeholder: "Not set" })}
            ${field("hosts", "Hosts that commands may reach", { rows: 1, mono: true, placeholder: "None" })}
          </div>
          <${Check} label="Ask here about other calls" hint="Otherwise they are denied" ...${bind("ask")} />
          ${beside("ask").map(notice)}
        <//>
        <${Card} title="Options">
          <div class="pair">
            ${field("model", "Model", { placeholder: check.data?.options.model })}
            ${field("profile", "Profile")}
            ${field("budget", "Budget in USD", { inputmode: "decimal", placeholder: check.data?.options.max_budget_usd })}
            ${field("turns", "Most turns", { inputmode: "numeric" })}
          </div>
          ${field("user", "User", { hint: "The end user whom the run's cost and audit rows belong to" })}
          ${field("system", "System prompt", { rows: 2 })}
          ${field("more", "More options, as JSON", { rows: 2, mono: true, placeholder: '{"effort": "high"}', remarks: named("more") })}
          <${Check} label="Stream text as it is written" ...${bind("partial")} />
        <//>
        <div class="composer">
          ${named(undefined).map(notice)}
          <${Failure} error=${start.error ?? (!remarks.length && check.error)} />
          <div class="actions">
            <${Button} type="submit" kind="primary" disabled=${start.busy}>Start the run<//><span class="hint">Ctrl+Enter</span>
          </div>
        </div>
      <//>
      <${Snippets} form=${settled} />
    </div>
  <//>`;
}

function Snippets({ form }) {
  const [language, setLanguage] = useState("curl");
  const text = useMemo(() => {
    try {
      return (language === "curl" ? asCurl : asPython)(toBody(form));
    } catch (error) {
      return `# ${error.message}`;
    }
  }, [form, language]);
  const tabs = html`<${Tabs} kind="segments" label="Language" choices=${{ curl: "curl", python: "Python" }}
    value=${language} onChange=${setLanguage} />`;
  return html`<aside class="summary"><${Card} title="The same request in code" actions=${tabs}><${Code} text=${text} /><//></aside>`;
}
