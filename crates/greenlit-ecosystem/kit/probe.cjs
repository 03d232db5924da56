// Called by code that greenlit has rewritten for one run. It replays a changed function's calls, and calls near them, on
// its old text and on its new one. It also tries a test's assertions with wrong expected values. For a refactor, it only
// records the answers, which greenlit compares between trees.
"use strict";
const { Buffer } = require("node:buffer");
const { appendFileSync, existsSync, readFileSync } = require("node:fs");
const path = require("node:path");
const { inspect, types } = require("node:util");
const vm = require("node:vm");

const SEED = Number(readFileSync(path.join(__dirname, "../probing"), "utf8"));
const RECORDS = existsSync(path.join(__dirname, "../recording"));
const LONGEST = RECORDS ? 2000 : 300;
const MOST_CALLS = 2000;
const MOST_DIFFERING = 12;
const MOST_SLOTS = 8;
const MOST_HANGS = 3;
const MOST_COPIED = 5000;
const REPEATS = 12;
const MS_A_CALL = 500;
const MS_IN_ALL = RECORDS ? 30000 : 5000;
const LATE = "no answer in time";
// A test may replace these.
const now = performance.now.bind(performance);
const { setTimeout, clearTimeout } = globalThis;

/** @typedef {{ seen: Set<string>, differing: number, hangs: number }} Site */
/** @typedef {[Function, any[]]} Replay a function, and its `this` and arguments */
/** @type {Map<number, Site>} */
const sites = new Map();
// Only calls that the tests make are compared, and not those that a replay makes.
let isReplaying = false;
let spent = 0;

/** @param {object} line */
function report(line) {
  const text = JSON.stringify(line, (_, value) => (typeof value === "string" ? Buffer.from(value.slice(0, LONGEST)).toString() : value));
  appendFileSync(path.join(__dirname, "../reports/probes.jsonl"), `${text}\n`);
}

/** @param {any} value @returns {string} equal for equal values */
function show(value) {
  // The engine words these itself, after the code that happened to fail.
  if (RECORDS && types.isNativeError(value) && value.name === "TypeError") return value.name;
  if (types.isNativeError(value)) return `${value.name}: ${value.message}`;
  if (!types.isGeneratorObject(value)) return inspect(value, { depth: 6, breakLength: Infinity, maxArrayLength: 200, customInspect: false });
  const items = [];
  for (const item of value) if (items.push(item) === 200) break;
  return show(items);
}

/** @param {any} value */
const plain = (value) => (typeof value === "string" ? value : show(value));

/** @param {any} value @param {Map<any, any>} made @returns {any} */
function copy(value, made) {
  if (typeof value !== "object" || value === null || types.isRegExp(value) || types.isPromise(value)) return value;
  if (made.has(value)) return made.get(value);
  if (made.size > MOST_COPIED) throw new RangeError("too large to copy");
  if (types.isDate(value) || value instanceof URL) return Reflect.construct(value.constructor, [value]);
  if (types.isTypedArray(value)) return Uint8Array.prototype.slice.call(value);
  const isCollection = types.isMap(value) || types.isSet(value);
  const other = Object.setPrototypeOf(types.isMap(value) ? new Map() : isCollection ? new Set() : Array.isArray(value) ? [] : {}, Object.getPrototypeOf(value));
  made.set(value, other);
  if (types.isMap(value)) value.forEach((item, key) => Map.prototype.set.call(other, key, copy(item, made)));
  if (types.isSet(value)) value.forEach((item) => Set.prototype.add.call(other, item));
  for (const key of Reflect.ownKeys(value)) {
    const property = Object.getOwnPropertyDescriptor(value, key) ?? {};
    Object.defineProperty(other, key, "value" in property ? { ...property, writable: true, value: copy(property.value, made) } : property);
  }
  return other;
}

/** @param {string} letter @param {number} by */
function shifted(letter, by) {
  const alphabet = ["0123456789", "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"].find((all) => all.includes(letter));
  if (alphabet) return alphabet[(alphabet.indexOf(letter) + by) % alphabet.length];
  return letter < "\x80" ? "x" : String.fromCodePoint((letter.codePointAt(0) ?? 0) ^ 1);
}

/** @param {any} value @returns {any[]} values of the same type, each one small edit away */
function near(value) {
  if (typeof value === "number") {
    const fine = Number.isInteger(value) ? [] : [value * 1.001, value * 0.999, value * 1.0000001, value / 3];
    const steps = [1, -1, 2, -2, 3 + (SEED % 5), 10, -10, 60, 100, 1000].map((step) => value + step);
    return [...steps, ...fine, value * 2, value * 10, value * 1000, Math.trunc(value / 2), Math.trunc(value / 10), -value];
  }
  if (types.isDate(value)) {
    const seconds = [1, -1, 61, 3600, -3600, ...[1, -1, 2, 7, 31, 365, 1461].map((days) => days * 86400)];
    return seconds.map((step) => Reflect.construct(value.constructor, [value.getTime() + step * 1000]));
  }
  const isText = typeof value === "string";
  const items = isText ? [...value] : Array.isArray(value) ? value : [];
  const found = [];
  for (let turn = 0; turn < 8 && items.length > 0; turn += 1) {
    const at = (SEED + turn * Math.max(1, items.length >> 3)) % items.length;
    const others = isText ? [shifted(items[at], 1 + ((SEED + turn) % 8))] : near(items[at]);
    const other = others.length > 0 ? [others[turn % others.length]] : [];
    /** @type {(middle: any[]) => any[]} */
    const around = (middle) => items.slice(0, at).concat(middle, items.slice(at + 1));
    found.push(around(other), around([]), around([items[at], items[at]]));
    if (turn < 2) found.push(items.concat(other), items.slice(0, 0).concat(other, items));
  }
  return isText ? found.map((letters) => letters.join("")) : found;
}

/**
 * Each part of an object that can be varied, with each variation of that part and the whole object for it.
 * @param {any} whole
 * @param {number} depth
 * @returns {Generator<[any, [any, any][]]>}
 */
function* slots(whole, depth) {
  for (const [key, { value }] of Object.entries(Object.getOwnPropertyDescriptors(whole)).slice(0, 200)) {
    if (key === "length") continue;
    /** @type {(item: any) => any} */
    const withItem = (item) => Object.defineProperty(copy(whole, new Map()), key, { value: item });
    const others = new Map(near(value).map((other) => [show(other), other]));
    others.delete(show(value));
    if (others.size > 0) yield [value, [...others.values()].map((other) => [other, withItem(other)])];
    else if (depth > 0 && typeof value === "object" && value !== null) {
      for (const [part, items] of slots(value, depth - 1)) yield [part, items.map(([varied, item]) => [varied, withItem(item)])];
    }
  }
}

/** @param {any[]} call */
const showCall = (call) => call.filter((value, at) => at > 0 || value !== undefined).map((value) => (types.isGeneratorObject(value) ? "a generator" : show(value))).join(", ");

/**
 * @param {number} id
 * @param {Site} site
 * @param {any[]} call
 * @param {Function} code
 * @param {boolean} explores
 * @returns {Generator<Replay, void, string>}
 */
function* recording(id, site, call, code, explores) {
  const shown = showCall(call);
  if (site.seen.has(shown) || shown.length > LONGEST) return;
  site.seen.add(shown);
  const told = yield [code, call];
  const [answer, after] = told.split("\0");
  if (told !== LATE && told === (yield [code, call])) report({ answered: { id, call: shown, answer, after } });
  if (!explores) return;
  for (const [, calls] of slots(call, 2)) {
    if (site.seen.size >= MOST_CALLS / 2) break;
    for (const [, other] of calls) yield* recording(id, site, other, code, false);
  }
}

/**
 * Asks for replays, and is told each one's answer and what its arguments are afterwards.
 * @param {number} id
 * @param {Site} site
 * @param {any[]} call
 * @param {Function} old
 * @param {Function} fresh
 * @returns {Generator<Replay, void, string>}
 */
function* comparison(id, site, call, old, fresh) {
  const shown = showCall(call);
  if (site.seen.has(shown)) return;
  site.seen.add(shown);
  const then = yield [old, call];
  const answer = yield [fresh, call];
  if (then !== answer || site.seen.size === 1) {
    const answers = new Set([answer]);
    for (let turn = 0; turn < REPEATS; turn += 1) answers.add(yield [fresh, call]);
    for (let turn = 0; turn < (answers.size === 1 ? 2 : REPEATS); turn += 1) if ((yield [old, call]) !== then) return;
    // A new answer each time is a clock's or an id's. A few that come round again are a script's.
    if (answers.size > 1 && (answers.has(then) || answers.size <= REPEATS / 2)) return report({ wavers: { id, call: shown } });
  }
  if (then === answer) return;
  site.differing += 1;
  const found = [];
  for (const [part, calls] of slots(call, 2)) {
    const changed = [];
    for (const [varied, other] of calls) if ((yield [old, other]) !== (yield [fresh, other])) changed.push(plain(varied));
    if (found.push({ value: plain(part), tried: calls.length, changed }) === MOST_SLOTS) break;
  }
  report({ differs: { id, call: shown, answer: answer.split("\0")[0], slots: found } });
}

const context = vm.createContext({ work: () => {} });
const script = new vm.Script("work()");

/** @param {Replay} replay @returns {any} the answer as a text, or a promise of that */
function answerOf([code, call]) {
  const [self, ...values] = copy(call, new Map());
  /** @type {(result: any) => string} */
  const told = (result) => `${show(result)}\0${show([self, ...values])}`;
  context.work = () => {
    try {
      const result = code.apply(self, values);
      return types.isPromise(result) ? result.then(told, show) : told(result);
    } catch (error) {
      return show(error);
    }
  };
  try {
    return script.runInContext(context, { timeout: MS_A_CALL });
  } catch {
    return LATE;
  }
}

/** @param {number} id */
function enter(id) {
  const site = sites.get(id) ?? { seen: new Set(), differing: 0, hangs: 0 };
  if (!sites.has(id)) report({ entered: id });
  sites.set(id, site);
  return site;
}

/**
 * Gives each replay's answer, and is told what that came to.
 * @param {number} id
 * @param {any[]} call
 * @param {Function} old
 * @param {Function} fresh
 * @returns {Generator<any, void, string>}
 */
function* replays(id, call, old, fresh) {
  const site = enter(id);
  if (isReplaying || site.seen.size >= MOST_CALLS || site.differing >= MOST_DIFFERING || spent > MS_IN_ALL) return;
  isReplaying = true;
  const started = now();
  try {
    const steps = RECORDS ? recording(id, site, call, fresh, true) : comparison(id, site, call, old, fresh);
    for (let step = steps.next(); !step.done && site.hangs < MOST_HANGS; ) {
      const answer = yield answerOf(step.value);
      site.hangs += Number(answer === LATE);
      step = steps.next(answer);
    }
  } catch {
    // Its arguments cannot be copied, so the call is left out of the report.
  } finally {
    isReplaying = false;
    spent += now() - started;
  }
}

/** @param {any} value @returns {any[]} values that no honest comparison takes for this one */
function wrong(value) {
  if (typeof value === "boolean") return [!value];
  if (typeof value === "number") return Math.abs(value) < 1e300 ? [value + 2 * Math.abs(value) + 1009, value - 2 * Math.abs(value) - 1013] : [];
  if (typeof value === "string") return [`${value}qz7`, `qz7${value}`];
  if (Array.isArray(value)) return [value.concat("qz7")];
  return value?.constructor?.name === "Object" ? [Object.assign(Object.create(Object.getPrototypeOf(value)), value, { qz7: 7 })] : [];
}

module.exports = {
  enter,
  /** @param {number} id */
  load: (id) => report({ loaded: id }),

  /** @param {Parameters<typeof replays>} twins */
  compare(...twins) {
    const steps = replays(...twins);
    for (let step = steps.next(); !step.done; ) step = steps.next(typeof step.value === "string" ? step.value : "a promise");
  },

  /** @param {Parameters<typeof replays>} twins */
  async compareLater(...twins) {
    const steps = replays(...twins);
    for (let step = steps.next(); !step.done; ) {
      let timer;
      const late = new Promise((resolve) => (timer = setTimeout(resolve, MS_A_CALL, LATE)));
      step = steps.next(await Promise.race([step.value, late]));
      clearTimeout(timer);
    }
  },

  /** @param {number} id @param {any} expected @param {(value: any) => any} check */
  expects(id, expected, check) {
    /** @type {(value: any) => boolean} */
    const accepts = (value) => {
      try {
        const result = check(value);
        if (types.isPromise(result)) result.catch(() => {});
        return result !== false && !types.isPromise(result);
      } catch {
        return false;
      }
    };
    const values = wrong(expected);
    if (values.length > 0) report({ tried: { id, accepted: values.every(accepts) } });
    else accepts(expected);
  },
};
