// @ts-check
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { consent, listen, start } from "./servers.js";

const MACHINE = { grant_types: ["client_credentials"], redirect_uris: [], response_types: [] };

/**
 * A folder with a config for `url`, and the commands that a user would run in it.
 * @param {import("node:test").TestContext} context
 * @param {string} url
 * @param {Record<string, string>} oauth
 */
function user(context, url, oauth = {}) {
  const folder = mkdtempSync(join(tmpdir(), "surecall-"));
  context.after(() => rmSync(folder, { recursive: true }));
  const settings = Object.entries(oauth).map(([key, value]) => `oauth.${key} = "${value}"`);
  writeFileSync(
    join(folder, "surecall.toml"),
    ['state = "state"', "[servers.desk]", `url = "${url}"`, ...settings].join("\n"),
  );

  const run = (/** @type {string[]} */ words, env = {}) => {
    const child = spawn(String(process.env.SURECALL_BIN), [...words, "--json"], { cwd: folder, env });
    context.after(() => child.kill());
    let [out, errors] = ["", ""];
    child.stdout.on("data", (text) => (out += text));
    child.stderr.on("data", (text) => (errors += text));
    const ended = once(child, "close").then(() => (out ? JSON.parse(out) : assert.fail(errors)));
    /** @type {Promise<string>} */
    const link = new Promise((resolve) =>
      child.stderr.on("data", () => /(http\S+)\n/.test(errors) && resolve(errors.match(/http\S+/)?.[0] ?? "")),
    );
    return { child, ended, link };
  };

  return {
    folder,
    call: (/** @type {string} */ tool, env = {}) => run(["call", tool], env).ended,
    logout: () => run(["logout", "desk"]).ended,
    async login({ command = "surecall login desk", paste = false, env = {} } = {}) {
      const { child, ended, link } = run([...command.split(" ").slice(1), "--no-browser"], env);
      const redirect = await consent(await Promise.race([link, ended]));
      if (paste) child.stdin.write(`${redirect}\n`);
      else await fetch(redirect);
      return ended;
    },
  };
}

const commandIn = (/** @type {{ cause: string }} */ verdict) => verdict.cause.match(/`(surecall login.*?)`/)?.[1];

test("the command in the verdict signs in", async (context) => {
  const ada = user(context, (await start(context)).url);
  const refused = await ada.call("lookup");
  assert.equal(refused.code, "invalid_token");

  assert.equal((await ada.login({ command: commandIn(refused) })).renews, true);

  assert.equal((await ada.call("lookup")).status, "unverified");
});

test("a registered client with a secret signs in by a pasted address", async (context) => {
  const client = {
    client_id: "agent",
    client_secret: "s3cret +/%",
    application_type: "native",
    grant_types: ["authorization_code", "refresh_token"],
    redirect_uris: ["http://127.0.0.1/callback"],
  };
  const desk = await start(context, { clients: [client] });
  const ada = user(context, desk.url, { issuer: desk.issuer, client_id: "agent", client_secret_env: "SECRET" });
  const env = { SECRET: client.client_secret };

  await ada.login({ paste: true, env });

  assert.equal((await ada.call("lookup", env)).status, "unverified");
});

test("an expired token is refreshed before it is sent", async (context) => {
  const { url, seen } = await start(context, { lifetime: 8 });
  const ada = user(context, url);
  await ada.login();
  await sleep(8000);

  assert.equal((await ada.call("lookup")).status, "unverified");

  assert.ok(seen.refreshes >= 1);
  assert.deepEqual([seen.rejections, seen.refusals], [0, 0]);
});

test("four processes share each rotation", async (context) => {
  const desk = await start(context);
  const ada = user(context, desk.url);
  await ada.login();
  await ada.call("lookup");

  for (const refreshes of [1, 2]) {
    await desk.endAccessToken();
    const verdicts = await Promise.all([1, 2, 3, 4].map(() => ada.call("lookup")));
    assert.deepEqual(
      verdicts.map((it) => it.status),
      Array(4).fill("unverified"),
    );
    assert.deepEqual([desk.seen.refreshes, desk.seen.refusals], [refreshes, 0]);
  }
});

test("a missing scope waits for a person, who adds it to the old ones", async (context) => {
  const { url, seen } = await start(context);
  const ada = user(context, url);
  await ada.login();
  const refused = await ada.call("create_ticket");
  assert.deepEqual([refused.code, refused.required_scope], ["insufficient_scope", "tickets:write"]);
  assert.deepEqual([seen.refreshes, seen.effects], [0, 0]);

  await ada.login({ command: commandIn(refused) });

  assert.equal((await ada.call("create_ticket")).status, "unverified");
  assert.equal((await ada.call("lookup")).status, "unverified");
  assert.equal(seen.effects, 1);
});

test("a withdrawn grant is tried once, and asks for a sign-in", async (context) => {
  const desk = await start(context);
  const ada = user(context, desk.url);
  await ada.login();
  await ada.call("lookup");
  await desk.endGrant();
  await desk.endAccessToken();

  for (let call = 0; call < 3; call++) assert.match((await ada.call("lookup")).cause, /invalid_grant.*surecall login/);

  assert.equal(desk.seen.refusals, 1);
  await ada.login();
  assert.equal((await ada.call("lookup")).status, "unverified");
});

test("logout revokes the grant", async (context) => {
  const { url, seen } = await start(context);
  const ada = user(context, url);
  await ada.login();

  assert.equal((await ada.logout()).tokens, "revoked");

  assert.equal(seen.revocations, 1);
  assert.equal((await ada.call("lookup")).code, "invalid_token");
});

for (const [algorithm, { privateKey, publicKey }] of Object.entries({
  RS256: generateKeyPairSync("rsa", { modulusLength: 2048 }),
  ES256: generateKeyPairSync("ec", { namedCurve: "P-256" }),
  EdDSA: generateKeyPairSync("ed25519"),
})) {
  test(`client credentials with a private key for ${algorithm}`, async (context) => {
    const jwks = { keys: [publicKey.export({ format: "jwk" })] };
    const client = { ...MACHINE, client_id: "job", token_endpoint_auth_method: "private_key_jwt", jwks };
    const { url } = await start(context, { clients: [client] });
    const job = user(context, url, { flow: "client_credentials", client_id: "job", private_key_file: "key.pem" });
    writeFileSync(join(job.folder, "key.pem"), privateKey.export({ format: "pem", type: "pkcs8" }));

    assert.equal((await job.call("lookup")).status, "unverified");
  });
}

test("client credentials go through a corporate proxy, and need its certificate root", async (context) => {
  const desk = await start(context, { clients: [{ ...MACHINE, client_id: "job", client_secret: "hush" }] });
  const secure = createSecureServer(desk.handler);
  const port = await listen(context, secure);
  // Only the proxy knows this name, and it leads to loopback.
  const host = "auth.test";
  const job = user(context, desk.url, {
    flow: "client_credentials",
    token_url: `https://${host}:${port}/token`,
    client_id: "job",
    client_secret_env: "SECRET",
    scope: "tickets:read",
  });
  const certify = (/** @type {string} */ name, /** @type {string[]} */ ...more) => {
    const request = `req -x509 -newkey rsa:2048 -nodes -subj /CN=${name} -keyout ${name}.key -out ${name}.pem`;
    execFileSync("openssl", [...request.split(" "), ...more], { cwd: job.folder, stdio: "pipe" });
    return { key: readFileSync(join(job.folder, `${name}.key`)), cert: readFileSync(join(job.folder, `${name}.pem`)) };
  };
  certify("root");
  const extensions = ["-addext", `subjectAltName=DNS:${host}`, "-addext", "basicConstraints=CA:FALSE"];
  secure.setSecureContext(certify("leaf", "-CA", "root.pem", "-CAkey", "root.key", ...extensions));

  let tunnels = 0;
  const proxy = createServer().on("connect", (_, client) => {
    tunnels++;
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    const server = connect(port, "127.0.0.1");
    for (const [from, to] of [
      [client, server],
      [server, client],
    ])
      from.on("error", () => to.destroy()).pipe(to);
  });
  const env = { SECRET: "hush", HTTPS_PROXY: `http://127.0.0.1:${await listen(context, proxy)}` };

  assert.match((await job.call("lookup", env)).cause, /certificate/);
  tunnels = 0;
  assert.equal((await job.call("lookup", { ...env, SSL_CERT_FILE: "root.pem" })).status, "unverified");
  assert.equal(tunnels, 1);
});
