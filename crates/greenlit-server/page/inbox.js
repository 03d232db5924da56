// Home: what waits for the person, what is running, and what has been spent.

import { offers } from "./actions.js";
import { Paged, get } from "./api.js";
import { more } from "./ask.js";
import { h } from "./dom.js";
import { badge, card, count, dollars, gauge, heading, link, meta, money, prose, runRow, spending, when } from "./parts.js";
import { startCards } from "./start.js";

/** Against a cap, it is what counts for that. @param {string} label @param {Api["Spent"]} spent */
function spent(label, { cost, capUsd, usedUsd }) {
  if (usedUsd == null) return spending(label, cost, null);
  return gauge(label, dollars(usedUsd), capUsd ? usedUsd / capUsd : null, !!capUsd && dollars(capUsd));
}

/** @param {Api["Waiting"]} one */
function row({ kind, id, place, title, what, summary, run, badge: mark, actions }) {
  const at = `#/repos/${place?.id}`;
  const [href, label] = {
    call: [`#/runs/${id}`, "A call to allow"],
    undelivered: ["", "Digest"],
    job: [`${at}/jobs/${id}`, "Scheduled job"],
    project: [`${at}/projects/${id}`, "Project"],
    task: [`${at}/tasks/${id}`, "Task"],
    run: [`#/runs/${id}/door`, run?.job],
    proposal: [`${at}/proposals`, "Proposal"],
  }[kind];
  return h("li", { key: `${kind} ${place?.id} ${id} ${what}` }, badge(mark), h("div", null,
    href ? link(href, title) : h("strong", null, title),
    h("p.clamp", null, prose(summary, place?.id)),
    meta(label, (place ?? run?.place)?.name, run && when(run.started)),
    offers(actions, { path: "/inbox" })));
}

/** @returns {View} */
export function inbox() {
  /** @type {Paged<Api["Waiting"]>} */
  const waiting = new Paged("/inbox", 30);
  const setup = startCards();
  /** @type {Api["Overview"]} */
  let overview;
  let isEmpty = false;
  return {
    async load() {
      [overview] = await Promise.all([get("/overview"), waiting.load()]);
      const isIdle = waiting.items.length + overview.running.length === 0;
      await (isIdle ? setup.load() : setup.begun.load());
      isEmpty = isIdle;
    },
    title: () => "Inbox",
    view() {
      const { running, today, month } = overview;
      const many = waiting.next ? `More than ${waiting.items.length} things wait` : `${count(waiting.items.length, "thing")} ${waiting.items.length === 1 ? "waits" : "wait"}`;
      return [
        heading("Inbox", [waiting.items.length ? `${many} for you, most urgent first.` : "Nothing waits for you.", running.length > 0 && `${count(running.length, "run")} under way.`, `Cost today: ${money(today.cost)}.`]),
        h("div.split", null,
          h("div.stack", null, isEmpty ? setup.view() : card("Waiting for you",
            waiting.items.length ? h("ul.list", null, waiting.items.map(row)) : h("p.quiet", null, "A run comes here when it ends."),
            more(waiting, "Show more")), !isEmpty && setup.begun.view()),
          h("div.stack", null,
            card("Running", running.length ? h("ul.list.tight", null, running.map(runRow)) : h("p.quiet", null, "Nothing is running.")),
            card(today.usedUsd == null ? "Spend" : "Spent or set aside", spent("Today", today), spent("This month", month),
              today.usedUsd != null && h("p.quiet.small", null, "A run counts as its whole budget while it goes on, and where its cost is unknown."),
              offers(overview.actions, { path: "" })))),
      ];
    },
  };
}
