// @ts-check
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { browser, cookieOf, listen, send, site } from "./site.js";

const REFUND = { order: "A-1042", amount: 480, to: "card ending 4242" };
const EMAIL = { to: "ada@example.com", subject: "Your refund", fault: "lost" };

async function signedIn(/** @type {import("node:test").TestContext} */ t) {
  const [desk, open] = [await site(t), await browser(t)];
  const [served, page] = [await desk.serve(), await open()];
  await page.goto(served.link);
  return { desk, open, page, ...served };
}

test("a request arrives without a reload, and is approved by keyboard or denied", async (t) => {
  const { desk, page, url } = await signedIn(t);
  await page.getByText("Nothing waits for approval").waitFor();
  assert.equal((await desk.call("refund", REFUND)).status, "waiting");
  await page.getByRole("link", { name: "Review refund" }).press("Enter");
  await page.getByRole("button", { name: "Approve" }).press("Enter");
  await page.locator("#standing").getByText("approved").waitFor();
  assert.equal((await desk.call("refund", REFUND)).status, "unverified");

  const more = { ...REFUND, amount: 4800 };
  await page.goto(`${url}approvals/${(await desk.call("refund", more)).approval.id}`);
  assert.deepEqual(await page.locator(".before, .after").allTextContents(), ["480", "4800"]);
  await page.getByLabel("Reason").fill("ten times the order");
  await page.getByRole("button", { name: "Deny" }).click();
  await page.locator("#standing").getByText("denied").waitFor();
  assert.match((await desk.call("refund", more)).cause, /ten times the order/);
  assert.deepEqual(desk.effects, ["refund"]);

  await page.goto(`${url}audit`);
  await page.getByRole("link", { name: "Check the chain" }).click();
  await page.getByText("The chain is whole").waitFor();
  await page.getByText("ten times the order").waitFor();
});

test("markup and hidden characters in an argument stay text", async (t) => {
  const { desk, page, url } = await signedIn(t);
  const markup = "</pre><img id=planted src=x onerror=alert(1)>";
  const { approval } = await desk.call("refund", { order: markup, [markup]: "pay\u202e01" });
  await desk.call("send_email", { ...EMAIL, subject: markup });
  await desk.call(markup, { fault: "error" });
  for (const path of ["approvals", "operations", "incidents", "charts", `approvals/${approval.id}`]) {
    await page.goto(url + path);
    assert.ok((await page.locator("main").innerText()).includes(markup), path);
    assert.equal(await page.locator("#planted").count(), 0, path);
  }
  assert.match(await page.locator("pre").innerText(), /pay\\u\{?202e/);
});

test("a write in doubt is resolved, and an incident is closed", async (t) => {
  const { desk, page, url } = await signedIn(t);
  const { operation } = await desk.call("send_email", EMAIL);
  await page.goto(`${url}operations`);
  await page.getByLabel("How do you know?").fill("it is in the outbox");
  await page.getByRole("button", { name: "It happened" }).click();
  await page.getByText("is recorded as applied").waitFor();
  assert.equal((await desk.run("operations", "show", operation)).resolution.reason, "it is in the outbox");
  assert.equal((await desk.call("send_email", EMAIL)).status, "verified");
  assert.deepEqual(desk.effects, ["send_email"]);

  await desk.call("search_docs", { fault: 502 });
  await page.goto(`${url}incidents`);
  assert.match(await page.locator(".ladder .failed").innerText(), /transport/);
  await page.getByRole("link", { name: /^inc-/ }).click();
  await page.getByRole("button", { name: "Close the incident" }).click();
  await page.locator("#incident").getByText("cleared").waitFor();
  assert.equal(await page.locator("#attempts tbody tr").count(), 2);
  assert.deepEqual(await desk.run("incidents", "list"), []);
});

test("nothing is read without the link, nor decided but from the page that showed it", async (t) => {
  const { desk, page, url, link } = await signedIn(t);
  const [first, other] = [await desk.call("refund", REFUND), await desk.call("delete_customer", { customer: 7 })];
  const address = `${url}approvals/${first.approval.id}`;
  await page.goto(address);
  const field = (/** @type {string} */ name) => page.locator(`aside [name=${name}]`).inputValue();
  const form = { action: "approve", csrf: await field("csrf"), fingerprint: await field("fingerprint") };
  const cookie = await cookieOf(page);

  /** @type {[string, number, Parameters<typeof send>][]} */
  const refusals = [
    ["the link, a second time", 401, [link, {}]],
    ["no session", 401, [address, { authorization: "Bearer of-an-agent" }]],
    ["a changed session", 401, [address, { cookie: cookie.replace(".ey", ".eY") }]],
    ["another host", 421, [address, { cookie, host: "rebound.example" }]],
    ["another origin", 403, [address, { cookie, origin: "http://127.0.0.1:1" }, form]],
    ["no form token", 403, [address, { cookie }, { ...form, csrf: "" }]],
    ["no fingerprint", 422, [address, { cookie }, { action: "approve", csrf: form.csrf }]],
    ["another request", 409, [`${url}approvals/${other.approval.id}`, { cookie }, form]],
    ["too long", 413, [address, { cookie }, { ...form, reason: "x".repeat(70_000) }]],
  ];
  for (const [name, status, request] of refusals) {
    const response = await send(...request);
    assert.equal(response.status, status, name);
    assert.match(response.headers["content-security-policy"], /default-src 'none'/, name);
    assert.doesNotMatch(response.body, /A-1042/, name);
  }
  assert.equal((await desk.run("approvals", "list")).length, 2);
  assert.equal((await send(address, { cookie }, form)).status, 303);

  const open = desk.start("console", "--listen", "0.0.0.0:0");
  t.after(() => open.kill());
  assert.deepEqual(await once(open, "exit"), [2, null], "not beyond loopback without a sign-in");
});

test("another server on this machine gets no session, and a notification's link still opens", async (t) => {
  const { desk, open, page, url } = await signedIn(t);
  const other = createServer((request, response) => response.end(`cookie: ${request.headers.cookie}`));
  await page.goto(`http://127.0.0.1:${await listen(t, other)}/approvals`);
  await page.getByText("cookie: undefined").waitFor();

  const { origin, pathname } = new URL(url);
  const notified = `${origin}/approvals/${(await desk.call("refund", REFUND)).approval.id}`;
  for (const host of [new URL(url).host, "other.example"]) {
    assert.ok(!JSON.stringify(await send(notified, { host })).includes(pathname), "the path is told to nobody");
  }
  await page.goto(notified);
  await page.getByRole("button", { name: "Approve" }).waitFor();
  const stranger = await open();
  await stranger.goto(notified);
  await stranger.getByText("Open the newest link").waitFor();
});

test("every page fits a desk and a phone, empty and full", async (t) => {
  const { desk, page, url } = await signedIn(t);
  const look = async (/** @type {string} */ name, /** @type {string} */ path) => {
    await page.goto(url + path);
    for (const width of [1280, 375]) {
      await page.setViewportSize({ width, height: 760 });
      assert.equal(await page.locator("html").evaluate((html) => html.scrollWidth), width, `${name} at ${width}`);
      for (const colorScheme of process.env.SCREENSHOTS ? /** @type {const} */ (["light", "dark"]) : []) {
        await page.emulateMedia({ colorScheme });
        const file = join(process.env.SCREENSHOTS ?? "", `${name}-${width}-${colorScheme}.png`);
        await page.screenshot({ path: file, fullPage: true });
      }
    }
  };
  const sections = ["approvals", "incidents", "operations", "charts", "audit"];
  for (const section of sections) await look(`empty-${section}`, section);

  await desk.run("approvals", "approve", (await desk.call("refund", REFUND)).approval.id, "--as", "ada");
  await desk.call("refund", REFUND);
  const denied = await desk.call("delete_customer", { customer: "C-88" });
  await desk.run("approvals", "deny", denied.approval.id, "--as", "grace", "--reason", "under a legal hold");
  const { approval } = await desk.call("refund", { ...REFUND, amount: 4800, to: "IBAN DE89 3704 0044 0532 0130 00" });
  await desk.call("delete_customer", { customer: "C-2291" });
  for (const tool of ["find_order", "find_order", "search_docs"]) await desk.call(tool);
  await desk.call("create_ticket", { fault: "error" });
  await desk.call("send_email", EMAIL);
  await desk.call("search_docs", { fault: 502 });
  await desk.call("find_order", { fault: 401 });

  for (const section of sections) await look(section, section);
  await look("request", `approvals/${approval.id}`);
  const incidents = await desk.run("incidents", "list");
  await look("incident", `incidents/${incidents.find((/** @type {any} */ it) => it.code === "server_error").id}`);
  await page.goto(`${url}charts?range=1h`);
  assert.equal(await page.locator("figure svg").count(), 4);
});
