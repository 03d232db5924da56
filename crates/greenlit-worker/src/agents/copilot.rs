//! The `copilot` provider: GitHub Copilot CLI, over the Agent Client Protocol.

use std::io;
use std::path::Path;

use greenlit_core::job::Job;
use greenlit_sandbox::{Launch, Variables};

use crate::acp::session::{AcpSession, Dialect};
use crate::cli::{Cli, Installer, Started, Starter, add_words};
use crate::credential::Source;
use crate::setup::Setup;
use crate::{Turn, acp, own_files};

pub static CLI: Cli = Cli {
    program: "copilot",
    source: Installer::Npm("@github/copilot"),
    key: "COPILOT_GITHUB_TOKEN",
    // GH_TOKEN would do for Copilot too, and would let the worker push.
    how_to_log_in: "set COPILOT_GITHUB_TOKEN to a token that has only the permission `Copilot Requests`",
    would_load: &[
        ".github/hooks",
        ".github/copilot/settings.json",
        ".claude/settings.json",
    ],
    starter: start,
    session: || {
        Box::new(AcpSession::new(&Dialect {
            is_an_error,
            ..Dialect::PLAIN
        }))
    },
    ..acp::ANY
};

const SERVER: &str = "COPILOT_PROVIDER_BASE_URL";

/// It says a provider's error as its last words, and ends the turn as usual.
fn is_an_error(words: &str, has_tokens: bool) -> bool {
    let known = [
        "Error: Failed to get response from",
        "Error: Authentication failed",
    ];
    words.starts_with("Error: ")
        && (!has_tokens || known.iter().any(|start| words.starts_with(start)))
}

struct Copilot {
    effort: Option<String>,
    has_the_web: bool,
}

fn start(job: &Job, variables: &Variables) -> Started {
    let folder = own_files::folder(variables, "COPILOT_HOME", ".copilot");
    let settings = own_files::json(&folder.join("settings.json"))?;
    let config = own_files::json(&folder.join("config.json"))?;
    let mut setup = Setup::default();
    let model = setup.model(
        job,
        variables
            .get("COPILOT_MODEL")
            .or(settings["model"].as_str())
            .or(config["model"].as_str()),
    );
    model
        .iter()
        .for_each(|model| setup.set("COPILOT_MODEL", model));
    let hosts = [
        "api.github.com",
        "api.githubcopilot.com",
        "api.individual.githubcopilot.com",
        "api.business.githubcopilot.com",
        "api.enterprise.githubcopilot.com",
    ];
    setup.reach(
        job,
        variables.get(SERVER),
        &hosts
            .map(|host| format!("https://{host}"))
            .each_ref()
            .map(String::as_str),
    );
    if let Some(server) = job.base_url.as_deref().or(variables.get(SERVER)) {
        setup.pass(variables, &["COPILOT_PROVIDER_*"]);
        setup.set(SERVER, server);
        setup.set("COPILOT_OFFLINE", "true");
    } else {
        let user = &config["lastLoggedInUser"];
        let account = user["host"]
            .as_str()
            .zip(user["login"].as_str())
            .map(|(host, login)| format!("{host}:{login}"));
        let stored = account
            .and_then(|account| config["copilotTokens"][account].as_str().map(str::to_owned));
        if variables.get(CLI.key).is_none() && stored.is_some() {
            setup
                .words
                .push("your Copilot login, and all that it allows on GitHub".into());
        }
        setup.pass(variables, &["COPILOT_GH_HOST", "GH_HOST"]);
        setup.sources = vec![
            Source::variable(CLI.key, variables),
            Source::Variable {
                name: CLI.key.into(),
                value: stored,
            },
        ];
    }
    let effort = settings["effortLevel"].as_str().map(str::to_owned);
    Ok((
        setup,
        Box::new(Copilot {
            effort,
            has_the_web: job.worker_network.is_none(),
        }),
    ))
}

impl Starter for Copilot {
    fn configure(&self, turn: &Turn<'_>, folder: &Path, launch: &mut Launch) -> io::Result<()> {
        add_words(
            launch,
            &[
                "--acp",
                "--no-auto-update",
                "--disable-builtin-mcps",
                "--no-ask-user",
            ],
        );
        if turn.brief.is_judge {
            add_words(launch, &["--available-tools=none"]);
        } else if !self.has_the_web {
            add_words(launch, &["--excluded-tools=web_search,web_fetch"]);
        }
        self.effort
            .iter()
            .for_each(|effort| add_words(launch, &[&format!("--reasoning-effort={effort}")]));
        launch.policy.set("COPILOT_HOME", folder);
        Ok(())
    }
}
