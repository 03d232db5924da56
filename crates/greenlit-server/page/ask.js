// What a button does: a call, with its progress and its refusal shown; and the dialog that asks for words first.

import { Refusal } from "./api.js";
import { byId, draw, h, redraw, reload } from "./dom.js";
import { prose, sentence } from "./parts.js";

/** The keys of the buttons whose calls are under way. @type {Set<string>} */
const busy = new Set();
let fading = 0;

/** @param {unknown} error */
export function refusal(error) {
  const [message, remedy] = error instanceof Refusal ? [error.message, error.remedy] : [String(error), ""];
  return [h("p.lines", null, prose(sentence(message))), remedy && h("p.quiet", null, prose(sentence(remedy)))];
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

/** @param {string} label @param {() => unknown} work @param {{ main?: boolean, key?: string, name?: string }} [how] */
export function button(label, work, { main, key = label, name } = {}) {
  const props = { key, type: "button", class: main && "main", "aria-label": name, "aria-disabled": busy.has(key) && "true" };
  return h("button", { ...props, onclick: () => act(key, work) }, label);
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
 * It stays open on a refusal, so that nothing typed is lost.
 * @param {{ title: string, about?: Child, fields?: Field[], verb: string, send(values: Record<string, string>): unknown }} question
 */
export function ask({ title, about, fields = [], verb, send }) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("ask"));
  /** @param {boolean} isSent @param {unknown} [error] */
  const show = (isSent, error) => {
    /** @param {SubmitEvent} event */
    const onsubmit = async (event) => {
      const values = submitted(event);
      if (isSent) return;
      show(true);
      try {
        await send(values);
        dialog.close();
      } catch (error) {
        if (dialog.open) show(false, error);
        else notice(refusal(error), true);
      }
      reload();
    };
    draw(dialog, h("form.stack", { onsubmit },
      h("h2", { id: "ask-title" }, title),
      about && h("div.stack", null, typeof about === "string" ? h("p.quiet", null, prose(about)) : about),
      h("div.stack", null, fields.map((one) => field(one))),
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
