// All runs, all jobs and all projects.

import { Paged } from "./api.js";
import { more } from "./ask.js";
import { h } from "./dom.js";
import { badge, card, count, heading, link, meta, money, prose, pullLink, runRow, when } from "./parts.js";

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
const jobRow = ({ place, job, goal, cadence, schedule, badge: mark }) =>
  h("li", { key: `${place.id} ${job}` }, badge(mark), h("div", null,
    link(`#/repos/${place.id}/jobs/${job}`, job),
    h("p.clamp", null, goal),
    meta(place.name, schedule && cadence, schedule?.paused && "paused", schedule?.next && ["next ", when(schedule.next)])));

/** @param {Api["ProjectRow"]} row */
const projectRow = (row) =>
  h("li", { key: `${row.place.id} ${row.project}` }, badge(row.badge), h("div", null,
    link(`#/repos/${row.place.id}/projects/${row.project}`, row.title),
    h("p.clamp", null, prose(row.next, row.place.id)),
    meta(row.place.name, count(row.rounds.length, "round"), `cost ${money(row.cost)}`)));

const start = link("#/new", "Make a job");
export const runs = () => list("Runs", "/runs", runRow, ["There has been no run yet. ", start]);
export const jobs = () => list("Jobs", "/jobs", jobRow, ["No job is signed yet. ", start]);

/** @param {Api["TaskRow"]} row */
const taskRow = ({ place, task, title, badge: mark, pr }) =>
  h("li", { key: task }, badge(mark), h("div", null, link(`#/repos/${place.id}/tasks/${task}`, title), meta(place.name, h("code", null, task), pullLink(pr))));

/** @returns {View} */
export function projects() {
  const all = list("Projects", "/projects", projectRow, "There is no project yet. It begins with a plan: a Markdown file of rounds and items.");
  /** @type {Paged<Api["TaskRow"]>} */
  const tasks = new Paged("/tasks", 50);
  /** @type {Paged<Api["Place"]>} */
  const places = new Paged("/repos", 8);
  const place = (/** @type {Api["Place"]} */ { id, name, root }) =>
    h("li", { key: id }, h("div", null, h("strong", null, name), meta(root)), h("div.row", null, link(`#/repos/${id}/plan`, "Sign a plan"), link(`#/repos/${id}`, "Forge and CI")));
  return {
    ...all,
    load: () => Promise.all([all.load(), tasks.load(), places.load()]),
    view: () => [
      all.view(),
      tasks.items.length > 0 && card("Open tasks of no project", h("ul.list", null, tasks.items.map(taskRow)), more(tasks, "Show more")),
      places.items.length > 0 && card("Repositories", h("ul.list.choose", null, places.items.map(place)), more(places, "Show more")),
    ],
  };
}
