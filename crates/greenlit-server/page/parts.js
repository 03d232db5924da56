// What several pages show. A verdict always has its word and its shape, besides its colour.

import { prose, withoutOptions } from "./advice.js";
import { h } from "./dom.js";

const SHAPES = {
  good: "M3.5 8.5l3 3 6-7",
  bad: "M4 4l8 8M12 4l-8 8",
  warn: "M8 3v6M8 12.5v.5",
  live: "M8 2.5a5.5 5.5 0 1 1-5.5 5.5",
  idle: "M4 8h8",
};
/** For the parts of a page. Any other word is of something that went wrong. @type {Record<keyof SHAPES, string>} */
const WORDS = {
  good: "green met done supported",
  bad: "",
  warn: "interrupted protected ended stale unproven",
  live: "running",
  idle: "not-run ahead skipped retired pinned dropped",
};

/** @param {Api["Badge"]} badge */
export function badge({ name, word, tone }) {
  const shape = h("svg", { viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d: SHAPES[tone] }));
  return h(`span.verdict.${tone}`, { "data-name": name }, shape, word);
}

/** @param {string} name */
export function verdict(name) {
  const tones = /** @type {(keyof SHAPES)[]} */ (Object.keys(WORDS));
  return badge({ name, word: name.replaceAll("-", " "), tone: tones.find((tone) => WORDS[tone].split(" ").includes(name)) ?? "bad" });
}

export { prose };
/** A name, such as a file's, keeps its spelling. @param {string} text */
export const sentence = (text) => text.replace(/^(?!greenlit)[a-z](?=[a-z]*(?:[ ,:]|$))/, (first) => first.toUpperCase());
/** @param {number} n @param {string} noun */
export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
/** @param {number} usd */
export const dollars = (usd) => `$${usd.toFixed(usd === 0 || usd >= 0.01 ? 2 : usd >= 0.0001 ? 4 : 6)}`;
/** @param {Api["Cost"]} cost */
export const money = ({ usd, atLeastUsd }) => (usd != null ? dollars(usd) : atLeastUsd ? `at least ${dollars(atLeastUsd)}` : "unknown");

/** @param {number} ms */
export function duration(ms) {
  const [hours, minutes, seconds] = [ms / 3.6e6, (ms / 6e4) % 60, (ms / 1e3) % 60].map(Math.floor);
  if (hours) return minutes ? `${hours}h ${minutes}m` : `${hours}h`;
  if (minutes) return seconds ? `${minutes}m ${seconds}s` : `${minutes}m`;
  return ms < 10_000 ? `${(ms / 1000).toFixed(1)}s` : `${seconds}s`;
}

/** @param {string} time */
export function when(time) {
  const minutes = Math.round((Date.parse(time) - Date.now()) / 6e4);
  const whole = new Date(time).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });
  const near = new Intl.RelativeTimeFormat("en");
  const text = minutes === 0 ? "just now" : Math.abs(minutes) < 90 ? near.format(minutes, "minute") : Math.abs(minutes) < 1440 ? near.format(Math.round(minutes / 60), "hour") : whole;
  return h("time", { datetime: time, title: whole }, text);
}

/** @param {string} title @param {Child[]} content */
export const card = (title, ...content) => h("section.card", { key: title }, h("h2", null, title), content);
/** @param {Child} title @param {Child[]} facts @param {Child} [actions] */
export const heading = (title, facts, actions) => h("div.heading", null, h("div", null, h("h1", null, title), meta(...facts)), h("div.actions", null, actions));
/** @param {Child[]} facts */
export const meta = (...facts) => h("p.meta", null, facts.filter(Boolean).map((fact) => h("span", null, fact)));
/** @param {string} href @param {Child} text */
export const link = (href, text) => h("a", { href }, text);
/** @param {string[]} lines */
export const bullets = (lines) => h("ul.bullets", null, lines.map((line) => h("li.lines", null, prose(line))));
/** @param {string[]} lines @param {boolean} [isBad] */
export const callout = (lines, isBad) => lines.length > 0 && h("div.callout", { class: isBad && "bad" }, lines.map((line) => h("p.lines", null, prose(sentence(line)))));
/** It can scroll, so the keyboard must be able to reach it. @param {Child} text */
export const output = (text) => h("pre", { tabindex: 0 }, text);
/** @param {[string, Child][]} rows */
export const facts = (rows) => h("dl.facts", null, rows.filter(([, value]) => value).map(([label, value]) => h("div", null, h("dt", null, label), h("dd", null, value))));
/** @param {Api["Pull"] | null | undefined} pull */
export const pullLink = (pull) => pull && (pull.url ? h("a", { href: pull.url, target: "_blank", rel: "noreferrer" }, `PR #${pull.number}`) : `PR #${pull.number}`);

/** @param {string} label @param {string} text @param {number | null} [share] Of its cap. @param {string | false} [cap] */
export function gauge(label, text, share, cap) {
  const width = `${Math.min(100, 100 * (share ?? 0))}%`;
  const bar = h("svg.bar", { "aria-hidden": "true" }, h("rect", { width, height: "100%" }));
  return h("div.gauge", { "data-label": label }, h("p.label", null, label), h("p", null, h("strong", null, text), " ", cap && h("span.quiet", null, `of ${cap}`)), share != null && bar);
}

/** @param {string} label @param {Api["Cost"]} cost @param {number | null | undefined} cap */
export function spending(label, cost, cap) {
  const isUnknown = cost.usd == null && !cost.atLeastUsd && !cost.reservedUsd;
  const aside = cost.reservedUsd ? `, with ${dollars(cost.reservedUsd)} set aside` : "";
  return gauge(label, money(cost), cap && !isUnknown ? (cost.atLeastUsd + cost.reservedUsd) / cap : null, !!cap && dollars(cap) + aside);
}

/** @param {string} label @param {string[] | undefined} tests */
const tests = (label, tests) => !!tests?.length && h("div", null, h("p.label", null, label), h("ul.tests", null, tests.map((test) => h("li", null, test))));

/** @param {Api["StageRecord"]} record @param {{ before?: Child, after?: Child, isOpen?: boolean }} [around] */
export function stage(record, { before, after, isOpen } = {}) {
  const words = (/** @type {string} */ defence) => defence.replaceAll("-", " ");
  const isGreen = record.status === "green";
  return h("li.stage", { key: record.name },
    h("div.row", null, verdict(record.status), h("strong", null, record.name), record.status !== "not-run" && h("span.quiet.small.end", null, record.cached ? "stored result" : duration(record.durationMs))),
    before,
    h("p", null, prose(sentence(record.summary))),
    record.caughtBy && h("p.small", null, h("strong", null, "Caught by: "), words(record.caughtBy)),
    isGreen && record.defences.length > 0 && h("p.quiet.small", null, `Held by: ${record.defences.map(words).join(", ")}`),
    isGreen && record.unreached?.map(({ defence, why }) => h("p.quiet.small", null, `Could not try ${words(defence)}: `, prose(why))),
    tests("No repaired or new test notices these parts", record.undone?.unnoticed),
    tests("Failing tests", record.failing),
    tests("Unstable", record.unstable),
    tests("Failed in quarantine", record.quarantined),
    after,
    record.evidence.trim() && h("details", { open: isOpen }, h("summary", null, "Output"), output(record.evidence.trimEnd())));
}

/** What a signature grants. @param {Api["Terms"]} terms */
export function terms({ rows, warnings, differences }) {
  const isCode = (/** @type {string} */ label) => ["Check", "Setup", "Prepare", "Service", "MCP server"].includes(label);
  return h("div.stack", null,
    facts(rows.map(([label, text]) => [label, text && h("span.lines", { class: isCode(label) && "mono" }, label === "Variables" ? withoutOptions(text) : text)])),
    callout(warnings),
    differences.length > 0 && h("div", null, h("p.label", null, "Changed since it was signed"), output(differences.map((line) => line.replaceAll("\n", "\\n")).join("\n"))));
}

/** How it ended, where its badge says what was decided since. @param {Api["RunRow"] | Api["Run"]} run */
export const endedAs = ({ badge, verdict }) => verdict && verdict.word !== badge.word && `it ended ${verdict.word}`;

/** @param {Api["RunRow"]} run */
export function runRow(run) {
  return h("li", { key: run.run }, badge(run.badge), h("div", null,
    link(`#/runs/${run.run}${run.outcome ? "/door" : ""}`, run.job),
    meta(run.place.name, h("code", null, run.run), when(run.started), count(run.attempts, "attempt"), `cost ${money(run.cost)}`, run.machine && `on ${run.machine}`, endedAs(run))));
}
