// An agent that works the first open task through `greenlit mcp`, and prints what it saw.
const fs = require("node:fs");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

async function work(client, onlyClaim) {
  const call = async (name, args) => {
    const { isError, structuredContent } = await client.callTool({ name, arguments: args }, undefined, { timeout: 200000 });
    return { isError, ...structuredContent };
  };
  const refusal = ({ isError, error, missing }) => ({ isError, error, missing });
  const { task } = (await call("list", {})).tasks[0];
  const { worktree } = await call("claim", { task });
  if (onlyClaim) return {};

  const seen = { tools: (await client.listTools()).tools.map((tool) => tool.name) };
  seen.early = refusal(await call("open-pr", { task }));
  seen.role = refusal(await call("verify", { task, role: "owner" }));
  fs.writeFileSync(`${worktree}/src/greeting`, "hello\n");
  await call("commit", { task, files: ["src/greeting"], message: "Add a greeting" });
  await call("verify", { task });
  await call("note", { task, message: "It greets." });
  seen.opened = (await call("open-pr", { task })).status;
  seen.approve = refusal(await call("approve", { task }));
  return seen;
}

async function main() {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StdioClientTransport({ command: process.argv[2], args: ["mcp"], env: process.env }));
  console.log(JSON.stringify(await work(client, process.argv[3] === "only-claim")));
  await client.close();
}

main();
