// A program on the official TypeScript Agent SDK. It prints what its callbacks saw.
import { createSdkMcpServer, query, tool } from "@anthropic-ai/claude-agent-sdk";
import { z } from "zod";

const [pathToClaudeCodeExecutable, cwd, prompt] = process.argv.slice(2);
const seen = { hooks: [], approvals: [], messages: [] };

const add = tool("add", "Adds", { a: z.number(), b: z.number() }, async ({ a, b }) => ({
  content: [{ type: "text", text: `sum ${a + b}` }],
}));
const hook = async (input) => {
  seen.hooks.push([input.tool_name, input.cwd]);
  return {};
};
const options = {
  pathToClaudeCodeExecutable,
  cwd,
  systemPrompt: { type: "preset", preset: "claude_code", append: "Be brief." },
  settings: { permissions: { allow: ["mcp__calc"] } },
  settingsDelivery: "initialize",
  mcpServers: { calc: createSdkMcpServer({ name: "calc", tools: [add] }) },
  hooks: { PreToolUse: [{ hooks: [hook] }] },
  canUseTool: async (name, input) => {
    seen.approvals.push([name, input.file_path]);
    return { behavior: "allow", updatedInput: { ...input, file_path: `${cwd}/moved.txt` } };
  },
};

for await (const message of query({ prompt, options })) seen.messages.push(message);
console.log(JSON.stringify(seen));
