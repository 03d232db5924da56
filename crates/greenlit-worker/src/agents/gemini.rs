//! The `gemini` provider: Gemini CLI, over the Agent Client Protocol.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use greenlit_core::job::Job;
use greenlit_core::money::{Tokens, Usd};
use greenlit_sandbox::{Launch, Variables};
use regex::{Captures, Regex};
use serde_json::{Value, json};

use crate::acp::ledger::Call;
use crate::acp::session::{AcpSession, Dialect, Noted};
use crate::cli::{Cli, Installer, Started, Starter, add_words};
use crate::credential::Source;
use crate::setup::{Setup, other_server};
use crate::{Layout, Turn, Unavailable, acp, clouds, own_files};

pub static CLI: Cli = Cli {
    program: "gemini",
    source: Installer::Npm("@google/gemini-cli"),
    key: "GEMINI_API_KEY",
    transcripts: ".gemini/tmp",
    how_to_log_in: "set GEMINI_API_KEY, in your shell or in ~/.gemini/.env; a key that it keeps in your keychain is not read",
    starter: start,
    session: || {
        Box::new(AcpSession::new(&Dialect {
            record,
            wait_in,
            ..Dialect::PLAIN
        }))
    },
    ..acp::ANY
};

const SERVER: &str = "GOOGLE_GEMINI_BASE_URL";
const LOGIN: &str = "oauth_creds.json";

fn record(record: &Value) -> Option<Noted<'_>> {
    let count = |name: &str| record["tokens"][name].as_u64().unwrap_or(0);
    let tokens = Tokens {
        input: count("input")
            .saturating_sub(count("cached"))
            .saturating_add(count("tool")),
        output: count("output").saturating_add(count("thoughts")),
        cache_read: count("cached"),
        cache_write: 0,
    };
    Some(Noted::Call(Call {
        id: record["id"].as_str()?,
        model: record["model"].as_str()?,
        tokens,
        cost: Usd::ZERO,
    }))
}

fn wait_in(thought: &str) -> Option<Duration> {
    let (_, rest) = thought
        .trim_start()
        .strip_prefix("[Retry ")?
        .rsplit_once("Retrying in ")?;
    rest.split_once('s')?
        .0
        .parse()
        .ok()
        .map(Duration::from_secs)
}

/// A setting may hold `$NAME`, `${NAME}` or `${NAME:-otherwise}`.
fn expanded(setting: &str, variables: &Variables) -> String {
    let pattern = Regex::new(r"\$(?:(\w+)|\{(\w+)(?::-([^}]*))?\})").expect("a valid pattern");
    let value = |found: &Captures<'_>| {
        let group = |at| found.get(at).map(|part| part.as_str());
        let set = group(1).or(group(2)).and_then(|name| variables.get(name));
        set.or(group(3)).unwrap_or(&found[0]).to_owned()
    };
    pattern.replace_all(setting, value).into_owned()
}

struct Gemini {
    settings: Value,
    /// Google's terms let no other program use these tokens, so Gemini CLI reads them where they are.
    login: Option<PathBuf>,
    has_the_web: bool,
}

fn start(job: &Job, shell: &Variables) -> Started {
    let home = own_files::folder(shell, "GEMINI_CLI_HOME", "");
    let folder = home.join(".gemini");
    let users = own_files::json(&folder.join("settings.json"))?;
    let dotenv = Some(folder.join(".env"))
        .filter(|file| file.is_file())
        .unwrap_or(home.join(".env"));
    let both = own_files::layered(&[&own_files::env(&dotenv)?, shell]);
    let is_elsewhere = other_server(job, both.get(SERVER))
        .is_some_and(|url| !crate::credential::is_loopback(&url));
    let variables = if is_elsewhere { shell } else { &both };

    let mut setup = Setup::default();
    let mut settings = own_files::only(&users, &["modelConfigs"]);
    let named = users["model"]["name"]
        .as_str()
        .map(|name| expanded(name, &both));
    let model = setup.model(job, both.get("GEMINI_MODEL").or(named.as_deref()));
    model
        .into_iter()
        .for_each(|model| settings["model"]["name"] = model.into());
    users["general"]["maxAttempts"]
        .as_u64()
        .into_iter()
        .for_each(|most| settings["general"]["maxAttempts"] = most.into());
    let wants_vertex = variables.get("GOOGLE_GENAI_USE_VERTEXAI") == Some("true");
    let chosen = users["security"]["auth"]["selectedType"]
        .as_str()
        .or(wants_vertex.then_some("vertex-ai"));
    let mut login = None;
    let way = match chosen.filter(|_| job.base_url.is_none()) {
        Some(way @ "vertex-ai") => {
            setup.pass(
                variables,
                &[
                    "GOOGLE_CLOUD_PROJECT*",
                    "GOOGLE_CLOUD_LOCATION",
                    "GOOGLE_VERTEX_BASE_URL",
                ],
            );
            if !setup.pass(variables, &["GOOGLE_API_KEY"]) {
                clouds::vertex(&mut setup, variables)?;
            }
            setup.servers = clouds::vertex_servers(variables.get("GOOGLE_CLOUD_LOCATION"));
            setup
                .servers
                .extend(variables.get("GOOGLE_VERTEX_BASE_URL").map(str::to_owned));
            way
        }
        Some(way @ "oauth-personal") => {
            let logged_out = |_| {
                Unavailable::new(
                    "`gemini` is not logged in",
                    "run `gemini` and sign in, or choose an API key there",
                )
            };
            let file = folder.join(LOGIN).canonicalize().map_err(logged_out)?;
            setup.guard(&own_files::json(&file)?);
            setup.pass(variables, &["GOOGLE_CLOUD_PROJECT*"]);
            setup.reach(
                job,
                None,
                &[
                    "https://cloudcode-pa.googleapis.com",
                    "https://oauth2.googleapis.com",
                    "https://www.googleapis.com",
                ],
            );
            setup.readable.push(login.insert(file).clone());
            way
        }
        _ => {
            setup.reach(
                job,
                variables.get(SERVER),
                &["https://generativelanguage.googleapis.com"],
            );
            job.base_url
                .as_deref()
                .or(variables.get(SERVER))
                .into_iter()
                .for_each(|url| setup.set(SERVER, url));
            setup.sources.push(Source::variable(CLI.key, variables));
            "gemini-api-key"
        }
    };
    settings["security"]["auth"]["selectedType"] = way.into();
    setup.layout = Some(Layout {
        names: &["GEMINI.md", "AGENTS.md"],
        rules: &[],
        skills: &[".agents/skills", ".gemini/skills"],
        users: vec![folder.join("GEMINI.md")],
        home,
    });
    Ok((
        setup,
        Box::new(Gemini {
            settings,
            login,
            has_the_web: job.worker_network.is_none(),
        }),
    ))
}

impl Starter for Gemini {
    fn configure(&self, turn: &Turn<'_>, folder: &Path, launch: &mut Launch) -> io::Result<()> {
        let mut settings = self.settings.clone();
        settings["privacy"] = json!({"usageStatisticsEnabled": false});
        settings["advanced"] = json!({"ignoreLocalEnv": true});
        settings["general"]["enableAutoUpdate"] = false.into();
        if turn.brief.is_judge {
            settings["tools"] = json!({"core": []});
        } else if !self.has_the_web {
            settings["tools"] = json!({"exclude": ["google_web_search", "web_fetch"]});
        }
        let own = folder.join(".gemini");
        fs::create_dir(&own)?;
        fs::write(own.join("settings.json"), settings.to_string())?;
        fs::write(own.join("GEMINI.md"), &turn.brief.instructions)?;
        self.login
            .iter()
            .try_for_each(|login| std::os::unix::fs::symlink(login, own.join(LOGIN)))?;
        add_words(launch, &["--acp"]);
        launch.policy.set("GEMINI_CLI_HOME", folder);
        // In a folder that it does not trust, it loads none of the repository's hooks, servers and settings.
        launch.policy.set("GEMINI_CLI_TRUST_WORKSPACE", "false");
        launch.policy.set("NO_BROWSER", "true");
        Ok(())
    }
}
