require("./browser.cjs").story(async ({ page, given, look, sees, press }) => {
  await page.goto(given.url);
  await page.locator("li", { hasText: "A call to allow" }).getByRole("link").click();
  await sees('"flight": "EX101"');
  await look("run-call");
  await press("Deny");
  await page.keyboard.type("Too dear.");
  await press("Deny");
  await sees('"flight": "EX205"');
  await press("Allow once");
  await press("Decide", "link");
  await sees("Total: $189", ".excerpt");
  await sees("No decision here undoes them.");
});
