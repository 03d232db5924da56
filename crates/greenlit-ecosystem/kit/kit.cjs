// What the gate asks of this run, and the report that answers it.
// These scripts lie in a folder called node_modules, because every measure of coverage leaves that out.
"use strict";
const { appendFileSync, existsSync, readFileSync, writeFileSync } = require("node:fs");
const path = require("node:path");
// A test may replace it.
const { stringify } = JSON;

const KIT = path.dirname(__dirname);

/** @typedef {"passed" | "failed" | "skipped" | "broken"} Result */

/** @param {string} name */
const inReports = (name) => path.join(KIT, "reports", name);

/** One run's results, as lines of JSON. They are written late, since a test may have a mock in place of the file system. */
class Report {
  /** @param {string} runner @param {number} [pid] */
  constructor(runner, pid = process.pid) {
    this.file = inReports(`${runner}-${pid}.jsonl`);
    this.lines = "";
    appendFileSync(this.file, "");
  }

  /** @param {string | undefined} file @param {string[]} titles @param {Result} result */
  add(file, titles, result) {
    this.lines += `${stringify({ file, id: titles.join(" > "), name: titles[titles.length - 1], result })}\n`;
  }

  /** Writes what there is. Without `end`, that is the report of a run that broke off. */
  flush() {
    if (this.lines) appendFileSync(this.file, this.lines);
    this.lines = "";
  }

  end() {
    this.lines += '{"result":"end"}\n';
    this.flush();
  }
}

module.exports = {
  KIT,
  Report,
  inReports,
  isForgiving: existsSync(path.join(KIT, "forgiving")),
  isProbing: existsSync(path.join(KIT, "probing")),
  /** A pattern for the only tests to run; empty for all. */
  only: readFileSync(path.join(KIT, "only.re"), "utf8").trim(),
  /** Whether a test has started this process. */
  isNested: () => Boolean(process.env.GREENLIT_NESTED || process.env.NODE_TEST_CONTEXT),
  /** Says that failing tests were kept out of the exit status. */
  forgive: () => writeFileSync(inReports(`forgiven-${process.pid}`), "1"),
  /** Says that a runner has started, which may end before it has a test. @param {string} runner */
  expect: (runner) => writeFileSync(inReports(`expected-${process.pid}.${runner}`), ""),
  /** Adds options to this process's command line. @param {string[]} options */
  addOptions(...options) {
    const end = process.argv.indexOf("--");
    process.argv.splice(end < 0 ? process.argv.length : end, 0, ...options);
  },
};
