// @ts-check
// Runs the suite's server scenarios straight at a server and through `surecall proxy --listen`, and
// compares every check. A scenario passes if no check is worse through the proxy.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

const [suite, surecall, ...server] = process.argv.slice(2);
const scratch = mkdtempSync(join(tmpdir(), "surecall-conformance-"));
/** @type {import("node:child_process").ChildProcess[]} */
const servers = [];
process.on("exit", () => {
  servers.forEach((child) => child.kill("SIGKILL"));
  rmSync(scratch, { recursive: true, force: true });
});

/**
 * Starts a server, and gives the URL that it prints.
 * @param {string[]} command
 * @returns {Promise<string>}
 */
function start([program, ...args]) {
  const child = spawn(program, args, { env: { ...process.env, SURECALL_STATE: join(scratch, "state") } });
  servers.push(child);
  return new Promise((resolve, reject) => {
    child.on("exit", () => reject(new Error(`${program} ended before it listened`)));
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on("line", (line) => line.match(/http:\S+\/mcp/)?.forEach(resolve));
    }
  });
}

/**
 * The checks of each scenario that `revision` requires.
 * @param {string} url
 * @param {string} revision
 * @returns {Promise<Map<string, Check[]>>}
 */
async function run(url, revision) {
  const folder = mkdtempSync(join(scratch, "results-"));
  const args = ["server", "--url", url, "--requirements", revision, "--output-dir", folder];
  await once(spawn(suite, args, { stdio: "ignore" }), "exit");
  return new Map(
    readdirSync(folder).map((name) => [
      name.replace(/^server-|-\d{4}-\d\d-\d\dT.*/g, ""),
      JSON.parse(readFileSync(join(folder, name, "checks.json"), "utf8")),
    ]),
  );
}

/** @typedef {{id: string, status: string, errorMessage?: string}} Check */

/** How many of `checks` are `check` with one of these `statuses`. @param {Check[]} checks @param {Check} check @param {string[]} statuses */
const count = (checks, check, ...statuses) => checks.filter((it) => it.id === check.id && statuses.includes(it.status)).length;
const BAD = ["FAILURE", "WARNING"];

const direct = await start(server);
const proxied = await start([surecall, "proxy", "--listen", "127.0.0.1:0", "--url", direct]);
const tally = { passed: 0, failed: 0 };
for (const revision of ["2025-11-25", "2026-07-28"]) {
  const [straight, through] = [await run(direct, revision), await run(proxied, revision)];
  if (straight.size === 0) throw new Error(`the suite ran no scenario of ${revision}`);
  for (const [scenario, expected] of straight) {
    const got = through.get(scenario) ?? [];
    const worse = [...expected, ...got].filter(
      (check) =>
        count(got, check, "SUCCESS") < count(expected, check, "SUCCESS") ||
        count(got, check, ...BAD) > count(expected, check, ...BAD),
    );
    if (worse.length === 0 && expected.some((check) => BAD.includes(check.status))) {
      console.log(`same  ${revision} ${scenario} (not counted: the server falls short by itself)`);
      continue;
    }
    console.log(`${worse.length ? "FAIL" : "ok  "}  ${revision} ${scenario}`);
    for (const id of new Set(worse.map((check) => check.id))) {
      console.log(`        ${id}: ${got.find((check) => check.id === id)?.errorMessage ?? "not passed"}`);
    }
    tally[worse.length ? "failed" : "passed"] += 1;
  }
}
console.log(`${tally.passed} passed, ${tally.failed} failed`);
process.exit(tally.failed === 0 && tally.passed > 0 ? 0 : 1);
