// Diffs, highlighted. A line is read by itself, so a comment or a string that spans lines is coloured only at its start.

import { Paged } from "./api.js";
import { act, more, refusal } from "./ask.js";
import { h, redraw, reload } from "./dom.js";
import { count, verdict } from "./parts.js";

const KEYWORDS = "as async await break case catch class const continue def defer del do done elif else enum esac except export extends false fi \
finally fn for from func function go if impl import in interface is lambda let loop match mod mut new nil None not null or and package pass pub \
public private raise return self static struct switch then this throw trait true True False try type use var void where while with yield";
const STRING = String.raw`"(?:\\.|[^"\\])*"?|\x60[^\x60]*\x60?`;
/** Each with its comments, and how it writes a string in single quotes. */
const LANGUAGES = [
  ["rs", String.raw`//.*|/\*.*`, String.raw`'(?:\\.[^']{0,8}|[^'\\])'`],
  ["js jsx mjs cjs ts tsx go c h cc cpp hpp java kt swift cs php scala dart css scss json", String.raw`//.*|/\*.*?(?:\*/|$)`, String.raw`'(?:\\.|[^'\\])*'?`],
  ["py rb sh bash zsh toml yml yaml r pl ex", String.raw`(?<!\S)#.*`, String.raw`'(?:\\.|[^'\\])*'?`],
  ["sql lua hs", "--.*", "'[^']*'?"],
].map(([extensions, comment, quoted]) => ({
  extensions: extensions.split(" "),
  pattern: new RegExp(String.raw`(${comment})|(${STRING}|${quoted})|\b(\d[\w.]*)|\b(${KEYWORDS.replaceAll(" ", "|")})\b`, "g"),
}));
const TOKENS = ["comment", "string", "number", "keyword"];
const SIGNS = { added: "+", removed: "−", same: " ", about: " " };
/** How many lines are shown before the person asks for more. */
const AT_FIRST = 200;

/** @param {string} text @param {string} path @returns {Child} */
function highlighted(text, path) {
  const pattern = LANGUAGES.find(({ extensions }) => extensions.includes(path.split(".").pop()?.toLowerCase() ?? ""))?.pattern;
  /** @type {Child[]} */
  const parts = [];
  let at = 0;
  for (const found of pattern ? text.matchAll(pattern) : []) {
    parts.push(text.slice(at, found.index), h(`span.${TOKENS[found.slice(1).findIndex(Boolean)]}`, null, found[0]));
    at = found.index + found[0].length;
  }
  return [parts, text.slice(at)];
}

/** @type {WeakMap<Api["DiffLine"], VNode>} A line that has been drawn is not drawn again. */
const rows = new WeakMap();

/** @param {Api["DiffLine"]} line @param {string} path */
function row(line, path) {
  const { kind, old, text, cut } = line;
  const number = (/** @type {number | null} */ n) => h("span.n", { "aria-hidden": "true" }, n);
  const made = rows.get(line) ?? h(`div.${kind}`, null, number(old), number(line.new), h("span.sign", null, SIGNS[kind]),
    h("span.text", null, kind === "about" ? text : highlighted(text, path), cut > 0 && h("strong", null, ` [and ${count(cut, "more byte")}]`)));
  rows.set(line, made);
  return made;
}

/** @typedef {{ path: string, isNew: boolean, isInHunk: boolean, lines: Api["DiffLine"][], shown: number }} Part */

/** New files come last, so that a heap of them cannot bury the change of an old one. @param {string} text */
function parts(text) {
  /** @type {Part[]} */
  const files = [];
  for (const line of text.trimEnd().split("\n")) {
    const isHeading = line.startsWith("diff --git ");
    const path = isHeading ? (/^diff --git a\/(.*) b\/\1$/.exec(line)?.[1] ?? line.slice(11)) : "";
    if (isHeading || !files.length) files.push({ path, isNew: false, isInHunk: false, lines: [], shown: 0 });
    const file = files[files.length - 1];
    file.isInHunk ||= line.startsWith("@@");
    file.isNew ||= line.startsWith("new file mode");
    const kind = !file.isInHunk ? "about" : line[0] === "+" ? "added" : line[0] === "-" ? "removed" : line[0] === " " ? "same" : "about";
    if (file.isInHunk || !/^(diff --git |index |--- |\+\+\+ |new file mode 100644)/.test(line)) {
      file.lines.push({ kind, old: null, new: null, text: kind === "about" ? line : line.slice(1), cut: 0 });
    }
  }
  files.sort((one, other) => Number(one.isNew) - Number(other.isNew));
  files.slice(0, 8).forEach((file) => (file.shown = AT_FIRST));
  return files;
}

/** @type {Map<string, Part[]>} Those of the page that is shown, with how far each has been unfolded. */
const patches = new Map();
addEventListener("hashchange", () => patches.clear());

/** For a patch that comes as text. One that was too long for that ends with "…". @param {string} text @param {Child} rest Where the whole of it is. */
export function patch(text, rest) {
  const files = patches.get(text) ?? parts(text);
  patches.set(text, files);
  const fold = (/** @type {Part} */ file) => {
    const show = (/** @type {number} */ lines) => () => ((file.shown = lines), redraw());
    return h("details.file", { open: file.shown > 0, ontoggle: show(file.shown || AT_FIRST) },
      h("summary", null, h("code", null, file.path), h("span.quiet.small.end", null, file.isNew && "added")),
      h("div.diff.plain", null, file.lines.slice(0, file.shown).map((line) => row(line, file.path))),
      file.lines.length > file.shown && h("div.actions.more", null, h("button", { onclick: show(file.shown + 1000) }, "Show more of this file")));
  };
  return h("div.stack.close", { key: text }, text.endsWith("…") && h("div.callout.bad", null, h("p", null, h("strong", null, "This is only its start. "), rest)), files.map(fold));
}

/** The files that some work changes. The first few are unfolded. @param {string} route */
function changes(route) {
  /** @type {Paged<Api["ChangedFile"]>} */
  const files = new Paged(route, 50);
  /** @type {Map<number, Paged<Api["DiffLine"]>>} */
  const open = new Map();
  const unfold = async (/** @type {number} */ index) => {
    /** @type {Paged<Api["DiffLine"]>} */
    const lines = new Paged(`${route}/${index}`, AT_FIRST);
    await lines.load();
    open.set(index, Object.assign(lines, { step: 1000 }));
  };
  const file = (/** @type {Api["ChangedFile"]} */ { index, path, kind, lines: sizes, protected: isProtected }) => {
    const lines = open.get(index);
    return h("details.file", { key: `${index} ${path}`, open: !!lines, class: isProtected && "protected", ontoggle: () => lines || act(`file ${index}`, () => unfold(index)) },
      h("summary", null, h("code", null, path.replaceAll("\n", "\\n")), isProtected && verdict("protected"),
        h("span.quiet.small.end", null, kind !== "modified" && `${kind}, `, sizes ? `+${sizes[0]} −${sizes[1]}` : "binary")),
      lines && [h("div.diff", null, lines.items.map((line) => row(line, path))), more(lines, "Show more of this file")]);
  };
  return {
    async load() {
      await files.load();
      let left = AT_FIRST;
      const first = files.items.slice(0, 8).filter(({ lines }) => [left > 0, (left -= lines ? lines[0] + lines[1] + 6 : 1)][0]);
      await Promise.all(first.map(({ index }) => unfold(index)));
    },
    title: () => (files.items.length ? `${files.next ? "Over " : ""}${count(files.items.length, "file")} changed` : "Nothing changed"),
    view: () => [h("div.stack.close", null, files.items.map(file)), more(files, "Show more files")],
  };
}

/** The diff of a page. It is fetched once for each piece of work, and again and again until it has come. */
export function diffOf() {
  /** @type {{ work?: string, files?: ReturnType<changes> | null, error?: unknown }} */
  let shown = {};
  let [failures, retryAt] = [0, 0];
  return {
    /** Gives what puts it on the page. @param {string} work @param {() => Promise<string | null | undefined>} find Its route, if there is any work. */
    async load(work, find) {
      if (shown.work === work && (!shown.error || performance.now() < retryAt)) return () => {};
      try {
        const route = await find();
        const files = route ? changes(route) : null;
        await files?.load();
        return () => (shown = { work, files });
      } catch (error) {
        const pause = Math.min(15_000, 500 * 2 ** failures++);
        retryAt = performance.now() + pause;
        setTimeout(reload, pause + 50);
        return () => (shown = { work, error });
      }
    },
    isShown: () => shown.work !== undefined && !shown.error,
    title: () => (shown.error || shown.work === undefined ? "The change" : (shown.files?.title() ?? "Nothing changed")),
    view: () => (shown.error ? h("div.callout.bad", null, h("p", null, h("strong", null, "The diff could not be fetched, and is tried again. Until it is here, you cannot say yes to it.")), refusal(shown.error))
      : shown.work === undefined ? h("p.quiet", null, "It is being fetched…") : shown.files?.view()),
  };
}
