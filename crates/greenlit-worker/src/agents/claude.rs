//! The `claude-code` provider: how Claude Code is started.

mod session;
mod settings;

use std::io;
use std::path::Path;

use greenlit_core::record::Backend;
use greenlit_sandbox::Launch;
use serde_json::{Value, json};

use self::session::ClaudeSession;
use crate::Turn;
use crate::cli::{Cli, Installer, Sample, Starter, add_words};

pub static CLI: Cli = Cli {
    program: "claude",
    source: Installer::Npm("@anthropic-ai/claude-code"),
    key: "ANTHROPIC_API_KEY",
    is_tried: true,
    speaks_acp: false,
    transcripts: "projects",
    how_to_log_in: if cfg!(target_os = "macos") {
        "run `claude setup-token` and set CLAUDE_CODE_OAUTH_TOKEN, or set ANTHROPIC_API_KEY. A subscription in the Keychain stays there"
    } else {
        "run `claude auth login`, or set ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN"
    },
    keeps_a_cap: true,
    would_load: &[],
    litter: &[],
    starter: |job, variables| {
        let (setup, settings, mcp_servers) = settings::read(job, variables)?;
        let claude = Claude {
            model: job.model.clone(),
            settings,
            mcp_servers,
            priced: job.price.is_some(),
            has_the_web: job.worker_network.is_none(),
        };
        Ok((setup, Box::new(claude)))
    },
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

const SWITCHES: &[(&str, &str)] = &[
    ("ENABLE_CLAUDEAI_MCP_SERVERS", "false"),
    // A background task would carry the session on after its result.
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
];

struct Claude {
    model: Option<String>,
    /// Those of the user's that it gets.
    settings: Value,
    mcp_servers: Value,
    priced: bool,
    has_the_web: bool,
}

impl Starter for Claude {
    fn configure(&self, turn: &Turn<'_>, folder: &Path, launch: &mut Launch) -> io::Result<()> {
        // Partial messages carry each call's true output count, and show that a long reply is not
        // silence.
        add_words(
            launch,
            &[
                "--print",
                "--output-format",
                "stream-json",
                "--verbose",
                "--include-partial-messages",
            ],
        );
        let tools = &format!("{TOOLS}{}", if self.has_the_web { WEB_TOOLS } else { "" });
        let tools = if turn.brief.is_judge { "" } else { tools };
        add_words(
            launch,
            &[
                "--setting-sources",
                "",
                "--strict-mcp-config",
                "--tools",
                tools,
            ],
        );
        let servers: Vec<&String> = self
            .mcp_servers
            .as_object()
            .into_iter()
            .flat_map(|all| all.keys())
            .collect();
        if turn.sandbox.enforcement().backend == Backend::None {
            let allowed = servers.iter().fold(tools.to_owned(), |tools, name| {
                format!("{tools},mcp__{name}")
            });
            add_words(
                launch,
                &[
                    "--permission-mode",
                    "acceptEdits",
                    "--allowedTools",
                    &allowed,
                ],
            );
        } else {
            // Every other mode denies edits to files such as `.npmrc`. Root may use this one only
            // in a sandbox.
            add_words(launch, &["--permission-mode", "bypassPermissions"]);
            launch.policy.set("IS_SANDBOX", "1");
        }
        let mut give = |option: &str, file: &str, text: String| {
            add_words(launch, &[option, &folder.join(file).to_string_lossy()]);
            std::fs::write(folder.join(file), text)
        };
        give("--settings", "lent.json", self.settings.to_string())?;
        if !servers.is_empty() {
            give(
                "--mcp-config",
                "mcp.json",
                json!({ "mcpServers": self.mcp_servers }).to_string(),
            )?;
        }
        // Turning the repository's settings off turns its instructions off too.
        if !turn.brief.instructions.is_empty() {
            let text = format!(
                "# The user's and the repository's instructions\n\n{}\n",
                turn.brief.instructions
            );
            give("--append-system-prompt-file", "instructions.md", text)?;
        }
        if let Some(model) = &self.model {
            add_words(launch, &[&format!("--model={model}")]);
        }
        if turn.brief.is_planned {
            add_words(launch, &["--max-turns", &turn.brief.rounds.to_string()]);
        }
        // Its cap counts by its own prices, which the job's `price` replaces.
        if !self.priced {
            add_words(
                launch,
                &["--max-budget-usd", &turn.budget.dollars().to_string()],
            );
        }

        let policy = &mut launch.policy;
        for (name, value) in SWITCHES {
            policy.set(name, value);
        }
        // It also covers the plugins that come with an account, and would drop what the job names.
        if servers.is_empty() && self.settings.get("hooks").is_none() {
            policy.set("CLAUDE_CODE_SAFE_MODE", "1");
        }
        policy.set("CLAUDE_CONFIG_DIR", folder);
        policy.set("CLAUDE_CODE_TMPDIR", &turn.scratch);
        Ok(())
    }
}
