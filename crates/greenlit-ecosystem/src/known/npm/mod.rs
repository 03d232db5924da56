//! Node's package managers and task runners, which lead to a project's own scripts.

mod scripts;

use crate::entry::{Detection, Ecosystem, Folder, Hook, Launcher, Output, Recipe, Tool};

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
        ],
        replayed: &[
            r"^(?:\S+: )?cache hit\b.*logs \w+$",
            r"^\s*Nx read the output from the cache",
        ],
        ..Output::NONE
    },
    detection: Some(Detection {
        title: "npm, pnpm, yarn",
        reads: &["package.json"],
        recipe,
        is_last_resort: false,
    }),
    launcher: Some(Launcher {
        programs: &[
            "npm",
            "pnpm",
            "yarn",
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

fn recipe(folder: &Folder<'_>) -> Option<Recipe> {
    let package: serde_json::Value = serde_json::from_str(folder.text("package.json")?).ok()?;
    let has_script = package["scripts"]["test"]
        .as_str()
        .is_some_and(|script| !script.contains("no test specified"));
    let is_workspace = package.get("workspaces").is_some() || folder.has("pnpm-workspace.yaml");
    // A package of a workspace has its lock file in the workspace's root.
    let locks = folder.nearest(&[
        "pnpm-lock.yaml",
        "yarn.lock",
        ".yarnrc.yml",
        "package-lock.json",
    ]);
    let is_locked = |name| locks.contains(&name);
    let (setup, check, each) = if is_locked("pnpm-lock.yaml") {
        (
            "pnpm install --frozen-lockfile",
            "pnpm test",
            "pnpm -r test",
        )
    } else if is_locked("yarn.lock") && is_locked(".yarnrc.yml") {
        (
            "yarn install --immutable",
            "yarn test",
            "yarn workspaces foreach --all run test",
        )
    } else if is_locked("yarn.lock") {
        (
            "yarn install --frozen-lockfile",
            "yarn test",
            "yarn workspaces run test",
        )
    } else if folder.has("package-lock.json") || folder.has("npm-shrinkwrap.json") {
        ("npm ci", "npm test", "npm test --workspaces --if-present")
    } else {
        (
            "npm install --no-package-lock",
            "npm test",
            "npm test --workspaces --if-present",
        )
    };
    let check = if has_script {
        check
    } else {
        is_workspace.then_some(each)?
    };
    let needs_install = is_workspace
        || !locks.is_empty()
        || ["dependencies", "devDependencies"]
            .iter()
            .any(|key| package.get(key).is_some());
    let script = package["scripts"]["test"]
        .as_str()
        .unwrap_or_default()
        .to_owned();
    Some(Recipe {
        script,
        ..Recipe::new("node", Some(setup).filter(|_| needs_install), check)
    })
}
