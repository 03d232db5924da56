// A plan, as it is read before it is signed.

import { offers } from "./actions.js";
import { get } from "./api.js";
import { field, refusal, submitted } from "./ask.js";
import { patch } from "./diff.js";
import { h } from "./dom.js";
import { bullets, card, heading, output, terms } from "./parts.js";

/** @param {Api["PlannedRound"]} round */
const round = ({ number, title, items }) => card(`Round ${number}${title && `: ${title}`}`, h("ul.stages", null, items.map(({ id, title, about, notes }) =>
  h("li.stage", { key: id }, h("p", null, h("code", null, id), " ", title), about.length > 0 && h("div.small.quiet", null, bullets(about)), notes.trim() && h("details", null, h("summary", null, "Its notes"), output(notes.trim()))))));

/** @param {string} repo @param {string} [encoded] Its file. @returns {View} */
export function plan(repo, encoded = "") {
  const file = decodeURIComponent(encoded);
  /** @type {{ plan?: Api["PlanToSign"], error?: unknown }} */
  let shown = {};
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => (location.hash = `#/repos/${repo}/plan/${encodeURIComponent(submitted(event).file)}`);
  const done = (/** @type {Api["Project"]} */ { project }) => (location.hash = `#/repos/${repo}/projects/${project}`);
  return {
    load: async () => (shown = file ? await get(`/repos/${repo}/plan?file=${encodeURIComponent(file)}`).then((plan) => ({ plan }), (error) => ({ error })) : {}),
    title: () => "Sign a plan",
    view() {
      const { plan, error } = shown;
      if (!plan) {
        return [heading("Sign a plan", []), h("form.card.column", { onsubmit },
          field({ name: "file", label: "The plan's file", value: file || "plan.md", required: true, hint: "Markdown, from the checkout's root. It has a heading for each round and a box for each item, and names its job." }, "plan"),
          h("div", { role: "alert" }, !!error && h("div.callout.bad", null, refusal(error))),
          h("div.actions", null, h("button.main", null, "Read it")))];
      }
      return [
        heading(`Sign the plan: ${plan.title}`, [h("code", null, file)], offers(plan.actions, { path: `/repos/${repo}/plan`, version: plan.version, done })),
        h("div.halves", null,
          h("div.stack", null, plan.drift && card("Files that it names have changed", patch(plan.drift, "")), plan.rounds.map(round)),
          h("div.stack", null, card("The project", terms(plan.plan)), card("The job of each item", terms(plan.job)))),
      ];
    },
  };
}
