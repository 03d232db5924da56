// A repository's forge, and whether it has CI.

import { offers } from "./actions.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { badge, card, heading, link, prose, sentence } from "./parts.js";

/** @param {string} repo @returns {View} */
export function repository(repo) {
  const path = `/repos/${repo}`;
  /** @type {Api["Repository"]} */
  let shown;
  let loaded = -Infinity;
  const done = (/** @type {Api["Repository"]} */ now) => (shown = now);
  return {
    // Each look asks the forge, so a busy machine does not make one at every change.
    async load() {
      if (performance.now() - loaded > 10_000) [shown, loaded] = [await get(path), performance.now()];
    },
    title: () => shown.place.name,
    view() {
      const { place, version, forge, access, hasCi } = shown;
      return [
        heading(place.name, [place.root, link(`#${path}/plan`, "Sign a plan")]),
        h("div.halves", null,
          card("Forge",
            h("div.row", null, badge(shown.badge), forge && h("code", null, forge)),
            h("p.lines", null, prose(sentence(access))),
            offers(shown.forgeActions, { path, version, done })),
          card("CI",
            h("p", null, hasCi ? "A pull request is merged into a main line only once its CI is green." : "You have said that there is none, so no merge waits for it."),
            offers(shown.ciActions, { path, version, done }))),
      ];
    },
  };
}
