// @ts-check
import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import Provider from "oidc-provider";
import { browser, cookieOf, listen, send, site } from "./site.js";

/** @type {Record<string, string[]>} */
const GROUPS = { ada: ["staff", "finance"], bob: ["staff", "oncall"], eve: ["guests"], unverified: ["staff"] };

async function freePort(/** @type {import("node:test").TestContext} */ t) {
  const server = createServer();
  const port = await listen(t, server);
  await once(server.close(), "close");
  return port;
}

async function team(/** @type {import("node:test").TestContext} */ t) {
  const authority = createServer();
  const issuer = `http://127.0.0.1:${await listen(t, authority)}`;
  const port = await freePort(t);
  const url = `http://127.0.0.1:${port}/`;
  const provider = new Provider(issuer, {
    clients: [{ client_id: "console", client_secret: "for tests: +&", redirect_uris: [`${url}auth/callback`] }],
    jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
    cookies: { keys: ["for tests"] },
    pkce: { required: () => true },
    claims: { email: ["email", "email_verified"], profile: ["groups"] },
    conformIdTokenClaims: false,
    findAccount: (/** @type {unknown} */ _, /** @type {string} */ sub) => ({
      accountId: sub,
      claims: () => ({ sub, email: `${sub}@example.com`, email_verified: sub !== "unverified", groups: GROUPS[sub] }),
    }),
  });
  provider.use(async (/** @type {any} */ context, /** @type {() => Promise<void>} */ next) => {
    await next();
    // Some providers refuse a client that names itself both in the header and in the form.
    if (context.headers.authorization && context.oidc?.body?.client_id) context.body = { error: "invalid_request" };
  });
  authority.on("request", provider.callback());

  const desk = await site(t, `
    groups = ["finance"]
    [reviewers]
    finance = []
    [console]
    url = "${url}"
    [console.oidc]
    issuer = "${issuer}"
    client_id = "console"
    client_secret_env = "CLIENT_SECRET"
    session_secret_env = "SESSION_SECRET"
    groups = ["staff"]
    operators = ["oncall"]`);
  await desk.serve(port);
  const open = await browser(t);
  const signIn = async (/** @type {string} */ name, /** @type {string} */ path, change = (/** @type {URL} */ _url) => {}) => {
    const page = await open();
    const atProvider = new URL((await page.request.get(url + path, { maxRedirects: 0 })).headers().location);
    change(atProvider);
    await page.goto(atProvider.href);
    await page.locator("[name=login]").fill(name);
    await page.locator("[name=password]").fill("any");
    await page.getByRole("button", { name: "Sign-in" }).click();
    await page.getByRole("button", { name: "Continue" }).click();
    await page.waitForURL(`${url}**`);
    return page;
  };
  return { desk, url, signIn };
}

test("groups decide who may approve and who may resolve, on any replica", async (t) => {
  const { desk, url, signIn } = await team(t);
  const path = `approvals/${(await desk.call("refund", { order: "A-1", amount: 5 })).approval.id}`;
  const { operation } = await desk.call("send_email", { fault: "lost" });
  const csrfOf = (/** @type {import("playwright-core").Page} */ page) => page.locator("header [name=csrf]").inputValue();

  const [bob, ada] = [await signIn("bob", path), await signIn("ada", path)];
  await bob.getByText("is not qualified").waitFor();
  const fingerprint = await ada.locator("[name=fingerprint]").inputValue();
  const approval = { action: "approve", fingerprint, csrf: await csrfOf(bob) };
  assert.equal((await send(url + path, { cookie: await cookieOf(bob) }, approval)).status, 409);
  await ada.getByRole("button", { name: "Approve" }).click();
  await ada.getByText("ada@example.com (oidc)").waitFor();
  assert.equal((await desk.call("refund", { order: "A-1", amount: 5 })).status, "unverified");

  const port = await freePort(t);
  await desk.serve(port);
  const resolveAs = async (/** @type {import("playwright-core").Page} */ page) => {
    const headers = { cookie: await cookieOf(page), host: new URL(url).host };
    const word = { outcome: "applied", csrf: await csrfOf(page) };
    return (await send(`http://127.0.0.1:${port}/operations/${operation}`, headers, word)).status;
  };
  assert.deepEqual([await resolveAs(ada), await resolveAs(bob)], [403, 303]);
  assert.equal((await desk.run("operations", "show", operation)).resolution.by, "bob@example.com");

  await ada.getByRole("button", { name: "Sign out" }).click();
  await ada.getByText("Signed out").waitFor();
  assert.equal((await send(url + path, { cookie: await cookieOf(ada) })).status, 303);
});

test("nobody else gets a session", async (t) => {
  const { url, signIn } = await team(t);
  const set = (/** @type {string} */ key) => (/** @type {URL} */ to) => to.searchParams.set(key, "x".repeat(43));
  /** @type {[string, RegExp, ((to: URL) => void)?][]} */
  const refusals = [
    ["eve", /in none of the groups/],
    ["unverified", /is not verified/],
    ["ada", /ID token is not valid/, set("nonce")],
    ["ada", /began in another browser/, set("state")],
    ["ada", /cannot be used/, set("code_challenge")],
  ];
  for (const [name, why, change] of refusals) {
    const page = await signIn(name, "approvals", change);
    assert.match(await page.locator("main").innerText(), why);
    // Nor does the cookie of a sign-in that was begun pass for one.
    const cookie = (await cookieOf(page)).replace("-sign-in=", "-session=");
    assert.equal((await send(`${url}approvals`, { cookie, authorization: "Bearer of-an-agent" })).status, 303);
  }
  assert.equal((await send(`${url}auth/link?token=`, {})).status, 404);
});
