//! What a person has said of a job that is to be proposed.

use greenlit_core::ids::JobName;
use greenlit_core::job::{Intent, Provider};
use greenlit_core::verbs::Verb;
use greenlit_error::{Error, Result};
use greenlit_store::{Profile, config};
use toml::{Table, Value};

/// The goal, and whatever the user chose for themselves.
#[derive(Clone, Default)]
pub struct Wishes {
    pub name: Option<JobName>,
    pub goal: String,
    pub intent: Option<Intent>,
    pub checks: Vec<String>,
    /// An empty line means no setup.
    pub setup: Option<String>,
    pub carry: Vec<String>,
    pub provider: Option<String>,
    pub command: Vec<String>,
    pub model: Option<String>,
    pub base_url: Option<String>,
    /// Dollars per million tokens of input and of output.
    pub price: Option<(f64, f64)>,
    /// Each is a provider, a provider and its model after a colon, or a command.
    pub fallbacks: Vec<String>,
    pub plan: Option<String>,
    pub budget: Option<f64>,
    pub proof: Proof,
    /// The check that a new test belongs to, where that is known.
    pub suite: Option<String>,
    /// The ids of tests that may go on failing.
    pub tolerated: Vec<String>,
    /// The names of checkers to leave out.
    pub without: Vec<String>,
    pub reach: Reach,
}

/// What shows that the goal is met.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Proof {
    /// They fail at the seed, or the intent asks for no test.
    #[default]
    Checks,
    /// The work comes with a test that fails without it.
    NewTests,
}

/// What the job's programs have of the machine.
#[derive(Clone, Default)]
pub struct Reach {
    pub read: Vec<String>,
    pub env: Vec<String>,
    pub host_ports: Vec<u16>,
    /// Whether the checks have the network.
    pub network: bool,
    pub without_ci: bool,
}

impl Reach {
    pub(crate) fn keys(&self) -> Table {
        table([
            ("read", self.read.clone().into()),
            ("env", self.env.clone().into()),
            (
                "hostPorts",
                self.host_ports
                    .iter()
                    .copied()
                    .map(i64::from)
                    .collect::<Vec<_>>()
                    .into(),
            ),
            (
                "ci",
                if self.without_ci {
                    false.into()
                } else {
                    "".into()
                },
            ),
        ])
    }
}

/// A program and its arguments, as a shell would part them.
pub fn words_of(command: &str) -> Result<Vec<String>> {
    shlex::split(command).ok_or_else(|| {
        Error::refused(
            "the command has a quote that is not closed",
            "write it as you would in a shell",
        )
    })
}

impl Wishes {
    /// With what `config set` keeps, for whatever was not chosen. The model goes only with its agent.
    pub fn with_defaults(mut self, profile: &Profile) -> Result<Self> {
        let mut kept = config::read(&profile.home)?.settings;
        let is_chosen =
            self.provider.is_some() || !self.command.is_empty() || self.base_url.is_some();
        let agent = kept.remove("agent");
        let is_its_agent =
            !is_chosen || (agent.is_some() && self.provider == agent && self.base_url.is_none());
        match agent.filter(|_| !is_chosen) {
            Some(name) if Provider::named(&name).is_some() => self.provider = Some(name),
            Some(command) => self.command = words_of(&command)?,
            None => {}
        }
        self.model = self.model.or(kept
            .remove("model")
            .filter(|_| is_its_agent && self.command.is_empty()));
        self.budget = self
            .budget
            .or(kept.get("budget").and_then(|amount| amount.parse().ok()));
        Ok(self)
    }

    /// The one that was asked for, or else the one that this machine has.
    pub fn provider(&self, profile: &Profile) -> Option<&str> {
        let provider = self
            .provider
            .as_deref()
            .or((!self.command.is_empty()).then_some("command"));
        provider
            .or(self.base_url.as_ref().map(|_| "openai-api"))
            .or_else(|| detected_provider(profile))
    }

    /// The keys of a job that say who works.
    pub fn worker(&self, provider: &str) -> Table {
        let is_api = |one: &String| named(one).is_some_and(|(provider, _)| provider.is_api());
        let tools: Vec<&str> = Verb::NAMES
            .iter()
            .map(|(name, _)| *name)
            .filter(|_| provider.ends_with("-api") || self.fallbacks.iter().any(is_api))
            .collect();
        let price = self
            .price
            .map(|(input, output)| table([("input", input.into()), ("output", output.into())]));
        table([
            ("provider", provider.into()),
            ("command", self.command.clone().into()),
            ("model", self.model.clone().unwrap_or_default().into()),
            ("baseUrl", self.base_url.clone().unwrap_or_default().into()),
            ("price", price.map_or("".into(), Value::from)),
            ("plan", self.plan.clone().unwrap_or_default().into()),
            ("tools", tools.into()),
        ])
    }
}

/// A provider, with the model after its colon.
fn named(fallback: &str) -> Option<(Provider, &str)> {
    let (name, model) = fallback.split_once(':').unwrap_or((fallback, ""));
    Some((Provider::named(&name.trim().to_lowercase())?, model.trim()))
}

/// As a job has it.
pub(crate) fn fallback(written: &str) -> Result<Value> {
    if let Some(line) = written.strip_prefix("acp:") {
        return Ok(table([
            ("provider", "acp".into()),
            ("command", words_of(line)?.into()),
        ])
        .into());
    }
    // As a bare command, an agent's program would have no login.
    let preset = greenlit_worker::agents::all().find(|(_, cli)| cli.program == written.trim());
    Ok(
        match named(preset.map_or(written, |(provider, _)| provider.name())) {
            Some((provider, model)) => table([
                ("provider", provider.name().into()),
                ("model", model.into()),
            ]),
            None => table([
                ("provider", "command".into()),
                ("command", words_of(written)?.into()),
            ]),
        }
        .into(),
    )
}

const KEYS: [(&str, &str); 2] = [
    ("ANTHROPIC_API_KEY", "anthropic-api"),
    ("OPENAI_API_KEY", "openai-api"),
];

/// Claude Code or Codex if it is on `PATH`, or else the first API key that is set, or else another agent on `PATH`: a
/// tried one, since the names of some are also those of other programs.
pub fn detected_provider(profile: &Profile) -> Option<&'static str> {
    let installed = || {
        greenlit_worker::agents::all()
            .filter(|(_, cli)| cli.is_tried && profile.variables.which(cli.program).is_some())
    };
    let own = installed()
        .find(|(provider, _)| matches!(provider, Provider::Agent(cli) if cli.has_adapter));
    let api = KEYS
        .iter()
        .find(|(key, _)| profile.variables.get(key).is_some());
    let name = |(provider, _): (Provider, _)| provider.name();
    own.map(name)
        .or(api.map(|(_, provider)| *provider))
        .or_else(|| installed().next().map(name))
}

/// Leaves out what is empty.
pub(crate) fn table<const N: usize>(entries: [(&str, Value); N]) -> Table {
    let is_empty =
        |value: &Value| value.as_str() == Some("") || value.as_array().is_some_and(Vec::is_empty);
    entries
        .into_iter()
        .filter(|(_, value)| !is_empty(value))
        .map(|(key, value)| (key.to_owned(), value))
        .collect()
}
