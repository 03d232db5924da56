// Loaded into every Node process of a stage. It asks Jest and Vitest for JSON reports beside their usual output,
// and sets the other runners' listeners to work.
"use strict";
const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const kit = require("./kit.cjs");

const SHIM = path.join(kit.KIT, "node");
const MOCHA = /node_modules[/\\]mocha[/\\]lib[/\\]mocha\.c?js$/;
const TAPE = /node_modules[/\\]tape[/\\]lib[/\\]results\.js$/;
const program = process.argv[1] ?? "";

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
  const report = kit.inReports(`${runner}-${process.pid}.json`);
  fs.writeFileSync(report, "");
  remove(words, ["--bail", "-b"], /^\d+$/);
  const added = ["--bail=0"];
  if (kit.only) {
    remove(words, ["--testNamePattern", "-t"], /^/);
    added.push(`--testNamePattern=${kit.only}`);
  }
  const forgiving = path.join(__dirname, "forgiving.cjs");
  if (kit.isForgiving && runner === "jest") {
    added.push(...(has(/^--reporters/) ? [] : ["--reporters=default"]), `--reporters=${forgiving}`);
  } else if (kit.isForgiving) {
    // Otherwise a failing test keeps the coverage thresholds from being checked.
    added.push(`--reporter=${forgiving}`, "--coverage.reportOnFailure");
  }
  if (runner === "jest") return [...added, "--json", `--outputFile=${report}`];
  return [...added, ...(has(/^--reporter/) ? [] : ["--reporter=default"]), "--reporter=json", `--outputFile.json=${report}`];
}

/** Mocha and tape are libraries too, which any script may load. */
function watchModules() {
  /** @type {Map<string, boolean>} their files that have been asked for, and whether each has its listener */
  const files = new Map();
  /** @param {string} file */
  function notice(file) {
    if ((MOCHA.test(file) || TAPE.test(file)) && !files.has(file)) files.set(file, false);
    for (const [known, isWatched] of files) {
      const loaded = require.cache[known];
      if (isWatched || !loaded?.loaded) continue;
      files.set(known, true);
      require(MOCHA.test(known) ? "./mocha.cjs" : "./tape.cjs")(loaded.exports, known);
    }
  }
  const prototype = /** @type {any} */ (Module.prototype);
  const { load } = prototype;
  /** @param {string} file */
  prototype.load = function (file) {
    const result = load.call(this, file);
    notice(file);
    return result;
  };
  if (!process.versions.pnp) return;
  // What yarn's loader reads from an archive does not pass through `load`. It is met when the next module is looked for.
  const resolve = Reflect.get(Module, "_resolveFilename");
  Reflect.set(Module, "_resolveFilename", (/** @type {unknown[]} */ ...given) => {
    const file = resolve.apply(Module, given);
    notice(file);
    return file;
  });
}

function watchChildren() {
  const prototype = /** @type {any} */ (require("node:child_process").ChildProcess.prototype);
  const { spawn } = prototype;
  const isYarn = /[/\\](corepack|yarn(pkg|-[\w.-]+)?)(\.[cm]?js)?$/.test(program);
  /** @param {{ args: string[], cwd?: string, envPairs?: string[] }} options */
  prototype.spawn = function (options) {
    // yarn puts a `node` of its own in front of the shim.
    if (isYarn) options.envPairs = options.envPairs?.map((pair) => (pair.startsWith("PATH=") ? withShimFirst(pair) : pair));
    const isTapFile = !kit.isNested() && options.envPairs?.some((pair) => pair.startsWith("TAP_CHILD_ID=")) && !process.env.TAP_CHILD_ID;
    if (isTapFile) options.envPairs?.push("GREENLIT_NESTED=1");
    const result = spawn.call(this, options);
    if (isTapFile && this.pid && this.stdout) require("./tap.cjs")(this, options);
    return result;
  };
}

/** @param {string} pair `PATH=` and its folders */
function withShimFirst(pair) {
  const others = pair.slice("PATH=".length).split(":").filter((folder) => folder !== SHIM);
  return `PATH=${[SHIM, ...others].join(":")}`;
}

// A run of a few tests is for those alone, and a checker would stop it at the lines that greenlit has put in.
const CHECKER = /[/\\](biome|eslint|jshint|oxlint|prettier|(semi|ts-)?standard|tsd|tslint|xo)(\.[cm]?js|[/\\](dist[/\\]|bin[/\\])?(cli|cmd)\.[cm]?js)?$/;
const onlyChecks = CHECKER.test(program) && /node_modules|[/\\]bin[/\\]/.test(program);
const onlyChecksTypes = /[/\\](vue-)?tsc$/.test(program) && process.argv.includes("--noEmit");
if ((kit.only || kit.isProbing) && !kit.isNested() && (onlyChecks || onlyChecksTypes)) process.exit(0);

const runner = /[/\\](jest|vitest)(\.m?js)?$/.exec(program)?.[1];
if (runner && !process.env.GREENLIT_NESTED) {
  process.env.GREENLIT_NESTED = "1";
  const end = process.argv.includes("--") ? process.argv.indexOf("--") : process.argv.length;
  const words = process.argv.slice(2, end);
  const added = options(runner, words);
  process.argv.splice(2, end - 2, ...words, ...added);
}
if (!kit.isNested()) {
  if (/[/\\]ava([/\\](entrypoints[/\\])?cli\.m?js)?$/.test(program)) require("./ava.cjs")(program);
  if (/[/\\]tap([/\\](bin|dist[/\\]esm)[/\\]run\.m?js)?$/.test(program)) kit.addOptions("--no-bail");
}
if (!kit.isNested()) {
  watchModules();
  watchChildren();
}
// Without this, Turbo cancels the other packages' tests at the first red one.
if (/[/\\]turbo$/.test(program) && !process.argv.some((word) => word.startsWith("--continue"))) {
  const [first, end] = [process.argv[2] ?? "-", process.argv.indexOf("--")];
  const others = /^(-.*|bin|boundaries|daemon|gen|generate|info|link|login|logout|ls|prune|query|telemetry|watch)$/;
  if (!others.test(first) || process.argv.includes("run")) process.argv.splice(end < 0 ? Infinity : end, 0, "--continue");
}
// The same for pnpm, and only where it runs a script in several packages: with one, this option hides a failure.
if (/[/\\]pnpm(\.[cm]?js)?$/.test(program)) {
  const words = process.argv.slice(2);
  const takesValue = /^(-F|--filter(-prod)?|-C|--dir|--reporter|--workspace-concurrency)$/;
  const script = words.findIndex((word, at) => !/^(-|run$|recursive$)/.test(word) && !takesValue.test(words[at - 1] ?? ""));
  const own = words.slice(0, Math.max(script, 0));
  const isWide = own.some((word) => /^(-r|(--)?recursive|--parallel|-F|--filter(-prod)?(=.*)?)$/.test(word));
  if (isWide && (own.includes("run") || /test|^(t|exec)$/.test(words[script]))) process.argv.splice(2 + script, 0, "--no-bail");
}

// node:test says nothing of such a crash in a file that also has a failing test.
if (process.env.NODE_TEST_CONTEXT && kit.isForgiving) {
  const mark = require("./forgiving.cjs").crashUnder(process.ppid);
  process.once("exit", () => process.on("uncaughtExceptionMonitor", () => fs.writeFileSync(mark, "")));
}

// For code that greenlit has rewritten, to compare it with the baseline's.
if (kit.isProbing) Object.assign(process, { greenlitProbe: require("./probe.cjs") });

// So that the `node --test` of an npm script finds the shim again.
if (!process.env.PATH?.includes(SHIM)) process.env.PATH = `${SHIM}:${process.env.PATH}`;
// Only the outermost test run reports. A child's own `--test-reporter` must not meet this one.
if (process.env.NODE_TEST_CONTEXT && process.env.NODE_OPTIONS) {
  process.env.NODE_OPTIONS = process.env.NODE_OPTIONS.replace(/^"--test-reporter=[^"]*" \S+/, "");
}
