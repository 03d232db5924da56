// Starting a job: a goal and a folder, or an interview about that folder.

import { Paged, get, post } from "./api.js";
import { act, button, field, more, submitted } from "./ask.js";
import { byId, h } from "./dom.js";
import { drafts } from "./drafts.js";
import { card, heading, link, meta, when } from "./parts.js";
import { modelCard } from "./setup.js";

const DRAFT = "start";

/** @param {string} path @param {string} [goal] */
async function begin(path, goal) {
  /** @type {Api["Interview"]} */
  const interview = await post("/interviews", { path, goal });
  // An interview starts with whatever was typed as its goal.
  if (goal === undefined) drafts.set(`answer ${interview.id} goal`, drafts.get(`${DRAFT} goal`) ?? "");
  drafts.forget(`${DRAFT} goal`);
  location.hash = `#/new/${interview.id}`;
}

function goalCard() {
  /** @type {Paged<Api["Place"]>} */
  const places = new Paged("/repos", 8);
  /** @type {Api["Folders"] | undefined} */
  let looking;
  const typed = () => /** @type {HTMLInputElement} */ (byId("start-path"));
  const choose = (/** @type {string} */ path) => drafts.set(`${DRAFT} path`, (typed().value = path));
  const look = async (/** @type {string} */ path) => {
    looking = await get(`/folders?path=${encodeURIComponent(path)}`);
    choose(looking?.path ?? "");
    byId("folders")?.focus();
  };
  const browser = (/** @type {Api["Folders"]} */ { parent, folders }) => h("div.folders", { id: "folders", tabindex: -1 },
    parent && button("↑ Up", () => look(parent)),
    folders.map(({ name, path, isRepository }) => button(isRepository ? `${name} (git)` : `${name}/`, () => look(path), { key: path })));
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    const { path, goal } = submitted(event);
    act("goal", () => begin(path, goal));
  };
  return {
    load: () => places.load(),
    view: () => card("Start with a goal", h("form.stack", { onsubmit },
      field({ name: "goal", label: "What should be done?", kind: "area", required: true, hint: "You read the job and its checks before anything runs." }, "start", DRAFT),
      field({ name: "path", label: "Folder", value: places.items[0]?.root, required: true, hint: "A git checkout, or a plain folder of documents, as in `~/code/app`. Its files stay as they are until you accept a run." }, "start", DRAFT),
      looking && browser(looking),
      h("div.actions", null,
        button("Browse", () => look(typed().value || "~")),
        places.items.length > 1 && places.items.map(({ id, name, root }) => button(name, () => choose(root), { key: id }))),
      h("div.actions", null, h("button.main", null, "Propose a job"), button("Answer questions instead", () => typed().reportValidity() && begin(typed().value))),
      h("p.quiet.small", null, "The questions suit a document, a recurring job, or checks of your own."))),
  };
}

function begunCard() {
  /** @type {Paged<Api["InterviewRow"]>} */
  const open = new Paged("/interviews", 8);
  const row = (/** @type {Api["InterviewRow"]} */ { id, goal, place, began }) =>
    h("li", { key: id }, h("div", null, h("a.clamp", { href: `#/new/${id}` }, goal || "A job with no goal yet"), meta(place.name, when(began))));
  return {
    load: () => open.load(),
    view: () => open.items.length > 0 && card("Jobs that you began", h("ul.list.choose", null, open.items.map(row)), more(open, "Show more")),
  };
}

export function startCards() {
  const [goal, begun, model] = [goalCard(), begunCard(), modelCard()];
  return {
    begun,
    load: () => Promise.all([goal.load(), begun.load(), model.load()]),
    view: () => [begun.view(), goal.view(), model.isReady() ? h("p.quiet.small", null, "Who works on it is chosen in ", link("#/setup", "Setup"), ".") : model.view()],
  };
}

/** @returns {View} */
export function newJob() {
  const cards = startCards();
  return { load: cards.load, title: () => "New job", view: () => [heading("New job", []), h("div.stack.column", null, cards.view())] };
}
