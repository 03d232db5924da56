// Holds a page against what the terminal says of the same thing.

/** Commands that only look at something, which a page does by being there. */
const LOOKS = /^greenlit (?:watch|show|logs|shell|task status|task list|project status) ?/;

const dollars = (usd) => `$${usd.toFixed(usd === 0 || usd >= 0.01 ? 2 : 4)}`;
const money = ({ usd, atLeastUsd }) => (usd != null ? dollars(usd) : atLeastUsd ? `at least ${dollars(atLeastUsd)}` : "unknown");

module.exports = ({ page, visit, greenlit, speaksPlainly, restart, given, assert }) => {
  const all = (selector, name) => page.locator(selector).evaluateAll((found, name) => found.map((one) => one.getAttribute(name)), name);
  const figure = (label) => page.locator(`[data-label="${label}"] strong`).innerText();
  const commands = async (within = "main") => (await all(`${within} [data-command]`, "data-command")).sort();
  const doing = (next) => next.filter((command) => !LOOKS.test(command)).sort();
  const seen = new Map();
  const open = async (hash, check) => {
    seen.set(hash, check);
    await visit(hash);
    await page.reload();
    await page.locator("h1 .verdict").waitFor();
    await check();
    await speaksPlainly(hash);
  };
  const repo = () => page.evaluate(`import("/static/api.js").then(({ get }) => get("/repos")).then(({ items }) => items[0].id)`);
  return {
    /** Each also holds that it is in the state that is named. */
    async run(id, state) {
      await open(`/runs/${id}/door`, async () => {
        const { status, outcome, next, cost, attempts } = greenlit("show", id);
        assert.deepEqual(
          [await all("h1 .verdict", "data-name"), await commands(), await figure("Spend"), await figure("Attempts")],
          [[["waiting", "delivered"].includes(status) ? outcome : status], doing(next), money(cost), String(attempts)]);
      });
      assert.deepEqual(await all("h1 .verdict", "data-name"), [state]);
    },
    async task(id, state) {
      await open(`/repos/${await repo()}/tasks/${id}`, async () => {
        const { status, next, cost, subtasks } = greenlit("task", "status", id);
        assert.deepEqual(
          [await all("h1 .verdict", "data-name"), await commands(), await figure("Spend"), await all("section:has(h2:text('Subtasks')) .verdict", "data-name")],
          [[status], doing(next), money(cost), subtasks.map((one) => one.status)]);
      });
      assert.deepEqual(await all("h1 .verdict", "data-name"), [state]);
    },
    async project(id, state) {
      await open(`/repos/${await repo()}/projects/${id}`, async () => {
        const { standing, rounds, next, cost } = greenlit("project", "status", id);
        assert.deepEqual(
          [await all("h1 .verdict", "data-name"), await all(".rounds .verdict", "data-name"), await figure("Spend")],
          [[standing], rounds.flatMap(({ status, items }) => [status, ...items.map((one) => one.status)]), money(cost)]);
        const links = await page.locator(".decide a.button").evaluateAll((found) => found.map((one) => one.hash));
        const task = / ([0-9a-f]{8})\b/.exec(next.command)?.[1];
        const isOffered = task ? links.some((link) => link.endsWith(task))
          : next.command.includes(" sign ") ? links.some((link) => link.includes("/plan/"))
          : (await commands()).some((command) => command.startsWith(next.command));
        // A round that is not due is waited for by the panel itself.
        assert(isOffered || /^$|--stay$/.test(next.command), `${next.command} is not offered`);
      });
      assert.deepEqual(await all("h1 .verdict", "data-name"), [state]);
    },
    async inbox() {
      await visit("/");
      await page.reload();
      await page.getByText("Waiting for you").waitFor();
      const links = await all("section:has(h2:text('Waiting for you')) li > div > a", "href");
      assert.deepEqual(links.map((link) => link.replace("/door", "").split("/").pop()), greenlit("inbox").map(({ id }) => id));
      const { daily, monthly } = greenlit("budget");
      assert.deepEqual([await figure("Today"), await figure("This month")], [dollars(daily.usedUsd), dollars(monthly.usedUsd)]);
      assert.equal(await page.locator('[data-label="Today"] .bar').count(), 1);
    },
    async afterARestart() {
      await restart();
      await page.goto(given.url);
      for (const [hash, check] of [...seen]) await open(hash, check);
    },
  };
};
