// Loaded into every Node process of a stage. It asks Jest and Vitest for a JSON report beside their usual output.
"use strict";
const fs = require("node:fs");
const path = require("node:path");

/**
 * Takes an option out of a command line, in both of its forms, and says whether it was there.
 * @param {string[]} words
 * @param {string[]} names
 * @param {RegExp} value what a following word looks like if it belongs to the option
 * @returns {boolean}
 */
function remove(words, names, value) {
  const at = words.findIndex((word) => names.includes(word.split("=")[0]));
  if (at >= 0) words.splice(at, !words[at].includes("=") && value.test(words[at + 1] ?? "-") ? 2 : 1);
  return at >= 0;
}

/**
 * @param {string} runner
 * @param {string[]} words
 * @returns {string[]} the options to add
 */
function options(runner, words) {
  /** @type {(pattern: RegExp) => boolean} */
  const has = (pattern) => words.some((word) => pattern.test(word));
  const asksOnly = has(/^(--help|-h|--version|-v|--listTests|--showConfig|--clearCache|list|bench)$/);
  if (asksOnly || has(/^--outputFile/) || (runner === "jest" && has(/^--json/))) return [];
  const report = path.join(__dirname, "reports", `${runner}-${process.pid}.json`);
  fs.writeFileSync(report, "");
  remove(words, ["--bail", "-b"], /^\d+$/);
  const added = ["--bail=0"];
  const only = fs.readFileSync(path.join(__dirname, "only.re"), "utf8").trim();
  if (only) {
    remove(words, ["--testNamePattern", "-t"], /^/);
    added.push(`--testNamePattern=${only}`);
  }
  const forgiving = path.join(__dirname, "forgiving.cjs");
  if (require(forgiving).isWanted && runner === "jest") {
    added.push(...(has(/^--reporters/) ? [] : ["--reporters=default"]), `--reporters=${forgiving}`);
  } else if (require(forgiving).isWanted) {
    // Otherwise a failing test keeps the coverage thresholds from being checked.
    added.push(`--reporter=${forgiving}`, "--coverage.reportOnFailure");
  }
  if (runner === "jest") return [...added, "--json", `--outputFile=${report}`];
  return [...added, ...(has(/^--reporter/) ? [] : ["--reporter=default"]), "--reporter=json", `--outputFile.json=${report}`];
}

const runner = /[/\\](jest|vitest)(\.m?js)?$/.exec(process.argv[1] ?? "")?.[1];
if (runner && !process.env.GREENLIT_NESTED) {
  process.env.GREENLIT_NESTED = "1";
  const end = process.argv.includes("--") ? process.argv.indexOf("--") : process.argv.length;
  const words = process.argv.slice(2, end);
  const added = options(runner, words);
  process.argv.splice(2, end - 2, ...words, ...added);
}
// Without this, Turbo cancels the other packages' tests at the first red one.
if (/[/\\]turbo$/.test(process.argv[1] ?? "") && !process.argv.some((word) => word.startsWith("--continue"))) {
  const [first, end] = [process.argv[2] ?? "-", process.argv.indexOf("--")];
  const others = /^(-.*|bin|boundaries|daemon|gen|generate|info|link|login|logout|ls|prune|query|telemetry|watch)$/;
  if (!others.test(first) || process.argv.includes("run")) process.argv.splice(end < 0 ? Infinity : end, 0, "--continue");
}
// The same for pnpm, and only where it runs a script in several packages: with one, this option hides a failure.
if (/[/\\]pnpm(\.[cm]?js)?$/.test(process.argv[1] ?? "")) {
  const words = process.argv.slice(2);
  const takesValue = /^(-F|--filter(-prod)?|-C|--dir|--reporter|--workspace-concurrency)$/;
  const script = words.findIndex((word, at) => !/^(-|run$|recursive$)/.test(word) && !takesValue.test(words[at - 1] ?? ""));
  const own = words.slice(0, Math.max(script, 0));
  const isWide = own.some((word) => /^(-r|(--)?recursive|--parallel|-F|--filter(-prod)?(=.*)?)$/.test(word));
  if (isWide && (own.includes("run") || /test|^(t|exec)$/.test(words[script]))) process.argv.splice(2 + script, 0, "--no-bail");
}

// node:test says nothing of such a crash in a file that also has a failing test.
if (process.env.NODE_TEST_CONTEXT && fs.existsSync(path.join(__dirname, "forgiving"))) {
  const mark = require(path.join(__dirname, "forgiving.cjs")).crashUnder(process.ppid);
  process.once("exit", () => process.on("uncaughtExceptionMonitor", () => fs.writeFileSync(mark, "")));
}

// For code that greenlit has rewritten, to compare it with the baseline's.
if (fs.existsSync(path.join(__dirname, "probing"))) Object.assign(process, { greenlitProbe: require("./probe.cjs") });

// So that the `node --test` of an npm script finds the shim again.
const shim = path.join(__dirname, "node");
if (!process.env.PATH?.includes(shim)) process.env.PATH = `${shim}:${process.env.PATH}`;
// Only the outermost test run reports. A child's own `--test-reporter` must not meet this one.
if (process.env.NODE_TEST_CONTEXT && process.env.NODE_OPTIONS) {
  process.env.NODE_OPTIONS = process.env.NODE_OPTIONS.replace(/^"--test-reporter=[^"]*" \S+/, "");
}
