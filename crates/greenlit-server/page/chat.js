// A new job: the interview as a chat, and beside it the job as it takes shape.

import { offer, offers, send, valuesOf } from "./actions.js";
import { here } from "./advice.js";
import { get, post } from "./api.js";
import { act, button, field, submitted } from "./ask.js";
import { byId, h } from "./dom.js";
import { drafts } from "./drafts.js";
import { bullets, callout, card, facts, heading, money, output, prose, sentence, stage, terms, verdict } from "./parts.js";
import { modelCard } from "./setup.js";

/** @param {Api["Message"]} message */
const bubble = ({ kind, text, code, options }) => h(`div.bubble.${kind}`, null,
  h("span.unseen", null, kind === "answer" ? "You: " : "greenlit: "),
  h("p.lines", null, kind === "answer" ? text : prose(sentence(text))),
  code && output(code.trimEnd()),
  options.length > 0 && [h("p", null, "You can:"), bullets(options)]);

/**
 * An empty box sends nothing, so that a second Enter cannot take the next question's default. That has a button.
 * @param {Api["Interview"]} interview @param {string} topic Of the open question, or else of the last.
 */
function composer({ id, version, question, earlier }, topic) {
  const box = () => /** @type {HTMLTextAreaElement} */ (byId("answer"));
  const draft = `answer ${id} ${topic}`;
  const answer = async (/** @type {string} */ text) => {
    const typed = box().value;
    await post(`/interviews/${id}/answer`, { text }, version);
    drafts.forget(draft);
    if (box().value === typed) box().value = "";
    box().focus({ preventScroll: true });
  };
  const sendTyped = () => question && box().value.trim() && act("answer", () => answer(box().value));
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    sendTyped();
  };
  const choice = (/** @type {[string, string]} */ [word, meaning]) =>
    h("button.choice", { key: word, type: "button", class: word === question?.default && "usual", onclick: (/** @type {MouseEvent} */ event) => event.detail > 1 || act("answer", () => answer(word)) },
      h("strong", null, word, word === question?.default && " (suggested)"), meaning && h("span", { class: meaning.length > 30 && "needed" }, meaning));
  const usual = question && !question.choices.length && question.default !== earlier && question.default;
  return h("form.composer", { onsubmit: (/** @type {SubmitEvent} */ event) => (event.preventDefault(), sendTyped()) },
    h("div.choices", null, question?.choices.map(choice)),
    h("p.quiet.small", { id: "hint" }, question && prose(question.hint)),
    h("div.row", null,
      h("textarea", { id: "answer", rows: 2, "aria-label": "Your answer", "aria-describedby": "hint", placeholder: "Your answer", onkeydown, oninput: () => drafts.set(draft, box().value) }),
      h("button.main", { "aria-disabled": !question && "true" }, "Send")),
    h("div.actions", null, usual && button(`Take the usual: ${usual}`, () => answer(""), { key: "answer" })));
}

/** @param {Api["DraftStage"]} draft */
function draftStage({ name, cmd, requirement, measured }) {
  const before = h("p.small", null, cmd && [h("code", null, cmd), " "], h("span.quiet", null, prose(requirement)));
  return measured ? stage(measured, { before }) : h("li.stage", { key: name }, h("div.row", null, verdict("not-run"), h("strong", null, name)), before);
}

/** @param {Api["Interview"]} interview @param {import("./actions.js").Subject} subject */
function signing({ id, terms: granted, text, notes, cost, sign }, subject) {
  /** @param {Api["Action"]} action */
  const form = (action) => {
    /** @param {SubmitEvent} event */
    const onsubmit = (event) => {
      const typed = submitted(event);
      act("sign", () => send(action, subject, valuesOf(action.fields, typed)));
    };
    return h("form.stack", { onsubmit },
      action.fields.map((one) => field(one, "sign", `sign ${id}`)),
      h("p.quiet", null, action.about),
      h("div.actions", null, h("button.main", null, action.label)));
  };
  return granted && card("What you sign", terms(granted), callout(notes),
    h("details", null, h("summary", null, "The job's file"), output(text)),
    cost && cost.usd !== 0 && h("p.quiet.small", null, `Drafting cost: ${money(cost)}.`),
    sign && form(sign));
}

/** @param {string} id @returns {View} */
export function chat(id) {
  const path = `/interviews/${id}`;
  /** @type {Api["Interview"]} */
  let interview;
  let topic = "";
  /** Where going on costs nothing, it needs no second click. */
  const goOn = () => interview.actions.filter(({ verb, about }) => verb === "again" && !about).map((again) => send(again, { path, version: interview.version }))[0];
  const model = modelCard(goOn);
  const pageOfTheJob = () => (interview.run ? `#/runs/${interview.run}` : `#/repos/${interview.place.id}/jobs/${interview.job}`);
  /** Puts back what was typed for the open question, or else the answer that was taken back. @param {boolean} isFirst */
  const fill = (isFirst) => {
    const box = /** @type {HTMLTextAreaElement | null} */ (byId("answer"));
    byId("log")?.scrollTo(0, byId("log").scrollHeight);
    if (box && interview.question && !box.value) box.value = drafts.get(`answer ${id} ${topic}`) ?? interview.earlier ?? "";
    if (isFirst || interview.earlier) box?.focus({ preventScroll: true });
    if (box && box.value === interview.earlier) box.select();
  };
  return {
    async load() {
      /** @type {Api["Interview"]} */
      const now = await get(path);
      if (now.needsModel) await model.load();
      const before = interview;
      interview = now;
      topic = now.question?.topic ?? topic;
      if (before && before.phase !== "signed" && now.phase === "signed" && !now.wasFitted && location.hash === `#/new/${id}`) location.hash = pageOfTheJob();
      else if (before?.version !== now.version) setTimeout(() => fill(!before));
    },
    title: () => "New job",
    view() {
      const { phase, version, doing, messages, answered, stages, place, job, actions, needsModel } = interview;
      const isOpen = phase === "asking" || phase === "working";
      const subject = { path, version, done: (/** @type {unknown} */ _, /** @type {Api["Action"]} */ { verb }) => verb === "end" && (location.hash = "#/new") };
      const given = (/** @type {Api["Answered"]} */ { label, answer, change }) =>
        /** @type {[string, Child]} */ ([label, h("div.row.answered", null, h("span.lines", null, answer || "none"), change && offer(change, { ...subject, name: label }))]);
      here.repo = place.id;
      return [
        heading("New job", [place.root], offers(actions, subject)),
        h("div.halves", null,
          h("section.card.chat", { "aria-label": "The interview", class: isOpen && "open" },
            h("div.log", { id: "log", role: "log", tabindex: 0, "aria-label": "Conversation" },
              messages.map(bubble),
              phase === "working" && h("p.row.quiet.small", { key: "doing" }, verdict("running"), sentence(doing ?? ""))),
            isOpen && composer(interview, topic)),
          h("div.stack", null,
            needsModel && [callout(["This job needs a model that answers. Your answers are kept."]), model.view()],
            phase === "signed" && card("Signed",
              interview.wasFitted && callout(["The job had to be fitted to your files first. The conversation says what was changed."]),
              h("div.actions", null, h("a.button.main", { href: pageOfTheJob() }, interview.run ? "Follow its run" : `Open ${job}`))),
            phase === "ready" && signing(interview, subject),
            stages.some(({ measured }) => measured) && card("Its checks, on the untouched files", h("ul.stages", null, stages.map(draftStage))),
            card("Your answers", answered.length ? facts(answered.map(given)) : h("p.quiet", null, "The job takes shape here as you answer.")))),
      ];
    },
  };
}
