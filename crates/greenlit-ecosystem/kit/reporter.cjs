// A node:test reporter that writes one JSON line for each result, to reports/node-<pid>.jsonl.
"use strict";
const fs = require("node:fs");
const path = require("node:path");
const Forgiving = require("./forgiving.cjs");
const kit = require("./kit.cjs");

/**
 * @param {AsyncIterable<import("node:test/reporters").TestEvent>} events
 * @returns {AsyncGenerator<string>}
 */
module.exports = async function* report(events) {
  const file = fs.openSync(kit.inReports(`node-${process.pid}.jsonl`), "a");
  /** @type {(line: object) => number} */
  const write = (line) => fs.writeSync(file, `${JSON.stringify(line)}\n`);
  /** @type {string[]} */
  const titles = [];
  /** @type {boolean[]} of each of those */
  const hasFailedSubtest = [];
  let hasFailedTests = false;
  let hasOtherFailure = false;
  for await (const event of events) {
    // A coverage threshold, or an error after its test had ended. Node tells of these in no other way.
    if (event.type === "test:diagnostic") hasOtherFailure ||= /^Error:|asynchronous activity/.test(event.data.message);
    if (event.type === "test:start") {
      titles.splice(event.data.nesting, Infinity, event.data.name);
      hasFailedSubtest.splice(event.data.nesting, Infinity, false);
    }
    if (event.type !== "test:pass" && event.type !== "test:fail") continue;
    const { name, nesting, skip, todo, details } = event.data;
    const place = event.data.file?.startsWith("file:") ? require("node:url").fileURLToPath(event.data.file) : event.data.file;
    // A file stands in for its tests when it crashed, or had none.
    const isFile = nesting === 0 && path.resolve(name) === place;
    const cause = event.type === "test:fail" && !todo ? String(Reflect.get(event.data.details.error, "failureType")) : "";
    hasFailedTests ||= cause !== "";
    if (cause && nesting > 0) hasFailedSubtest[nesting - 1] = true;
    const id = isFile ? "" : [...titles.slice(0, nesting), name].join(" > ");
    if (!isFile && details.type !== "suite") {
      write({ file: place, id, name, result: cause ? "failed" : skip || todo ? "skipped" : "passed" });
      // A parent fails with its subtest, and is excused with it. An error of its own must not be.
      if (kit.isForgiving && hasFailedSubtest[nesting] && cause && cause !== "subtestsFailed") {
        write({ file: place, id: `${id} (apart from its subtests)`, name, result: "broken" });
      }
    } else if (cause && cause !== "subtestsFailed") {
      write({ file: place, id, name, result: "broken" });
    }
  }
  write({ result: "end" });
  if (kit.isForgiving && hasFailedTests) {
    kit.forgive();
    if (!hasOtherFailure && !fs.existsSync(Forgiving.crashUnder(process.pid))) process.on("exit", () => (process.exitCode = 0));
  }
  yield "";
};
