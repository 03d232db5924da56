//! The command line. These comments are the help text.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueHint};
use greenlit_core::job::Provider;
use greenlit_core::record::Backend;

use super::fleet_args::FleetCommand;
use super::project_args::{ChannelCommand, InboxCommand, ProjectCommand};
use super::routine_args::{
    BudgetCommand, ExportArgs, JobCommand, PaceArgs, PlaybookArgs, ServeArgs, ServiceCommand,
    StatsArgs,
};
use super::task_args::{ForgeCommand, LadderCommand, TaskCommand, TeamCommand};

/// Give a coding agent a job. Get back a commit that passed a gate the agent cannot reach.
#[derive(Parser)]
#[command(name = "greenlit", version, max_term_width = 110)]
#[command(after_help = "Start with:  greenlit run \"fix the failing tests\"")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON value on stdout, and everything else on stderr
    #[arg(long, global = true)]
    pub json: bool,
    /// The sandbox to use [default: the strongest that works here]
    #[arg(long, global = true, value_name = "KIND", value_parser = backend())]
    pub sandbox: Option<Backend>,
    /// Run on this machine, although it owns a fleet. --sandbox does that too
    #[arg(long, global = true)]
    pub here: bool,
    /// Log each git call, sandbox, forge call, model call and decision on stderr, as
    /// GREENLIT_LOG=debug does
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a signed job, or propose a job for a goal and run that
    Run(RunArgs),
    /// Write a job by answering questions
    Init(InitArgs),
    /// Validate a job file and print its hash. Nothing is run
    Check {
        /// The job file, in TOML or JSON
        job: PathBuf,
        /// Ask only for what `gate` needs: a close
        #[arg(long)]
        close_only: bool,
    },
    /// Show what a job grants, and sign it for this repository
    Sign {
        /// The job file, in TOML or JSON
        job: PathBuf,
        #[command(flatten)]
        signing: Signing,
    },
    /// List this repository's runs, newest first
    Runs {
        /// List the runs of every repository
        #[arg(long)]
        all: bool,
        /// List at most this many
        #[arg(long, value_name = "N", default_value_t = 100)]
        limit: u32,
    },
    /// Show a run: what changed, what each stage said, and what can follow
    Show {
        #[command(flatten)]
        run: RunName,
        /// Add the whole diff
        #[arg(long)]
        diff: bool,
    },
    /// Follow a run until it ends
    Watch(RunName),
    /// Stop a run. It can be resumed
    Halt(RunName),
    /// Go on with a run that was halted, paused or interrupted
    Resume(RunName),
    /// Bring a green run's commit onto the current branch
    Accept {
        #[command(flatten)]
        run: RunName,
        /// Make it a task with an open pull request instead
        #[arg(long)]
        pr: bool,
    },
    /// Allow the protected changes and the findings of a run that needs review. The gate then judges it
    /// again
    Approve(RunName),
    /// Let a run make, once, the call with outside effects that it is waiting with
    Allow(CallName),
    /// Refuse the call that a run is waiting with. The worker is told why
    Deny {
        #[command(flatten)]
        call: CallName,
        /// Why
        #[arg(
            short,
            long,
            value_name = "TEXT",
            allow_hyphen_values = true,
            default_value = "",
            hide_default_value = true
        )]
        message: String,
    },
    /// Sign the job again with a run's unstable tests in its `quarantine`. Work that lacked only
    /// that is judged again
    Quarantine {
        #[command(flatten)]
        run: RunName,
        #[command(flatten)]
        signing: Signing,
    },
    /// Check a receipt's signature, and run its close again on its tree. No model is called
    Verify {
        /// A run, a commit that has a receipt, or a receipt's file
        #[arg(value_name = "RUN|COMMIT|FILE")]
        name: String,
        /// The job that the receipt must be for. Its hidden files are taken from beside it
        #[arg(long, value_name = "FILE")]
        job: Option<PathBuf>,
        /// The key that must have signed it, as SHA256:...
        #[arg(long, value_name = "FINGERPRINT")]
        signer: Option<String>,
    },
    /// Judge a commit that was made elsewhere, such as a pull request, against its merge base. No
    /// worker is called
    Gate(GateArgs),
    /// Go again from a run's last work, with feedback and fresh money and time
    Rerun {
        #[command(flatten)]
        run: RunName,
        /// What should be different
        #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
        message: String,
    },
    /// Discard a run's work, and keep the reason
    Reject {
        #[command(flatten)]
        run: RunName,
        /// Why
        #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
        message: String,
    },
    /// Set a run aside for up to 60 days, keeping everything
    Pause(RunName),
    /// Carry work through review to a merge
    #[command(subcommand)]
    Task(TaskCommand),
    /// Run a plan of many items in rounds, unattended
    #[command(subcommand)]
    Project(ProjectCommand),
    /// Show what a job's green runs have taught, and the evidence for each entry
    Playbook(PlaybookArgs),
    /// Show green rate, cost and time, by job and over time
    Stats(StatsArgs),
    /// Show or change which jobs run on a schedule
    Job {
        #[command(subcommand)]
        command: Option<JobCommand>,
    },
    /// Serve the web panel and the API, and keep scheduled jobs, projects, ladders and digests
    /// going
    Serve(Box<ServeArgs>),
    /// Spread runs over many machines, through Temporal
    #[command(subcommand)]
    Fleet(FleetCommand),
    /// Print the link that signs a browser in to the running panel
    Panel,
    /// Do once what `serve` keeps going, as from cron
    Tick(PaceArgs),
    /// Show or set the daily and monthly caps on all runs together
    Budget {
        #[command(subcommand)]
        command: Option<BudgetCommand>,
    },
    /// Have systemd or launchd keep `serve` running
    #[command(subcommand)]
    Service(ServiceCommand),
    /// Write a signed job, its hidden files and its playbook into a folder that runs on another
    /// machine
    Export(ExportArgs),
    /// List everything on this machine that waits for you
    Inbox {
        #[command(subcommand)]
        command: Option<InboxCommand>,
    },
    /// Show or change where digests are sent
    Channel {
        #[command(subcommand)]
        command: Option<ChannelCommand>,
    },
    /// Show or change who plays each role in this repository's tasks, the templates, and agents'
    /// tokens
    Team {
        #[command(subcommand)]
        command: Option<TeamCommand>,
    },
    /// Show or change where pull requests go, and check the token
    Forge {
        #[command(subcommand)]
        command: Option<ForgeCommand>,
    },
    /// Show or use the ordered branches of this repository's environments
    Ladder {
        #[command(subcommand)]
        command: Option<LadderCommand>,
    },
    /// Serve the task verbs as MCP tools on stdin and stdout, to the agent whose token is in
    /// GREENLIT_TOKEN
    Mcp,
    /// Show or change the proxy, the CA bundle, the registries and their logins
    Config {
        #[command(subcommand)]
        command: Option<ConfigCommand>,
    },
    /// Remove idle workspaces, stored results, and the branches and logs of runs that are over
    Gc,
    /// Say that this repository is the one that was at another path, where greenlit cannot tell by
    /// itself
    Moved {
        /// Where it was
        from: PathBuf,
    },
    /// Put greenlit's own backup in the place of a lost or damaged tasks.db, and rebuild a damaged
    /// index of runs
    Restore {
        /// Use no backup: go on without the tasks, projects, playbooks and schedule that were lost
        #[arg(long)]
        empty: bool,
    },
    /// Say what this machine has and enforces, and how to get the rest
    Doctor,
    /// Run a bundled example with a scripted worker. It needs cargo and git, and no API key
    Demo,
    #[command(flatten)]
    About(About),
}

#[derive(Subcommand)]
pub enum ConfigCommand {
    /// Change a setting
    Set {
        /// proxy, no-proxy, ca-bundle, npm-registry, @SCOPE:registry, pypi-index or go-proxy
        key: String,
        /// An address; for no-proxy, hosts with commas between them; for ca-bundle, a PEM file
        value: String,
    },
    /// Take a setting out
    Unset {
        /// As for `set`
        key: String,
    },
    /// Store the token or password of a registry, a git host or the proxy. It is read from stdin
    Login {
        /// It is sent only to this address and to those below it
        address: String,
        /// Makes the secret this user's password [default: it is a bearer token]
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
    },
    /// Delete a login
    Logout {
        /// As `greenlit config` lists it
        address: String,
    },
}

#[derive(Subcommand)]
pub enum About {
    /// Print a completion script for a shell
    Completions {
        /// The shell that will load the script
        shell: clap_complete::Shell,
    },
    /// Print the whole contract, for an agent that integrates greenlit
    Context,
    /// Print the JSON Schema of a job, for an editor
    Schema,
    /// Write a manual page for each command
    Man {
        /// Where to, as in ~/.local/share/man/man1
        dir: PathBuf,
    },
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct GateArgs {
    #[command(subcommand)]
    pub command: Option<GateCommand>,
    /// The job file, which needs only a close. One in the repository is read from the base
    #[arg(required = true)]
    pub job: Option<PathBuf>,
    /// The commit to judge
    #[arg(required = true)]
    pub rev: Option<String>,
    /// The branch that it would be merged into [default: the pull request's, or else the main
    /// branch]
    #[arg(long, value_name = "REV")]
    pub base: Option<String>,
    /// Allow this commit's protected changes and findings, in this person's name [default: your git
    /// identity]
    #[arg(long, value_name = "WHO", num_args = 0..=1, default_missing_value = "")]
    pub approve: Option<String>,
    /// Report as usual, and exit 0 whatever the verdict
    #[arg(long)]
    pub report_only: bool,
    /// Give a job that is not signed here the variables, paths, ports, judge and registry logins
    /// that it names
    #[arg(long)]
    pub grant: bool,
}

#[derive(Subcommand)]
pub enum GateCommand {
    /// Write a GitHub Actions workflow that judges each pull request, and a job if there is none
    Init {
        /// The job file [default: greenlit.toml at the root]
        job: Option<PathBuf>,
        /// The git address that the workflow builds greenlit from [default: the repository variable
        /// GREENLIT_SOURCE]
        #[arg(long, value_name = "URL")]
        source: Option<String>,
        /// Have the workflow report, and not fail a pull request
        #[arg(long)]
        report_only: bool,
    },
}

#[derive(Args)]
pub struct RunName {
    /// A run's id, the start of its id, or `last`
    #[arg(value_name = "RUN")]
    pub name: String,
}

#[derive(Args)]
pub struct Signing {
    /// Sign without asking
    #[arg(short, long)]
    pub yes: bool,
    /// Sign with this SSH key [default: a key that greenlit makes on first use]
    #[arg(
        long,
        value_name = "FILE",
        env = "GREENLIT_SIGNING_KEY",
        hide_env_values = true
    )]
    pub key: Option<PathBuf>,
}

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
    #[command(flatten, next_help_heading = "With a goal")]
    pub overrides: Overrides,
    #[command(flatten)]
    pub signing: Signing,
}

#[derive(Args, Default, PartialEq)]
pub struct Overrides {
    /// A shell line that must pass; give it again for more stages [default: the repository's test
    /// suite]
    #[arg(long, value_name = "COMMAND")]
    pub check: Vec<String>,
    #[command(flatten)]
    pub means: Means,
    /// Whether the worker first writes a plan of checked steps [default: auto for the API
    /// providers, else none]
    #[arg(long, value_parser = ["auto", "none"])]
    pub plan: Option<String>,
    /// The most to spend, in US dollars [default: 5]
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub budget: Option<f64>,
    /// Require a new test that fails without the change [default: offered if the suite already
    /// passes]
    #[arg(long)]
    pub new_tests: bool,
    /// The id of a test that fails already, and may go on failing; give it again for more [default:
    /// offered for those that the goal is not about]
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
    /// A shell line that installs what the check needs; "" for none [default: from the repository]
    #[arg(long, value_name = "COMMAND")]
    pub setup: Option<String>,
    /// An ignored path, such as .env, to copy from your checkout; give it again for more
    #[arg(long, value_name = "PATH")]
    pub carry: Vec<String>,
    /// Who works [default: the first agent on PATH, or else the first API key that is set]
    #[arg(long, value_parser = Provider::models().chain([Provider::Command]).map(Provider::name).collect::<Vec<_>>())]
    pub provider: Option<String>,
    /// Any other agent: a program and its arguments, which reads the prompt on stdin
    #[arg(long, value_name = "WORDS", required_if_eq("provider", "command"))]
    pub command: Option<String>,
    /// The model [default: the agent's own]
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

#[derive(Args)]
pub struct CallName {
    #[command(flatten)]
    pub run: RunName,
    /// The call's number, as the run has shown it
    pub call: usize,
}

fn backend() -> impl TypedValueParser<Value = Backend> {
    let named = |name: String| {
        Backend::ALL
            .into_iter()
            .find(|backend| backend.name() == name)
            .ok_or("not a sandbox")
    };
    PossibleValuesParser::new(Backend::ALL.map(Backend::name)).try_map(named)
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
