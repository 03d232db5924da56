// Connecting a model, and picking a folder.

import { Paged, get, post } from "./api.js";
import { act, ask, button, field, more, submitted } from "./ask.js";
import { byId, h } from "./dom.js";
import { card, heading, meta, prose, sentence, verdict } from "./parts.js";

/** @type {Record<string, string>} */
const NAMES = {
  "claude-code": "Claude Code",
  codex: "Codex",
  gemini: "Gemini CLI",
  opencode: "OpenCode",
  copilot: "Copilot CLI",
  cursor: "Cursor (untried)",
  goose: "Goose (untried)",
  aider: "Aider",
  "anthropic-api": "The Anthropic API",
  "openai-api": "OpenAI, or a compatible server",
  command: "Another agent, as a command",
};

/** @param {string} provider @param {Api["Workers"]} workers */
function connect(provider, { chosen, hasKey, version }) {
  /** @type {Partial<Api["Model"]>} */
  const old = chosen.provider === provider ? chosen : {};
  const keyHint = old.provider && hasKey ? "Leave it empty to keep the one that is stored." : "It is stored in greenlit's state folder, and sent only to this server.";
  /** @type {Field[]} */
  const fields = provider === "command"
    ? [{ name: "command", label: "Command", value: old.command ?? "", required: true, hint: "It starts in the workspace, and gets its prompt on stdin." }]
    : [{ name: "model", label: "Model", value: old.model ?? "", hint: "Leave it empty for the usual one." }];
  if (provider.endsWith("-api")) {
    fields.unshift({ name: "apiKey", label: "API key", kind: "password", hint: keyHint });
    fields.push(
      { name: "baseUrl", label: "Server", value: old.baseUrl ?? "", hint: "Only for one that is not the provider's own, as in `http://localhost:8080/v1`." },
      { name: "price", label: "Price", value: old.price?.join(", "), hint: "Dollars per million tokens in and out, as in `3, 15`. Needed where greenlit does not know the model." });
  }
  /** @param {Record<string, string>} values */
  const send = ({ price = "", ...values }) => {
    const numbers = price.replaceAll("$", "").split(/[,\s]+/).filter(Boolean).map(Number);
    if (numbers.length && (numbers.length !== 2 || numbers.some(Number.isNaN))) throw "The price is two numbers, as in `3, 15`.";
    return post("/model", { provider, ...values, price: numbers.length ? numbers : null }, version);
  };
  ask({ title: NAMES[provider] ?? provider, fields, verb: "Connect", send });
}

/** @param {Api["Workers"]} workers */
function modelCard(workers) {
  const { ready, providers, chosen } = workers;
  const row = (/** @type {string} */ name) => {
    const lack = providers.find((provider) => provider.name === name);
    const isApi = name.endsWith("-api");
    const about = name === ready ? (chosen.command ?? chosen.model ?? "With its usual model.")
      : !lack ? "Any program that edits files."
      : !lack.problem ? "It can start here."
      : isApi ? "It needs a key, or a server of your own." : `${sentence(lack.problem)}. ${sentence(lack.remedy ?? "")}.`;
    return h("li", { key: name },
      h("div", null, h("div.row", null, h("strong", null, NAMES[name] ?? name), name === ready && verdict("ready")), h("p.quiet.small.clamp", null, prose(about))),
      (isApi || !lack?.problem) && button(name === ready ? "Change" : "Connect", () => connect(name, workers), { key: name, name: `${name === ready ? "Change" : "Connect"} ${NAMES[name] ?? name}` }));
  };
  return card("Connect a model",
    h("p.quiet", null, ready ? "It drafts and works the jobs that you make here. It has not been tried against its server." : "A job can be written without one, but not run."),
    h("ul.list.choose", null, [...providers.map((provider) => provider.name), "command"].map(row)));
}

/** @param {string} path */
async function begin(path) {
  /** @type {Api["Interview"]} */
  const interview = await post("/interviews", { path });
  location.hash = `#/new/${interview.id}`;
}

/** The folders that greenlit knows, and a way to any other. */
export function folderCard() {
  /** @type {Paged<Api["Place"]>} */
  const places = new Paged("/repos", 8);
  /** @type {Api["Folders"] | undefined} */
  let looking;
  const typed = () => /** @type {HTMLInputElement} */ (byId("folder-path"));
  const look = async (/** @type {string} */ path) => {
    looking = await get(`/folders?path=${encodeURIComponent(path)}`);
    typed().value = looking?.path ?? "";
    byId("folders")?.focus();
  };
  const place = (/** @type {Api["Place"]} */ { id, name, root }) =>
    h("li", { key: id }, h("div", null, h("strong", null, name), meta(root)), button("New job here", () => begin(root), { key: id, name: `New job here, in ${name}` }));
  const browser = (/** @type {Api["Folders"]} */ { parent, folders }) => h("div.folders", { id: "folders", tabindex: -1 },
    parent && button("↑ Up", () => look(parent)),
    folders.map(({ name, path, isRepository }) => button(isRepository ? `${name} (git)` : `${name}/`, () => look(path), { key: path })));
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    const { path } = submitted(event);
    act("folder", () => begin(path));
  };
  return {
    load: () => places.load(),
    view: () => card("Pick a folder",
      h("p.quiet", null, "A git checkout, or a plain folder of documents. Its files stay as they are until you accept a run."),
      places.items.length > 0 && h("ul.list.choose", null, places.items.map(place)),
      more(places, "Show more"),
      h("form.stack", { onsubmit },
        field({ name: "path", label: places.items.length ? "Another folder" : "Folder", required: true, hint: "On the machine that runs greenlit, as in `~/code/app`." }, "folder"),
        looking && browser(looking),
        h("div.actions", null, h("button.main", null, "Start a job"), button("Browse", () => look(typed().value || "~"))))),
  };
}

export function setupCards() {
  const folders = folderCard();
  /** @type {Api["Workers"]} */
  let workers;
  return {
    load: async () => ([workers] = await Promise.all([get("/model"), folders.load()])),
    view: () => (workers.ready ? [folders.view(), modelCard(workers)] : [modelCard(workers), folders.view()]),
  };
}

/** @returns {View} */
export function setup() {
  const cards = setupCards();
  return { load: cards.load, title: () => "Setup", view: () => [heading("Setup", []), h("div.halves", null, cards.view())] };
}
