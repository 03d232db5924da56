// A project: its rounds as columns, its tree of tasks, its digests, and what has been proposed.

import { Paged, get, post } from "./api.js";
import { ask, button, changeWatch, more } from "./ask.js";
import { h } from "./dom.js";
import { bullets, callout, card, heading, link, meta, output, prose, pullLink, spending, verdict } from "./parts.js";

/** @typedef {(verb: string, body?: object) => Promise<any>} Send */

/** @param {Api["ProjectRow"]} project */
export function projectVerdict({ abandoned, halted, running, rounds, needsPerson }) {
  const isComplete = rounds.every((round) => round.status === "complete");
  return verdict(abandoned ? "abandoned" : halted ? "halted" : running ? "running" : needsPerson ? "waiting" : isComplete ? "complete" : "pending");
}

/** Less the commands, which have buttons here. @param {string} next */
export const inShort = (next) => next.replace(/: `greenlit [^`]*`| `(greenlit |--stay)[^`]*`[^.]*\./g, "");

/** @param {string} title @param {string} about @param {boolean} required @param {(body: object) => unknown} send */
const withReason = (title, about, required, send) => () =>
  ask({ title, about, fields: [{ name: "message", label: required ? "Why? This is kept." : "A note, if you like", kind: "area", required }], verb: title.split(" ")[0], send });

/** @param {Api["Item"]} item @param {Api["Project"]} project @param {Send} send */
function itemCard({ id, title, status, why, after, guard, task, run }, { place, abandoned }, send) {
  const order = (/** @type {string} */ verb, /** @type {string} */ about) =>
    button(verb, withReason(`${verb} ${id}`, about, false, (body) => send(verb.toLowerCase(), { ...body, item: id })), { key: `${verb} ${id}`, name: `${verb} ${id}` });
  return h("li.item", { key: id },
    h("div.row", null, verdict(status === "ready" ? "to-do" : status), h("code", null, id)),
    h("p", null, task ? link(`#/repos/${place.id}/tasks/${task.task}`, title) : title),
    why && h("p.small.clamp", null, prose(why)),
    meta(after.length > 0 && `after ${after.join(", ")}`, guard, pullLink(task?.pr), run && link(`#/runs/${run}`, "its run")),
    !abandoned && ["failed", "regressed"].includes(status) && h("div.actions", null, order("Retry", "Its worker is given your note."), order("Skip", "The project goes on without it.")));
}

/** @param {Api["Project"]} project @param {string | null} parent @returns {Child} */
function tree(project, parent) {
  const below = project.tasks.filter((task) => task.parent === parent);
  return below.length > 0 && h("ul.tree", null, below.map(({ task, title, status, pr }) => h("li", { key: task },
    h("div.row", null, verdict(status), link(`#/repos/${project.place.id}/tasks/${task}`, title), h("span.small.end", null, pullLink(pr))),
    tree(project, task))));
}

/** @param {Api["Digest"]} digest @param {number} number @param {boolean} isOpen */
function digest({ subject, whatLanded, evidence, likelyCause, nextStep }, number, isOpen) {
  const part = (/** @type {string} */ label, /** @type {string[]} */ lines) => lines.some(Boolean) && h("div", null, h("p.label", null, label), bullets(lines));
  return h("details.fold", { key: `${number} ${isOpen}`, open: isOpen },
    h("summary", null, h("strong", null, subject)),
    h("div.stack.close.small", null, part("What passed", whatLanded), part("Evidence", evidence), part("Likely cause", [likelyCause]), part("Next step", [nextStep])));
}

/** @param {string} repo */
function proposals(repo) {
  /** @type {Paged<Api["Proposal"]>} */
  const list = new Paged(`/repos/${repo}/proposals`, 20);
  const row = (/** @type {Api["Proposal"]} */ { id, job, title, notes, checks }, /** @type {string} */ plan) => {
    const send = (/** @type {object} */ body) => post(`/repos/${repo}/proposals/${id}`, body);
    const hint = "It is made if it is not there. Sign it afterwards with `greenlit project sign`.";
    const accept = () => ask({ title: "Accept the proposal", fields: [{ name: "into", label: "The plan that it joins", value: plan, required: true, hint }], verb: "Accept", send });
    return h("li.stage", { key: id },
      h("strong", null, title), notes && h("p.lines.small", null, notes.trim()), checks.length > 0 && output(checks.join("\n")), meta(`proposed by ${job}`),
      h("div.actions", null,
        button("Accept", accept, { key: `accept ${id}` }),
        button("Reject", withReason("Reject the proposal", "The next cycle's worker is told why.", true, send), { key: `reject ${id}` })));
  };
  return {
    load: () => list.load(),
    view: (plan = "plan.md") => card("Proposals", list.items.length ? h("ul.stages", null, list.items.map((one) => row(one, plan))) : h("p.quiet", null, "None waits for you."), more(list, "Show more")),
  };
}

/** @param {string} repo @returns {View} */
export function proposalsOf(repo) {
  const list = proposals(repo);
  return { load: list.load, title: () => "Proposals", view: () => [heading("Proposed work", []), list.view()] };
}

/** @param {Api["Project"]} project @param {Send} send @param {string} path @param {boolean} isHeld */
function controls({ verbs, halted, abandoned }, send, path, isHeld) {
  const partial = withReason("Accept the partial round", "The project goes on without what is missing.", true, (body) => send("accept-partial", body));
  return !abandoned && [
    verbs.includes("run") && button(halted ? "Resume" : "Run now", () => send("run", { now: true }), { main: true, isHeld }),
    verbs.includes("accept-partial") && button("Accept partial", partial, { main: !verbs.includes("run") }),
    verbs.includes("ack") && button("Acknowledge", () => send("ack"), { isHeld }),
    verbs.includes("halt") && button("Halt", () => post(`${path}/halt`, {}, "*"), { isHeld }),
    button("Check against git", () => post(`${path}/check`, {}, "*").then((/** @type {Api["Project"]} */ now) => now.troubles.length && Promise.reject(now.troubles.join("\n")))),
    button("Abandon", withReason("Abandon the project", "Its open tasks are cancelled. What has merged stays.", true, (body) => send("abandon", body))),
  ];
}

/** @param {string} repo @param {string} id @returns {View} */
export function project(repo, id) {
  const [path, proposed, hasJustChanged] = [`/repos/${repo}/projects/${id}`, proposals(repo), changeWatch()];
  /** @type {Api["Project"]} */
  let project;
  return {
    load: async () => ([project] = await Promise.all([get(path), proposed.load()])),
    title: () => project.title,
    view() {
      const { version, place, rounds, digests, command } = project;
      /** @type {Send} */
      const send = (verb, body) => post(`${path}/${verb}`, body, version);
      const task = /^greenlit (?:accept |approve |task (?:[\w-]+ )+)([0-9a-f]{8})\b/.exec(command)?.[1];
      const column = (/** @type {Api["Round"]} */ { number, title, status, items }) => h("section.round", { key: number },
        h("div.row", null, h("h2", null, `Round ${number}${title && `: ${title}`}`), h("span.end", null, verdict(status))),
        h("ul.stack.close", null, items.map((item) => itemCard(item, project, send))));
      return [
        heading([projectVerdict(project), project.title], [place.name, project.branch && h("code", null, project.branch)]),
        h("section.card.decide", { "aria-label": "What is next" },
          h("div", null,
            h("p.lead", { role: "status" }, prose(inShort(project.next)), task && [" ", link(`#/repos/${repo}/tasks/${task}`, "Open its task")]),
            /project sign|team set/.test(command) && h("p.quiet", null, "In a terminal: ", h("code", null, command))),
          h("div.actions", null, controls(project, send, path, hasJustChanged(`[${project.verbs}]`)))),
        callout(project.troubles),
        h("div.rounds", { tabindex: 0, role: "group", "aria-label": "Rounds" }, rounds.map(column)),
        h("div.split", null,
          h("div.stack", null,
            card("Tasks", tree(project, null) || h("p.quiet", null, "There are none until a round begins.")),
            card("Digests", digests.length ? h("div", null, digests.map((one, index) => digest(one, digests.length - index, index === 0))) : h("p.quiet", null, "There is one for each round that ends."))),
          h("div.stack", null, card("Cost", spending("Spend", project.cost, project.budgetUsd)), proposed.view(project.plan))),
      ];
    },
  };
}
