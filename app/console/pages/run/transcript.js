// Folds events into the rows of a conversation. It is changed in place, so an event costs the same however many came before.

import { duration, textOf, words } from "../../core/format.js";

const MAIN = null;

export const hasEnded = (status) => ["succeeded", "failed", "cancelled"].includes(status);

export class Transcript {
  /** The main agent's. A subagent's are in the `rows` of the call that started it. */
  rows = [];
  calls = new Map();
  replies = [];
  /** The open ones. */
  requests = new Map();
  /** Each change of status, with its time. */
  moves = [];
  warnings = [];
  /** The latest stored event. */
  last = null;
  #drafts = new Map();
  #latestReplies = new Map();
  #openCalls = new Set();

  add(event) {
    if (event.type === "stream_event") return this.#draft(event.parent_tool_use_id, event.event);
    this.last = event;
    if (event.type === "assistant") this.#reply(event);
    else if (event.type === "user") this.#user(event);
    else if (event.type === "system") this.#system(event);
    else if (event.type === "result") this.#row(event, { kind: "result", result: event });
    else if (event.type === "run") this.#move(event);
    else if (event.type === "request") this.requests.set(event.id, event);
    else if (event.type === "request_closed") this.requests.delete(event.id);
  }

  /** The blocks of an agent's reply that is still arriving. */
  draftOf(agent = MAIN) {
    return [...(this.#drafts.get(agent)?.values() ?? [])];
  }

  /** Whether a call waits for an approval, a hook or a custom tool. */
  waitsOn(callId) {
    return [...this.requests.values()].some((request) => (request.tool_use_id ?? request.input.tool_use_id) === callId);
  }

  /** Deltas are not replayed, so after a gap a draft would lack its middle. */
  dropDrafts() {
    this.#drafts.clear();
  }

  #row(event, fields) {
    const row = { id: event.event_id, runId: event.run_id, ...fields };
    (this.calls.get(event.parent_tool_use_id)?.rows ?? this.rows).push(row);
    return row;
  }

  #draft(agent, { type, index, content_block: block, delta }) {
    if (type === "message_start") this.#drafts.set(agent, new Map());
    const blocks = this.#drafts.get(agent);
    if (type === "content_block_start") blocks?.set(index, { type: block.type, name: block.name, text: "" });
    if (type === "content_block_delta" && blocks?.has(index))
      blocks.get(index).text += delta.text ?? delta.thinking ?? "";
  }

  #reply(event) {
    const { parent_tool_use_id: agent, message } = event;
    const [block] = message.content;
    this.#drafts.delete(agent);
    const row = this.#row(event, fromBlock(block));
    if (this.#latestReplies.get(agent) !== message.id) {
      this.#latestReplies.set(agent, message.id);
      row.reply = { model: message.model, usage: message.usage, agent };
      this.replies.push(row.reply);
    }
    if (row.kind === "call") {
      this.calls.set(block.id, row);
      this.#openCalls.add(row);
    }
  }

  #user(event) {
    const { content } = event.message;
    const call = this.calls.get(content[0]?.tool_use_id);
    if (call) {
      Object.assign(call, { output: content[0].content, outcome: event.outcome });
      this.#openCalls.delete(call);
    } else if (content[0]?.type === "tool_result") {
      this.#row(event, {
        kind: "aside",
        label: "The result of an earlier run's call",
        text: textOf(content[0].content),
      });
    } else if (event.isSynthetic) {
      this.#row(event, { kind: "aside", label: "Told to the model", text: textOf(content) });
    } else {
      this.#row(event, { kind: "prompt", content });
    }
  }

  #system(event) {
    if (event.subtype === "prompt") this.#row(event, { kind: "prompt", content: event.content });
    if (event.subtype === "warning") this.warnings.push(event);
    if (event.subtype === "api_retry" || event.subtype === "recovered") this.dropDrafts();
    if (event.subtype === "rewound") {
      for (const row of this.rows) row.undone ||= row.id > event.to;
    }
    const text = NOTES[event.subtype]?.(event);
    if (text) this.#row(event, { kind: "note", text });
  }

  #move({ status, at }) {
    const time = Date.parse(at);
    if (this.moves.at(-1)?.status === "waiting") {
      for (const call of this.#openCalls) call.resumedAt = call.rows.length ? undefined : time;
    }
    if (hasEnded(status)) this.dropDrafts();
    this.moves.push({ status, time });
  }
}

function fromBlock(block) {
  if (block.type === "text") return { kind: "text", text: block.text };
  if (block.type === "tool_use")
    return { kind: "call", callId: block.id, name: block.name, input: block.input, rows: [] };
  if (block.type === "thinking") return { kind: "aside", icon: "Brain", label: "Thinking", text: block.thinking };
  return { kind: "aside", label: words(block.type), text: JSON.stringify(block, null, 2) };
}

const NOTES = {
  api_retry: (event) =>
    `The model request failed (${words(event.error)}). Retry ${event.attempt} in ${duration(event.retry_delay_ms)}.`,
  compact_boundary: ({ compact_metadata: sizes }) =>
    `The history was compacted from ${sizes.pre_tokens} to ${sizes.post_tokens} tokens.`,
  hook_message: (event) => `${event.hook_event} hook: ${event.message}`,
  recovered: (event) => `The run went on by itself after ${event.reason}.`,
  rewound: () => "The session was rewound. What is dimmed above no longer counts.",
  status: ({ permissionMode, model }) =>
    [permissionMode && `The mode is now ${permissionMode}.`, model && `The model is now ${model}.`]
      .filter(Boolean)
      .join(" "),
};
