// What a button does: a call, with its progress and its refusal shown; and the dialog that asks for words first.
// All of that belongs to the page on which the button was pressed.

import { Refusal } from "./api.js";
import { byId, draw, h, redraw, reload } from "./dom.js";
import { drafts } from "./drafts.js";
import { prose, sentence, stage } from "./parts.js";

/** The buttons whose calls are under way, each by its page and its key. @type {Set<string>} */
const busy = new Set();
/** By page. @type {Map<string, { content: Child, isBad: boolean }>} */
const notices = new Map();

/** @param {unknown} error */
export function refusal(error) {
  const [message, remedy] = error instanceof Refusal ? [error.message, error.remedy] : [String(error), ""];
  const red = error instanceof Refusal ? error.stages.filter((one) => one.status === "red") : [];
  const problems = error instanceof Refusal ? error.problems.filter((one) => !message.includes(one.message)).map((one) => h("p.small", null, one.line && `Line ${one.line}: `, prose(one.message))) : [];
  return [h("p.lines", null, prose(sentence(message))), problems, red.length > 0 && h("ul.stages", null, red.map((one) => stage(one))), remedy && h("p.quiet", null, prose(sentence(remedy)))];
}

function showNotice() {
  const shown = notices.get(location.hash);
  draw(byId("notice"), shown && h("div.toast", { class: shown.isBad && "bad" }, h("div", null, shown.content), h("button", { onclick: () => notice(null) }, "Close")));
}
addEventListener("hashchange", showNotice);

/** A refusal stays until it is closed. @param {Child} content */
export function notice(content, isBad = false, page = location.hash) {
  if (content) notices.set(page, { content, isBad });
  else notices.delete(page);
  if (content && !isBad) setTimeout(() => notices.get(page)?.content === content && notice(null, false, page), 6000);
  showNotice();
}

/** @param {string} key @param {() => unknown} work */
export async function act(key, work) {
  const page = location.hash;
  if (busy.has(`${page} ${key}`)) return;
  busy.add(`${page} ${key}`);
  notice(null);
  redraw();
  try {
    await work();
  } catch (error) {
    notice(refusal(error), true, page);
  }
  busy.delete(`${page} ${key}`);
  reload();
}

/** @param {string} label @param {() => unknown} work @param {{ main?: boolean, key?: string, name?: string, isHeld?: boolean, command?: string | null }} [how] */
export function button(label, work, { main, key = label, name, isHeld, command } = {}) {
  const isOff = isHeld || busy.has(`${location.hash} ${key}`);
  const props = { key, type: "button", class: main && "main", "aria-label": name, "aria-disabled": isOff && "true", "data-command": command };
  // The second half of a double click would land on whatever has come under the pointer.
  return h("button", { ...props, onclick: (/** @type {MouseEvent} */ event) => isHeld || event.detail > 1 || act(key, work) }, label);
}

/** A decision that has just come under the pointer is held for a second, so that a click meant for the last one cannot make it. */
export function changeWatch() {
  let [last, until] = ["", 0];
  return (/** @type {string} */ version) => {
    if (last && last !== version) [until] = [performance.now() + 1000, setTimeout(redraw, 1010)];
    last = version;
    return performance.now() < until;
  };
}

/** What is typed is kept under `draft`, unless it is a secret. @param {Field} field @param {string} form Keeps the ids of two forms apart. @param {string} [draft] */
export function field({ name, label, kind = "text", choices = [], value: given, hint, required }, form, draft) {
  const id = `${form}-${name}`;
  const key = kind !== "password" && draft && `${draft} ${name}`;
  const value = (key ? drafts.get(key) : undefined) ?? given;
  const oninput = (/** @type {Event} */ event) => key && drafts.set(key, /** @type {HTMLInputElement} */ (event.target).value);
  const props = { id, name, required, oninput, "aria-describedby": hint && `${id}-hint` };
  if (kind === "check") return h("label.check", { key: id }, h("input", { ...props, type: "checkbox" }), label);
  const control = choices.length
    ? h("select", props, choices.map(([word, text]) => h("option", { value: word, selected: word === value }, text)))
    : kind === "area" || kind === "lines"
      ? h("textarea", { ...props, rows: kind === "lines" ? 2 : Math.min(12, Math.max(4, (given ?? "").split("\n").length + 1)) }, value)
      : h("input", { ...props, type: kind === "password" ? kind : "text", inputmode: kind === "number" && "decimal", value, autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
  const help = [hint, kind === "lines" && "One on each line."].filter(Boolean).join(" ");
  return h("div.field", { key: id }, h("label", { for: id }, label), control, help && h("p.quiet.small", { id: `${id}-hint` }, prose(help)));
}

/** @param {SubmitEvent} event @returns {Record<string, string>} */
export function submitted(event) {
  event.preventDefault();
  const data = new FormData(/** @type {HTMLFormElement} */ (event.target));
  return Object.fromEntries([...data].map(([name, value]) => [name, String(value)]));
}

/** A refusal that no other words could mend, because what the dialog was about has changed. */
export class Overtaken extends Error {}

/**
 * It stays open on a refusal. What was typed is kept until it has been sent.
 * @param {{ title: string, draft: string, about?: Child, fields: Field[], verb: string, send(values: Record<string, string>): unknown }} question
 */
export function ask({ title, draft, about, fields, verb, send }) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("ask"));
  const page = location.hash;
  const key = String(Math.random());
  const isOwn = () => dialog.open && dialog.dataset.key === key;
  /** @param {boolean} isSent @param {unknown} [error] */
  const show = (isSent, error) => {
    /** @param {SubmitEvent} event */
    const onsubmit = async (event) => {
      const values = submitted(event);
      if (isSent) return;
      show(true);
      try {
        await send(values);
        fields.forEach(({ name }) => drafts.forget(`${draft} ${name}`));
        if (isOwn()) dialog.close();
      } catch (error) {
        if (error instanceof Overtaken && isOwn()) dialog.close();
        const cause = error instanceof Overtaken ? error.cause : error;
        if (isOwn()) show(false, cause);
        else if (cause) notice(refusal(cause), true, page);
      }
      reload();
    };
    draw(dialog, h("form.stack", { onsubmit },
      h("h2", { id: "ask-title" }, title),
      about && h("div.stack", null, about),
      h("div.stack", null, fields.map((one) => field(one, "ask", draft))),
      h("div", { role: "alert" }, !!error && h("div.callout.bad", null, refusal(error)), isSent && h("p.quiet", null, "It is under way, and goes on if you close this.")),
      h("div.actions", null,
        h("button.main", { "aria-disabled": isSent && "true" }, verb),
        // A key that is still down from opening this must not say yes.
        h("button", { type: "button", autofocus: !fields.length, onclick: () => dialog.close() }, isSent ? "Close" : "Go back"))));
  };
  draw(dialog, null);
  dialog.dataset.key = key;
  show(false);
  dialog.showModal();
}

/** @param {import("./api.js").Paged<unknown>} list @param {string} label */
export const more = (list, label) => list.next && h("div.actions.more", null, button(label, () => list.more(), { key: list.path }));
