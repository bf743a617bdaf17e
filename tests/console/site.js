// @ts-check
// An MCP server, a config for it, the console and a browser. All of it is on loopback.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer, request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { json, text } from "node:stream/consumers";
import { chromium } from "playwright-core";

/** @typedef {import("node:test").TestContext} Test */

const BINARY = process.env.SURECALL_BIN ?? "surecall";
const READS = ["find_order", "search_docs"];
const WRITES = ["refund", "delete_customer", "create_ticket", "send_email"];

/**
 * @param {Test} test
 * @param {import("node:http").Server} server
 */
export async function listen(test, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  test.after(() => server.close().closeAllConnections());
  return /** @type {import("node:net").AddressInfo} */ (server.address()).port;
}

/**
 * A call's `fault` argument says how it goes wrong: "lost" after its effect, "error", or an HTTP status.
 * @param {string[]} effects
 */
function billing(effects) {
  return createServer(async (incoming, response) => {
    if (incoming.method !== "POST") return response.writeHead(405).end();
    const { id, method, params } = /** @type {any} */ (await json(incoming));
    const send = (/** @type {object} */ answer) =>
      response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
    if (id === undefined) return response.writeHead(202).end();
    if (method === "initialize") {
      const serverInfo = { name: "billing", version: "1" };
      return send({ result: { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo } });
    }
    if (method === "tools/list") {
      const tool = (/** @type {string} */ name) =>
        ({ name, inputSchema: { type: "object" }, annotations: { readOnlyHint: READS.includes(name) } });
      return send({ result: { tools: [...READS, ...WRITES].map(tool) } });
    }
    if (method !== "tools/call") return send({ error: { code: -32601, message: "unknown method" } });
    const { fault } = params.arguments;
    if (typeof fault === "number") return response.writeHead(fault).end();
    if (WRITES.includes(params.name) && fault !== "error") effects.push(params.name);
    if (fault === "lost") return response.destroy();
    return send({ result: { content: [], structuredContent: { found: true }, isError: fault === "error" } });
  });
}

/**
 * @param {Test} test
 * @param {string} settings They follow the rule for `refund`.
 */
export async function site(test, settings = "") {
  /** @type {string[]} */
  const effects = [];
  const cwd = await mkdtemp(join(tmpdir(), "surecall-console-"));
  test.after(() => rm(cwd, { recursive: true, force: true, maxRetries: 5 }));
  await writeFile(join(cwd, "surecall.toml"), `
    agent = "support-bot"
    state = "state"
    [servers.billing]
    url = "http://127.0.0.1:${await listen(test, billing(effects))}/mcp"
    retry.attempts = 2
    tools.send_email.show = ["/to", "/subject"]
    tools.find_order.verify = { tool = "search_docs", expect = { "/structuredContent/found" = true } }
    [[approvals]]
    tools = ["delete_customer"]
    deadline = "2h"
    show = { target = "/customer", data_class.text = "personal data", reversibility.text = "cannot be undone" }
    [[approvals]]
    tools = ["refund"]
    deadline = "30m"
    show = { target = "/order", amount = "/amount", destination = "/to" }
    ${settings}`);

  const env = { PATH: process.env.PATH, CLIENT_SECRET: "for tests: +&", SESSION_SECRET: "s".repeat(32) };
  const start = (/** @type {string[]} */ ...words) =>
    spawn(BINARY, [...words, "--json"], { cwd, env, stdio: ["ignore", "pipe", "inherit"] });
  /** @returns {Promise<any>} */
  const run = (/** @type {string[]} */ ...words) => json(start(...words).stdout);
  return {
    effects,
    start,
    run,
    call: (/** @type {string} */ tool, values = {}) => run("call", tool, JSON.stringify(values)),
    /** @returns {Promise<{ url: string, link: string }>} */
    async serve(port = 0) {
      const child = start("console", "--listen", `127.0.0.1:${port}`);
      test.after(() => child.kill());
      const lines = createInterface(child.stdout);
      const [line] = await Promise.race([once(lines, "line"), once(lines, "close")]);
      assert.ok(line, "the console did not start");
      return JSON.parse(line);
    },
  };
}

/** Returns a way to open tabs that share no cookies. A script error or a breach of the content policy fails the test. */
export async function browser(/** @type {Test} */ test) {
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking"];
  const running = await chromium.launch({ executablePath: process.env.CHROMIUM, args });
  /** @type {string[]} */
  const errors = [];
  test.after(async () => {
    await running.close();
    assert.deepEqual(errors, []);
  });
  return async () => {
    const page = await running.newPage();
    page.on("pageerror", (error) => errors.push(error.message));
    page.on("console", (line) => line.text().includes("Content Security Policy") && errors.push(line.text()));
    // The provider's sign-in page asks for a web font.
    await page.route((url) => url.hostname !== "127.0.0.1", (route) => route.abort());
    return page;
  };
}

/**
 * One request, with any headers, that follows no redirect.
 * @param {string} url
 * @param {Record<string, string>} headers
 * @param {Record<string, string>} [form]
 */
export async function send(url, headers, form) {
  const type = { "content-type": "application/x-www-form-urlencoded" };
  const sent = request(url, { method: form ? "POST" : "GET", headers: { ...type, ...headers } });
  const [response] = await once(sent.end(form && new URLSearchParams(form).toString()), "response");
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

/** The `Cookie` header of a tab. */
export async function cookieOf(/** @type {import("playwright-core").Page} */ page) {
  return (await page.context().cookies()).map(({ name, value }) => `${name}=${value}`).join("; ");
}
