//! The `codex` provider: how Codex is started, and where it keeps its login.

mod session;

use std::path::{Path, PathBuf};
use std::{fs, io};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use greenlit_core::job::Job;
use greenlit_sandbox::{Launch, Variables};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use self::session::CodexSession;
use crate::Turn;
use crate::cli::{Cli, Sample, Starter};
use crate::credential::Source;
use crate::login::{Format, Store};

pub static CLI: Cli = Cli {
    program: "codex",
    package: "@openai/codex",
    key: "OPENAI_API_KEY",
    server_variable: "OPENAI_BASE_URL",
    servers: &[
        "https://api.openai.com",
        "https://chatgpt.com",
        "https://auth.openai.com",
    ],
    transcripts: "sessions",
    how_to_log_in: "run `codex login`, or set CODEX_API_KEY or OPENAI_API_KEY",
    keeps_a_cap: false,
    own_variables: |_| Vec::new(),
    starter: |job, variables| Box::new(Codex::new(job, variables)),
    session: || Box::<CodexSession>::default(),
    sample: Sample {
        finished: r#"{"type": "item.completed", "item": {"type": "agent_message", "text": "Done."}}
            {"type": "turn.completed", "usage": {"input_tokens": 10, "output_tokens": 5}}"#,
        failed: r#"{"type": "turn.failed", "error": {"message": "no such model"}}"#,
    },
};

const LOGIN: Format = Format {
    file: "auth.json",
    keys: &[
        "auth_mode",
        "OPENAI_API_KEY",
        "tokens",
        "last_refresh",
        "personal_access_token",
    ],
    secrets: &[
        "/OPENAI_API_KEY",
        "/tokens/id_token",
        "/tokens/access_token",
        "/tokens/refresh_token",
        "/personal_access_token",
    ],
    renewed: &[
        "/tokens/id_token",
        "/tokens/access_token",
        "/tokens/refresh_token",
        "/last_refresh",
    ],
    succeeds,
};

fn succeeds(old: &Value, new: &Value) -> bool {
    let refreshed = |login: &Value| {
        login["last_refresh"]
            .as_str()?
            .parse::<jiff::Timestamp>()
            .ok()
    };
    let owners =
        |login: &Value| ["id_token", "access_token"].map(|token| owner(&login["tokens"][token]));
    refreshed(new) > refreshed(old)
        && old["tokens"]["account_id"] == new["tokens"]["account_id"]
        && owners(old) == owners(new)
}

/// The user and the workspace that a JSON Web Token names. Its signature is the provider's to
/// check.
fn owner(token: &Value) -> Option<[Value; 2]> {
    let claims = URL_SAFE_NO_PAD
        .decode(token.as_str()?.split('.').nth(1)?)
        .ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    Some([
        claims["sub"].clone(),
        claims["https://api.openai.com/auth"]["chatgpt_account_id"].clone(),
    ])
}

struct Codex {
    model: Option<String>,
    server: Option<String>,
    has_the_web: bool,
}

impl Codex {
    fn new(job: &Job, variables: &Variables) -> Self {
        let server = job
            .base_url
            .clone()
            .or_else(|| variables.get(CLI.server_variable).map(str::to_owned));
        Self {
            model: job.model.clone(),
            server,
            has_the_web: job.worker_network.is_none(),
        }
    }

    /// A file, not `-c`: Codex passes over a key that it does not know in a file, and stops at one
    /// in an argument. No project is marked as trusted, so it ignores the repository's `.codex`
    /// folder.
    fn settings(&self) -> Value {
        let mut settings = json!({
            // A login shell would replace the sandbox's PATH with the one in /etc/profile.
            "allow_login_shell": false,
            "check_for_update_on_startup": false,
            "cli_auth_credentials_store": "file",
            "analytics": {"enabled": false},
            "features": {
                "apps": false,
                "hooks": false,
                "plugins": false,
                "shell_snapshot": false,
                "skill_mcp_dependency_install": false,
                "unbounded_connection_retries": false,
            },
        });

        if let Some(model) = &self.model {
            settings["model"] = json!(model);
        }
        // The provider does the searching, so a limit on the worker's own network would not stop
        // it.
        if !self.has_the_web {
            settings["web_search"] = json!("disabled");
        }
        // Its built-in provider uses WebSockets and compression, which a compatible server may not
        // have.
        if let Some(server) = &self.server {
            settings["model_provider"] = json!("greenlit");
            settings["model_providers"]["greenlit"] = json!({"name": "greenlit", "base_url": server, "wire_api": "responses", "requires_openai_auth": true});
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
    fn sources(&self, variables: &Variables) -> Vec<Source> {
        let folder = variables
            .get("CODEX_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(variables.home()?.join(".codex")));
        let stores = folder.into_iter().flat_map(|folder| {
            let real = folder.canonicalize().unwrap_or_else(|_| folder.clone());
            let account = format!(
                "cli|{}",
                hex::encode(&Sha256::digest(real.to_string_lossy().as_bytes())[..8])
            );
            [
                Store::File(folder.join(LOGIN.file)),
                Store::Keychain {
                    service: "Codex Auth".into(),
                    account,
                },
            ]
        });
        let stored = Source::Stored {
            format: &LOGIN,
            stores: stores.collect(),
            server: self.server.clone(),
        };
        let own_key = Source::variable("CODEX_API_KEY", variables);
        let shared_key = Source::Variable {
            name: "CODEX_API_KEY",
            value: variables.get("OPENAI_API_KEY").map(str::to_owned),
        };
        // OPENAI_API_KEY is often set for other programs, and must not quietly be billed in place
        // of a subscription.
        if self.server.is_some() {
            vec![own_key, shared_key, stored]
        } else {
            vec![own_key, stored, shared_key]
        }
    }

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
        let words = [
            "exec",
            "--json",
            "--skip-git-repo-check",
            "--dangerously-bypass-approvals-and-sandbox",
            "-",
        ];
        launch.argv.extend(words.map(str::to_owned));
        launch.policy.set("CODEX_HOME", folder);
        // It installs `apply_patch` in its folder, but not if that is inside the temporary one.
        let temporary = turn.scratch.join("t");
        fs::create_dir(&temporary)?;
        launch.policy.set("TMPDIR", temporary);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refresh_is_later_and_names_the_same_user_and_account() {
        let login = |user: &str, account: &str, day: u8| {
            let token = format!(
                "e30.{}.{day}",
                URL_SAFE_NO_PAD.encode(json!({"sub": user}).to_string())
            );
            let tokens = json!({"id_token": token, "access_token": token, "account_id": account});
            json!({"tokens": tokens, "last_refresh": format!("2026-01-0{day}T00:00:00Z")})
        };
        let old = login("ann", "home", 2);
        assert!(succeeds(&old, &login("ann", "home", 3)));
        assert!(!succeeds(&old, &login("ann", "home", 1)));
        assert!(!succeeds(&old, &login("bob", "home", 3)));
        assert!(!succeeds(&old, &login("ann", "work", 3)));
    }
}
