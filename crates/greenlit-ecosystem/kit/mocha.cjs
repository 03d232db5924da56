// Listens to Mocha's runner, whichever reporter the project has, and writes reports/mocha-<pid>.jsonl.
"use strict";
const kit = require("./kit.cjs");

/** @param {any} suite */
function neverBail(suite) {
  suite.bail(false);
  suite.suites.forEach(neverBail);
}

/** @param {any} runnable a test or a hook @returns {string[]} */
const titlesOf = (runnable) => runnable.titlePath?.() ?? [runnable.fullTitle?.() ?? runnable.title];

/** @param {any} Mocha */
module.exports = function watch({ prototype }) {
  for (const method of ["loadFiles", "loadFilesAsync"].filter((name) => prototype[name])) {
    const load = prototype[method];
    /** @param {unknown[]} given */
    prototype[method] = function (...given) {
      if (!kit.isNested()) kit.expect("mocha");
      return load.apply(this, given);
    };
  }

  const { run } = prototype;
  /** @param {(failures: number) => void} [done] */
  prototype.run = function (done) {
    if (kit.isNested()) return run.call(this, done);
    kit.expect("mocha");
    this.options.bail = false;
    neverBail(this.suite);
    if (kit.only) Object.assign(this.options, { grep: new RegExp(kit.only), invert: false });
    process.env.GREENLIT_NESTED = "1";
    /** @type {InstanceType<typeof kit.Report> | undefined} */
    let opened;
    const report = () => (opened ??= new kit.Report("mocha"));
    let failed = 0;
    const runner = run.call(this, (/** @type {number} */ failures) => {
      delete process.env.GREENLIT_NESTED;
      report().end();
      const forgiven = kit.isForgiving ? Math.min(failed, failures) : 0;
      if (forgiven > 0) kit.forgive();
      return done?.(failures - forgiven);
    });
    report();
    process.on("exit", () => report().flush());
    /** @type {(result: import("./kit.cjs").Result) => (test: any) => void} */
    const note = (result) => (test) => report().add(test.file ?? test.parent?.file, titlesOf(test), result);
    runner.on("pass", note("passed"));
    runner.on("pending", note("skipped"));
    runner.on("retry", note("failed"));
    runner.on("fail", (/** @type {any} */ runnable) => {
      failed += 1;
      note(runnable.type === "test" ? "failed" : "broken")(runnable);
    });
    return runner;
  };
};
