// A plugin for OpenCode. The protocol gives its cost only when a turn is over, which is too late for a budget.
import { appendFileSync } from "node:fs";

const { GREENLIT_TRANSCRIPT: transcript = "", GREENLIT_SHELL_VARIABLES: variables = "{}" } = process.env;
const RECORDED = ["message.updated", "session.status", "session.error"];

export const Recorder = async () => ({
  /** @param {{event: {type: string}}} input */
  event: async ({ event }) => {
    if (RECORDED.includes(event.type)) appendFileSync(transcript, `${JSON.stringify(event)}\n`);
  },
  /**
   * Its own folders are moved for the turn. The programs that it runs keep theirs.
   * @param {unknown} _input @param {{env: Record<string, string>}} output
   */
  "shell.env": async (_input, output) => {
    Object.assign(output.env, JSON.parse(variables));
  },
});
