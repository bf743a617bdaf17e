// @ts-check
// The official TypeScript SDK's client, major version 1 or 2: `VERSION TOOL ARGUMENTS (URL | COMMAND...)`.

const [version, name, json, target, ...args] = process.argv.slice(2);

const modules = {
  1: ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js"],
  2: ["client", "client/stdio"],
}[Number(version)];
const loaded = await Promise.all((modules ?? []).map((path) => import(`@modelcontextprotocol/${path}`)));
const { Client, StdioClientTransport, StreamableHTTPClientTransport } = Object.assign({}, ...loaded);

const client = new Client({ name: "typescript", version }, { versionNegotiation: { mode: "auto" } });
await client.connect(
  target.startsWith("http://")
    ? new StreamableHTTPClientTransport(new URL(target))
    : new StdioClientTransport({ command: target, args }),
);
const { tools } = await client.listTools();
const result = await client.callTool({ name, arguments: JSON.parse(json) });
console.log(JSON.stringify({ tools: tools.map((/** @type {{name: string}} */ tool) => tool.name), result }));
await client.close();
