// Listens to the tests that are given to tape's harness, and writes reports/tape-<pid>.jsonl.
"use strict";
const path = require("node:path");
const { fileURLToPath } = require("node:url");
const kit = require("./kit.cjs");

/** @returns {string | undefined} the file whose loading has led here, perhaps through helpers */
function declaringFile() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Object.assign(Error, { prepareStackTrace: (/** @type {Error} */ _, /** @type {unknown} */ sites) => sites, stackTraceLimit: 50 });
  const sites = /** @type {NodeJS.CallSite[]} */ (/** @type {unknown} */ (new Error().stack));
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  const files = sites.map((site) => site.getFileName() ?? "");
  const loader = files.findIndex((file) => file.startsWith("node:internal/modules"));
  const own = files.slice(0, loader < 0 ? undefined : loader).filter((file) => /^(\/|file:)/.test(file) && !file.includes("/node_modules/"));
  const file = own.pop();
  return file?.startsWith("file:") ? fileURLToPath(file) : file;
}

/** The tests of one harness. */
class Run {
  /** @param {unknown} results @param {string} index the path of tape's main module */
  constructor(results, index) {
    this.results = results;
    this.index = index;
    this.report = new kit.Report("tape");
    /** @type {{ file: string | undefined, titles: string[], result?: import("./kit.cjs").Result, hasEnded?: boolean }[]} */
    this.tests = [];
    process.env.GREENLIT_NESTED = "1";
    // An exception ends the process, and tape then says nothing more.
    process.on("exit", () => this.write());
  }

  /** @param {any} test @param {string | undefined} file @param {string[]} above */
  follow(test, file, above) {
    /** @type {Run["tests"][number]} */
    const seen = { file, titles: [...above, String(test.name)] };
    this.tests.push(seen);
    test.on("prerun", () => (seen.result ??= test._skip || test._todo ? "skipped" : "passed"));
    test.on("end", () => (seen.hasEnded = true));
    test.on("test", (/** @type {unknown} */ inner) => this.follow(inner, file, seen.titles));
    test.on("result", (/** @type {any} */ assertion) => {
      if (typeof assertion === "string" || assertion.ok || assertion.todo) return;
      seen.result = "failed";
      if (kit.isForgiving) this.forgive();
    });
  }

  /** The harness has just heard of the same failure. */
  forgive() {
    const harness = require(this.index).getHarness?.();
    if (harness?._results !== this.results) return;
    harness._exitCode = 0;
    kit.forgive();
  }

  write() {
    for (const { file, titles, result, hasEnded } of this.tests.splice(0)) {
      if (result) this.report.add(file, titles, hasEnded ? result : "failed");
    }
    this.report.flush();
  }
}

/** @param {any} Results @param {string} file the path of the module that has that class */
module.exports = function watch({ prototype }, file) {
  const { push, close } = prototype;
  /** @type {Run | undefined} */
  let run;
  if (!kit.isNested()) kit.expect("tape");
  /** @param {unknown} test */
  prototype.push = function (test) {
    if (!kit.isNested()) run ??= new Run(this, path.join(file, "../../index.js"));
    // Any later harness is one that a test has made.
    if (run && run.results === this) run.follow(test, declaringFile(), []);
    return push.call(this, test);
  };
  prototype.close = function () {
    if (run && run.results === this) {
      run.write();
      run.report.end();
    }
    return close.call(this);
  };
};
