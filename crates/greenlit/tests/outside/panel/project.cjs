require("./browser.cjs").story(async ({ page, given, look, sees, press }) => {
  await page.goto(given.url);
  await press("Projects", "link");
  await sees("The plan");
  await look("projects");
  await press("The plan", "link");
  await sees("running", "h1");
  await sees("merged", ".rounds");
  await press("Halt");
  await sees("halted", "h1");
  await look("project-halted");

  require("node:fs").writeFileSync(given.latch, "");
  await press("Resume");
  await sees("Round 2 lacks");
  await sees("waiting", "h1");
  await look("project");
  await press("Acknowledge");
  await page.getByRole("button", { name: "Acknowledge" }).waitFor({ state: "detached" });
  await press("Accept partial");
  await page.keyboard.type("It can wait.");
  await press("Accept");
  await sees("The pull request is open.");

  await press("Accept");
  await page.getByLabel("The plan that it joins").fill("../next.md");
  await press("Accept");
  await page.getByText("Remove the old lexer").waitFor({ state: "detached" });
  await press("Open its task", "link");
  await press("Fetch the diff");
  await sees("src/lexer", ".file");
  await look("task");
  await press("Merge");
  await press("Merge");
  await sees("completed", "h1");
});
