// A run as it goes: its plan, its spending, its attempts and its transcript.

import { offer } from "./actions.js";
import { here } from "./advice.js";
import { Paged, get, post } from "./api.js";
import { act, ask, button, changeWatch, more } from "./ask.js";
import { h } from "./dom.js";
import { badge, bullets, callout, card, count, duration, endedAs, gauge, heading, link, meta, output, prose, sentence, spending, stage, verdict, when } from "./parts.js";

/** How many of a turn's entries are fetched at a time. */
const WINDOW = 300;

/** What the run's page and its door both start with. @param {Api["Run"]} run @param {boolean} isDoor @param {Child} [actions] */
export function runHeading(run, isDoor, actions) {
  const at = `#/repos/${run.place.id}`;
  const tab = (/** @type {string} */ name, /** @type {boolean} */ door) => h("a", { href: `#/runs/${run.run}${door ? "/door" : ""}`, "aria-current": door === isDoor && "page" }, name);
  return [
    heading([badge(run.badge), run.job], [
      run.place.name, ["run ", h("code", null, run.run)], when(run.started), endedAs(run),
      run.machine && `on ${run.machines.join(", then on ")}`,
      run.task ? link(`${at}/tasks/${run.task}`, "its task") : link(`${at}/jobs/${run.job}`, "its job"),
      run.rerunOf && link(`#/runs/${run.rerunOf}/door`, "the run before"),
    ], actions),
    h("nav.tabs", { "aria-label": "This run" }, tab("Run", false), tab("Door", true)),
  ];
}

/** @param {Api["Run"]} run */
export function gauges(run) {
  const elapsed = run.elapsedMs + (run.clockAt ? Math.max(0, Date.now() - Date.parse(run.clockAt)) : 0);
  return [
    spending("Spend", run.cost, run.budgetUsd),
    gauge("Time", duration(elapsed), elapsed / run.maxWallMs, duration(run.maxWallMs)),
    gauge("Attempts", String(run.attempts), run.attempts / run.maxAttempts, String(run.maxAttempts)),
  ];
}

/** @param {Api["Run"]} run */
export const goalCard = ({ goal, intent, feedback }) => card("Goal",
  h("p.lines", null, goal.trim()),
  intent && h("p.quiet.small", null, sentence(intent)),
  feedback.length > 0 && [h("p.label", null, "Feedback"), bullets(feedback)]);

/** The whole of what would be sent, because that is what the person allows. @param {Api["Run"]} run @param {boolean} isHeld */
export function consent({ run, version, asking }, isHeld) {
  if (!asking) return null;
  const answer = (/** @type {boolean} */ allow, message = "") => post(`/runs/${run}/consent`, { call: asking.number, allow, message }, version);
  const deny = () => ask({ title: "Deny the call", draft: `deny ${run}`, fields: [{ name: "message", label: "Why? The worker is told.", kind: "area" }], verb: "Deny", send: ({ message }) => answer(false, message) });
  return h("section.card.urgent", null,
    h("h2", null, `Call ${asking.number} has outside effects, and waits for you`),
    output(`${asking.server}.${asking.tool} ${JSON.stringify(asking.arguments, null, 2)}`),
    h("div.actions", null, button("Allow once", () => answer(true), { main: true, key: `allow ${asking.number}`, isHeld }), button("Deny", deny)));
}

/** @param {Api["Step"]} step @param {number} index @param {boolean} isRunning */
const step = ({ id, action, exits, state, tries, why }, index, isRunning) =>
  h("li", { key: index }, verdict(state === "going" ? (isRunning ? "running" : "interrupted") : state), h("div", null,
    h("p.lines", null, h("strong", null, id), " ", action),
    meta(exits.length ? ["until ", prose(exits.join(" and "))] : "only looks", tries > 0 && (tries === 1 ? "1 try" : `${tries} tries`)),
    why.length > 0 && bullets(why)));

/** @param {Api["Judged"]} judged @param {boolean} isLast */
function attempt({ title, repeat, judgement: { stages } }, isLast) {
  const red = stages.find((one) => one.status === "red");
  const failed = red?.tests?.failed;
  const word = repeat ? "red" : stages.every((one) => one.status === "green") ? "green" : red ? "red" : "not-run";
  return h("details.fold", { key: `${title} ${isLast}`, open: isLast },
    h("summary", null, verdict(word), h("strong", null, title), h("span.quiet", null, repeat ? "nothing new to judge" : red && `${red.name}${failed ? `: ${count(failed, "failing test")}` : ""}`)),
    h("ul.stages", null, stages.map((one) => stage(one, { isOpen: !one.failing?.length }))));
}

/** @param {Api["Entry"]} entry */
function said(entry) {
  const call = /** @type {Api["Call"] | undefined} */ (entry.call);
  const text = call ? `${call.server}.${call.tool} ${JSON.stringify(call.arguments)}: ${call.status}` : (entry.text ?? entry.reason ?? entry.rule);
  return typeof text === "string" ? [h("span.quiet", null, `${new Date(entry.at).toTimeString().slice(0, 8)}  `), `${text}\n`] : null;
}

/** Nothing of a turn is fetched until it is unfolded, and then only its end. @param {string} id */
function transcript(id) {
  /** @type {Map<number, { from: number, to: number, entries: Api["Entry"][] }>} */
  const open = new Map();
  /** @type {(from: number, to: number) => Promise<Api["Entry"][]>} */
  const between = async (from, to) => (to > from ? (await get(`/runs/${id}/entries?cursor=${from}&limit=${to - from}`)).items : []);
  const follow = async (/** @type {Api["Turn"]} */ { after, until }) => {
    const known = open.get(after);
    if (!known || known.to === until) return;
    const from = Math.max(known.to, until - WINDOW);
    const [entries, isGap] = [await between(from, until), from > known.to];
    open.set(after, { from: isGap ? from : known.from, to: until, entries: isGap ? entries : known.entries.concat(entries) });
  };
  const earlier = async (/** @type {number} */ after) => {
    const known = open.get(after);
    if (!known) return;
    const from = Math.max(after, known.from - 5 * WINDOW);
    const entries = await between(from, known.from);
    const now = open.get(after);
    if (now?.from === known.from) open.set(after, { ...now, from, entries: entries.concat(now.entries) });
  };
  const fold = (/** @type {Api["Turn"]} */ turn) => {
    const known = open.get(turn.after);
    const ontoggle = () => known || act(`turn ${turn.after}`, () => open.set(turn.after, { from: turn.after, to: turn.after, entries: [] }));
    const lines = known?.entries.map(said).filter(Boolean) ?? [];
    return h("details.fold", { key: turn.after, ontoggle },
      h("summary", null, h("strong", null, sentence(turn.title)), h("span.quiet", null, count(turn.until - turn.after, "event"))),
      known && known.from > turn.after && h("div.actions", null, button("Show earlier", () => earlier(turn.after), { key: `earlier ${turn.after}` })),
      known?.to === turn.until && !lines.length ? h("p.quiet", null, "The worker has printed nothing.") : known && h("div.tail", { tabindex: 0 }, h("pre", null, lines)));
  };
  return { follow, fold };
}

/** The whole output of each program, once it is asked for. @param {string} id */
function logs(id) {
  /** @type {Paged<Api["Log"]>} */
  const list = new Paged(`/runs/${id}/logs`, 50);
  /** @type {Map<string, Api["LogEnd"]>} */
  const read = new Map();
  const fold = (/** @type {Api["Log"]} */ { name, bytes }) => {
    const end = read.get(name);
    const ontoggle = () => act(name, async () => read.set(name, await get(`/runs/${id}/logs/${encodeURIComponent(name)}`)));
    return h("details", { key: name, ontoggle },
      h("summary", null, name, " ", h("span.quiet", null, count(bytes, "byte"))),
      end && output(`${end.bytesBefore ? `[${count(end.bytesBefore, "earlier byte")} left out]\n` : ""}${end.text}`));
  };
  return () => h("details.fold", { ontoggle: () => act("logs", () => list.load()) },
    h("summary", null, h("strong", null, "Logs")),
    h("div.stack.close", null, list.items.map(fold), list.isLoaded && !list.items.length && h("p.quiet", null, "There are none.")),
    more(list, "Show more"));
}

/** @param {string} id @returns {View} */
export function run(id) {
  /** @type {Api["Run"]} */
  let run;
  const [turns, logsFold, hasJustChanged] = [transcript(id), logs(id), changeWatch()];
  return {
    async load() {
      /** @type {Api["Run"]} */
      const now = await get(`/runs/${id}`);
      await Promise.all(now.turns.map(turns.follow));
      run = now;
    },
    title: () => `${run.badge.word}: ${run.job}`,
    view() {
      const isRunning = run.status === "running";
      const now = run.resumesAt ? ["Waiting for its provider. It goes on ", when(run.resumesAt), "."] : isRunning ? `${sentence(run.doing ?? "starting")}…` : prose(run.reason ?? "Its process ended before it did.");
      const halt = run.actions.find(({ verb }) => verb === "halt");
      here.repo = run.place.id;
      return [
        runHeading(run, false, [
          halt && offer(halt, { path: `/runs/${id}` }),
          !isRunning && run.actions.length > 0 && h("a.button.main", { href: `#/runs/${id}/door` }, "Decide"),
        ]),
        consent(run, hasJustChanged(run.version)),
        callout(run.door.refusals, true),
        h("div.card", null, h("p.lead.lines", { role: "status" }, now), run.decision && h("p.quiet.lines", null, prose(run.door.lead)), h("div.gauges", null, gauges(run))),
        h("div.split", null,
          h("div.stack", null,
            run.steps.length > 0 && card("Plan", h("ol.list", null, run.steps.map((one, index) => step(one, index, isRunning)))),
            card("What the gate said", run.judged.length ? h("div", null, run.judged.map((one, index) => attempt(one, index === run.judged.length - 1))) : h("p.quiet", null, "Nothing yet.")),
            card("Transcript", h("p.quiet.small", null, "The worker's own words, which are not evidence."), h("div", null, run.turns.map(turns.fold), logsFold()))),
          h("div.stack", null,
            goalCard(run),
            run.cautions.length > 0 && card("Good to know", bullets(run.cautions)))),
      ];
    },
  };
}
