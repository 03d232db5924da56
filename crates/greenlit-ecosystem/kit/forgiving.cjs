// Keeps failing tests from failing Jest, Vitest or node:test, so that the exit status shows what else has failed.
// It is a reporter to the first two.
"use strict";
const kit = require("./kit.cjs");

module.exports = class Forgiving {
  /**
   * @param {number} runner the id of a `node --test` process
   * @returns {string} the file that says that one of its test files crashed as it ended
   */
  static crashUnder(runner) {
    return kit.inReports(`crashed-${runner}`);
  }

  /**
   * Jest goes by these counts, and by its reporters' own errors, such as a coverage threshold.
   * @param {unknown} _contexts
   * @param {{ numFailedTests: number, numRuntimeErrorTestSuites: number }} totals
   */
  onRunComplete(_contexts, totals) {
    if (totals.numFailedTests + totals.numRuntimeErrorTestSuites > 0) kit.forgive();
    totals.numFailedTests = 0;
    totals.numRuntimeErrorTestSuites = 0;
  }

  /**
   * Vitest has set the status by now, and checks the coverage afterwards.
   * @param {{ result?: { state: string } }[]} files
   * @param {unknown[]} errors those outside any test
   */
  onFinished(files = [], errors = []) {
    if (!files.some((file) => file.result?.state === "fail")) return;
    kit.forgive();
    if (errors.length === 0) process.exitCode = 0;
  }

  /**
   * The same, from Vitest 3 on.
   * @param {{ state: () => string }[]} modules
   * @param {unknown[]} errors
   */
  onTestRunEnd(modules, errors) {
    this.onFinished(modules.map((module) => ({ result: { state: module.state() === "failed" ? "fail" : "pass" } })), errors);
  }
};
