// Chromium, signed in to the panel. A story fails on any error of the page, and on any request that leaves the panel.
const assert = require("node:assert/strict");
const { chromium } = require("playwright-core");
const axe = require("axe-core");

const SIZES = { desktop: { width: 1280, height: 860 }, phone: { width: 375, height: 740 } };
const QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"];

exports.launch = (executablePath) => chromium.launch({ executablePath, args: QUIET });

exports.story = async (tell) => {
  const given = JSON.parse(process.argv[2]);
  const [browser, origin, faults] = [await exports.launch(given.chromium), new URL(given.url).origin, []];
  const page = await (await browser.newContext({ viewport: SIZES.desktop, reducedMotion: "reduce" })).newPage();
  page.setDefaultTimeout(90_000);
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("dialog", (dialog) => (faults.push(`a script ran: ${dialog.message()}`), dialog.dismiss()));
  page.on("console", (line) => line.type() === "error" && !/status of 4\d\d/.test(line.text()) && faults.push(line.text()));
  page.on("request", (request) => request.url().startsWith(origin) || faults.push(request.url()));

  /** In each scheme and at each width, axe-core finds nothing serious and nothing sticks out sideways. */
  const look = async (name) => {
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
    const within = (await page.locator("dialog[open]").count()) ? page.getByRole("dialog") : page;
    const target = within.getByRole(role, { name, exact: true, disabled: false }).first();
    for (let tabs = 0; !(await target.evaluate((element) => element === element.ownerDocument.activeElement)); tabs++) {
      assert(tabs < 200, `Tab does not reach ${name}`);
      await page.keyboard.press("Tab");
    }
    await page.keyboard.press("Enter");
  };
  try {
    await tell({ page, given, origin, look, sees, press, assert });
    assert.deepEqual(faults, []);
  } catch (error) {
    console.error(error, faults, await page.locator("body").innerText());
    process.exitCode = 1;
  }
  await browser.close();
};
