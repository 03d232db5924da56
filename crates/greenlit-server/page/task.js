// A task, with a button for each verb that its owner may use now.

import { get, post } from "./api.js";
import { ask, button } from "./ask.js";
import { patch } from "./diff.js";
import { h } from "./dom.js";
import { bullets, callout, card, facts, heading, link, money, pullLink, sentence, stage, verdict } from "./parts.js";

/** @typedef {{ properties: Record<string, { type: string, description: string }>, required: string[] }} Arguments */

/** @param {Api["Form"]} form @param {(body: object) => unknown} send */
function use({ verb, does, arguments: schema }, send) {
  const { properties, required } = /** @type {Arguments} */ (/** @type {unknown} */ (schema));
  /** @type {Field[]} */
  const fields = Object.entries(properties).map(([name, { type, description }]) => ({
    name, label: description, required: required.includes(name), hint: type === "array" ? "One on each line." : "",
    kind: type === "boolean" ? "check" : type === "array" || name === "message" || name === "goal" ? "area" : "text",
  }));
  /** @type {Record<string, (text: string) => unknown>} */
  const read = { string: String, boolean: () => true, array: (text) => text.split(/\r?\n/).filter(Boolean), number: (text) => Number(text.replace("$", "")) || text };
  const typed = (/** @type {Record<string, string>} */ values) => Object.entries(values).filter(([, text]) => text).map(([name, text]) => [name, read[properties[name].type](text)]);
  ask({ title: label(verb), about: `${does}.`, fields, verb: label(verb), send: (values) => send(Object.fromEntries(typed(values))) });
}

/** A task's `approve` merges, and a run's only allows changes. @param {string} verb */
function label(verb) {
  return verb === "approve" ? "Merge" : sentence(verb.replace("-", " "));
}

/** @param {string} repo @param {string} id @returns {View} */
export function task(repo, id) {
  const path = `/repos/${repo}/tasks/${id}`;
  /** @type {Api["Task"]} */
  let task;
  /** @type {{ version: string, text: string } | undefined} */
  let diff;
  const look = async () => {
    const now = await post(`${path}/status`, { diff: true }, "*");
    diff = { version: now.version, text: now.git?.diff ?? "" };
  };
  return {
    load: async () => (task = await get(path)),
    title: () => task.title,
    view() {
      const { version, next, forms, stages, review, runs } = task;
      const isNext = (/** @type {string} */ verb) => next.some((command) => command.replace(/^greenlit (accept|approve)/, (_, own) => `greenlit task ${own === "accept" ? "approve" : "unblock"}`).startsWith(`greenlit task ${verb} `));
      const verb = (/** @type {Api["Form"]} */ form) =>
        button(label(form.verb), () => use(form, (body) => post(`${path}/${form.verb}`, body, version)), { main: ["approve", "pass", "pr-pass", "unblock"].includes(form.verb) });
      const usable = forms.filter((form) => form.verb !== "status");
      const rest = ["Read the rest on the branch ", h("code", null, task.branch), " before you decide."];
      const isOver = task.status === "completed" || task.status === "cancelled";
      return [
        heading([verdict(task.status), task.title], [["task ", h("code", null, id)], pullLink(task.pr), task.project && link(`#/repos/${repo}/projects/${task.project}`, "its project"), task.parent && link(`#/repos/${repo}/tasks/${task.parent}`, "its parent")]),
        usable.length > 0 && h("div.card", null, h("div.actions", null,
          isNext("run") && button("Run", () => post(`${path}/run`, {}, version), { main: true }),
          usable.filter((form) => isNext(form.verb)).concat(usable.filter((form) => !isNext(form.verb))).map(verb))),
        callout(task.troubles),
        h("div.split", null,
          h("div.stack", null,
            review && card("Changes to review", patch(review, rest)),
            !isOver && card("The change", diff?.version === version ? (diff.text ? patch(diff.text, rest) : h("p.quiet", null, "Its branch has no change of its own.")) : h("div.actions", null, button("Fetch the diff", look))),
            card("What the gate said", stages.length ? h("ul.stages", null, stages.map((one) => stage(one, { isOpen: true }))) : h("p.quiet", null, "Nothing yet."))),
          h("div.stack", null,
            card("Goal", h("p.lines", null, task.goal.trim() || task.title), task.criteria.length > 0 && bullets(task.criteria), task.feedback.length > 0 && [h("p.label", null, "Feedback"), bullets(task.feedback)]),
            card("Facts", facts([
              ["Branch", h("code", null, task.branch)], ["Into", h("code", null, task.base)], ["Cost", money(task.cost)],
              ["Runs", runs.length > 0 && runs.map((run) => h("p", null, link(`#/runs/${run}`, run)))],
            ])))),
      ];
    },
  };
}
