// The door: the change, the evidence, and the decision.

import { get, post } from "./api.js";
import { ask, button, changeWatch, notice } from "./ask.js";
import { changes, patch } from "./diff.js";
import { h } from "./dom.js";
import { bullets, callout, card, count, facts, link, output, prose, stage, verdict, when } from "./parts.js";
import { consent, gauges, runHeading } from "./run.js";

/** @param {Api["Run"]} run @param {boolean} isHeld */
function decisions({ run, version, verbs, canOpenPr, place, unstable, onto }, isHeld) {
  const send = (/** @type {string} */ verb, body = {}) => post(`/runs/${run}/${verb}`, body, version);
  const follow = (/** @type {Api["Begun"]} */ begun) => (location.hash = `#/runs/${begun.run}`);
  /** @type {(label: string) => Field[]} */
  const words = (label) => [{ name: "message", label, kind: "area", required: true }];
  /** @type {Record<Api["DoorVerb"], [string, () => unknown]>} */
  const ways = {
    accept: [onto ? `Accept onto ${onto}` : canOpenPr ? "Accept" : "Accept, and write the files", () => send("accept")],
    approve: ["Allow these changes", () => send("approve")],
    resume: ["Resume", () => send("resume").then(follow)],
    pause: ["Pause", () => send("pause")],
    halt: ["Halt", () => send("halt")],
    rerun: ["Rerun with feedback", () => ask({
      title: "Rerun with feedback", about: "A new run goes on from this work, with fresh money and time.",
      fields: words("What should be different?"), verb: "Rerun", send: (body) => send("rerun", body).then(follow),
    })],
    reject: ["Reject", () => ask({ title: "Reject this run", about: "Its branch is deleted.", fields: words("Why?"), verb: "Reject", send: (body) => send("reject", body) })],
    quarantine: ["Set unstable tests aside", () => ask({
      title: "Sign the job again", about: [h("p", null, "From then on, the failures of these tests do not count:"), output(unstable.join("\n"))],
      verb: "Sign", send: () => send("quarantine").then(follow),
    })],
  };
  const openPr = async () => {
    /** @type {Api["Task"]} */
    const task = await send("open-pr");
    location.hash = `#/repos/${place.id}/tasks/${task.task}`;
    notice(task.pr ? `Pull request ${task.pr.number} is open.` : "It is a task now, and has no pull request yet.");
  };
  return verbs.map((verb, index) => [button(...ways[verb], { main: index === 0, isHeld }), verb === "accept" && canOpenPr && button("Open a PR", openPr, { isHeld })]);
}

/** @param {Api["Run"]} run @returns {Child} */
function standing({ status, decision, question, place, task }) {
  switch (decision?.verb) {
    case "accept":
      return decision.originals ? `Accepted. The files are written back, and the originals are in ${decision.originals}.` : prose(`Accepted. \`${decision.commit.slice(0, 10)}\` is on \`${decision.branch}\`.`);
    case "reject":
      return `Rejected: ${decision.reason}`;
    case "rerun":
      return [link(`#/runs/${decision.run}`, "It was rerun"), `: ${decision.feedback}`];
    case "outdone":
      return link(`#/runs/${decision.by}`, "It gave way to another candidate");
    case "deliver":
      return link(`#/repos/${place.id}/tasks/${decision.task}`, "It has gone to its task");
    case "answered":
      return "It only answered a question, and changed nothing.";
    case "pause":
      return status === "expired" ? "It was paused for more than 60 days, and has expired." : "Paused. It keeps for 60 days.";
  }
  if (status === "running") return "It is still running.";
  return task ? "Its task decides about it." : status === "interrupted" ? "Its process ended before it did. Should it go on?" : prose(question);
}

/** The quote is marked where it stands word for word; else its first line is. @param {Api["Excerpt"]} excerpt */
function excerpt({ path, quote, line, first, lines }) {
  const row = (/** @type {string} */ text, /** @type {number} */ index) => {
    const [isIt, at] = [first + index === line, text.indexOf(quote)];
    const marked = !isIt ? text : at < 0 ? h("mark", null, text) : [text.slice(0, at), h("mark", null, quote), text.slice(at + quote.length)];
    return h("div", null, h("span.n", null, first + index), h("span.text", null, marked));
  };
  return h("figure", null, h("figcaption.quiet.small", null, `${path}, line ${line}: “${quote}”`), h("div.diff.excerpt", null, lines.map(row)));
}

/** @param {Api["StageRecord"]} record @param {Api["Excerpt"][]} excerpts */
function criteria({ name, criteria }, excerpts) {
  const one = (/** @type {Api["Mark"]} */ mark) => {
    const found = excerpts.filter(({ stage, criterion }) => stage === name && criterion === mark.name);
    return h("li.stack.close", null,
      h("div.row", null, verdict(mark.fault ? "unmet" : "met"), h("strong", null, mark.name), mark.fault && h("span", null, prose(mark.fault))),
      found.length ? found.map(excerpt) : mark.quotes.map(({ line, text }) => h("p.quiet.small", null, `Line ${line}: “${text}”`)));
  };
  return !!criteria?.length && h("ul.stack", null, criteria.map(one));
}

/** @param {Api["Judgement"]} judgement */
function fitted({ findings, approvedBy }) {
  const line = (/** @type {Api["Finding"]} */ { path, line, what }) => h("li", null, path && h("code", null, `${path}:${line}`), " ", prose(what));
  const isOther = (/** @type {Api["Finding"]} */ { defence, path }) => ["no-suppressions", "replay", "census"].includes(defence) || (defence === "real-test" && !path);
  return !!findings?.length && h("div.callout", null,
    h("p", null, h("strong", null, findings.every(isOther) ? "Only a person can allow this. " : "It may fit the tests without doing the job. "), approvedBy && `Approved by ${approvedBy}.`),
    h("ul", null, findings.map(line)));
}

/** @param {Api["Judgement"]} judgement */
function protectedFiles({ protected: files, review, approvedBy, stages }) {
  if (!files.total) return null;
  if (review && stages[0]?.name === "setup" && !stages[0].log) {
    return h("div.callout", null, h("p", null, h("strong", null, "Setup reads files that the work changed. "), "If you approve, it runs this work's code with its secrets and the whole network."));
  }
  const isGuarded = stages.every((one) => one.status === "green") && stages.some((one) => one.defences.includes("guarded-run"));
  const then = approvedBy ? `Approved by ${approvedBy}.` : review && stages.some((one) => one.caughtBy === "guarded-run") ? "The work passes only with these changes, which come first below." : isGuarded ? "The checks pass as they were before, too." : "";
  return h("div.callout", null, h("p", null, h("strong", null, `${count(files.total, "protected file")} changed. `), `Such files are part of how the work is judged. ${then}`));
}

/** @param {Api["Rewritten"]} document */
function rewritten({ path, before, after }) {
  const side = (/** @type {string} */ label, /** @type {string} */ text, /** @type {string} */ other, /** @type {string} */ tag) => {
    const known = new Set(other.split("\n"));
    return h("div", null, h("p.label", null, label), h("div.document", null, text.split("\n").map((line) => h("p", null, known.has(line) ? line : h(tag, null, line)))));
  };
  return card(`The text of ${path}`, h("div.halves", null, side("Before", before, after, "del"), side("After", after, before, "ins")));
}

/** @param {Api["Receipt"]} receipt @param {Api["Run"]} run */
function receiptCard({ key, issued, specHash, signer, seed, tree, envelope }, { run, sandbox }) {
  const code = (/** @type {string} */ text, length = 12) => h("code", { title: text }, text.slice(0, length));
  return card("Receipt",
    facts([["Tree", code(tree)], ["Seed", code(seed)], ["Job", code(specHash)], ["Job's signer", code(signer, 19)], ["Machine", code(key, 19)], ["Sandbox", sandbox?.backend], ["Issued", when(issued)]]),
    h("p.quiet.small", null, prose(`Its signature holds. \`greenlit verify ${run}\` also runs the checks again.`)),
    h("details", null, h("summary", null, "As it is stored"), output(envelope)));
}

/** @param {string} id @returns {View} */
export function door(id) {
  /** @type {{ run: Api["Run"], evidence: Api["Evidence"], diff: ReturnType<changes>, trouble: string[] }} */
  let shown;
  const hasJustChanged = changeWatch();
  return {
    // All of it is replaced together, so that a decision is never made beside another version's diff.
    async load() {
      /** @type {Api["Run"]} */
      const run = await get(`/runs/${id}`);
      const facts = (/** @type {Api["Run"]} */ { candidate, outcome, judged }) => `${candidate} ${outcome} ${judged.length}`;
      if (shown && facts(shown.run) === facts(run) && (shown.evidence.receipt || run.outcome !== "green")) return (shown.run = run);
      const diff = changes(id);
      const [evidence, trouble] = await Promise.all([get(`/runs/${id}/door`), diff.load().then(() => [], (error) => [String(error.message)])]);
      shown = { run, evidence, diff, trouble };
    },
    title: () => `${shown.run.outcome ?? shown.run.status}: ${shown.run.job}`,
    view() {
      const { run, evidence, diff, trouble } = shown;
      const isHeld = hasJustChanged(run.version);
      const last = run.judged.at(-1);
      const leftOut = run.leftOut.first.slice(0, 25).map(({ path, why }) => `${path} (${why.replaceAll("-", " ")})`);
      const call = (/** @type {Api["Call"]} */ { server, tool, arguments: given, status }) => `${server}.${tool} ${JSON.stringify(given)}: ${status}`;
      return [
        runHeading(run, true),
        consent(run, isHeld),
        h("section.card.decide", { "aria-label": "Decision" },
          h("div", null, h("p.lead.lines", { role: "status" }, standing(run)), run.reason && h("p.quiet.lines", null, prose(run.reason))),
          h("div.actions", null, decisions(run, isHeld))),
        callout([...evidence.problems, ...trouble]),
        h("div.split", null,
          h("div.stack", null,
            evidence.documents.map(rewritten),
            card(run.changesTotal ? `${count(run.changesTotal, "file")} changed` : "Nothing changed",
              run.candidate && !run.isJudged && callout(["This work has not been judged."]),
              last && fitted(last.judgement),
              last && protectedFiles(last.judgement),
              diff.view(),
              last?.judgement.review && h("details", null, h("summary", null, last.judgement.findings?.length ? "Only the parts to review" : "Only the protected parts"), patch(last.judgement.review, "The files above have all of it.")),
              leftOut.length > 0 && h("details", null, h("summary", null, `${count(run.leftOut.total, "path")} left out`), output(leftOut.join("\n")))),
            last && card(`Stages, ${last.title.toLowerCase().replace(/^attempt/, "on attempt")}`,
              h("ul.stages", null, last.judgement.stages.map((one) => stage(one, { after: criteria(one, evidence.excerpts), isOpen: !one.criteria?.length }))))),
          h("div.stack", null,
            run.cautions.length > 0 && card("Good to know", bullets(run.cautions)),
            run.calls.length > 0 && card("Calls with outside effects", h("p.quiet.small", null, "No decision here undoes them."), output(run.calls.map(call).join("\n"))),
            evidence.receipt && receiptCard(evidence.receipt, run),
            card("Cost", gauges(run)),
            run.said && card("The worker's last words", h("p.quiet.small", null, "They are not evidence."), output(run.said.trim())))),
      ];
    },
  };
}
