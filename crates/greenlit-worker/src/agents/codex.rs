//! The `codex` provider: how Codex is started.

mod session;
mod settings;

use std::path::Path;
use std::{fs, io};

use greenlit_sandbox::Launch;
use serde_json::{Value, json};

use self::session::CodexSession;
use crate::Turn;
use crate::cli::{Cli, Installer, Sample, Starter, add_words};

pub static CLI: Cli = Cli {
    program: "codex",
    source: Installer::Npm("@openai/codex"),
    key: "OPENAI_API_KEY",
    is_tried: true,
    speaks_acp: false,
    transcripts: "sessions",
    how_to_log_in: "run `codex login`, or set CODEX_API_KEY or OPENAI_API_KEY",
    keeps_a_cap: false,
    would_load: &[],
    litter: &[],
    starter: |job, variables| {
        let (setup, lent) = settings::read(job, variables)?;
        Ok((
            setup,
            Box::new(Codex {
                lent,
                has_the_web: job.worker_network.is_none(),
            }),
        ))
    },
    session: || Box::<CodexSession>::default(),
    sample: Sample {
        finished: r#"{"type": "item.completed", "item": {"type": "agent_message", "text": "Done."}}
            {"type": "turn.completed", "usage": {"input_tokens": 10, "output_tokens": 5}}"#,
        failed: r#"{"type": "turn.failed", "error": {"message": "no such model"}}"#,
    },
};

struct Codex {
    /// Its model, its server, and the hooks and MCP servers that the job names.
    lent: Value,
    has_the_web: bool,
}

impl Codex {
    /// A file, not `-c`: Codex passes over a key that it does not know in a file, and stops at one
    /// in an argument. No project is marked as trusted, so it ignores the repository's `.codex`
    /// folder.
    fn settings(&self) -> Value {
        let mut settings = json!({
            // A login shell would replace the sandbox's PATH with the one in /etc/profile.
            "allow_login_shell": false,
            "check_for_update_on_startup": false,
            "cli_auth_credentials_store": "file",
            // It is given the baseline's, and would read the workspace's.
            "project_doc_max_bytes": 0,
            "skills": {"include_instructions": false},
            "analytics": {"enabled": false},
            "features": {
                "apps": false,
                "hooks": self.lent.get("hooks").is_some(),
                "plugins": false,
                "shell_snapshot": false,
                "skill_mcp_dependency_install": false,
                "unbounded_connection_retries": false,
            },
        });

        for (key, value) in self.lent.as_object().into_iter().flatten() {
            settings[key] = value.clone();
        }
        // The provider does the searching, so a limit on the worker's own network would not stop
        // it.
        if !self.has_the_web {
            settings["web_search"] = json!("disabled");
        }
        settings
    }
}

/// Some tools come with a model's entry in the catalogue, and no setting removes those. So it gets
/// a catalogue without its model. One that is empty is refused.
fn take_tools_away(settings: &mut Value, catalogue: &Path) -> io::Result<()> {
    for feature in [
        "shell_tool",
        "view_image",
        "goals",
        "sleep_tool",
        "image_generation",
    ] {
        settings["features"][feature] = json!(false);
    }
    settings["tools"] = json!({"experimental_request_user_input": {"enabled": false}, "update_plan": {"enabled": false}});
    (settings["agents"], settings["model_catalog_json"]) = (
        json!({"enabled": false}),
        json!(catalogue.to_string_lossy()),
    );
    let model = json!({
        "slug": "none", "display_name": "none", "supported_reasoning_levels": [], "shell_type": "disabled",
        "visibility": "hide", "supported_in_api": true, "priority": 0, "support_verbosity": false, "base_instructions": "",
        "truncation_policy": {"mode": "tokens", "limit": 10_000}, "experimental_supported_tools": [],
    });
    fs::write(catalogue, json!({"models": [model]}).to_string())
}

impl Starter for Codex {
    fn configure(&self, turn: &Turn<'_>, folder: &Path, launch: &mut Launch) -> io::Result<()> {
        let mut settings = self.settings();
        if turn.brief.is_judge {
            take_tools_away(&mut settings, &folder.join("models.json"))?;
        }
        fs::write(
            folder.join("config.toml"),
            toml::to_string(&settings).map_err(io::Error::other)?,
        )?;
        // Its own sandbox cannot be nested in greenlit's, and drops a write without a word.
        add_words(
            launch,
            &[
                "exec",
                "--json",
                "--skip-git-repo-check",
                "--dangerously-bypass-approvals-and-sandbox",
            ],
        );
        if self.lent.get("hooks").is_some() {
            add_words(launch, &["--dangerously-bypass-hook-trust"]);
        }
        add_words(launch, &["-"]);
        if !turn.brief.instructions.is_empty() {
            fs::write(folder.join("AGENTS.md"), &turn.brief.instructions)?;
        }
        launch.policy.set("CODEX_HOME", folder);
        // It installs `apply_patch` in its folder, but not if that is inside the temporary one.
        let temporary = turn.scratch.join("t");
        fs::create_dir(&temporary)?;
        launch.policy.set("TMPDIR", temporary);
        Ok(())
    }
}
