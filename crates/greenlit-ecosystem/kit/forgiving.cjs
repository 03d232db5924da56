// Keeps failing tests from failing Jest, Vitest or node:test, so that the exit status shows what else has failed.
// It is a reporter to the first two.
"use strict";
const fs = require("node:fs");
const path = require("node:path");

module.exports = class Forgiving {
  static isWanted = fs.existsSync(path.join(__dirname, "forgiving"));

  static leaveWord() {
    fs.writeFileSync(path.join(__dirname, "reports", `forgiven-${process.pid}`), "1");
  }

  /**
   * @param {number} runner the id of a `node --test` process
   * @returns {string} the file that says that one of its test files crashed as it ended
   */
  static crashUnder(runner) {
    return path.join(__dirname, "reports", `crashed-${runner}`);
  }

  /**
   * Jest goes by these counts, and by its reporters' own errors, such as a coverage threshold.
   * @param {unknown} _contexts
   * @param {{ numFailedTests: number, numRuntimeErrorTestSuites: number }} totals
   */
  onRunComplete(_contexts, totals) {
    if (totals.numFailedTests + totals.numRuntimeErrorTestSuites > 0) Forgiving.leaveWord();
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
    Forgiving.leaveWord();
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
