// All runs, all jobs and all projects.

import { Paged } from "./api.js";
import { more } from "./ask.js";
import { h } from "./dom.js";
import { card, count, heading, link, meta, money, prose, pullLink, runRow, verdict, when } from "./parts.js";
import { inShort, projectVerdict } from "./project.js";

/** @template T @param {string} title @param {string} path @param {(item: T) => Child} row @param {Child} none @returns {View} */
function list(title, path, row, none) {
  /** @type {Paged<T>} */
  const all = new Paged(path, 50);
  return {
    load: () => all.load(),
    title: () => title,
    view: () => [heading(title, []), h("div.card", null, all.items.length ? h("ul.list", null, all.items.map(row)) : h("p.quiet", null, none), more(all, "Show more"))],
  };
}

/** @param {Api["JobRow"]} row */
const jobRow = ({ place, job, goal, cadence, schedule, lastOutcome }) =>
  h("li", { key: `${place.id} ${job}` }, verdict(lastOutcome ?? "not-run"), h("div", null,
    link(`#/repos/${place.id}/jobs/${job}`, job),
    h("p.clamp", null, goal),
    meta(place.name, schedule && cadence, schedule?.paused && "paused", schedule?.next && ["next ", when(schedule.next)])));

/** @param {Api["ProjectRow"]} row */
const projectRow = (row) =>
  h("li", { key: `${row.place.id} ${row.project}` }, projectVerdict(row), h("div", null,
    link(`#/repos/${row.place.id}/projects/${row.project}`, row.title),
    h("p.clamp", null, prose(inShort(row.next))),
    meta(row.place.name, count(row.rounds.length, "round"), `cost ${money(row.cost)}`)));

const start = link("#/new", "Make a job");
export const runs = () => list("Runs", "/runs", runRow, ["There has been no run yet. ", start]);
export const jobs = () => list("Jobs", "/jobs", jobRow, ["No job is signed yet. ", start]);

/** @param {Api["TaskRow"]} row */
const taskRow = ({ place, task, title, status, pr }) =>
  h("li", { key: task }, verdict(status), h("div", null, link(`#/repos/${place.id}/tasks/${task}`, title), meta(place.name, h("code", null, task), pullLink(pr))));

/** @returns {View} */
export function projects() {
  const all = list("Projects", "/projects", projectRow, prose("There is no project yet. Write a plan, and sign it with `greenlit project sign PLAN`."));
  /** @type {Paged<Api["TaskRow"]>} */
  const tasks = new Paged("/tasks", 50);
  return {
    ...all,
    load: () => Promise.all([all.load(), tasks.load()]),
    view: () => [all.view(), tasks.items.length > 0 && card("Open tasks of no project", h("ul.list", null, tasks.items.map(taskRow)), more(tasks, "Show more"))],
  };
}
