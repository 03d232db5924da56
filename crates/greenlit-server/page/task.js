// A task: where it stands, its change and its parts, and what its owner can do now.

import { offer, offers } from "./actions.js";
import { get, post } from "./api.js";
import { changeWatch, notice } from "./ask.js";
import { diffOf, patch } from "./diff.js";
import { h, redraw } from "./dom.js";
import { findings } from "./evidence.js";
import { badge, bullets, callout, card, facts, heading, link, prose, pullLink, spending, stage } from "./parts.js";

/** For what holds a task up on its forge, such as CI. */
const LOOK_AGAIN_MS = 30_000;

/** @param {string} repo @param {string} id @returns {View} */
export function task(repo, id) {
  const path = `/repos/${repo}/tasks/${id}`;
  /** @type {Api["Task"]} */
  let task;
  /** The commit whose diff is shown, the work that it is of, and what the look at its forge found. @type {{ head?: string, work?: string, troubles: string[] }} */
  let read = { troubles: [] };
  let isReading = false;
  const diff = diffOf();
  const hasJustChanged = changeWatch();
  let looked = 0;
  /** Asks git and the forge. @param {boolean} isRead Whether its diff will be shown. */
  const look = async (isRead) => {
    looked = performance.now();
    /** @type {Api["Task"] & { git?: { fork: string, head: string } }} */
    const { git, troubles } = await post(`${path}/status`, { diff: isRead }, "*");
    return { git, troubles: troubles.filter((text) => !task.troubles.includes(text)) };
  };
  /** The forge may be slow, so the rest of the page does not wait for it. */
  const readDiff = async () => {
    const { work } = task.shown;
    let found = read;
    isReading = true;
    const show = await diff.load(work, async () => {
      const { git, troubles } = await look(true);
      found = { head: git?.head, work, troubles };
      return git && `/repos/${repo}/changes/${git.fork}/${git.head}`;
    });
    show();
    [read, isReading] = [found, false];
    if (task.shown.work !== work) readDiff();
    redraw();
  };
  const part = (/** @type {Api["TaskPart"]} */ { task, title, badge: mark, why }) =>
    h("li", null, badge(mark), h("div", null, task ? link(`#/repos/${repo}/tasks/${task}`, title) : h("strong", null, title), why && h("p.small.lines", null, prose(why))));
  return {
    async load() {
      task = await get(path);
      if (!isReading) readDiff();
      if (read.troubles.length && performance.now() - looked > LOOK_AGAIN_MS) look(false).then(({ troubles }) => ((read.troubles = troubles), redraw()), () => {});
    },
    title: () => task.title,
    view() {
      const { version, shown, stages, review, runs } = task;
      const done = (/** @type {Api["Task"]} */ now) => now.shown.isSetBack && notice(prose(now.shown.lead), true);
      const isRead = diff.isShown() && read.work === shown.work;
      const subject = { path, version, repo, done, isHeld: hasJustChanged(`${shown.work} ${shown.actions[0]?.label}`), diff: isRead ? { read: read.head } : null };
      const troubles = new Set([...task.troubles, ...(isRead ? read.troubles : [])].filter((text) => text !== shown.lead));
      return [
        heading([badge(shown.badge), task.title], [["task ", h("code", null, id)], pullLink(task.pr), task.project && link(`#/repos/${repo}/projects/${task.project}`, "its project"), task.parent && link(`#/repos/${repo}/tasks/${task.parent}`, "its parent")]),
        h("section.card.decide", { "aria-label": "Decision" },
          h("p.lead.lines", { role: "status" }, prose(shown.lead), shown.running && [" ", link(`#/runs/${shown.running}`, "Follow its run")]),
          offers(shown.actions, subject, shown.repositoryActions.map((one) => offer(one, { path: `/repos/${repo}`, version: "*" })))),
        callout([...troubles]),
        h("div.split", null,
          h("div.stack", null,
            shown.lacks.length > 0 && card("Items that it lacks", h("ul.list", null, shown.lacks.map(part))),
            (review || shown.aboutFindings) && card(review ? "Changes to review" : "Findings", findings(shown.aboutFindings, shown.findings), review && patch(review, "The files below have all of it.")),
            h("section.card", { key: "change" }, h("h2", null, diff.title()), diff.view()),
            shown.subtasks.length > 0 && card("Subtasks", h("ul.list", null, shown.subtasks.map(part))),
            card("What the gate said", stages.length ? h("ul.stages", null, stages.map((one) => stage(one, { isOpen: true }))) : h("p.quiet", null, "Nothing yet."))),
          h("div.stack", null,
            card("Goal", h("p.lines", null, task.goal.trim() || task.title), task.criteria.length > 0 && bullets(task.criteria), task.feedback.length > 0 && [h("p.label", null, "Feedback"), bullets(task.feedback)]),
            shown.notes.length > 0 && card("Notes", bullets(shown.notes)),
            card("Facts", spending("Spend", task.cost, shown.budgetUsd), facts([
              ["Branch", h("code", null, task.branch)], ["Into", h("code", null, task.base)], ["Approved by", shown.approvedBy.join(", ")],
              ["Runs", runs.length > 0 && runs.map((run) => h("p", null, link(`#/runs/${run}`, run)))],
            ])))),
      ];
    },
  };
}
