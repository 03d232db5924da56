//! The arguments of the commands that write a job. These comments are the help text.

use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueHint};
use greenlit_core::best_of::MOST_CANDIDATES;
use greenlit_core::job::{Intent, Provider};
use greenlit_runs::best_of::Contest;

use super::args::Signing;

#[derive(Args)]
pub struct RunArgs {
    /// A job file, the folder of an exported job, or a goal in words
    #[arg(value_name = "JOB|GOAL", value_hint = ValueHint::FilePath, required_unless_present = "issue")]
    pub job: Option<PathBuf>,
    /// Take the goal from this issue of the forge, and ask for a new test. `accept --pr` then
    /// closes it
    #[arg(long, value_name = "N")]
    pub issue: Option<u64>,
    /// Run an exported job without asking, if this key signed it, as SHA256:...
    #[arg(long, value_name = "FINGERPRINT", conflicts_with = "issue")]
    pub signer: Option<String>,
    /// Start from your files as they are, with what you have not committed
    #[arg(long, conflicts_with = "signer")]
    pub dirty: bool,
    #[command(flatten)]
    pub manner: Manner,
    #[command(flatten, next_help_heading = "With a goal")]
    pub overrides: Overrides,
    #[command(flatten)]
    pub signing: Signing,
}

#[derive(Args, Clone, Copy)]
pub struct Manner {
    /// Run this many candidates side by side, each with an equal part of the budget. The first green stops the others
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=i64::from(MOST_CANDIDATES)), conflicts_with = "signer")]
    best_of: Option<u8>,
    /// Let all the candidates finish, and rank them
    #[arg(long, requires = "best_of")]
    rank: bool,
    /// Come back as soon as the run has begun, and let it go on in the background
    #[arg(long, conflicts_with = "signer")]
    pub detach: bool,
}

impl Manner {
    pub fn contest(self) -> Option<Contest> {
        let several = self.best_of.filter(|count| *count > 1);
        several.map(|candidates| Contest {
            candidates,
            waits_for_all: self.rank,
        })
    }
}

#[derive(Args, Default, PartialEq)]
pub struct Overrides {
    /// A shell line that must pass; give it again for more stages [default: those of greenlit.toml, or
    /// else the repository's test suite]
    #[arg(long, value_name = "COMMAND")]
    pub check: Vec<String>,
    #[command(flatten)]
    pub means: Means,
    /// Who takes over at a usage limit, an outage or a stall: a provider, PROVIDER:MODEL, or a command; give it again for more
    #[arg(long, value_name = "WORKER")]
    pub fallback: Vec<String>,
    /// Whether the worker first writes a plan of checked steps [default: auto for the API
    /// providers, else none]
    #[arg(long, value_parser = ["auto", "none"])]
    pub plan: Option<String>,
    /// The most to spend, in US dollars [default: from `config`, or else 5]
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub budget: Option<f64>,
    /// Require a new test that fails without the change [default: if the suite already passes, a new test
    /// or else your review]
    #[arg(long)]
    pub new_tests: bool,
    /// The id of a test that fails already, and may go on failing; give it again for more [default:
    /// those that the goal is not about]
    #[arg(long, value_name = "TEST")]
    pub tolerate: Vec<String>,
    /// A path outside the repository that the job may read; give it again for more
    #[arg(long, value_name = "PATH")]
    pub read: Vec<PathBuf>,
    /// The name of a variable of yours that the job gets; give it again for more
    #[arg(long, value_name = "NAME")]
    pub env: Vec<String>,
    /// A port of this machine's loopback that the job may use; give it again for more
    #[arg(long, value_name = "PORT")]
    pub host_port: Vec<u16>,
    /// Give the checks the network
    #[arg(long)]
    pub network: bool,
    /// Do not set CI=true
    #[arg(long)]
    pub no_ci: bool,
}

#[derive(Args, Default, PartialEq)]
pub struct Means {
    /// The kind of work, which decides what shows that it is done [default: asked, or else change]
    #[arg(long, value_name = "KIND", value_parser = intent(), ignore_case = true)]
    pub intent: Option<Intent>,
    /// A shell line that installs what the check needs; "" for none [default: from the repository]
    #[arg(long, value_name = "COMMAND")]
    pub setup: Option<String>,
    /// An ignored path, such as .env, to copy from your checkout; give it again for more
    #[arg(long, value_name = "PATH")]
    pub carry: Vec<String>,
    /// Who works [default: from `config`, or else the first agent on PATH, or else the first API key that is set]
    #[arg(long, value_parser = Provider::models().chain([Provider::Acp, Provider::Command]).map(Provider::name).collect::<Vec<_>>())]
    pub provider: Option<String>,
    /// Any other agent: a program and its arguments, which reads the prompt on stdin, or with --provider acp speaks that protocol
    #[arg(long, value_name = "WORDS", required_if_eq_any([("provider", "command"), ("provider", "acp")]))]
    pub command: Option<String>,
    /// The model [default: from `config`, or else the agent's own]
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// The model's server, such as http://127.0.0.1:8080/v1. Without --provider, it means
    /// openai-api
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// US dollars per million tokens of input and of output; 0,0 for a local model [default:
    /// greenlit's table]
    #[arg(long, value_name = "IN,OUT", value_parser = price)]
    pub price: Option<(f64, f64)>,
}

#[derive(Args)]
pub struct InitArgs {
    /// The file to write. It must not exist yet
    #[arg(default_value = "greenlit.toml")]
    pub job: PathBuf,
    /// Take the answers from this TOML or JSON file. On a terminal, the rest are asked
    #[arg(long, value_name = "FILE")]
    pub answers: Option<PathBuf>,
    /// Show the commands that you did not give, and run them without asking
    #[arg(short, long)]
    pub yes: bool,
    /// The most to spend on drafting the job, in US dollars
    #[arg(long, value_name = "USD", value_parser = dollars, default_value = "1")]
    pub budget: f64,
    #[command(flatten)]
    pub means: Means,
}

fn intent() -> impl TypedValueParser<Value = Intent> {
    let values = Intent::NAMES.map(|(name, _)| PossibleValue::new(name));
    PossibleValuesParser::new(values)
        .try_map(|name| Intent::named(&name).ok_or("not a kind of work"))
}

fn price(text: &str) -> Result<(f64, f64), &'static str> {
    let rate = |text: &str| {
        text.trim()
            .trim_start_matches('$')
            .parse()
            .ok()
            .filter(|rate: &f64| rate.is_finite() && *rate >= 0.0)
    };
    text.split_once(',')
        .and_then(|(input, output)| rate(input).zip(rate(output)))
        .ok_or("expected two amounts, such as 3,15")
}

pub fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text
        .trim_start_matches('$')
        .parse()
        .ok()
        .filter(|amount: &f64| amount.is_finite() && *amount > 0.0);
    amount.ok_or("expected an amount above zero, such as 2.50")
}
