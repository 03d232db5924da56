// A project: its rounds as columns, its tree of tasks, its digests, and what has been proposed.

import { offer, offers } from "./actions.js";
import { Paged, get, post } from "./api.js";
import { ask, button, changeWatch, more, notice } from "./ask.js";
import { h } from "./dom.js";
import { badge, bullets, callout, card, heading, link, meta, output, prose, pullLink, sentence, spending } from "./parts.js";

/** @param {Api["Item"]} item @param {import("./actions.js").Subject} subject */
function itemCard({ id, title, badge: mark, why, after, guard, task, run, actions }, subject) {
  return h("li.item", { key: id },
    h("div.row", null, badge(mark), h("code", null, id)),
    h("p", null, task ? link(`#/repos/${subject.repo}/tasks/${task.task}`, title) : title),
    why && h("p.small.clamp", null, prose(why)),
    meta(after.length > 0 && `after ${after.join(", ")}`, guard, pullLink(task?.pr), run && link(`#/runs/${run}`, "its run")),
    offers(actions, { ...subject, name: id }));
}

/** @param {Api["Project"]} project @param {string | null} parent @returns {Child} */
function tree(project, parent) {
  const below = project.tasks.filter((task) => task.parent === parent);
  return below.length > 0 && h("ul.tree", null, below.map(({ task, title, badge: mark, pr }) => h("li", { key: task },
    h("div.row", null, badge(mark), link(`#/repos/${project.place.id}/tasks/${task}`, title), h("span.small.end", null, pullLink(pr))),
    tree(project, task))));
}

/** @param {Api["Digest"]} digest @param {number} number @param {boolean} isOpen */
function digest({ subject, whatLanded, evidence, likelyCause }, number, isOpen) {
  const part = (/** @type {string} */ label, /** @type {string[]} */ lines) => lines.some(Boolean) && h("div", null, h("p.label", null, label), bullets(lines));
  return h("details.fold", { key: `${number} ${isOpen}`, open: isOpen },
    h("summary", null, h("strong", null, subject)),
    h("div.stack.close.small", null, part("What passed", whatLanded), part("Evidence", evidence), part("Likely cause", [likelyCause])));
}

/** @param {string} repo */
function proposals(repo) {
  /** @type {Paged<Api["Proposal"]>} */
  const list = new Paged(`/repos/${repo}/proposals`, 20);
  const row = (/** @type {Api["Proposal"]} */ { id, job, title, notes, checks }, /** @type {string} */ plan) => {
    const send = (/** @type {object} */ body) => post(`/repos/${repo}/proposals/${id}`, body);
    const hint = "It is made if it is not there. You then read that plan, and sign it.";
    const accept = () => ask({
      title: "Accept the proposal", draft: `accept ${id}`, fields: [{ name: "into", label: "The plan that it joins", value: plan, required: true, hint }], verb: "Accept",
      send: ({ into }) => send({ into }).then(() => (location.hash = `#/repos/${repo}/plan/${encodeURIComponent(into)}`)),
    });
    const reject = () => ask({
      title: "Reject the proposal", draft: `reject ${id}`, fields: [{ name: "message", label: "Why? The next cycle's worker is told.", kind: "area", required: true }], verb: "Reject", send,
    });
    return h("li.stage", { key: id },
      h("strong", null, title), notes && h("p.lines.small", null, notes.trim()), checks.length > 0 && output(checks.join("\n")), meta(`proposed by ${job}`),
      h("div.actions", null,
        button("Accept", accept, { key: `accept ${id}` }),
        button("Reject", reject, { key: `reject ${id}` })));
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

/** @param {string} repo @param {string} id @returns {View} */
export function project(repo, id) {
  const [path, proposed, hasJustChanged] = [`/repos/${repo}/projects/${id}`, proposals(repo), changeWatch()];
  /** @type {Api["Project"]} */
  let project;
  return {
    load: async () => ([project] = await Promise.all([get(path), proposed.load()])),
    title: () => project.title,
    view() {
      const { version, place, rounds, digests, actions, nextTask, unsigned } = project;
      const done = (/** @type {Api["Project"]} */ now, /** @type {Api["Action"]} */ { verb }) =>
        verb === "check" && (now.troubles.length ? notice(prose(now.troubles.join("\n")), true) : notice("It agrees with git."));
      const subject = { path, version, repo, done, isHeld: hasJustChanged(`[${actions.map(({ label }) => label)}]`) };
      const column = (/** @type {Api["Round"]} */ { number, title, badge: mark, items }) => h("section.round", { key: number },
        h("div.row", null, h("h2", null, `Round ${number}${title && `: ${title}`}`), h("span.end", null, badge(mark))),
        h("ul.stack.close", null, items.map((item) => itemCard(item, subject))));
      const planPage = `#/repos/${repo}/plan/${encodeURIComponent(project.plan)}`;
      return [
        heading([badge(project.badge), project.title], [link(`#/repos/${repo}`, place.name), project.branch && h("code", null, project.branch), link(planPage, "its plan")]),
        h("section.card.decide", { "aria-label": "What is next" },
          h("div", null,
            h("p.lead", { role: "status" }, prose(project.next)),
            unsigned && !project.next.includes(unsigned) && h("p.quiet", null, prose(sentence(unsigned)))),
          offers(actions, subject, [
            unsigned && h("a.button.main", { href: planPage }, "Read and sign the plan"),
            nextTask && h("a.button", { href: `#/repos/${repo}/tasks/${nextTask}`, class: !actions.some(({ rank }) => rank === "main") && "main" }, "Open its task"),
            project.repositoryActions.map((one) => offer(one, { path: `/repos/${repo}`, version: "*" })),
          ])),
        callout(project.troubles),
        h("div.rounds", { tabindex: 0, role: "group", "aria-label": "Rounds" }, rounds.map(column)),
        h("div.split", null,
          h("div.stack", null,
            card("Tasks", tree(project, null) || h("p.quiet", null, "There are none until a round begins.")),
            card("Digests", digests.length ? h("div", null, digests.map((one, index) => digest(one, digests.length - index, index === 0))) : h("p.quiet", null, "There is one for each round that ends."))),
          h("div.stack", null, card("Cost", spending("Spend", project.cost, project.budgetUsd)), project.decisions.length > 0 && card("Decisions", bullets(project.decisions)), proposed.view(project.plan))),
      ];
    },
  };
}
