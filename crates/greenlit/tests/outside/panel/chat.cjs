const { createServer } = require("node:http");
const { once } = require("node:events");

require("./browser.cjs").story(async ({ page, given, origin, look, sees, press, confirm, assert }) => {
  // The worker's second attempt waits for this server, so that the first one's red is seen while the run goes on.
  const latch = createServer().listen(0, "127.0.0.1").unref();
  const [arrived] = [once(latch, "request"), await once(latch, "listening")];

  await page.goto(origin);
  await sees("Sign in");
  await look("sign-in");
  await page.goto(given.url);
  await sees("Nothing waits for you.");
  assert.equal(page.url(), `${origin}/#/`);
  await look("inbox-empty");
  await press("Connect The Anthropic API");
  await press("Connect");
  await sees("ANTHROPIC_API_KEY is not set", "dialog");
  await look("connect");
  await page.keyboard.press("Escape");
  await press("Connect Another agent, as a command");
  await page.keyboard.type(`sh agent.sh http://127.0.0.1:${latch.address().port}/\n`);
  await sees("Who works on it is chosen in");

  await press("Setup", "link");
  await sees("ready", ".verdict");
  await look("setup");
  await press("New job", "link");
  await sees("Start with a goal");
  await press("Browse");
  await press("↑ Up");
  await sees("repo (git)");
  await look("new-job");
  await press("repo (git)");
  await sees("src/", ".folders");
  await press("Answer questions instead");
  const answer = async (question, text) => {
    await page.locator(".bubble:last-of-type", { hasText: question }).waitFor();
    if (text) await page.keyboard.type(`${text}\n`);
    else await page.getByRole("button", { name: /^Take the usual|\(suggested\)/ }).press("Enter");
    await page.locator(".bubble:last-of-type", { hasText: question }).waitFor({ state: "detached" });
  };
  await answer("What is the job?", "Make the failing tests pass");
  await sees("How should its checks be made?");
  await look("new-job-asking");
  await answer("How should its checks be made?", "suite");
  await page.locator(".bubble:last-of-type", { hasText: "What may change?" }).waitFor();
  await page.keyboard.type("scr\n");
  await sees("name src, if you meant that");
  await page.waitForFunction(() => globalThis.document.getElementById("answer").value === "scr");
  await answer("What may change?", "src");
  await answer("What must not change?", "");
  await answer("How do you check it today?", "node --test");
  for (const question of ["count as worse", "by judgement", "How often", "How much"]) await answer(question, "");
  await sees("What you sign");
  await sees("<script>alert(2)</script> counts quantities", ".tests");
  await look("new-job-ready");
  await press("Sign this job");

  await confirm("Run now", "may spend up to $5.00");
  const [, response] = await arrived;
  await page.locator("summary", { hasText: /^redAttempt 1/ }).waitFor();
  await sees("running", "h1");
  await sees("<script>alert(2)</script> counts quantities", ".tests");
  await page.locator("summary", { hasText: /^Attempt 1\d/ }).click();
  await sees('said <script>document.title="owned"</script>', ".tail");
  await page.locator("summary", { hasText: "Logs" }).click();
  await page.locator("summary", { hasText: "attempt-1-prompt.md" }).click();
  await sees("Make the failing tests pass", "details pre");
  await look("run-red");
  response.writeHead(200, { connection: "close" }).end();
  await sees("green", "h1");

  await press("Decide", "link");
  await sees("src/<img src=x onerror=alert(1)><script>.txt", ".file");
  await sees('<script>document.title="owned"</script> \\u{1b}[2J', ".diff");
  await sees("Its signature holds.");
  assert.equal(await page.locator("main :is(script, img)").count(), 0);
  assert.doesNotMatch(await page.title(), /owned/);
  await look("door");

  const first = page.url();
  await press("Rerun with feedback");
  await page.keyboard.type("Say why in a comment.");
  // Another tab decides first. What was typed outlasts the refusal.
  const other = await page.context().newPage();
  await other.goto(first);
  await other.getByRole("button", { name: "Pause" }).click();
  await sees("Paused.");
  await other.close();
  await press("Rerun with feedback");
  await sees("It has changed since you looked", "#notice");
  await press("Rerun with feedback");
  assert.equal(await page.getByLabel("What should be different?").inputValue(), "Say why in a comment.");
  await press("Rerun with feedback");
  await sees("What the gate said");
  await sees("Say why in a comment.", ".bullets");
  await press("Decide", "link");
  assert.notEqual(page.url(), first);
  await sees("// Quantities count.", ".diff");
  await confirm("Accept onto main", "committed to main");
  await sees("Accepted.");
  await press("Runs", "link");
  await sees("accepted");
  await look("runs");
});
