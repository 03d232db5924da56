require("./browser.cjs").story(async ({ page, given, look, sees, press, confirm, visit, restart, greenlit, sh, assert }) => {
  const [red, rejected, clashing] = [1, 2, 3].map(() => greenlit("run", given.job).run);
  const best = greenlit("run", given.job, "--best-of", "2", "--rank");
  const open = (run) => visit(`/runs/${run}/door`);
  await page.goto(given.url);

  await open(best.run);
  await sees("2. Run", ".rivals");
  await look("door-candidates");

  // One request for the diff fails, and nothing can be accepted without it.
  let isDown = true;
  await page.route("**/changes?*", (route) => (isDown ? route.abort() : route.continue()));
  await open(rejected);
  await sees("The diff could not be fetched");
  assert(await page.getByRole("button", { name: "Accept onto main" }).isDisabled());
  isDown = false;
  await sees("src/prices.js", ".file");
  await press("Reject");
  await sees("Its branch is deleted", "dialog");
  await page.keyboard.type("Not this way.");
  await press("Reject");
  await sees("rejected", "h1");
  await page.reload();
  for (const text of ["Rejected: Not this way.", "Count quantities.", "it ended green", "1 file changed"]) await sees(text);
  assert.equal(await page.locator("h1 .good").count(), 0);
  await look("door-rejected");

  // Main gains a test that the work fails. The refusal comes while another door is open.
  sh(`echo "require('node:test').test('a large discount is paid out', () => require('node:assert').equal(require('../src/prices').total([], 5), -5));" >test/refund.test.js
    git add -A; git commit -qm Refunds`);
  let release;
  const held = new Promise((resume) => (release = resume));
  await page.route(`**/${red}/accept`, (route) => held.then(() => route.continue()));
  await open(red);
  await sees("main has moved since the run began");
  await confirm("Accept onto main", "which has moved");
  await open(clashing);
  await page.getByRole("button", { name: "Accept onto main", disabled: false }).waitFor();
  const answered = page.waitForResponse(`**/${red}/accept`);
  release();
  assert.equal((await answered).status(), 409);
  await press("Pause");
  await sees("Paused.");
  assert.equal(await page.locator("#notice .toast, dialog[open], .callout.bad").count(), 0);

  await restart();
  await page.goto(given.url);
  await press("Runs", "link");
  await sees("did not land");
  await visit("/");
  await sees("Failing: test/refund.test.js", "li:has(.verdict:text('did not land'))");
  await look("inbox-unlanded");
  await open(red);
  await sees("did not land", "h1");
  await sees("a large discount is paid out", ".tests");
  await look("door-unlanded");
  await confirm("Run again from main", "may spend up to $1.00");
  await press("Decide", "link");
  await sees("green", "h1");

  // Main moves again, harmlessly. The door is then about the commit that landed.
  sh("echo two >>notes; git commit -qam Notes");
  await press("Accept onto main");
  await page.getByLabel("Commit message").fill("Count each line's quantity");
  await look("accept");
  await press("Accept onto main");
  const [, commit] = await Promise.all([sees("The branch had moved"), page.getByText("Accepted.").waitFor().then(() => sh("git rev-parse HEAD"))]);
  await sees(`Stages, on ${commit.slice(0, 10)} as it landed`);
  await sees(sh("git rev-parse HEAD^{tree}").slice(0, 12), ".facts");
  await look("door-landed");

  await open(clashing);
  await confirm("Accept onto main", "which has moved");
  await sees("it conflicts with main");
  await page.reload();
  await sees("Run again from main", "button.main");
});
