// The real clients, driven from Python: each line on stdin is a call, and each line on stdout its result.
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";
import {
  AbstractChat,
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  readUIMessageStream,
  validateUIMessages,
} from "ai";

let warnings = [];
console.warn = (...parts) => warnings.push(parts.join(" "));
console.error = () => {};

/** Keeps the last response's frames as they were sent, and lets a test step in at the first of some type. */
class Wire {
  frames = [];

  constructor({ url, path, key, thread }) {
    Object.assign(this, { url, thread, api: url + path, headers: { authorization: `Bearer ${key}` } });
  }

  fetch = async (url, init) => {
    const response = await fetch(url, init);
    if (response.status !== 200) return response;
    this.frames = [];
    let rest = "";
    const watch = async (text, out) => {
      const lines = (rest + text).split("\n\n");
      rest = lines.pop();
      for (const line of lines) {
        out.enqueue(new TextEncoder().encode(`${line}\n\n`));
        if (line.startsWith("data: {")) await this.see(JSON.parse(line.slice(6)));
      }
    };
    const body = response.body
      .pipeThrough(new TextDecoderStream())
      .pipeThrough(new TransformStream({ transform: watch }));
    return new Response(body, response);
  };

  async see(frame) {
    this.frames.push(frame);
    this.runId = (frame.metadata ?? frame.messageMetadata)?.runId ?? this.runId;
    if (frame.type !== this.cue?.at) return;
    const { post, cancel } = this.cue;
    this.cue = undefined;
    if (post) await fetch(post, { method: "POST" });
    else if (cancel) await fetch(`${this.url}/runs/${this.runId}/cancel`, { method: "POST", headers: this.headers });
    else {
      await new Promise((resolve) => setTimeout(resolve, 100));
      throw new TypeError("network error");
    }
  }
}

class AgUi extends Wire {
  agent = new HttpAgent({ url: this.api, headers: this.headers, threadId: this.thread, fetch: this.fetch });

  async run({ say, resume, cue }) {
    this.cue = cue;
    if (say) this.agent.addMessage({ id: crypto.randomUUID(), role: "user", content: say });
    const ending = await this.agent.runAgent({ resume }).catch((error) => ({ error: error.message }));
    const { messages, pendingInterrupts } = this.agent;
    return { result: ending.result, error: ending.error, messages, interrupts: pendingInterrupts };
  }
}

class Transport extends Wire {
  transport = new DefaultChatTransport({ api: this.api, headers: this.headers, fetch: this.fetch });

  async send({ messages, cue }) {
    this.cue = cue;
    const stream = await this.transport.sendMessages({ chatId: this.thread, messages, trigger: "submit-message" });
    return this.read(stream, messages.at(-1).role === "assistant" ? messages.at(-1) : undefined);
  }

  async reconnect({ cue }) {
    this.cue = cue;
    const stream = await this.transport.reconnectToStream({ chatId: this.thread });
    return stream ? this.read(stream) : { message: null };
  }

  async read(stream, message) {
    for await (message of readUIMessageStream({ stream, message, terminateOnError: true }));
    await validateUIMessages({ messages: [message] });
    return { message };
  }
}

/** What `useChat` wraps. */
class Chat extends Transport {
  chat = new AbstractChat({
    id: this.thread,
    transport: this.transport,
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
    onFinish: () => this.finished?.(),
    state: {
      status: "ready",
      messages: [],
      snapshot: (value) => structuredClone(value),
      pushMessage(message) {
        this.messages = [...this.messages, message];
      },
      replaceMessage(index, message) {
        this.messages = this.messages.with(index, message);
      },
    },
  });

  async call({ method, given, cue }) {
    this.cue = cue;
    await this.chat[method](given);
    return this.outcome();
  }

  async approve({ responses }) {
    const finished = new Promise((resolve) => {
      this.finished = resolve;
    });
    for (const response of responses) await this.chat.addToolApprovalResponse(response);
    await finished;
    return this.outcome();
  }

  async outcome() {
    const { messages, error } = this.chat;
    await validateUIMessages({ messages });
    return { messages, error: error?.message };
  }
}

const KINDS = { AgUi, Transport, Chat };
const clients = {};
for await (const line of createInterface({ input: process.stdin })) {
  const { name, kind, settings, method, given } = JSON.parse(line);
  clients[name] ??= new KINDS[kind](settings);
  warnings = [];
  const outcome = await clients[name][method](given).catch((error) => ({ crash: error.stack }));
  process.stdout.write(`${JSON.stringify({ ...outcome, frames: clients[name].frames, warnings })}\n`);
}
