// Listens to what AVA's workers tell its main process, and writes reports/ava-<pid>.jsonl.
"use strict";
const { existsSync, realpathSync } = require("node:fs");
const path = require("node:path");
const { setImmediate } = require("node:timers");
const { pathToFileURL } = require("node:url");
const kit = require("./kit.cjs");

const MISHAPS = /^(hook-failed|internal-error|process-exit|timeout|uncaught-exception|unhandled-rejection|worker-failed)$/;

/** @param {any} event @returns {import("./kit.cjs").Result | undefined} */
function resultOf({ type, skip, todo, knownFailing }) {
  if (type === "test-failed") return "failed";
  if (type === "test-passed") return knownFailing ? "skipped" : "passed";
  if (type === "selected-test" && (skip || todo)) return "skipped";
  return MISHAPS.test(type) ? "broken" : undefined;
}

/** @param {any} RunStatus */
function listen({ prototype }) {
  const { emitStateChange, suggestExitCode } = prototype;
  const report = new kit.Report("ava");
  process.on("exit", () => report.flush());
  /** @param {any} event */
  prototype.emitStateChange = function (event) {
    const result = resultOf(event);
    if (result) report.add(event.testFile, [event.title ?? event.type], result);
    return emitStateChange.call(this, event);
  };
  /** @param {unknown} circumstances */
  prototype.suggestExitCode = function (circumstances) {
    report.end();
    if (!kit.isForgiving || this.stats.failedTests === 0) return suggestExitCode.call(this, circumstances);
    kit.forgive();
    return suggestExitCode.call(Object.create(this, { stats: { value: { ...this.stats, failedTests: 0 } } }), circumstances);
  };
}

/** @param {string} program the path by which AVA was started */
module.exports = function watch(program) {
  if (process.argv.some((word) => /^(--help|--version|debug|reset-cache)$/.test(word))) return;
  const folder = path.dirname(realpathSync(program));
  const status = [".", ".."].map((up) => path.join(folder, up, "lib/run-status.js")).find(existsSync);
  if (!status) return;
  process.env.GREENLIT_NESTED = "1";
  const names = kit.only ? kit.only.split("|") : [];
  kit.addOptions("--no-fail-fast", ...names.map((name) => `--match=*${name}*`.replace(/[.*]+/g, "*")));
  // Node has no loader of modules yet. AVA takes much longer than this to find its files.
  setImmediate(async () => listen((await import(pathToFileURL(status).href)).default));
};
