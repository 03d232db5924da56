# shellcheck shell=bash
# The agents that greenlit has presets for, where a registry has them.
agents_from_npm() { # FOLDER PACKAGE...
    npm_packages "$@"
    # It puts its native program in place with an install script.
    node "$1/node_modules/opencode-ai/postinstall.mjs"
}
once .tools/agents agents_from_npm @google/gemini-cli@0.72.0 opencode-ai@1.19.5 @github/copilot@1.0.102
once .tools/aider python_environment aider-chat==0.86.2
