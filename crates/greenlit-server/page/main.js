// The frame around every page: which one is shown, and keeping it current.

import { here } from "./advice.js";
import { KEY, get, takeKey } from "./api.js";
import { field, refusal, submitted } from "./ask.js";
import { chat } from "./chat.js";
import { byId, draw, h, visible } from "./dom.js";
import { door } from "./door.js";
import { inbox } from "./inbox.js";
import { job } from "./job.js";
import { jobs, projects, runs } from "./lists.js";
import { plan } from "./plan.js";
import { project, proposalsOf } from "./project.js";
import { repository } from "./repository.js";
import { run } from "./run.js";
import { setup } from "./setup.js";
import { newJob } from "./start.js";
import { task } from "./task.js";

/** @type {[RegExp, string, (...parts: string[]) => View][]} Each with its place in the bar. */
const PAGES = [
  [/^\/?$/, "Inbox", inbox],
  [/^\/setup$/, "Setup", setup],
  [/^\/new$/, "", newJob],
  [/^\/new\/(\w+)$/, "", chat],
  [/^\/runs$/, "Runs", runs],
  [/^\/runs\/(\w+)$/, "Runs", run],
  [/^\/runs\/(\w+)\/door$/, "Runs", door],
  [/^\/jobs$/, "Jobs", jobs],
  [/^\/repos\/(\w+)\/jobs\/([\w-]+)$/, "Jobs", job],
  [/^\/projects$/, "Projects", projects],
  [/^\/repos\/(\w+)\/projects\/([\w-]+)$/, "Projects", project],
  [/^\/repos\/(\w+)$/, "Setup", repository],
  [/^\/repos\/(\w+)\/plan(?:\/(.+))?$/, "Projects", plan],
  [/^\/repos\/(\w+)\/proposals$/, "Projects", proposalsOf],
  [/^\/repos\/(\w+)\/tasks\/(\w+)$/, "Projects", task],
];
const BAR = { Inbox: "#/", Runs: "#/runs", Jobs: "#/jobs", Projects: "#/projects", Setup: "#/setup" };
/** The least time between two loads, as a multiple of what the last one took. */
const REST = 2;

/** @type {{ view: View, section: string, isLoaded: boolean, isLoading: boolean, isStale: boolean, error?: unknown }} */
let shown;
let waiting = "";
let counting = 0;
let isOut = false;
/** @type {EventSource | undefined} */
let stream;

/** @param {string} [theme] */
function setTheme(theme) {
  if (theme) localStorage.setItem("greenlit-theme", theme);
  document.documentElement.dataset.theme = localStorage.getItem("greenlit-theme") ?? "";
}

function bar() {
  const isDark = (document.documentElement.dataset.theme || (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "")) === "dark";
  const flip = () => (setTheme(isDark ? "light" : "dark"), paint());
  const tab = (/** @type {[string, string]} */ [name, href]) =>
    h("a", { href, "aria-current": name === shown.section && "page" }, name, name === "Inbox" && waiting && h("span.count", null, waiting));
  const half = h("svg", { viewBox: "0 0 16 16", "aria-hidden": "true" }, h("circle", { cx: 8, cy: 8, r: 6 }), h("path", { d: "M8 2a6 6 0 0 1 0 12z" }));
  return h("div", null,
    h("button.skip", { onclick: () => byId("page").focus() }, "Skip to the page"),
    h("a.brand", { href: "#/" }, h("img", { src: "/static/icon.svg", alt: "", width: 20, height: 20 }), "greenlit"),
    h("nav", { "aria-label": "Pages" }, Object.entries(BAR).map(tab)),
    h("button.theme", { onclick: flip, "aria-label": isDark ? "Use light colours" : "Use dark colours" }, half),
    h("a.button", { href: "#/new" }, "New job"));
}

function signIn() {
  const why = location.hash === "#refused" ? "That link is old or wrong, so it did not sign you in."
    : localStorage.getItem(KEY) && "You were signed out, because the panel has been started again. What you have typed is kept.";
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => location.assign(`/?token=${encodeURIComponent(submitted(event).token.trim().split("token=").pop() ?? "")}`);
  return h("form.card.narrow", { onsubmit },
    h("h1", null, "Sign in"),
    why && h("div.callout.bad", { role: "alert" }, why),
    h("p", null, "Open the link that the panel printed when it started. Each start has a new one, which ", h("kbd", null, "greenlit panel"), " prints again."),
    field({ name: "token", label: "Or paste it here", kind: "password", required: true }, "sign-in"),
    h("div.actions", null, h("button.main", null, "Sign in")));
}

function paint() {
  const { view, isLoaded, error } = shown;
  const hadFocus = byId("page").contains(document.activeElement);
  draw(byId("bar"), bar());
  draw(byId("page"), isOut ? signIn() : [
    !!error && !isLoaded && h("h1", null, "This cannot be shown"),
    !!error && h("div.callout.bad", { role: "alert" }, refusal(error)),
    location.hash === "#refused" && isLoaded && h("div.callout", null, "That link is old or wrong. You are still signed in from before."),
    h("div.page", { key: "page" }, isLoaded && view.view()),
  ]);
  if (hadFocus && document.activeElement === document.body) byId("page").focus({ preventScroll: true });
  document.title = visible(`${waiting && `(${waiting}) `}${isOut ? "Sign in · " : isLoaded ? `${view.title()} · ` : ""}greenlit`);
}

function countInbox() {
  counting ||= setTimeout(async () => {
    /** @type {Api["WaitingPage"] | null} */
    const page = await get("/inbox?limit=99").catch(() => null);
    [waiting, counting] = [page?.items.length ? `${page.items.length}${page.next ? "+" : ""}` : "", 0];
    paint();
  }, 1000);
}

async function load(page = shown) {
  page.isStale = true;
  if (page.isLoading) return;
  page.isLoading = true;
  while (page.isStale && page === shown) {
    const start = performance.now();
    page.isStale = false;
    await page.view.load().then(() => Object.assign(page, { isLoaded: true, error: undefined }), (error) => (page.error = error));
    paint();
    countInbox();
    if (!page.error) listen();
    await new Promise((resume) => setTimeout(resume, Math.min(2000, REST * (performance.now() - start))));
  }
  page.isLoading = false;
}

/** A browser has six connections for a host, so a tab that is out of sight gives its own up. */
function listen() {
  if (document.hidden) stream?.close();
  else if (!stream || stream.readyState === EventSource.CLOSED) {
    stream = new EventSource("/api/events");
    for (const name of ["changed", "error"]) stream.addEventListener(name, () => load());
  }
}

function go() {
  takeKey();
  /** @type {HTMLDialogElement} */ (byId("ask")).close();
  const path = location.hash.slice(1);
  here.repo = /^\/repos\/(\w+)/.exec(path)?.[1];
  const [pattern, section, open] = PAGES.find(([pattern]) => pattern.test(path)) ?? PAGES[0];
  shown = { view: open(...(pattern.exec(path)?.slice(1) ?? [])), section, isLoaded: false, isLoading: false, isStale: false };
  paint();
  load();
}

setTheme();
go();
addEventListener("hashchange", () => (go(), scrollTo(0, 0), byId("page").focus({ preventScroll: true })));
addEventListener("redraw", paint);
addEventListener("signed-out", () => (isOut = true));
// Another tab has signed in.
addEventListener("storage", ({ key }) => key === KEY && ((isOut = false), load()));
addEventListener("reload", () => (paint(), load()));
document.addEventListener("visibilitychange", () => (listen(), document.hidden || load()));
setInterval(() => document.hidden || paint(), 1000);
// For what leaves no trace in the state folder, such as an edit of a job's file.
setInterval(() => (document.hidden ? countInbox() : load()), 15_000);
