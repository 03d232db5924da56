// greenlit's messages are shared with the terminal, and many are stored. Here a command in one becomes a link to the
// page that does the same, and advice about an option is left out.

import { h } from "./dom.js";

const RUN = "([0-9a-f]{10})\\b";
const TASK = "([0-9a-f]{8})\\b";
/** Each is the start of a command, what to call its page, and where that is. `$1` is its id, and `~` the repository. */
const PAGES = [
  [`rerun ${RUN}`, "a rerun", "#/runs/$1/door"],
  [`(?:halt|watch|allow|deny) ${RUN}`, "its run", "#/runs/$1"],
  [`\\w+ ${RUN}`, "its door", "#/runs/$1/door"],
  [`task run ${TASK} --budget`, "its task's Run button", "~/tasks/$1"],
  [`(?:task )?[\\w-]+ ${TASK}`, "its task's page", "~/tasks/$1"],
  ["task run", "running it", ""],
  ["task", "the page of projects", "#/projects"],
  ["project (?:sign|check)", "the page for plans", "~/plan"],
  ["project proposals", "the proposals", "~/proposals"],
  ["project retry ([\\w-]+)", "Retry", "~/projects/$1"],
  ["project skip ([\\w-]+)", "Skip", "~/projects/$1"],
  ["project [\\w-]+ ([\\w-]+)", "the project's page", "~/projects/$1"],
  ["project", "the project's page", "#/projects"],
  ["(?:forge|team set ci)", "the repository's page", "~"],
  ["budget", "Set caps, in the Inbox,", "#/"],
  ["inbox", "the Inbox", "#/"],
  ["runs", "the list of runs", "#/runs"],
  ["init", "New job", "#/new"],
  ["(?:job|sign|playbook)", "the job's page", "#/jobs"],
].map(([start, name, href]) => ({ pattern: new RegExp(`^greenlit ${start}`), name, href }));

const OPTION = "`?(?:-m|--(?:answers|best-of|budget|carry|check|dirty|env|force|grant|here|host-port|kind|network|no-ci|now|pr|price|read|setup|stay|tolerate|yes))\\b`?";
const WITH_OPTIONS = [
  // (--setup COMMAND)
  ` \\((?:with a goal, )?${OPTION}[^)]*\\)`,
  // , or --no-ci,
  `, or ${OPTION},`,
  // ; --dirty starts from them
  `(?:; |, (?:or|and|which) )(?:[a-z ]*(?:with|without|add|use) )?${OPTION}[^.;\\n]*`,
  // --budget gives it more.
  `(?<=\\.) ${OPTION}[^.\\n]*\\.`,
  // give it with -m
  ` (?:with|without) ${OPTION}[^.;\\n]*`,
].map((pattern) => new RegExp(pattern, "g"));
const STATES = /(?<=\bis )(?:in_progress|needs_revision|awaiting_[a-z_]+)\b/g;
/** The reason follows it. */
const OUTCOME = /(?<=\bRun [0-9a-f]{10}) ended (?!green)[a-z-]+\./g;
/** A command that ends a sentence has no backticks. */
const BARE = /(?<=(?:: |^))greenlit (?:accept|approve|forge|halt|init|job|project|sign|task|team|config|restore|moved)\b[^;`\n]*/gm;

/** @param {string} text */
export const withoutOptions = (text) => WITH_OPTIONS.reduce((rest, pattern) => rest.replace(pattern, ""), text);

/** @param {string} command @param {boolean} isFirst In its sentence. @param {string | undefined} repo */
function pageOf(command, isFirst, repo) {
  const page = PAGES.find(({ pattern }) => pattern.test(command));
  if (!page) return [h("code", null, command), " (in a terminal)"];
  const name = isFirst ? page.name[0].toUpperCase() + page.name.slice(1) : page.name;
  const href = page.href.replace("$1", page.pattern.exec(command)?.[1] ?? "").replace(/^~.*/, (rest) => (repo ? `#/repos/${repo}${rest.slice(1)}` : ""));
  return href && href !== location.hash ? h("a", { href }, name) : name.replace(/^([Ii]ts|[Tt]he) (door|[\w']+ page)$/, isFirst ? "This page" : "this page");
}

/** Of the page that is shown. @type {{ repo?: string }} */
export const here = {};

/** Shows what is in backticks as code. @param {string} text @param {string} [repo] Whose tasks and projects it means. @returns {Child} */
export function prose(text, repo = here.repo) {
  const marked = withoutOptions(text.replace(BARE, "`$&`")).replace(OUTCOME, " has ended.").replace(STATES, (state) => state.replaceAll("_", " "));
  const parts = marked.replace(/\b([Rr])un (?=`greenlit (?:forge|team set ci))/g, (_, first) => (first === "R" ? "Use " : "use ")).replace(/ with (?=`greenlit (?:approve|forge|task|team set ci))/g, " on ").split(/`([^`\n]+)`/);
  return parts.map((part, index) => {
    if (index % 2 === 0) return part;
    return part.startsWith("greenlit ") ? pageOf(part, /(?:^|[.\n]\s*)$/.test(parts[index - 1]) && (index === 1 || !!parts[index - 1]), repo) : h("code", null, part);
  });
}
