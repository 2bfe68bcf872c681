// From the form's values to the body of POST /runs, and from that to code that sends it.

import { filled, lines, number, object } from "../../core/parse.js";

export const BLANK = {
  prompt: "",
  files: {},
  gitUrl: "",
  model: "",
  mode: "",
  allowed: "",
  denied: "",
  hosts: "",
  budget: "",
  turns: "",
  system: "",
  profile: "",
  user: "",
  more: "",
  ask: true,
  partial: true,
};

export function toBody(form) {
  const options = filled({
    model: form.model.trim(),
    permission_mode: form.mode,
    allowed_tools: lines(form.allowed),
    disallowed_tools: lines(form.denied),
    network: filled({ allow: lines(form.hosts) }),
    max_budget_usd: number(form.budget),
    max_turns: number(form.turns),
    system_prompt: form.system,
    can_use_tool: form.ask ? { type: "client" } : undefined,
    include_partial_messages: form.partial || undefined,
  });
  const workspace = filled({ files: form.files, git: filled({ url: form.gitUrl.trim() }) });
  const rest = {
    profile: form.profile.trim(),
    user: form.user.trim(),
    options: { ...options, ...object(form.more, "options") },
  };
  return { prompt: form.prompt, ...filled({ ...rest, workspace }) };
}

/** The body goes in on stdin, as an argument cannot be as long as a file. */
export function asCurl(body) {
  return `curl ${location.origin}/runs \\
  -H "Authorization: Bearer $RUNYARD_KEY" \\
  --json @- <<'END'
${JSON.stringify(body, null, 2)}
END`;
}

export function asPython(body) {
  return `import os

import httpx

response = httpx.post(
    "${location.origin}/runs",
    headers={"Authorization": f"Bearer {os.environ['RUNYARD_KEY']}"},
    json=${literal(body, "    ")},
)
print(response.raise_for_status().json()["id"])`;
}

/** JSON's strings and numbers are Python's too. */
function literal(value, indent) {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (typeof value !== "object") return JSON.stringify(value);
  const inner = `${indent}    `;
  if (Array.isArray(value)) return `[${value.map((item) => literal(item, indent)).join(", ")}]`;
  const entries = Object.entries(value).map(
    ([key, item]) => `${inner}${JSON.stringify(key)}: ${literal(item, inner)},\n`,
  );
  return `{\n${entries.join("")}${indent}}`;
}
