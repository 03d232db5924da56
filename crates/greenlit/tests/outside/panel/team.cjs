require("./browser.cjs").story(async ({ page, given, look, sees, press, confirm, greenlit, sh, assert }) => {
  await page.goto(given.url);
  await press("Setup", "link");
  await press("Forge and CI", "link");
  await press("Connect a forge");
  await page.getByLabel("The repository's address").fill(given.address);
  await page.getByLabel("Forge", { exact: true }).selectOption("gitea");
  await page.getByLabel("Token").fill("wrong");
  await press("Connect a forge");
  await page.locator("dialog .callout.bad").waitFor();
  await look("forge-refused");
  assert.equal(greenlit("forge").forge, "local");
  await page.getByLabel("Token").fill(given.token);
  await press("Connect a forge");
  await sees("The default branch is main.");
  assert(!(await page.evaluate("JSON.stringify(localStorage)")).includes(given.token));
  await look("repository");

  await press("Sign a plan", "link");
  await page.getByLabel("The plan's file").fill(given.plan);
  await press("Read it");
  await sees("Do one");
  await confirm("Sign this plan", "Nothing starts until you run it.");
  await sees("not started", "h1");
  await confirm("Run", "Round 1 starts now");
  await confirm("Say that there is no CI", "on the gate's word alone");
  await press("Open its task", "link");
  await sees("waiting for you", "h1");
  await page.locator("summary", { hasText: "src/z-small" }).click();
  await sees("ok", ".added");

  // A commit comes after the diff was read.
  await press("Merge");
  const { task, branch } = greenlit("project", "status");
  sh(`git fetch -q forge ${branch}; git switch -qc late FETCH_HEAD; echo late >src/late; git add -A; git commit -qm Late; git push -q forge late:${branch}; git switch -q main`);
  await press("Merge");
  await sees("has changed since you", "#notice");
  assert.notEqual(greenlit("task", "status", task).status, "completed");
  await sees("src/late", ".file");
  await look("task-changed");
  await sees("waiting for you", "h1");
  await confirm("Merge", "merged into it");
  await sees("completed", "h1");
});
