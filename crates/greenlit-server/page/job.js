// A job: what is signed, when it runs, how it is doing, and what it has learned.

import { offers } from "./actions.js";
import { Paged, get, post } from "./api.js";
import { button, more, notice } from "./ask.js";
import { h, redraw } from "./dom.js";
import { callout, card, count, dollars, duration, facts, gauge, heading, link, meta, money, output, prose, runRow, terms, verdict, when } from "./parts.js";
import { plots } from "./plot.js";

/** @typedef {(verb: string, body?: object) => Promise<any>} Send */

/** @param {Api["Job"]} job @param {import("./actions.js").Subject} subject */
function scheduleCard({ cadence, schedule, scheduleActions }, subject) {
  const next = schedule?.next && (Date.parse(schedule.next) <= Date.now() ? "now" : when(schedule.next));
  return card("Schedule",
    schedule
      ? facts([["Runs", cadence], ["Next", next], ["Paused", schedule.paused && prose(schedule.paused)], ["Last", schedule.last && prose(schedule.last)]])
      : h("p.quiet", null, prose(scheduleActions.length ? `It is signed to run ${cadence ?? "for labelled issues"}, and is not on the schedule.` : "It runs when you ask. To have it recur, give it a `cadence` and sign it again.")),
    offers(scheduleActions, subject));
}

/** @param {Api["PlaybookEntry"]} entry @param {Send} send */
function entry({ id, kind, text, standing, byCost, mark, taughtBy, minted, from, outdatedBy, with: given, without, interval }, send) {
  const arm = (/** @type {Api["Arm"]} */ { runs, greens, usdPerGreen }) => `${greens} of ${runs} green${usdPerGreen == null ? "" : `, at ${dollars(usdPerGreen)} each`}`;
  const set = (/** @type {string} */ label, /** @type {string | null} */ to) => button(label, () => send("playbook", { entry: id, mark: to }), { key: `${label} ${id}`, name: `${label} entry ${id}` });
  const [least, most] = interval.map((points) => (points > 0 ? `+${points}` : `${points}`));
  return h("li.stage", { key: id },
    h("div.row", null, verdict(standing), h("strong", null, kind), byCost && h("span.quiet", null, "by cost"), mark && verdict(mark), outdatedBy.length > 0 && verdict("stale"),
      h("div.actions.end", null, mark ? set("Release", null) : [set("Pin", "pinned"), set("Drop", "dropped")])),
    output(text.trim()),
    given.runs + without.runs > 0
      ? facts([["With it", arm(given)], ["Without it", arm(without)], ["It adds", `${least} to ${most} points of green rate`]])
      : h("p.quiet.small", null, prose('It has not been tested. With `playbook = "test"` in the job, it is withheld from half the runs.')),
    meta(taughtBy[0] && ["taught by ", link(`#/runs/${taughtBy[0]}/door`, `run ${taughtBy[0]}`)], when(minted), from && `from ${from}`, outdatedBy.length > 0 && `changed since: ${outdatedBy.join(", ")}`));
}

/** @param {string} repo @param {string} name @returns {View} */
export function job(repo, name) {
  const path = `/repos/${repo}/jobs/${name}`;
  /** @type {Paged<Api["RunRow"]>} */
  const runs = new Paged(`/runs?repo=${repo}&job=${name}`, 60);
  /** @type {Api["Job"]} */
  let job;
  let isShort = true;
  return {
    load: async () => ([job] = await Promise.all([get(path), runs.load()])),
    title: () => name,
    view() {
      const { version, figures, playbook, problem, lessonsWaiting } = job;
      /** @type {Send} */
      const send = (verb, body) => post(`${path}/${verb}`, body, version);
      const done = (/** @type {Api["Exported"]} */ { bundle }) => bundle && notice(prose(`Exported to \`${bundle}\`. Elsewhere, start its \`run\` in a repository.`));
      const isCut = isShort && runs.items.length > 5;
      return [
        heading(name, [job.place.root, ["signed ", when(job.signedAt)]], offers(job.actions, { path, version, done, about: job.canSign && terms(job.terms) })),
        callout([problem, job.trouble].filter((text) => text !== null)),
        figures && h("section.card", { "aria-label": "Figures" },
          h("div.gauges", null,
            gauge("Runs in this folder", String(figures.runs)),
            gauge("Green", figures.greenRate == null ? "–" : `${Math.round(100 * figures.greenRate)}%`),
            gauge("Cost", money(figures.cost)),
            gauge("Per green", figures.usdPerGreen == null ? "–" : dollars(figures.usdPerGreen)),
            gauge("Median time", figures.medianMs == null ? "–" : duration(figures.medianMs))),
          plots(runs.items)),
        h("div.split", null,
          h("div.stack", null,
            card(job.canSign ? "What it says now" : "What is signed", terms(job.terms), h("details", null, h("summary", null, "The whole spec"), output(JSON.stringify(job.spec, null, 2)))),
            card("Playbook",
              playbook.length ? h("ul.stages", null, playbook.map((one) => entry(one, send))) : h("p.quiet", null, "It has learned nothing yet. Only a green run teaches."),
              lessonsWaiting > 0 && h("p.quiet.small", null, `${count(lessonsWaiting, "softgreen")} will teach once accepted, or after three in a row.`))),
          h("div.stack", null,
            scheduleCard(job, { path, version }),
            card("Signature", facts([["Signer", h("code", null, job.signer)], ["Spec hash", h("code", { title: job.specHash }, job.specHash.slice(0, 12))], ["File", job.file && h("code", null, job.file)]])),
            runs.items.length > 0 && card("Runs",
              h("ul.list.tight", null, runs.items.slice(0, isCut ? 5 : undefined).map(runRow)),
              isCut ? h("div.actions", null, h("button", { onclick: () => ((isShort = false), redraw()) }, "Show more")) : more(runs, "Show more")))),
      ];
    },
  };
}
