// A new job: the interview as a chat, and beside it the job as it takes shape.

import { get, post } from "./api.js";
import { act, button, field, submitted } from "./ask.js";
import { byId, h } from "./dom.js";
import { bullets, callout, card, facts, heading, link, money, output, prose, sentence, stage, terms, verdict } from "./parts.js";
import { setupCards } from "./setup.js";

/** @type {Record<string, string>} */
const TOPICS = {
  goal: "Goal", template: "Checks from", document: "Document", sources: "Sources", mayChange: "May change", mustNotChange: "Must not change",
  check: "Checked by", target: "Coverage", worse: "Worse would be", decidedBy: "Decided by", good: "Good has", judge: "Judge",
  cadence: "How often", budgetUsd: "Budget in $",
};
/** So that leaving the page does not lose the conversation. */
const OPEN = "greenlit-interview";
/** @type {Map<string, string>} The answer that is being typed, by interview. */
const drafts = new Map();

/** @returns {View} */
export function newJob() {
  const cards = setupCards();
  /** @type {Api["Interview"] | null} */
  let open;
  return {
    async load() {
      const id = sessionStorage.getItem(OPEN);
      [open] = await Promise.all([id && get(`/interviews/${id}`).catch(() => sessionStorage.removeItem(OPEN)), cards.load()]);
    },
    title: () => "New job",
    view: () => [
      heading("New job", ["A few questions, and then a job for you to sign."]),
      open && !["signed", "failed"].includes(open.phase) && h("div.callout", null, h("p", null, link(`#/new/${open.id}`, `Go on with the job that you began in ${open.place.name}`))),
      h("div.halves", null, cards.view()),
    ],
  };
}

/** @param {Api["Message"]} message */
const bubble = ({ kind, text, code, options }) => h(`div.bubble.${kind}`, null,
  h("span.unseen", null, kind === "answer" ? "You: " : "greenlit: "),
  h("p.lines", null, kind === "answer" ? text : prose(sentence(text))),
  code && output(code.trimEnd()),
  options.length > 0 && [h("p", null, "You can:"), bullets(options)]);

/** @param {Api["Interview"]} interview */
function composer({ id, version, question }) {
  const box = () => /** @type {HTMLTextAreaElement} */ (byId("answer"));
  const send = (/** @type {string} */ text) => act(`answer ${version}`, async () => {
    await post(`/interviews/${id}/answer`, { text }, version);
    if (box().value === text) drafts.set(id, (box().value = ""));
    box().focus({ preventScroll: true });
  });
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (question) send(box().value);
  };
  const choice = (/** @type {[string, string]} */ [word, meaning]) =>
    h("button.choice", { key: word, type: "button", onclick: () => send(word) }, h("strong", null, word), meaning && h("span", { class: meaning.length > 30 && "needed" }, meaning));
  return h("form.composer", { onsubmit: (/** @type {SubmitEvent} */ event) => (event.preventDefault(), question && send(box().value)) },
    h("div.choices", null, question?.choices.map(choice)),
    h("p.quiet.small", { id: "hint" }, question && [prose(question.hint), question.default != null && [" An empty answer means ", h("code", null, question.default), "."]]),
    h("div.row", null,
      h("textarea", { id: "answer", rows: 2, "aria-label": "Your answer", "aria-describedby": "hint", placeholder: "Your answer", onkeydown, oninput: () => drafts.set(id, box().value) }, drafts.get(id)),
      h("button.main", { "aria-disabled": !question && "true" }, "Send")));
}

/** @param {Api["DraftStage"]} draft */
function draftStage({ name, cmd, requirement, measured }) {
  const before = h("p.small", null, cmd && [h("code", null, cmd), " "], h("span.quiet", null, prose(requirement)));
  return measured ? stage(measured, { before }) : h("li.stage", { key: name }, h("div.row", null, verdict("not-run"), h("strong", null, name)), before);
}

/** @param {Api["Interview"]} interview */
function signing({ id, version, place, terms: granted, text, notes, cost, job }) {
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    const { file } = submitted(event);
    act("sign", async () => {
      await post(`/interviews/${id}/sign`, { file }, version);
      location.hash = `#/repos/${place.id}/jobs/${job}`;
    });
  };
  return granted && card("What you sign", terms(granted), callout(notes),
    h("details", null, h("summary", null, "The job's file"), output(text)),
    cost && cost.usd !== 0 && h("p.quiet.small", null, `Drafting cost: ${money(cost)}.`),
    h("form.stack", { onsubmit },
      field({ name: "file", label: "Save it as", hint: `Such as \`${job}.toml\`. Leave it empty to keep it out of your folder.` }, "sign"),
      h("div.actions", null, h("button.main", null, "Sign this job"))));
}

/** @param {string} id @returns {View} */
export function chat(id) {
  /** @type {Api["Interview"]} */
  let interview;
  sessionStorage.setItem(OPEN, id);
  return {
    async load() {
      const [before, isFirst] = [interview?.version, !interview];
      interview = await get(`/interviews/${id}`);
      if (before === interview.version) return;
      setTimeout(() => {
        byId("log")?.scrollTo(0, byId("log").scrollHeight);
        if (isFirst) byId("answer")?.focus({ preventScroll: true });
      });
    },
    title: () => "New job",
    view() {
      const { phase, doing, messages, answers, stages, place, job } = interview;
      const isOpen = phase === "asking" || phase === "working";
      const known = Object.entries(TOPICS).filter(([topic]) => topic in answers);
      const end = async () => (await post(`/interviews/${id}/end`, {}, "*"), (location.hash = "#/new"));
      return [
        heading("New job", [place.root], phase !== "signed" && button(phase === "failed" ? "Start again" : "Discard", end)),
        h("div.halves", null,
          h("section.card.chat", { "aria-label": "The interview", class: isOpen && "open" },
            h("div.log", { id: "log", role: "log", tabindex: 0, "aria-label": "Conversation" },
              messages.map(bubble),
              phase === "working" && h("p.row.quiet.small", { key: "doing" }, verdict("running"), sentence(doing ?? ""))),
            isOpen && composer(interview)),
          h("div.stack", null,
            isOpen && card("The job so far", known.length
              ? facts(known.map(([topic, label]) => [label, h("span.lines", null, /** @type {Record<string, string>} */ (answers)[topic] || "none")]))
              : h("p.quiet", null, "It takes shape here as you answer.")),
            stages.length > 0 && card("Its checks, on the untouched files", h("ul.stages", null, stages.map(draftStage))),
            phase === "ready" && signing(interview),
            phase === "signed" && card("Signed", h("p", null, link(`#/repos/${place.id}/jobs/${job}`, `Open ${job}`))))),
      ];
    },
  };
}
