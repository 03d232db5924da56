// What has been typed and not sent. The browser keeps it, so it outlasts a reload, a restart and its tab.

const PREFIX = "greenlit-draft ";
const KEPT_MS = 30 * 24 * 3.6e6;

/** @param {string} stored @returns {{ at: number, text: string } | null} */
const read = (stored) => JSON.parse(localStorage.getItem(stored) ?? "null");

for (const stored of Object.keys(localStorage)) {
  if (stored.startsWith(PREFIX) && Date.now() - (read(stored)?.at ?? 0) > KEPT_MS) localStorage.removeItem(stored);
}

export const drafts = {
  get: (/** @type {string} */ key) => read(PREFIX + key)?.text,
  set: (/** @type {string} */ key, /** @type {string} */ text) => localStorage.setItem(PREFIX + key, JSON.stringify({ at: Date.now(), text })),
  forget: (/** @type {string} */ key) => localStorage.removeItem(PREFIX + key),
};
