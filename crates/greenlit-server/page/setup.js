// Connecting a model, and the way to each repository's settings.

import { offer } from "./actions.js";
import { Paged, get } from "./api.js";
import { more } from "./ask.js";
import { h } from "./dom.js";
import { badge, card, heading, link, meta, prose, sentence } from "./parts.js";

/** @param {() => unknown} [done] What follows once one has answered. */
export function modelCard(done) {
  /** @type {Api["Workers"]} */
  let workers;
  const row = (/** @type {Api["Choice"]} */ { title, about, badge: mark, action }) => h("li", { key: title },
    h("div", null, h("div.row", null, h("strong", null, title), mark && badge(mark)), h("p.quiet.small.clamp", null, mark ? about : prose(sentence(about)))),
    action && offer(action, { path: "/model", version: workers.version, name: title, done }));
  return {
    load: async () => (workers = await get("/model")),
    isReady: () => !!workers.ready,
    view: () => card("Connect a model",
      h("p.quiet", null, workers.ready ? "It drafts and works the jobs that you make here." : "A job needs one to work on it."),
      h("ul.list.choose", null, workers.choices.map(row))),
  };
}

/** @returns {View} */
export function setup() {
  const model = modelCard();
  /** @type {Paged<Api["Place"]>} */
  const places = new Paged("/repos", 20);
  const place = (/** @type {Api["Place"]} */ { id, name, root }) => h("li", { key: id }, h("div", null, h("strong", null, name), meta(root)), link(`#/repos/${id}`, "Forge and CI"));
  return {
    load: () => Promise.all([model.load(), places.load()]),
    title: () => "Setup",
    view: () => [heading("Setup", []), h("div.halves", null, model.view(), card("Repositories",
      places.items.length ? h("ul.list.choose", null, places.items.map(place)) : h("p.quiet", null, "One comes here with its ", link("#/new", "first job"), "."),
      more(places, "Show more")))],
  };
}
