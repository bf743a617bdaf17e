// @ts-check
// oidc-provider, and an MCP server that takes its tokens. Both listen on loopback.
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import Provider, { errors } from "oidc-provider";

/** The scope that each tool needs. */
const TOOLS = { lookup: "tickets:read", create_ticket: "tickets:write" };

/**
 * @param {import("node:test").TestContext} test
 * @param {import("node:http").Server} server
 */
export async function listen(test, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  test.after(() => server.close().closeAllConnections());
  return /** @type {import("node:net").AddressInfo} */ (server.address()).port;
}

/**
 * @param {import("node:test").TestContext} test
 * @param {{ lifetime?: number, clients?: object[] }} options `lifetime` is an access token's, in seconds.
 */
export async function start(test, { lifetime = 3600, clients = [] } = {}) {
  const [authority, desk] = [createServer(), createServer()];
  const issuer = `http://127.0.0.1:${await listen(test, authority)}`;
  const origin = `http://127.0.0.1:${await listen(test, desk)}`;
  const url = `${origin}/mcp`;
  const scopes = Object.values(TOOLS);

  const provider = new Provider(issuer, {
    clients,
    scopes: ["openid", "offline_access", ...scopes],
    jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
    cookies: { keys: ["for tests"] },
    rotateRefreshToken: true,
    clockTolerance: 0,
    features: {
      registration: { enabled: true },
      revocation: { enabled: true },
      clientCredentials: { enabled: true },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo(/** @type {unknown} */ _, /** @type {string} */ resource) {
          if (resource !== url) throw new errors.InvalidTarget();
          return { scope: scopes.join(" "), audience: url, accessTokenTTL: lifetime };
        },
      },
    },
  });
  authority.on("request", provider.callback());

  /** What the servers saw. */
  const seen = { refreshes: 0, refusals: 0, revocations: 0, rejections: 0, effects: 0, token: "" };
  provider.on("grant.success", (/** @type {any} */ context) => {
    if (context.oidc.params.grant_type === "refresh_token") seen.refreshes++;
  });
  provider.on("grant.error", () => seen.refusals++);
  provider.on("grant.revoked", () => seen.revocations++);

  const find = async (/** @type {string} */ token) =>
    (await provider.AccessToken.find(token)) ?? (await provider.ClientCredentials.find(token));

  desk.on("request", async (request, response) => {
    const send = (/** @type {number} */ status, body = {}, headers = {}) =>
      response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
    if (request.url === "/.well-known/oauth-protected-resource/mcp") {
      return send(200, { resource: url, authorization_servers: [issuer], scopes_supported: [TOOLS.lookup] });
    }
    if (request.method !== "POST") return send(405);

    const bearer = request.headers.authorization?.replace("Bearer ", "") ?? "";
    const token = await find(bearer);
    if (token?.aud !== url) {
      if (bearer) seen.rejections++;
      return send(401, {}, { "www-authenticate": 'Bearer error="invalid_token"' });
    }
    seen.token = bearer;

    const { id, method, params } = /** @type {any} */ (await json(request));
    const answer = (/** @type {object} */ result) => send(200, { jsonrpc: "2.0", id, result });
    if (method === "initialize") {
      const serverInfo = { name: "desk", version: "1" };
      return answer({ protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo });
    }
    if (method === "tools/list") {
      return answer({ tools: Object.keys(TOOLS).map((name) => ({ name, inputSchema: { type: "object" } })) });
    }
    if (method !== "tools/call") return send(202);
    const needed = TOOLS[/** @type {keyof TOOLS} */ (params.name)];
    if (!token.scopes.has(needed)) {
      return send(403, {}, { "www-authenticate": `Bearer error="insufficient_scope", scope="${needed}"` });
    }
    if (params.name === "create_ticket") seen.effects++;
    return answer({ content: [{ type: "text", text: "done" }] });
  });

  return {
    url,
    issuer,
    seen,
    handler: provider.callback(),
    endAccessToken: async () => (await find(seen.token)).destroy(),
    endGrant: async () => (await provider.Grant.find((await find(seen.token)).grantId)).destroy(),
  };
}

/**
 * Signs in and consents on the provider's own pages, and returns the URL that it then redirects to.
 * @param {string} link
 */
export async function consent(link) {
  const { origin } = new URL(link);
  const cookies = new Map();
  let url = new URL(link);
  /** @type {URLSearchParams | undefined} */
  let body;
  while (url.origin === origin) {
    const headers = { cookie: [...cookies.values()].join("; ") };
    const page = await fetch(url, { method: body ? "POST" : "GET", body, headers, redirect: "manual" });
    for (const cookie of page.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    const [location, text] = [page.headers.get("location"), await page.text()];
    const prompt = /name="prompt" value="(\w+)"/.exec(text)?.[1];
    if (!location && !prompt) throw new Error(`the provider stopped with ${page.status}: ${text}`);
    url = new URL(location ?? url, url);
    body = prompt ? new URLSearchParams({ prompt, login: "ada", password: "any" }) : undefined;
  }
  return url;
}
