// What a button does: a call, with its progress and its refusal shown; and the dialog that asks for words first.

import { Refusal } from "./api.js";
import { byId, draw, h, redraw, reload } from "./dom.js";
import { prose, sentence, stage } from "./parts.js";

/** The keys of the buttons whose calls are under way. @type {Set<string>} */
const busy = new Set();
/** What was typed into a dialog that was not sent, by its page, its title and the field. @type {Map<string, string>} */
const drafts = new Map();
let fading = 0;

/** @param {unknown} error */
export function refusal(error) {
  const [message, remedy] = error instanceof Refusal ? [error.message, error.remedy] : [String(error), ""];
  const red = error instanceof Refusal ? error.stages.filter((one) => one.status === "red") : [];
  return [h("p.lines", null, prose(sentence(message))), red.length > 0 && h("ul.stages", null, red.map((one) => stage(one))), remedy && h("p.quiet", null, prose(sentence(remedy)))];
}

/** A refusal stays until it is closed. @param {Child} content @param {boolean} [isBad] */
export function notice(content, isBad) {
  const close = () => draw(byId("notice"), null);
  clearTimeout(fading);
  draw(byId("notice"), content ? h("div.toast", { class: isBad && "bad" }, h("div", null, content), h("button", { onclick: close }, "Close")) : null);
  if (!isBad) fading = setTimeout(close, 6000);
}

/** @param {string} key @param {() => unknown} work */
export async function act(key, work) {
  if (busy.has(key)) return;
  busy.add(key);
  notice(null);
  redraw();
  try {
    await work();
  } catch (error) {
    notice(refusal(error), true);
  }
  busy.delete(key);
  reload();
}

/** @param {string} label @param {() => unknown} work @param {{ main?: boolean, key?: string, name?: string, isHeld?: boolean }} [how] */
export function button(label, work, { main, key = label, name, isHeld } = {}) {
  const props = { key, type: "button", class: main && "main", "aria-label": name, "aria-disabled": (isHeld || busy.has(key)) && "true" };
  return h("button", { ...props, onclick: () => isHeld || act(key, work) }, label);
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

/** @param {Field} field @param {string} [form] Keeps the ids of two forms apart. */
export function field({ name, label, kind = "text", choices, value, hint, required }, form = "ask") {
  const id = `${form}-${name}`;
  const props = { id, name, required, "aria-describedby": hint && `${id}-hint` };
  if (kind === "check") return h("label.check", { key: id }, h("input", { ...props, type: "checkbox" }), label);
  const control = choices
    ? h("select", props, choices.map(([word, text]) => h("option", { value: word, selected: word === value }, text)))
    : kind === "area"
      ? h("textarea", { ...props, rows: 4 }, value)
      : h("input", { ...props, type: kind, value, autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
  return h("div.field", { key: id }, h("label", { for: id }, label), control, hint && h("p.quiet.small", { id: `${id}-hint` }, prose(hint)));
}

/** @param {SubmitEvent} event @returns {Record<string, string>} */
export function submitted(event) {
  event.preventDefault();
  const data = new FormData(/** @type {HTMLFormElement} */ (event.target));
  return Object.fromEntries([...data].map(([name, value]) => [name, String(value)]));
}

/**
 * It stays open on a refusal, unless what it is about has changed. What was typed is kept until it has been sent.
 * @param {{ title: string, about?: Child, fields?: Field[], verb: string, send(values: Record<string, string>): unknown }} question
 */
export function ask({ title, about, fields = [], verb, send }) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("ask"));
  const [page, notes] = [location.hash, fields.filter((one) => one.kind === "area")];
  const draft = (/** @type {string} */ name) => `${page} ${title} ${name}`;
  const oninput = () => notes.forEach(({ name }) => drafts.set(draft(name), /** @type {HTMLTextAreaElement} */ (byId(`ask-${name}`)).value));
  /** @param {boolean} isSent @param {unknown} [error] */
  const show = (isSent, error) => {
    /** @param {SubmitEvent} event */
    const onsubmit = async (event) => {
      const values = submitted(event);
      if (isSent) return;
      show(true);
      try {
        await send(values);
        notes.forEach(({ name }) => drafts.delete(draft(name)));
        dialog.close();
      } catch (error) {
        if (error instanceof Refusal && [401, 412].includes(error.status)) dialog.close();
        if (dialog.open) show(false, error);
        else notice(refusal(error), true);
      }
      reload();
    };
    draw(dialog, h("form.stack", { onsubmit, oninput },
      h("h2", { id: "ask-title" }, title),
      about && h("div.stack", null, typeof about === "string" ? h("p.quiet", null, prose(about)) : about),
      h("div.stack", null, fields.map((one) => field({ ...one, value: drafts.get(draft(one.name)) ?? one.value }))),
      h("div", { role: "alert" }, !!error && h("div.callout.bad", null, refusal(error))),
      h("div.actions", null,
        h("button.main", { "aria-disabled": isSent && "true" }, verb),
        h("button", { type: "button", onclick: () => dialog.close() }, "Go back"))));
  };
  draw(dialog, null);
  show(false);
  dialog.showModal();
}

/** @param {import("./api.js").Paged<unknown>} list @param {string} label */
export const more = (list, label) => list.next && h("div.actions.more", null, button(label, () => list.more(), { key: list.path }));
