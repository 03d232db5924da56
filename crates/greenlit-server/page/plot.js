// A job's green rate and its cost, run by run. The list of its runs has the same figures as text.

import { h } from "./dom.js";
import { count, dollars, money } from "./parts.js";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [420, 170, 46, 12, 128];
/** The rate at a run is that of so many, up to it. */
const SPAN = 10;
/** These say nothing about the work, as in `greenlit stats`. */
const UNCOUNTED = [null, "already-green", "answered", "halted", "setup-red", "close-red", "provider-red"];

/** @param {number} share */
const y = (share) => BOTTOM - share * (BOTTOM - TOP);
/** @param {number} index @param {number} total */
const x = (index, total) => LEFT + ((index + 0.5) / total) * (WIDTH - LEFT);

/** @param {string} title @param {string} about @param {Api["RunRow"][]} runs @param {(share: number) => string} scale @param {Child} marks */
function figure(title, about, runs, scale, marks) {
  const rule = (/** @type {number} */ share) => [h("line.rule", { x1: LEFT, x2: WIDTH, y1: y(share), y2: y(share) }), h("text", { x: LEFT - 6, y: y(share) + 4, "text-anchor": "end" }, scale(share))];
  const day = (/** @type {Api["RunRow"]} */ run) => new Date(run.started).toLocaleDateString("en", { month: "short", day: "numeric" });
  return h("figure.plot", null,
    h("figcaption", null, h("strong", null, title), h("p.quiet.small", null, about)),
    h("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${title}. ${about}` },
      [0, 0.5, 1].map(rule), marks,
      h("text", { x: LEFT, y: HEIGHT - 4 }, day(runs[0])),
      h("text", { x: WIDTH, y: HEIGHT - 4, "text-anchor": "end" }, day(runs[runs.length - 1]))));
}

/** @param {Api["RunRow"][]} runs */
function greenRate(runs) {
  const greens = runs.map((run) => Number(run.outcome === "green"));
  const rates = greens.map((_, index) => greens.slice(Math.max(0, index + 1 - SPAN), index + 1)).map((some) => some.reduce((a, b) => a + b) / some.length);
  const size = Math.min(3.5, (0.4 * (WIDTH - LEFT)) / runs.length);
  const mark = (/** @type {Api["RunRow"]} */ run, /** @type {number} */ index) => {
    const [cx, cy, title] = [x(index, runs.length), BOTTOM + 14, h("title", null, `${run.run}: ${run.outcome}`)];
    const cross = `M${cx - size} ${cy - size}l${2 * size} ${2 * size}m0 ${-2 * size}l${-2 * size} ${2 * size}`;
    return greens[index] ? h("circle.good", { cx, cy, r: size }, title) : h("path.bad", { d: cross }, title);
  };
  const last = rates[rates.length - 1];
  return figure("Green rate", `${Math.round(100 * last)}% of the last ${count(Math.min(SPAN, runs.length), "run")}. A dot is a green, a cross is not.`, runs, (share) => `${100 * share}%`, [
    h("polyline", { points: rates.map((rate, index) => `${x(index, runs.length)},${y(rate)}`).join(" ") }),
    h("circle.now", { cx: x(runs.length - 1, runs.length), cy: y(last), r: 3.5 }),
    runs.map(mark),
  ]);
}

/** @param {Api["RunRow"][]} runs */
function cost(runs) {
  const [most, unknown] = [Math.max(...runs.map((run) => run.cost.atLeastUsd)), runs.filter((run) => run.cost.usd == null).length];
  if (!most) return h("figure.plot", null, h("figcaption", null, h("strong", null, "Cost"), h("p.quiet.small", null, unknown ? "This worker's cost cannot be read." : "These runs cost nothing.")));
  const [unit, width] = [10 ** Math.floor(Math.log10(most)), Math.min(22, (0.7 * (WIDTH - LEFT)) / runs.length)];
  const top = Math.ceil(most / unit / 2) * 2 * unit;
  const bar = (/** @type {Api["RunRow"]} */ run, /** @type {number} */ index) => {
    const [middle, end] = [x(index, runs.length), y(run.cost.atLeastUsd / top)];
    return [
      h("rect", { x: middle - width / 2, y: end, width, height: BOTTOM - end, rx: Math.min(2, width / 2) }, h("title", null, `${run.run}: ${money(run.cost)}`)),
      run.cost.usd == null && h("text", { x: middle, y: BOTTOM + 18, "text-anchor": "middle" }, "?"),
    ];
  };
  return figure("Cost", `${money(runs[runs.length - 1].cost)} for the last run.${unknown ? " A ? marks a cost that is not wholly known." : ""}`, runs, (share) => dollars(share * top), runs.map(bar));
}

/** @param {Api["RunRow"][]} newestFirst */
export function plots(newestFirst) {
  const runs = newestFirst.filter((run) => !UNCOUNTED.includes(run.outcome)).reverse();
  return runs.length > 0 && h("div.halves", null, greenRate(runs), cost(runs));
}
