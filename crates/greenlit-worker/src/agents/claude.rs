//! The `claude-code` provider: how Claude Code is started, and where it keeps its login.

mod session;

use std::io;
use std::path::{Path, PathBuf};

use greenlit_core::job::Job;
use greenlit_core::record::Backend;
use greenlit_sandbox::{Launch, Variables};
use serde_json::Value;
use sha2::{Digest, Sha256};

use self::session::ClaudeSession;
use crate::cli::{Cli, Sample, Starter};
use crate::credential::Source;
use crate::login::{Format, Store};
use crate::{Folder, Turn, instructions};

pub static CLI: Cli = Cli {
    program: "claude",
    package: "@anthropic-ai/claude-code",
    key: "ANTHROPIC_API_KEY",
    server_variable: "ANTHROPIC_BASE_URL",
    servers: &["https://api.anthropic.com", "https://platform.claude.com"],
    transcripts: "projects",
    how_to_log_in: "run `claude auth login`, or set ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN",
    keeps_a_cap: true,
    own_variables: gateway,
    starter: |job, variables| Box::new(Claude::new(job, variables)),
    session: || Box::<ClaudeSession>::default(),
    sample: Sample {
        finished: r#"{"type": "assistant", "message": {"content": [{"type": "text", "text": "Done."}]}}
            {"type": "result", "result": "Done.", "modelUsage": {"m": {"inputTokens": 10, "outputTokens": 5}}}"#,
        failed: r#"{"type": "result", "is_error": true, "result": "no such model"}"#,
    },
};

/// The tools that do their work within the turn and in the workspace. Others schedule work or move
/// to a worktree.
const TOOLS: &str = "Agent,Bash,Edit,Glob,Grep,NotebookEdit,Read,Write";
/// The provider does these, so a limit on the worker's own network would not stop them.
const WEB_TOOLS: &str = ",WebFetch,WebSearch";

const INSTRUCTIONS: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"];

const SWITCHES: &[(&str, &str)] = &[
    // Also covers the plugins and MCP servers that come with an account, not from a settings file.
    ("CLAUDE_CODE_SAFE_MODE", "1"),
    ("ENABLE_CLAUDEAI_MCP_SERVERS", "false"),
    // A background task would carry the session on after its result.
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
];

const SUBSCRIPTION: Format = Format {
    file: ".credentials.json",
    keys: &["claudeAiOauth"],
    secrets: &["/claudeAiOauth/accessToken", "/claudeAiOauth/refreshToken"],
    renewed: &[
        "/claudeAiOauth/accessToken",
        "/claudeAiOauth/refreshToken",
        "/claudeAiOauth/expiresAt",
        "/claudeAiOauth/refreshTokenExpiresAt",
    ],
    succeeds,
};

/// The API key that logging in with a Console account stores.
const CONSOLE: Format = Format {
    file: ".claude.json",
    keys: &["primaryApiKey"],
    secrets: &["/primaryApiKey"],
    renewed: &[],
    succeeds: |_, _| false,
};

/// These tokens are opaque and name no account, so their kind and the plan are all that can be
/// compared.
fn succeeds(old: &Value, new: &Value) -> bool {
    let old = &old["claudeAiOauth"];
    let new = &new["claudeAiOauth"];
    let same_kind = |token: &str| {
        let [old, new] = [old, new].map(|login| {
            login[token]
                .as_str()
                .and_then(|text| text.get(.."sk-ant-oat".len()))
        });
        old == new
    };
    new["expiresAt"].as_f64() > old["expiresAt"].as_f64()
        && same_kind("accessToken")
        && same_kind("refreshToken")
        && (old["subscriptionType"].is_null() || old["subscriptionType"] == new["subscriptionType"])
}

/// The one that the user has chosen, or else `default` in their home.
fn users_folder(variables: &Variables, default: &str) -> Option<PathBuf> {
    let chosen = variables.get("CLAUDE_CONFIG_DIR").map(PathBuf::from);
    chosen.or_else(|| Some(variables.home()?.join(default)))
}

/// From `env` in the user's `settings.json`.
fn gateway(variables: &Variables) -> Vec<(String, String)> {
    let names = [
        CLI.server_variable,
        "ANTHROPIC_AUTH_TOKEN",
        CLI.key,
        "CLAUDE_CODE_OAUTH_TOKEN",
    ];
    let folder = users_folder(variables, ".claude")
        .filter(|_| names.iter().all(|name| variables.get(name).is_none()));
    let bytes = folder
        .and_then(|folder| std::fs::read(folder.join("settings.json")).ok())
        .unwrap_or_default();
    let settings: Value =
        serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).unwrap_or_default();
    let set = |name: &str| Some((name.to_owned(), settings["env"][name].as_str()?.to_owned()));
    names.into_iter().filter_map(set).collect()
}

struct Claude {
    model: Option<String>,
    jobs_server: Option<String>,
    users_server: Option<String>,
    priced: bool,
    has_the_web: bool,
}

impl Claude {
    fn new(job: &Job, variables: &Variables) -> Self {
        Self {
            model: job.model.clone(),
            jobs_server: job.base_url.clone(),
            users_server: variables.get(CLI.server_variable).map(str::to_owned),
            priced: job.price.is_some(),
            has_the_web: job.worker_network.is_none(),
        }
    }
}

impl Starter for Claude {
    fn sources(&self, variables: &Variables) -> Vec<Source> {
        let chosen = variables.get("CLAUDE_CONFIG_DIR");
        let file = |default: &str, format: &Format| {
            users_folder(variables, default).map(|folder| Store::File(folder.join(format.file)))
        };
        let keychain = variables.get("USER").map(|user| {
            let suffix =
                chosen.map(|folder| format!("-{}", hex::encode(&Sha256::digest(folder)[..4])));
            let service = format!("Claude Code-credentials{}", suffix.unwrap_or_default());
            Store::Keychain {
                service,
                account: user.to_owned(),
            }
        });
        let stored = |format, stores: [Option<Store>; 2]| Source::Stored {
            format,
            stores: stores.into_iter().flatten().collect(),
            server: self
                .jobs_server
                .clone()
                .filter(|_| self.jobs_server != self.users_server),
        };
        vec![
            Source::variable("ANTHROPIC_AUTH_TOKEN", variables),
            Source::variable("ANTHROPIC_API_KEY", variables),
            Source::variable("CLAUDE_CODE_OAUTH_TOKEN", variables),
            stored(&SUBSCRIPTION, [keychain, file(".claude", &SUBSCRIPTION)]),
            stored(&CONSOLE, [None, file("", &CONSOLE)]),
        ]
    }

    fn configure(&self, turn: &Turn<'_>, folder: &Path, launch: &mut Launch) -> io::Result<()> {
        let Launch {
            argv, policy, cwd, ..
        } = launch;
        let mut add = |words: &[&str]| argv.extend(words.iter().map(|word| (*word).to_owned()));
        // Partial messages carry each call's true output count, and show that a long reply is not
        // silence.
        add(&[
            "--print",
            "--output-format",
            "stream-json",
            "--verbose",
            "--include-partial-messages",
        ]);
        let tools = &format!("{TOOLS}{}", if self.has_the_web { WEB_TOOLS } else { "" });
        let tools = if turn.brief.is_judge { "" } else { tools };
        add(&[
            "--setting-sources",
            "",
            "--strict-mcp-config",
            "--tools",
            tools,
        ]);
        if turn.sandbox.enforcement().backend == Backend::None {
            add(&["--permission-mode", "acceptEdits", "--allowedTools", tools]);
        } else {
            // Every other mode denies edits to files such as `.npmrc`. Root may use this one only
            // in a sandbox.
            add(&["--permission-mode", "bypassPermissions"]);
            policy.set("IS_SANDBOX", "1");
        }
        // Turning the repository's settings off turns its instructions off too.
        let workspace = policy.write.iter().find(|folder| cwd.starts_with(folder));
        if let Some((root, workdir)) =
            workspace.and_then(|root| Some((root, cwd.strip_prefix(root).ok()?)))
        {
            let text = instructions::gather(&Folder::open(root)?, workdir, &INSTRUCTIONS);
            let file = folder.join("instructions.md");
            if !text.is_empty() {
                std::fs::write(
                    &file,
                    format!("# The repository's instructions\n\n{text}\n"),
                )?;
                add(&["--append-system-prompt-file", &file.to_string_lossy()]);
            }
        }
        if let Some(model) = &self.model {
            add(&[&format!("--model={model}")]);
        }
        if turn.brief.is_planned {
            add(&["--max-turns", &turn.brief.rounds.to_string()]);
        }
        // Its cap counts by its own prices, which the job's `price` replaces.
        if !self.priced {
            add(&["--max-budget-usd", &turn.budget.dollars().to_string()]);
        }

        for (name, value) in SWITCHES {
            policy.set(name, value);
        }
        policy.set("CLAUDE_CONFIG_DIR", folder);
        policy.set("CLAUDE_CODE_TMPDIR", &turn.scratch);
        if let Some(server) = self.jobs_server.as_ref().or(self.users_server.as_ref()) {
            policy.set("ANTHROPIC_BASE_URL", server);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_refresh_is_later_and_keeps_the_plan_and_the_kind_of_token() {
        let login = |access: &str, expires: u64, plan: &str| json!({"claudeAiOauth": {"accessToken": access, "expiresAt": expires, "subscriptionType": plan}});
        let old = login("sk-ant-oat01-a", 1, "max");
        assert!(succeeds(&old, &login("sk-ant-oat01-b", 2, "max")));
        assert!(!succeeds(&old, &login("sk-ant-oat01-b", 1, "max")));
        assert!(!succeeds(&old, &login("sk-ant-oat01-b", 2, "pro")));
        assert!(!succeeds(&old, &login("something-else", 2, "max")));
    }
}
