// Home: what waits for the person, what is running, and what has been spent.

import { Paged, get, post } from "./api.js";
import { button, more } from "./ask.js";
import { h } from "./dom.js";
import { card, count, heading, link, meta, money, prose, runRow, runVerdict, spending, verdict, when } from "./parts.js";
import { inShort } from "./project.js";
import { setupCards } from "./setup.js";

/** @param {Api["Waiting"]} one */
function row({ kind, id, place, title, what, run }) {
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
  const mark = kind === "run" && run ? runVerdict(run) : verdict(kind === "job" || kind === "undelivered" ? "failed" : "waiting");
  return h("li", { key: `${kind} ${place?.id} ${id} ${what}` }, mark, h("div", null,
    href ? link(href, title) : h("strong", null, title),
    h("p.clamp", null, prose((kind === "run" && run?.reason) || (kind === "project" ? inShort(what) : what))),
    meta(label, (place ?? run?.place)?.name, run && when(run.started)),
    kind === "undelivered" && h("div.actions", null,
      button("Try again", () => post("/inbox/retry")),
      button("Dismiss", () => post(`/inbox/${encodeURIComponent(id)}/dismiss`), { key: id }))));
}

/** @returns {View} */
export function inbox() {
  /** @type {Paged<Api["Waiting"]>} */
  const waiting = new Paged("/inbox", 30);
  const setup = setupCards();
  /** @type {Api["Overview"]} */
  let overview;
  let isEmpty = false;
  return {
    async load() {
      [overview] = await Promise.all([get("/overview"), waiting.load()]);
      const isIdle = waiting.items.length + overview.running.length === 0;
      if (isIdle) await setup.load();
      isEmpty = isIdle;
    },
    title: () => "Inbox",
    view() {
      const { running, today, month } = overview;
      const many = waiting.next ? `More than ${waiting.items.length} things wait` : `${count(waiting.items.length, "thing")} ${waiting.items.length === 1 ? "waits" : "wait"}`;
      return [
        heading("Inbox", [waiting.items.length ? `${many} for you, most urgent first.` : "Nothing waits for you.", running.length > 0 && `${count(running.length, "run")} under way.`, `Spent today: ${money(today.cost)}.`]),
        h("div.split", null,
          h("div.stack", null, isEmpty ? setup.view() : card("Waiting for you",
            waiting.items.length ? h("ul.list", null, waiting.items.map(row)) : h("p.quiet", null, "A run comes here when it ends."),
            more(waiting, "Show more"))),
          h("div.stack", null,
            card("Running", running.length ? h("ul.list.tight", null, running.map(runRow)) : h("p.quiet", null, "Nothing is running.")),
            card("Spend", spending("Today", today.cost, today.capUsd), spending("This month", month.cost, month.capUsd)))),
      ];
    },
  };
}
