// Buttons for the actions that a view offers. Which there are, what each says first and what it sends all come with it.

import { Refusal, get, post } from "./api.js";
import { Overtaken, ask, button } from "./ask.js";
import { h } from "./dom.js";
import { drafts } from "./drafts.js";
import { prose } from "./parts.js";

/**
 * @typedef {object} Subject What the actions are about.
 * @property {string} path Its route.
 * @property {string} [version] As it was shown.
 * @property {string} [repo]
 * @property {boolean} [isHeld]
 * @property {object | null} [diff] What a yes to its diff also sends. Null until that has been shown.
 * @property {string} [name] Tells the buttons of one row from those of the next.
 * @property {Child} [about] Shown in each dialog, too.
 * @property {(now: any) => boolean} [showsRefusal] Whether the page itself will say why a call was refused.
 * @property {(answer: any, action: Api["Action"]) => unknown} [done]
 */

/** @param {Api["Field"][]} fields @param {Record<string, string>} typed */
export function valuesOf(fields, typed) {
  const value = (/** @type {Api["Field"]} */ { name, kind, label }) => {
    const text = typed[name];
    if (kind === "number" && Number.isNaN(Number(text.replace("$", "")))) throw `${label}: that is not a number.`;
    return kind === "number" ? Number(text.replace("$", "")) : kind === "check" ? true : kind === "lines" ? text.split("\n").map((line) => line.trim()).filter(Boolean) : text;
  };
  return Object.fromEntries(fields.filter(({ name }) => typed[name]?.trim()).map((one) => [one.name, value(one)]));
}

/** @param {Api["Action"]} action @param {Subject} subject @param {object} values */
export async function send(action, { path, version, repo, diff, done }, values = {}) {
  const page = location.hash;
  const answer = await post(`${path}/${action.verb}`, { ...action.body, ...(action.needsDiff && diff), ...values }, action.takesAnyVersion ? "*" : version);
  const pages = { run: `#/runs/${answer.run}`, door: `#/runs/${answer.run}/door`, task: `#/repos/${repo}/tasks/${answer.task}` };
  // One who has gone to another page meanwhile stays there.
  if (location.hash !== page) return answer;
  if (action.leadsTo) location.hash = pages[action.leadsTo];
  await done?.(answer, action);
  return answer;
}

/** @param {Api["Action"]} action @param {Subject} subject */
function confirm(action, subject) {
  const { path, version, name, showsRefusal } = subject;
  const draftOf = (/** @type {string} */ route) => `${route} ${action.verb} ${name ?? ""}`;
  /** @param {unknown} error */
  const refused = async (error) => {
    const status = error instanceof Refusal ? error.status : 400;
    const now = status === 409 && version && version !== "*" ? await get(path).catch(() => null) : null;
    if (now && showsRefusal?.(now)) throw new Overtaken();
    throw [401, 412].includes(status) || (now && now.version !== version) ? new Overtaken("", { cause: error }) : error;
  };
  ask({
    title: name ? `${action.label}: ${name}` : action.label,
    draft: draftOf(path),
    about: [subject.about, action.about && h("p.lines", { class: action.consequence && action.consequence !== "lands" && "callout" }, h("span", null, prose(action.about)))],
    fields: action.fields,
    verb: action.label,
    send: (typed) => send(action, subject, valuesOf(action.fields, typed)).then((answer) => {
      // The work has to be looked at again, at another door. What was typed goes there with it.
      const door = action.leadsTo === "door" && `/runs/${answer.run}`;
      if (door && door !== path) Object.entries(typed).forEach(([field, text]) => drafts.set(`${draftOf(door)} ${field}`, text));
    }, refused),
  });
}

/** @param {Api["Action"]} action @param {Subject} subject */
export function offer(action, subject) {
  const name = subject.name && `${action.label} ${subject.name}`;
  const isHeld = subject.isHeld || (action.needsDiff && subject.diff === null);
  const work = () => (action.about || action.fields.length ? confirm(action, subject) : send(action, subject));
  return button(action.label, work, { main: action.rank === "main", key: name, name, isHeld, command: action.command });
}

/** Those that are not the way forward are folded away. @param {Api["Action"][]} actions @param {Subject} subject @param {Child} [others] */
export function offers(actions, subject, others) {
  const [usual, aside] = [false, true].map((isAside) => actions.filter(({ rank }) => (rank === "aside") === isAside).map((one) => offer(one, subject)));
  return [
    h("div.actions", null, usual, others),
    aside.length > 0 && h("details.aside", null, h("summary", null, "More that you can do"), h("div.actions", null, aside)),
  ];
}
