// The door: the change, the evidence, and the decision.

import { offers } from "./actions.js";
import { here } from "./advice.js";
import { get } from "./api.js";
import { changeWatch } from "./ask.js";
import { diffOf, patch } from "./diff.js";
import { h } from "./dom.js";
import { criteria, findings, receiptCard, rewritten, rivals } from "./evidence.js";
import { bullets, callout, card, count, link, output, prose, sentence, stage, verdict } from "./parts.js";
import { consent, gauges, goalCard, runHeading } from "./run.js";

/** @param {Api["Run"]} run @param {import("./actions.js").Subject} subject */
function decision({ door: { lead, nextRun, nextTask }, reason, underWay, actions, place }, subject) {
  const next = nextRun ? link(`#/runs/${nextRun}/door`, "Open that run") : nextTask && link(`#/repos/${place.id}/tasks/${nextTask}`, "Open its task");
  return h("section.card.decide", { "aria-label": "Decision" },
    h("div", null,
      h("p.lead.lines", { role: "status" }, underWay ? [verdict("running"), ` ${sentence(underWay)}…`] : [prose(lead), next && [" ", next]]),
      reason && h("p.quiet.lines", null, prose(reason))),
    offers(actions, subject));
}

/** @param {Api["Approval"]} approval */
const approval = ({ by, files }) => `${by} allowed ${files.length ? `the changes to ${files.join(", ")}` : "this very work"}.`;

/** @param {string} id @returns {View} */
export function door(id) {
  /** @type {{ run: Api["Run"], evidence: Api["Evidence"] }} */
  let shown;
  const hasJustChanged = changeWatch();
  const diff = diffOf();
  return {
    // All of it is replaced together, so that a decision is never made beside another version's diff.
    async load() {
      /** @type {Api["Run"]} */
      const run = await get(`/runs/${id}`);
      const work = (/** @type {Api["Run"]} */ { door, judged }) => JSON.stringify([door.span, judged.length]);
      const isKnown = shown?.run.version === run.version && work(shown.run) === work(run) && (shown.evidence.receipt || run.outcome !== "green");
      const [evidence, showDiff] = await Promise.all([isKnown ? shown.evidence : get(`/runs/${id}/door`), diff.load(work(run), async () => run.door.span && `/runs/${id}/changes`)]);
      showDiff();
      shown = { run, evidence };
    },
    title: () => `${shown.run.badge.word}: ${shown.run.job}`,
    view() {
      const { run, evidence } = shown;
      const { refusals, remarks, checks, aboutFindings, aboutProtected, approvals } = run.door;
      const isHeld = hasJustChanged(run.version);
      const own = checks.at(-1)?.judgement;
      const leftOut = run.leftOut.first.slice(0, 25).map(({ path, why }) => `${path} (${why.replaceAll("-", " ")})`);
      const call = (/** @type {Api["Call"]} */ { server, tool, arguments: given, status }) => `${server}.${tool} ${JSON.stringify(given)}: ${status}`;
      const stages = (/** @type {Api["Checks"]} */ { title, judgement }) =>
        card(title, h("ul.stages", null, judgement.stages.map((one) => stage(one, { after: criteria(one, evidence.excerpts), isOpen: !one.criteria?.length }))));
      const showsRefusal = (/** @type {Api["Run"]} */ now) => now.door.refusals.length > 0 && now.door.refusals.join() !== refusals.join();
      here.repo = run.place.id;
      return [
        runHeading(run, true),
        consent(run, isHeld),
        callout(refusals, true),
        decision(run, { path: `/runs/${id}`, version: run.version, repo: run.place.id, isHeld, diff: diff.isShown() ? {} : null, showsRefusal }),
        callout([...remarks, ...evidence.problems]),
        rivals(run.door.rivals, id),
        h("div.split", null,
          h("div.stack", null,
            checks.slice(0, -1).map(stages),
            evidence.documents.map(rewritten),
            h("section.card", { key: "change" }, h("h2", null, diff.title()),
              findings(aboutFindings, own?.findings),
              findings(aboutProtected),
              diff.view(),
              own?.review && h("details", null, h("summary", null, "Only the parts to review"), patch(own.review, "The files above have all of it.")),
              leftOut.length > 0 && h("details", null, h("summary", null, `${count(run.leftOut.total, "path")} left out`), output(leftOut.join("\n")))),
            checks.slice(-1).map(stages)),
          h("div.stack", null,
            goalCard(run),
            approvals.length > 0 && card("Approvals", bullets(approvals.map(approval)), h("p.quiet.small", null, "They last through reruns, and a branch that moves.")),
            run.cautions.length > 0 && card("Good to know", bullets(run.cautions)),
            run.calls.length > 0 && card("Calls with outside effects", h("p.quiet.small", null, "No decision here undoes them."), output(run.calls.map(call).join("\n"))),
            evidence.receipt && receiptCard(evidence.receipt, run),
            card("Cost", gauges(run)),
            run.said && card("The worker's last words", h("p.quiet.small", null, "They are not evidence."), output(run.said.trim())))),
      ];
    },
  };
}
