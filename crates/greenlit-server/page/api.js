// Calls of the API. Each has the cookie and the key that the sign-in gave.

export const KEY = "greenlit-key";
/** The page that a sign-in leads back to. */
const BACK = "greenlit-back";

export class Refusal extends Error {
  /** @param {number} status 0 where there was no answer. @param {{ message?: string, remediate?: string, stages?: Api["StageRecord"][], problems?: { line?: number, message: string }[] }} body */
  constructor(status, body) {
    super(body.message ?? `The panel answered ${status}.`);
    this.status = status;
    this.remedy = body.remediate ?? "";
    this.stages = body.stages ?? [];
    this.problems = body.problems ?? [];
  }
}

export function takeKey() {
  if (!location.hash.startsWith("#key=")) return;
  localStorage.setItem(KEY, location.hash.slice(5));
  history.replaceState(null, "", `/${localStorage.getItem(BACK) ?? "#/"}`);
  localStorage.removeItem(BACK);
}

/** @param {string} path @param {RequestInit} [request] @returns {Promise<any>} */
export async function get(path, request) {
  const response = await fetch(`/api${path}`, { ...request, headers: { ...request?.headers, "x-greenlit-key": localStorage.getItem(KEY) ?? "" } }).catch(() => {
    throw new Refusal(0, { message: "The panel does not answer.", remediate: "It may have been stopped. What you have typed is kept." });
  });
  if (response.status === 401) {
    if (location.hash.startsWith("#/")) localStorage.setItem(BACK, location.hash);
    dispatchEvent(new Event("signed-out"));
  }
  const body = await response.json().catch(() => null);
  if (!response.ok || body === null) throw new Refusal(response.status, body ?? {});
  return body;
}

/** @param {string} path @param {object} [body] @param {string} [version] Of what the person was shown. */
export function post(path, body = {}, version) {
  /** @type {Record<string, string>} */
  const headers = { "content-type": "application/json" };
  if (version) headers["if-match"] = version === "*" ? "*" : `"${version}"`;
  return get(path, { method: "POST", headers, body: JSON.stringify(body) });
}

/** A list of which the person can ask for more. @template T */
export class Paged {
  /** @param {string} path @param {number} step */
  constructor(path, step) {
    this.path = `${path}${path.includes("?") ? "&" : "?"}`;
    this.step = step;
    /** @type {T[]} */
    this.items = [];
    /** @type {string | null} */
    this.next = null;
    this.isLoaded = false;
  }

  /** @param {string | null} cursor @returns {Promise<{ items: T[], next: string | null }>} */
  page(cursor) {
    return get(`${this.path}limit=${this.step}${cursor ? `&cursor=${cursor}` : ""}`);
  }

  /** From the start, and as far as it went before. */
  async load() {
    let { items, next } = await this.page(null);
    while (next && items.length < this.items.length) {
      const page = await this.page(next);
      [items, next] = [items.concat(page.items), page.next];
    }
    Object.assign(this, { items, next, isLoaded: true });
  }

  async more() {
    const from = this.next;
    const page = await this.page(from);
    if (from === this.next) [this.items, this.next] = [this.items.concat(page.items), page.next];
  }
}
