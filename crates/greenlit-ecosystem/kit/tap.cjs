// Reads the TAP that each test file prints to node-tap's runner, and writes reports/tap-<pid>.jsonl.
"use strict";
const { Buffer } = require("node:buffer");
const { statSync } = require("node:fs");
const path = require("node:path");
const kit = require("./kit.cjs");

const POINT = /^(not )?ok\b ?\d* ?(?:- )?(.*)$/;
const FAILURE = /^ *not ok\b.*\n(?:( +)---\n(?:.*\n)*?\1\.\.\.\n)?/gm;

/**
 * Adds each subtest to the report. Assertions outside any subtest are only counted, as their words change with their result.
 * @param {string} text
 * @param {(titles: string[], result: import("./kit.cjs").Result) => void} add
 * @returns {{ hasFailure: boolean, isWhole: boolean }}
 */
function read(text, add) {
  /** @type {string[]} the subtests that have begun, by depth */
  const titles = [];
  let endOfDetails = "";
  let assertions = 0;
  let hasFailure = false;
  let isWhole = false;
  for (const line of text.split(/\r?\n/)) {
    const words = line.trimStart();
    const indent = line.length - words.length;
    const depth = Math.floor(indent / 4);
    if (endOfDetails || words === "---") {
      endOfDetails = line === endOfDetails ? "" : endOfDetails || `${" ".repeat(indent)}...`;
      continue;
    }
    isWhole ||= /^1\.\.\d/.test(line);
    if (words === "}") titles.splice(depth);
    if (words.startsWith("# Subtest")) titles.splice(depth, Infinity, words.replace(/^# Subtest:? ?/, ""));
    const [, not, rest] = POINT.exec(words) ?? [];
    if (rest === undefined) continue;
    const name = rest.replace(/ # (time=|skip|todo).*| \{$/i, "");
    const isSkipped = /(^| )# (skip|todo)/i.test(rest);
    hasFailure ||= Boolean(not) && !isSkipped;
    // Before tap 18, a subtest that ran beside others has its result first, and then its lines in braces.
    const opens = rest.endsWith(" {");
    if (opens || isSkipped || titles.length > depth) {
      add([...titles.slice(0, depth), titles[depth] ?? name], isSkipped ? "skipped" : not ? "failed" : "passed");
    } else if (depth === 0) {
      add([not ? name : `assertion ${++assertions}`], not ? "broken" : "passed");
    }
    titles.splice(depth, Infinity, ...(opens ? [name] : []));
  }
  return { hasFailure, isWhole };
}

/** @param {any} child a test file's process, just started @param {{ args: string[], cwd?: string }} options */
module.exports = function watch(child, { args, cwd }) {
  const isFile = (/** @type {string} */ file) => statSync(file, { throwIfNoEntry: false })?.isFile();
  const words = args.filter((word, at) => !word.startsWith("-") && !/^(-r|--(require|import|loader))$/.test(args[at - 1]));
  const file = [...words.slice(1), words[0]].map((word) => path.resolve(cwd ?? "", word)).find(isFile);
  const report = new kit.Report("tap", child.pid);
  /** @type {Buffer[]} */
  const chunks = [];
  let found = { hasFailure: false, isWhole: false };
  const { push } = child.stdout;
  // The runner has one status for its tests and its coverage. So it is not told of the failures that are forgiven.
  child.stdout.push = function (/** @type {Buffer | null} */ chunk) {
    if (chunk) {
      chunks.push(Buffer.from(chunk));
      return kit.isForgiving || push.call(this, chunk);
    }
    const text = Buffer.concat(chunks).toString();
    found = read(text, (titles, result) => report.add(file, titles, result));
    if (kit.isForgiving) {
      process.stderr.write(text.match(FAILURE)?.join("") ?? "");
      push.call(this, Buffer.from(text.replace(/^( *)not ok\b/gm, "$1ok")));
    }
    return push.call(this, null);
  };
  const { emit } = child;
  child.emit = function (/** @type {string} */ event, /** @type {unknown[]} */ ...given) {
    if (event !== "close") return emit.call(this, event, ...given);
    if (!found.isWhole || (given[0] !== 0 && !found.hasFailure)) report.add(file, [], "broken");
    report.end();
    const isForgiven = kit.isForgiving && found.hasFailure;
    if (isForgiven) kit.forgive();
    return emit.call(this, event, isForgiven && given[0] === 1 ? 0 : given[0], given[1]);
  };
};
