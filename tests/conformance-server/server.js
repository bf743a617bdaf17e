// @ts-check
// An MCP server of both eras on loopback, for the suite to judge with and without the proxy.

import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

import { RpcError, inputs, prompts, resources, tools } from "./features.js";

/**
 * @typedef {import("./features.js").Json} Json
 * @typedef {import("./features.js").Handler} Handler
 */

const MODERN = "2026-07-28";
const META = "io.modelcontextprotocol/";
const serverInfo = { name: "fixture", version: "1.0.0" };
const changing = { listChanged: true };
const capabilities = { tools: changing, prompts: changing, resources: { subscribe: true }, logging: {}, completions: {} };
const sessions = new Set();
/** @type {Map<string, (result: Json) => void>} */
const questions = new Map();
/** @type {Set<(list: string) => void>} */
const subscribers = new Set();

/** @param {Json} all @param {(name: string) => Json} more */
const listed = (all, more) => Object.keys(all).map((name) => ({ name, description: name, ...more(name) }));

/** @template T @param {Record<string, T>} all @param {string} name @param {Json} [data] */
function find(all, name, data) {
  if (!Object.hasOwn(all, name)) throw new RpcError(-32602, "There is no such thing", data);
  return all[name];
}

/** @type {Record<string, Handler>} */
const common = {
  "tools/list": () => ({ tools: listed(tools, (name) => ({ inputSchema: { type: "object", properties: inputs[name] } })) }),
  "tools/call": (context) => find(tools, context.params.name)(context),
  "prompts/list": () => ({ prompts: listed(prompts, () => ({})) }),
  "prompts/get": (context) => find(prompts, context.params.name)(context),
  "resources/list": () => ({ resources: listed(resources, (uri) => ({ uri })) }),
  "resources/templates/list": () => ({ resourceTemplates: [{ name: "data", uriTemplate: "test://template/{id}/data" }] }),
  "resources/read": ({ params: { uri } }) => ({ contents: [{ uri, ...find(resources, uri, { uri }) }] }),
  "completion/complete": () => ({ completion: { values: [] } }),
};

/** @type {Record<string, Handler>} */
const legacy = {
  ...common,
  ...Object.fromEntries(["ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"].map((it) => [it, () => ({})])),
  initialize: () => ({ protocolVersion: "2025-11-25", capabilities, serverInfo }),
};

/** @type {Record<string, Handler>} */
const modern = { ...common, "server/discover": () => ({ supportedVersions: [MODERN], capabilities }) };

/** Throws unless a modern request is whole, and its headers repeat its body. @param {Json} headers @param {Json} message */
function check(headers, { method, params }) {
  const version = params._meta?.[`${META}protocolVersion`];
  if (!version || !params._meta[`${META}clientCapabilities`]) throw new RpcError(-32602, "The _meta is not whole");
  const repeated = { "protocol-version": version, method, name: params.name ?? params.uri, "param-region": params.arguments?.region };
  for (const [name, value] of Object.entries(repeated)) {
    const [, encoded] = /^=\?base64\?(.*)\?=$/.exec(headers[`mcp-${name}`] ?? "") ?? [];
    const decoded = Buffer.from(encoded ?? "", "base64");
    const header = encoded === undefined ? headers[`mcp-${name}`] : decoded.toString("base64") === encoded && `${decoded}`;
    if (value !== undefined && header !== value) throw new RpcError(-32020, `The header mcp-${name} is wrong`);
  }
  if (version !== MODERN) throw new RpcError(-32022, "Unsupported protocol version", { supported: [MODERN], requested: version });
}

/** @param {Json} headers @param {Json} message @param {import("node:http").ServerResponse} response */
async function answer(headers, { id, method, params = {} }, response) {
  const isModern = !headers["mcp-session-id"] && (method !== "initialize" || `${META}protocolVersion` in (params._meta ?? {}));
  const emit = (/** @type {Json} */ message) => {
    if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream" });
    response.write(`data: ${JSON.stringify({ jsonrpc: "2.0", ...message })}\n\n`);
  };
  const end = (/** @type {number} */ status, /** @type {Json} */ body) => {
    if (response.headersSent) emit({ id, ...body });
    else response.writeHead(status, { "content-type": "application/json" }).write(JSON.stringify({ jsonrpc: "2.0", id, ...body }));
    response.end();
  };
  let status = 400;
  try {
    if (isModern) check(headers, { method, params });
    status = 200;
    if (method === "subscriptions/listen") {
      const _meta = { [`${META}subscriptionId`]: id };
      emit({ method: "notifications/subscriptions/acknowledged", params: { _meta, notifications: params.notifications } });
      const subscriber = (/** @type {string} */ list) =>
        params.notifications[`${list}ListChanged`] && emit({ method: `notifications/${list}/list_changed`, params: { _meta } });
      subscribers.add(subscriber);
      return void response.on("close", () => subscribers.delete(subscriber));
    }
    const handler = (isModern ? modern : legacy)[method];
    if (!handler) throw new RpcError(-32601, "Method not found");
    if (method === "initialize") {
      const session = randomUUID();
      sessions.add(session);
      response.setHeader("mcp-session-id", session);
    }
    const isQuiet = isModern && !params._meta[`${META}logLevel`];
    const result = await handler({
      params,
      capabilities: params._meta?.[`${META}clientCapabilities`] ?? {},
      notify: (method, params) => (isQuiet && method === "notifications/message") || emit({ method, params }),
      changed: (list) => subscribers.forEach((subscriber) => subscriber(list)),
      ask: (method, params) =>
        new Promise((resolve) => {
          const id = randomUUID();
          questions.set(id, resolve);
          emit({ id, method, params });
        }),
    });
    const caching = /list$|read$|discover$/.test(method) && { ttlMs: 0, cacheScope: "public" };
    const stamp = isModern && { resultType: "complete", ...caching, _meta: { [`${META}serverInfo`]: serverInfo } };
    end(200, { result: { ...stamp, ...result } });
  } catch (error) {
    if (!(error instanceof RpcError)) throw error;
    const special = { [-32601]: 404, [-32021]: 400 }[error.body.code];
    end((isModern && special) || status, { error: error.body });
  }
}

const server = createServer(async (request, response) => {
  const { headers, method } = request;
  const session = headers["mcp-session-id"];
  const reply = (/** @type {number} */ status) => void response.writeHead(status).end();
  if (![headers.host, headers.origin].every((it) => !it || /^(http:\/\/)?(localhost|127\.0\.0\.1)(:|$)/.test(it))) return reply(403);
  if (session && !sessions.has(session)) return reply(404);
  if (method !== "POST") return reply(method === "DELETE" && sessions.delete(session) ? 200 : 405);
  const message = /** @type {Json} */ (await json(request));
  if (message.method && "id" in message) return answer(headers, message, response);
  questions.get(message.id)?.(message.result);
  reply(202);
});

server.listen(0, "127.0.0.1", () => {
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  console.log(`http://127.0.0.1:${port}/mcp`);
});
