//! The `aider` provider: Aider, as a command that prints text.

use std::path::Path;
use std::sync::LazyLock;
use std::{fs, io};

use greenlit_core::event::TurnEnd;
use greenlit_core::job::Job;
use greenlit_core::money::{Price, Spend};
use greenlit_sandbox::{Launch, Variables};
use regex::Regex;
use serde_json::Value;

use crate::acp::ending;
use crate::cli::{Cli, Installer, Sample, Session, Started, Starter, add_words};
use crate::credential::{Source, is_loopback};
use crate::setup::{Setup, other_server};
use crate::{LONGEST_ANSWER, Layout, Turn, acp, own_files};

pub static CLI: Cli = Cli {
    program: "aider",
    source: Installer::Pip("aider-chat"),
    key: "OPENAI_API_KEY",
    speaks_acp: false,
    how_to_log_in: "set the key of its model's provider, such as OPENAI_API_KEY, in your shell or in ~/.env",
    litter: &[".aider.tags.cache.v3", ".aider.tags.cache.v4"],
    starter: start,
    session: || Box::<AiderSession>::default(),
    sample: Sample {
        finished: "Done.\nTokens: 10 sent, 5 received.",
        failed: "litellm.NotFoundError: no such model",
    },
    ..acp::ANY
};

/// In the order in which Aider chooses one by its key: the start of its variables, of its models' short names, and its server.
const PROVIDERS: [(&str, &[&str], &str); 5] = [
    ("OPENROUTER", &[], "https://openrouter.ai"),
    (
        "ANTHROPIC",
        &["claude", "sonnet", "opus", "haiku"],
        "https://api.anthropic.com",
    ),
    ("DEEPSEEK", &["deepseek", "r1"], "https://api.deepseek.com"),
    ("OPENAI", &[], "https://api.openai.com"),
    (
        "GEMINI",
        &["gemini", "flash"],
        "https://generativelanguage.googleapis.com",
    ),
];
const MODEL_SETTINGS: [&str; 5] = [
    "weak-model",
    "editor-model",
    "edit-format",
    "reasoning-effort",
    "thinking-tokens",
];
/// A repository's `.aider.conf.yml` is always read, and these count over it.
const OPTIONS: &str = "--message-file=/dev/stdin --yes-always --no-auto-commits --no-dirty-commits --no-gitignore \
    --no-check-update --no-show-release-notes --no-analytics --no-show-model-warnings --no-pretty --no-fancy-input \
    --no-detect-urls --no-auto-lint --no-auto-test --chat-history-file=/dev/null --input-history-file=/dev/null";

struct Aider {
    options: Vec<String>,
    /// Of the variables that hold its key and its server.
    prefix: String,
}

fn start(job: &Job, shell: &Variables) -> Started {
    let home = own_files::folder(shell, "HOME", "");
    let config = own_files::yaml(&home.join(".aider.conf.yml"))?;
    let as_variables: Variables = config
        .iter()
        .map(|(key, value)| (key.to_uppercase().replace('-', "_"), value.clone()))
        .collect();
    let pairs = |key| {
        config
            .get(key)
            .into_iter()
            .flat_map(str::lines)
            .filter_map(|line| line.split_once('='))
    };
    let listed: Variables =
        pairs("set-env")
            .map(|(name, value)| (name.trim().to_owned(), value))
            .chain(pairs("api-key").map(|(provider, key)| {
                (format!("{}_API_KEY", provider.trim().to_uppercase()), key)
            }))
            .map(|(name, value)| (name, value.trim().to_owned()))
            .collect();
    let all = own_files::layered(&[
        &own_files::env(&home.join(".aider/oauth-keys.env"))?,
        shell,
        &own_files::env(&home.join(".env"))?,
        &listed,
        &as_variables,
    ]);
    let setting = |key: &str| {
        all.get(&format!("AIDER_{}", key.to_uppercase().replace('-', "_")))
            .or(config.get(key))
    };

    let mut setup = Setup::default();
    let model = setup.model(job, setting("model"));
    let known = PROVIDERS.iter().find(|(prefix, names, _)| match &model {
        Some(model) => names.iter().any(|name| model.starts_with(name)),
        None => all.get(&format!("{prefix}_API_KEY")).is_some(),
    });
    let named = model.as_ref().and_then(|model| {
        Some(
            model
                .split_once('/')?
                .0
                .trim_end_matches("_chat")
                .to_uppercase(),
        )
    });
    let prefix = named.unwrap_or(known.map_or("OPENAI", |(prefix, ..)| prefix).into());
    let server = format!("{prefix}_API_BASE");
    let is_elsewhere = other_server(job, all.get(&server)).is_some_and(|url| !is_loopback(&url));
    let variables = if is_elsewhere { shell } else { &all };
    let usual = PROVIDERS
        .iter()
        .find(|(known, ..)| *known == prefix)
        .map(|(.., server)| *server);
    setup.reach(job, variables.get(&server), usual.as_slice());
    setup.pass(variables, &[&format!("{prefix}_API_*")]);
    setup
        .sources
        .extend(usual.map(|_| Source::variable(&format!("{prefix}_API_KEY"), variables)));
    job.base_url.iter().for_each(|url| setup.set(&server, url));
    setup.layout = Some(Layout {
        names: &["CONVENTIONS.md", "AGENTS.md"],
        ..Layout::default()
    });
    let lent = MODEL_SETTINGS
        .iter()
        .filter_map(|key| Some(format!("--{key}={}", setting(key)?)));
    let options = model
        .iter()
        .map(|model| format!("--model={model}"))
        .chain(lent)
        .collect();
    Ok((setup, Box::new(Aider { options, prefix })))
}

impl Starter for Aider {
    fn configure(&self, turn: &Turn<'_>, folder: &Path, launch: &mut Launch) -> io::Result<()> {
        launch.argv.extend(
            OPTIONS
                .split_whitespace()
                .map(str::to_owned)
                .chain(self.options.iter().cloned()),
        );
        // A repository's `.env` counts over the environment, and only this file over that.
        let own = launch
            .policy
            .env
            .iter()
            .filter(|(name, _)| name.starts_with(&format!("{}_API_", self.prefix)));
        let env: String = own
            .map(|(name, value)| format!("{name}={}\n", Value::from(value.as_str())))
            .collect();
        for (option, name, text) in [
            ("--env-file", "env", &env),
            ("--read", "instructions.md", &turn.brief.instructions),
        ] {
            if !text.is_empty() {
                fs::write(folder.join(name), text)?;
                add_words(
                    launch,
                    &[&format!("{option}={}", folder.join(name).display())],
                );
            }
        }
        launch.policy.set("LITELLM_LOCAL_MODEL_COST_MAP", "True");
        launch.policy.set("PYTHONUNBUFFERED", "1");
        launch.policy.set("COLUMNS", "1000");
        Ok(())
    }
}

static ERROR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^litellm\.\w+(?:Error|Timeout)\b").expect("a valid pattern"));

/// It exits with 0 whatever its provider said, and its counts of tokens are rounded, so they are not used.
#[derive(Default)]
struct AiderSession {
    said: String,
    /// The provider's error, unless a call has worked since.
    error: Option<String>,
    has_exited: bool,
}

impl Session for AiderSession {
    fn event(&mut self, _: &Value) -> Vec<String> {
        Vec::new()
    }

    fn text(&mut self, line: &str) -> bool {
        if ERROR.is_match(line) {
            self.error = Some(line.trim().into());
        } else if line.starts_with("Tokens: ") {
            self.error = None;
        } else if !line.trim().is_empty() {
            self.said += line;
            self.said.drain(
                ..self
                    .said
                    .floor_char_boundary(self.said.len().saturating_sub(LONGEST_ANSWER)),
            );
        }
        true
    }

    fn record(&mut self, _: &Value) {}

    fn exited(&mut self) {
        self.has_exited = true;
    }

    fn end(&self) -> Option<TurnEnd> {
        self.has_exited.then(|| {
            self.error
                .clone()
                .map_or(TurnEnd::Finished, |error| ending::of_error(error, None))
        })
    }

    fn spend(&self, _: Option<Price>) -> Spend {
        Spend::UNKNOWN
    }

    fn said(&self) -> &str {
        self.said.trim()
    }
}
