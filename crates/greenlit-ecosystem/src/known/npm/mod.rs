//! Node's package managers and task runners, which lead to a project's own scripts.

mod recipe;
mod scripts;
mod steps;

use crate::entry::{Detection, Ecosystem, Hook, Launcher, Output, Tool};

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    tools: &[Tool::builds(
        "turbo|nx|lerna",
        &[
            "turbo.json",
            "turbo.jsonc",
            "nx.json",
            "project.json",
            ".nxignore",
            "lerna.json",
        ],
    )],
    hook: Hook {
        variables: TASK_RUNNERS,
        ..Hook::NONE
    },
    output: Output {
        no_runner: &[
            r"npm (?:error|ERR!) Missing script: .*",
            r"npm (?:error|ERR!) enoent Could not read package\.json.*",
            r#"Unknown command: "[^"]+""#,
            r"\s*ERR_PNPM_NO_SCRIPT.*",
            r#"error Command "[^"]+" not found\."#,
            r#"Usage Error: Couldn't find a script named .*"#,
        ],
        no_dependencies: &[
            r"Usage Error: Couldn't find the node_modules state file.*",
            r"Usage Error: The project in .* doesn't seem to have been installed.*",
        ],
        replayed: &[
            r"^(?:\S+: )?cache hit\b.*logs \w+$",
            r"^\s*Nx read the output from the cache",
        ],
        ..Output::NONE
    },
    detection: Some(Detection {
        title: "npm, pnpm, yarn, Bun",
        reads: recipe::READS,
        recipe: recipe::recipe,
        is_last_resort: false,
    }),
    programs: &[
        (
            "npm",
            "install Node.js, from https://nodejs.org or your system's packages",
        ),
        ("pnpm", "run `corepack enable`, or `npm install -g pnpm`"),
        ("yarn", "run `corepack enable`, or `npm install -g yarn`"),
    ],
    launcher: Some(Launcher {
        programs: &[
            "npm",
            "pnpm",
            "yarn",
            "bun",
            "run-s",
            "run-p",
            "npm-run-all",
            "turbo",
            "nx",
            "lerna",
        ],
        reads: &[
            "package.json",
            "project.json",
            "turbo.json",
            "nx.json",
            "pnpm-workspace.yaml",
        ],
        parse: scripts::parse,
    }),
    litter: &[".turbo", ".nx"],
    ..Ecosystem::EMPTY
};

/// Every package's tests run, also after a red one, with these variables, and never from a cache.
const TASK_RUNNERS: &[(&str, &str)] = &[
    ("TURBO_FORCE", "true"),
    ("TURBO_ENV_MODE", "loose"),
    ("TURBO_DAEMON", "false"),
    ("TURBO_TELEMETRY_DISABLED", "1"),
    ("NX_SKIP_NX_CACHE", "true"),
    ("NX_DAEMON", "false"),
    ("NX_NO_CLOUD", "true"),
    ("NX_BAIL", "false"),
];
