// The parts of a door that are evidence: findings, a rubric's quotes, documents, candidates and the receipt.

import { h } from "./dom.js";
import { badge, card, count, facts, link, money, output, prose, verdict, when } from "./parts.js";

/** The quote is marked where it stands word for word; else its first line is. @param {Api["Excerpt"]} excerpt */
function excerpt({ path, quote, line, first, lines }) {
  const row = (/** @type {string} */ text, /** @type {number} */ index) => {
    const [isIt, at] = [first + index === line, text.indexOf(quote)];
    const marked = !isIt ? text : at < 0 ? h("mark", null, text) : [text.slice(0, at), h("mark", null, quote), text.slice(at + quote.length)];
    return h("div", null, h("span.n", null, first + index), h("span.text", null, marked));
  };
  return h("figure", null, h("figcaption.quiet.small", null, `${path}, line ${line}: “${quote}”`), h("div.diff.excerpt", null, lines.map(row)));
}

/** @param {Api["StageRecord"]} record @param {Api["Excerpt"][]} excerpts */
export function criteria({ name, criteria }, excerpts) {
  const one = (/** @type {Api["Mark"]} */ mark) => {
    const found = excerpts.filter(({ stage, criterion }) => stage === name && criterion === mark.name);
    return h("li.stack.close", null,
      h("div.row", null, verdict(mark.fault ? "unmet" : "met"), h("strong", null, mark.name), mark.fault && h("span", null, prose(mark.fault))),
      found.length ? found.map(excerpt) : mark.quotes.map(({ line, text }) => h("p.quiet.small", null, `Line ${line}: “${text}”`)));
  };
  return !!criteria?.length && h("ul.stack", null, criteria.map(one));
}

/** @param {string | null | undefined} about @param {Api["Finding"][]} [all] */
export function findings(about, all = []) {
  const line = (/** @type {Api["Finding"]} */ { path, line, what }) => h("li", null, path && h("code", null, `${path}:${line}`), " ", prose(what));
  return about && h("div.callout", null, h("p", null, h("strong", null, prose(about))), all.length > 0 && h("ul", null, all.map(line)));
}

/** @param {Api["Rival"][]} all Best first. @param {string} own */
export function rivals(all, own) {
  const one = (/** @type {Api["Rival"]} */ rival, /** @type {number} */ index) => h("li.item", { key: rival.run, "aria-current": rival.run === own && "true" },
    h("div.row", null, badge(rival.badge), h("strong", null, rival.run === own ? `${index + 1}. This one` : link(`#/runs/${rival.run}/door`, `${index + 1}. Run ${rival.run}`))),
    facts([
      ["Worker", rival.worker], ["Doubts", String(rival.doubts)], ["Size", count(rival.lines, "line")], ["Cost", money(rival.cost)],
      ["Others' tests", rival.othersTried ? `passes ${rival.othersPassed} of ${rival.othersTried}` : "not tried"],
    ]));
  return all.length > 0 && card("Candidates, best first", h("p.quiet.small", null, "Any green can be accepted, at its own door."), h("ol.rivals", null, all.map(one)));
}

/** @param {Api["Rewritten"]} document */
export function rewritten({ path, before, after }) {
  const side = (/** @type {string} */ label, /** @type {string} */ text, /** @type {string} */ other, /** @type {string} */ tag) => {
    const known = new Set(other.split("\n"));
    return h("div", null, h("p.label", null, label), h("div.document", null, text.split("\n").map((line) => h("p", null, known.has(line) ? line : h(tag, null, line)))));
  };
  return card(`The text of ${path}`, h("div.halves", null, side("Before", before, after, "del"), side("After", after, before, "ins")));
}

/** @param {Api["Receipt"]} receipt @param {Api["Run"]} run */
export function receiptCard({ key, issued, specHash, signer, seed, tree, envelope }, { sandbox }) {
  const code = (/** @type {string} */ text, length = 12) => h("code", { title: text }, text.slice(0, length));
  return card("Receipt",
    facts([["Tree", code(tree)], ["Seed", code(seed)], ["Job", code(specHash)], ["Job's signer", code(signer, 19)], ["Machine", code(key, 19)], ["Sandbox", sandbox?.backend], ["Issued", when(issued)]]),
    h("p.quiet.small", null, "Its signature holds."),
    h("details", null, h("summary", null, "As it is stored"), output(envelope)));
}
