// Chromium, signed in to the panel. A story fails on any error of the page, and on any request that leaves the panel.
const assert = require("node:assert/strict");
const { spawn, spawnSync } = require("node:child_process");
const { once } = require("node:events");
const { chromium } = require("playwright-core");
const axe = require("axe-core");

const SIZES = { desktop: { width: 1280, height: 860 }, phone: { width: 375, height: 740 } };
const QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"];

exports.launch = (executablePath) => chromium.launch({ executablePath, args: QUIET });

/** Advice that only fits a terminal, and names that only fit a program. */
const FOR_A_TERMINAL = /greenlit (?:accept|approve|budget|forge|halt|inbox|job|project|rerun|run|show|sign|task|team|verify)\b|[ (]--[a-z]{2}|\b(?:awaiting|needs|in)_[a-z]|\bPr [a-z]/;

/** `greenlit serve` and other commands, in the test's world. */
function machine({ binary, path }) {
  const env = { ...process.env, PATH: path };
  let serving;
  const run = (program, args) => spawnSync(program, args, { env, encoding: "utf8" });
  return {
    /** Gives the link that signs in. */
    async serve(port = 0) {
      serving = spawn(binary, ["serve", "--port", port], { env, stdio: ["ignore", "pipe", "inherit"] });
      const [said] = await Promise.race([once(serving.stdout, "data"), once(serving, "exit")]);
      return String(said).trim();
    },
    stop: () => serving.exitCode === null && serving.kill("SIGTERM") && once(serving, "exit"),
    greenlit: (...args) => JSON.parse(run(binary, [...args, "--json"]).stdout),
    sh(line) {
      const { status, stdout, stderr } = run("/bin/sh", ["-ec", line]);
      assert.equal(status, 0, stderr);
      return stdout.trim();
    },
  };
}

exports.story = async (tell) => {
  const given = JSON.parse(process.argv[2]);
  const { serve, stop, greenlit, sh } = machine(given);
  given.url = await serve();
  const [browser, origin, faults] = [await exports.launch(given.chromium), new URL(given.url).origin, []];
  const page = await (await browser.newContext({ viewport: SIZES.desktop, reducedMotion: "reduce" })).newPage();
  page.setDefaultTimeout(90_000);
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("dialog", (dialog) => (faults.push(`a script ran: ${dialog.message()}`), dialog.dismiss()));
  page.on("console", (line) => line.type() === "error" && !/status of 4\d\d|net::ERR_/.test(line.text()) && faults.push(line.text()));
  page.on("request", (request) => request.url().startsWith(origin) || faults.push(request.url()));

  const speaksPlainly = async (name) => {
    const text = await page.evaluate(`[...document.querySelectorAll("main, dialog[open], #notice")].map((part) => {
      const copy = part.cloneNode(true);
      copy.querySelectorAll("pre, .diff, .mono, kbd, textarea, .bubble.answer, .answered, .stage code").forEach((own) => own.remove());
      return copy.textContent;
    }).join(" ")`);
    const at = text.search(FOR_A_TERMINAL);
    if (at >= 0) faults.push(`${name} says: ${text.slice(Math.max(0, at - 60), at + 80)}`);
  };
  /** In each scheme and at each width, axe-core finds nothing serious and nothing sticks out sideways. */
  const look = async (name) => {
    await speaksPlainly(name);
    if (!(await page.evaluate("!!window.axe"))) await page.evaluate(axe.source);
    for (const [size, viewport] of Object.entries(SIZES).reverse()) {
      for (const colorScheme of ["dark", "light"]) {
        await page.setViewportSize(viewport);
        await page.emulateMedia({ colorScheme });
        if (given.shots) await page.screenshot({ path: `${given.shots}/${name}-${size}-${colorScheme}.png`, fullPage: true });
        const found = await page.evaluate("axe.run({ resultTypes: ['violations'] }).then((result) => result.violations)");
        const serious = found.filter(({ impact }) => ["serious", "critical"].includes(impact));
        faults.push(...serious.map(({ id, nodes }) => `${name}, ${size}, ${colorScheme}: ${id}: ${nodes[0].html} ${nodes[0].failureSummary}`));
        if (await page.evaluate("document.documentElement.scrollWidth > innerWidth")) faults.push(`${name} is too wide on a ${size}`);
      }
    }
  };
  const sees = (text, where = "main") => page.locator(where).getByText(text).filter({ visible: true }).first().waitFor();
  /** By keyboard alone. */
  const press = async (name, role = "button") => {
    await page.locator("dialog[open]", { hasText: "It is under way" }).waitFor({ state: "detached" });
    const within = (await page.locator("dialog[open]").count()) ? page.getByRole("dialog") : page;
    const target = within.getByRole(role, { name, exact: true, disabled: false }).first();
    for (let tabs = 0; !(await target.evaluate((element) => element === element.ownerDocument.activeElement)); tabs++) {
      assert(tabs < 200, `Tab does not reach ${name}`);
      await page.keyboard.press("Tab");
    }
    await page.keyboard.press("Enter");
  };
  /** For a button that says first what it will do. */
  const confirm = async (name, says, label = name) => {
    await press(name);
    await sees(says, "dialog");
    await press(label);
  };
  const visit = (hash) => page.goto(`${origin}/#${hash}`);
  /** On the same port. The page is then signed out. */
  const restart = async () => {
    await stop();
    given.url = await serve(new URL(origin).port);
  };
  try {
    await tell({ page, given, origin, look, speaksPlainly, sees, press, confirm, visit, restart, greenlit, sh, assert });
    assert.deepEqual(faults, []);
  } catch (error) {
    console.error(error, faults, await page.locator("body").innerText());
    process.exitCode = 1;
  }
  await browser.close();
  await stop();
};
