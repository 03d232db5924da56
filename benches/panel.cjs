// How long a huge run takes to open beside a small one, and a run beside itself with stalled browsers. See docs/panel.md.
const { execFileSync, spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const { connect } = require("node:net");
const { tmpdir } = require("node:os");
const { join } = require("node:path");
const { setTimeout: sleep } = require("node:timers/promises");
const { chromium } = require("playwright-core");

const [binary, browserPath] = process.argv.slice(2);
const [EVENTS, LINES, SAMPLES, STALLED] = [100_000, 20_000, 11, 20];
const root = fs.mkdtempSync(join(tmpdir(), "greenlit-bench-"));
const env = { PATH: "/usr/local/bin:/usr/bin:/bin", HOME: join(root, "home"), GREENLIT_HOME: join(root, "state") };
const cwd = join(root, "repo");

/** @param {string[]} args @returns {any} */
const greenlit = (...args) => JSON.parse(execFileSync(binary, [...args, "--json"], { cwd, env, encoding: "utf8", stdio: "pipe" }));
/** @param {number[]} times */
const median = (times) => times.toSorted((a, b) => a - b)[times.length >> 1];

/** Gives the job's file. @param {string} job @param {string} worker */
function sign(job, worker) {
  const [file, close] = [join(root, `${job}.json`), [{ name: "written", cmd: "test -e table.js" }]];
  fs.writeFileSync(file, JSON.stringify({ schema: "job-v1", job, goal: "Write the table.", provider: "command", command: ["sh", "-c", worker], budgetUsd: 1, close }));
  greenlit("sign", file, "--yes");
  return file;
}

/** @param {number} lines */
const writing = (lines) => `seq ${lines} | sed 's|.*|export const row& = { id: &, name: "row &" }; // one row|' >table.js`;

/** A real run records a few lines a second, so the events of a long one are put into its journal. @param {string} run */
function lengthen(run) {
  const file = join(env.GREENLIT_HOME, "runs", run, "journal.jsonl");
  const entries = fs.readFileSync(file, "utf8").trim().split("\n").map((line) => JSON.parse(line));
  const end = entries.findIndex((entry) => entry.type === "turn-ended");
  const { v, at, elapsedMs, spend } = entries[end];
  /** @param {number} n */
  const event = (n) => (n % 10 === 0 ? { type: "spent", spend } : n % 50 === 1 ? { type: "tick" } : { type: "progress", text: `Reading src/module-${n}.js, and looking for callers of row${n}` });
  const more = Array.from({ length: EVENTS - entries.length }, (_, n) => ({ v, seq: 0, at, elapsedMs, ...event(n) }));
  const all = [...entries.slice(0, end), ...more, ...entries.slice(end)];
  fs.writeFileSync(file, all.map((entry, index) => `${JSON.stringify({ ...entry, seq: index + 1 })}\n`).join(""));
}

/** A new one each time, so that it has nothing in memory. @template T @param {(link: URL) => Promise<T>} work */
async function withPanel(work) {
  const serving = spawn(binary, ["serve", "--port", "0"], { cwd, env, stdio: ["ignore", "pipe", "ignore"] });
  try {
    return await work(new URL(String(await once(serving.stdout, "data")).trim()));
  } finally {
    serving.kill();
    await once(serving, "exit");
  }
}

/** From the start of the navigation to the frame after `selector` is there. @param {import("playwright-core").Browser} browser @param {string} path @param {string} selector */
const open = (browser, path, selector) => withPanel(async (link) => {
  const context = await browser.newContext();
  const signedIn = await context.request.get(link.href, { maxRedirects: 0 });
  await context.addInitScript(`localStorage.setItem("greenlit-key", "${signedIn.headers().location?.split("=")[1]}")`);
  const page = await context.newPage();
  await page.addInitScript(`window.shown = new Promise((done) => new MutationObserver(() => document.querySelector("${selector}") &&
    requestAnimationFrame(() => setTimeout(() => done(performance.now())))).observe(document, { childList: true, subtree: true }))`);
  await page.goto(`${link.origin}/#${path}`, { waitUntil: "commit" });
  const time = Number(await page.evaluate("window.shown"));
  await context.close();
  return time;
});

/** The time of a run that the panel starts, while so many connections read none of their streams. @param {number} stalled @param {string} huge */
const run = (stalled, huge) => withPanel(async (link) => {
  const headers = { authorization: `Bearer ${link.searchParams.get("token")}`, "if-match": "*" };
  /** @param {string} path @returns {Promise<any>} */
  const call = async (path, method = "GET") => (await fetch(`${link.origin}/api${path}`, { method, headers })).json();
  /** @param {string} path */
  const stall = (path) => {
    const socket = connect(Number(link.port), link.hostname).on("error", () => {}).pause();
    socket.write(`GET /api${path} HTTP/1.1\r\nhost: ${link.host}\r\nauthorization: ${headers.authorization}\r\n\r\n`);
    return socket;
  };
  const sockets = Array.from({ length: stalled }, (_, n) => stall(n % 2 ? "/events" : `/runs/${huge}/events`));
  // Until their buffers are full.
  await sleep(3000);
  const begun = await call(`/repos/${(await call("/repos")).items[0].id}/jobs/busy/run`, "POST");
  sockets.push(...sockets.map(() => stall(`/runs/${begun.run}/events`)));
  for (;;) {
    await sleep(200);
    const { outcome, elapsedMs } = await call(`/runs/${begun.run}`);
    if (outcome && outcome !== "green") throw new Error(`the run ended ${outcome}`);
    if (outcome) return sockets.forEach((socket) => socket.destroy()), Number(elapsedMs);
  }
});

/** The two take turns. @param {string} title @param {() => Promise<number>} plain @param {() => Promise<number>} loaded */
async function compare(title, plain, loaded) {
  /** @type {number[][]} */
  const times = [[], []];
  for (let sample = 0; sample < SAMPLES; sample++) [await plain(), await loaded()].forEach((time, side) => times[side].push(time));
  const [base, other] = times.map(median);
  console.log(`| ${title} | ${base.toFixed(0)} ms | ${other.toFixed(0)} ms | ${(other / base).toFixed(2)} |`);
}

async function main() {
  [cwd, env.HOME].forEach((dir) => fs.mkdirSync(dir));
  execFileSync("sh", ["-c", "git init -q && echo hello >README && git add . && git -c user.name=A -c user.email=a@example.test commit -qm first"], { cwd, env });
  const [small, huge] = [10, LINES].map((lines) => greenlit("run", sign(`lines-${lines}`, writing(lines))).run);
  lengthen(huge);
  sign("busy", `seq 2000000; ${writing(10)}`);
  const browser = await chromium.launch({ executablePath: browserPath, env, args: ["--disable-background-networking", "--disable-component-update"] });
  console.log("| | Plain | Loaded | Ratio |\n|---|---|---|---|");
  for (const [title, tail, selector] of [["Opening the run", "", ".stage"], ["Opening its door", "/door", ".diff .added"]]) {
    await compare(title, () => open(browser, `/runs/${small}${tail}`, selector), () => open(browser, `/runs/${huge}${tail}`, selector));
  }
  await browser.close();
  await compare(`A run, with ${2 * STALLED} stalled streams`, () => run(0, huge), () => run(STALLED, huge));
}

main().finally(() => fs.rmSync(root, { recursive: true, force: true }));
