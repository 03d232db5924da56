require("./browser.cjs").story(async (story) => {
  const { page, given, look, sees, press, confirm, visit, greenlit, sh, assert } = story;
  const agree = require("./agreement.cjs")(story);
  const run = (job, ...more) => greenlit("run", `../${job}.json`, ...more).run;
  await page.goto(given.url);
  await press("Set caps");
  await page.getByLabel("Dollars in a day").fill("$50");
  await press("Set caps");
  await sees("of $50.00");

  const blocked = run("blocked");
  await agree.run(blocked, "blocked");
  const green = run("green");
  await agree.run(green, "green");
  await agree.inbox();
  assert.deepEqual(await page.locator(".list .verdict").allInnerTexts(), ["blocked", "green"]);
  await look("inbox-capped");
  greenlit("pause", green);
  await agree.run(green, "paused");
  await agree.run(run("red"), "escalated");

  const doubted = run("doubted");
  await agree.run(doubted, "needs-review");
  greenlit("approve", doubted);
  await agree.run(doubted, "green");
  await sees("allowed the changes to test/prices.test.js");
  greenlit("reject", doubted, "-m", "No");
  await agree.run(doubted, "rejected");

  const slow = run("slow", "--detach");
  await visit(`/runs/${slow}`);
  await sees("Attempt 1 of 1");
  await agree.run(slow, "running");
  await press("Halt");
  await sees("halted", "h1");
  await agree.run(slow, "halted");

  // A rerun that is halted before it has changed anything still has the work of the run before.
  sh(`sed -i 's/echo >>src.prices.js/echo working; sleep 600/' ../red.json`);
  const red = greenlit("runs").find(({ job }) => job === "red").run;
  greenlit("sign", "../red.json", "--yes");
  await visit(`/runs/${red}/door`);
  await press("Rerun with feedback");
  await page.keyboard.type("Try harder.");
  await press("Rerun with feedback");
  await sees("Attempt 1 of 1");
  const rerun = page.url().split("/").pop();
  await press("Halt");
  await sees("halted", "h1");
  await agree.run(rerun, "halted");
  for (const text of ["took over from the run before", "1 file changed", "Try harder."]) await sees(text);
  await look("door-halted");
  await agree.run(red, "rerun");

  await agree.run(green, "paused");
  await confirm("Accept onto main", "committed to main");
  await sees("Accepted.");
  await agree.run(green, "accepted");
  await agree.run(run("green"), "already-green");
  await agree.afterARestart();
  await agree.inbox();
});
