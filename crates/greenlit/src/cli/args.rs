//! The command line. These comments are the help text.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use greenlit_core::record::Backend;

use super::fleet_args::FleetCommand;
use super::hook::HookCommand;
use super::job_args::{InitArgs, RunArgs};
use super::project_args::{ChannelCommand, InboxCommand, ProjectCommand};
use super::routine_args::{
    BudgetCommand, ExportArgs, JobCommand, PaceArgs, PlaybookArgs, ServeArgs, ServiceCommand,
    StatsArgs,
};
use super::skill::SkillCommand;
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
    /// Say in a few lines where the last run stands, and what else here waits for you
    Status {
        /// A run's id, the start of its id, or `last`
        #[arg(value_name = "RUN")]
        name: Option<String>,
    },
    /// Print a run's change as a patch
    Diff {
        #[command(flatten)]
        run: RunName,
        /// Only what you are asked to approve
        #[arg(long)]
        review: bool,
    },
    /// Print the output of what failed in a run, or else of its worker
    Logs {
        #[command(flatten)]
        run: RunName,
        /// Print the logs whose names have this in them
        #[arg(long = "name", value_name = "TEXT")]
        part: Option<String>,
        /// List the names
        #[arg(long, conflicts_with = "part")]
        list: bool,
    },
    /// Open a run's work, or its failed setup, in its sandbox. Your edits are then judged
    Shell {
        #[command(flatten)]
        run: RunName,
        /// Run this shell line, and leave [default: a shell at a terminal, else the lines on stdin]
        #[arg(short, long, value_name = "COMMAND")]
        command: Option<String>,
    },
    /// Show a run: what changed, what each check said, and what can follow
    Show {
        #[command(flatten)]
        run: RunName,
        /// Add the whole diff
        #[arg(long)]
        diff: bool,
        /// Cut nothing short
        #[arg(long)]
        full: bool,
    },
    /// Follow a run until it ends
    Watch(RunName),
    /// Stop a run. It can be resumed
    Halt(RunName),
    /// Go on with a run that was halted, paused or interrupted
    Resume(RunName),
    /// Merge green work: a run's commit onto the current branch, or a task that waits for you
    Accept(AcceptArgs),
    /// Allow what a run, a task or a project's item asks you to review. It merges nothing
    Approve(RunName),
    /// Let a run make, once, the call with outside effects that it is waiting with
    #[command(allow_missing_positional = true)]
    Allow(CallName),
    /// Refuse the call that a run is waiting with. The worker is told why
    #[command(allow_missing_positional = true)]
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
    /// Check a receipt's signature, and run its checks again. No model is called
    Verify {
        /// A run, a commit that has a receipt, or a receipt's file
        #[arg(value_name = "RUN|COMMIT|FILE", default_value = "last")]
        name: String,
        /// The job that the receipt must be for. Its hidden files are taken from beside it
        #[arg(long, value_name = "FILE")]
        job: Option<PathBuf>,
        /// The key that must have signed it, as SHA256:...
        #[arg(long, value_name = "FINGERPRINT")]
        signer: Option<String>,
    },
    /// Print the public key of this machine's receipts, with which cosign can check them
    Key,
    /// Judge your files as they are, or a commit such as a pull request's, against the merge base. No
    /// worker is called
    Gate(GateArgs),
    /// Have the gate judge each turn of your chats with Claude Code, Codex or Gemini CLI
    Hook {
        #[command(subcommand)]
        command: Option<HookCommand>,
    },
    /// Let the agent in your chat hand a job to an unattended run, and read its result. You still sign
    #[command(subcommand)]
    Skill(SkillCommand),
    /// Go again from a run's last work, with feedback and fresh money and time
    Rerun {
        #[command(flatten)]
        run: RunName,
        /// What should be different. It is not needed after `accept` met a conflict or a red
        #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
        message: Option<String>,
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
    /// Serve the web panel and the API. It keeps scheduled jobs, projects, ladders and digests going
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
    /// Write a signed job into a folder that runs on another machine. Its hidden files and its playbook
    /// go with it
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
    /// Show or change this repository's roles, commit and pull request templates, and agents' tokens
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
    /// Serve the task verbs as MCP tools on stdin and stdout. The agent's token is in GREENLIT_TOKEN
    Mcp {
        /// Serve the tools of your own chat's agent instead, which hand a job to an unattended run
        #[arg(value_parser = ["chat"])]
        tools: Option<String>,
    },
    /// Show or change your default agent, model and budget, and the proxy and registries
    Config {
        #[command(subcommand)]
        command: Option<ConfigCommand>,
    },
    /// Remove idle workspaces, stored results, and the branches and logs of runs that are over
    Gc,
    /// Say that this repository is the one that was at another path. Mostly greenlit can tell by itself
    Moved {
        /// Where it was
        from: PathBuf,
    },
    /// Recover a lost or damaged tasks.db from greenlit's own backup. It also rebuilds a damaged
    /// index of runs
    Restore {
        /// Use no backup: go on without the tasks, projects, playbooks and schedule that were lost
        #[arg(long)]
        empty: bool,
    },
    /// Say what this machine has and enforces, and how to get the rest
    Doctor,
    /// Run a bundled example with a scripted worker. It needs only git, and no API key
    Demo,
    #[command(flatten)]
    About(About),
}

#[derive(Subcommand)]
pub enum ConfigCommand {
    /// Change a setting
    Set {
        /// agent, model, budget, proxy, no-proxy, ca-bundle, npm-registry, @SCOPE:registry, pypi-index or go-proxy
        key: String,
        /// An address; for agent, a provider or a command line; for budget, US dollars; for no-proxy, hosts with commas between them; for ca-bundle, a PEM file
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
#[command(args_conflicts_with_subcommands = true)]
pub struct GateArgs {
    #[command(subcommand)]
    pub command: Option<GateCommand>,
    /// The job file, which needs only a close. One in the repository is read from the base [default:
    /// the base's greenlit.toml, or else the project's own checks]
    pub job: Option<PathBuf>,
    /// The commit to judge [default: your files as they are, new ones too]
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
        /// The git address that the workflow gets greenlit from [default: the repository variables
        /// GREENLIT_SOURCE and GREENLIT_REV]
        #[arg(long, value_name = "URL")]
        source: Option<String>,
        /// The commit there to pin, in full [default: this version's tag, or else the newest]
        #[arg(long, value_name = "COMMIT", requires = "source")]
        rev: Option<greenlit_core::ids::ObjectId>,
        /// Install this version's release, whose notes give this checksum, in place of a build
        #[arg(long, value_name = "SHA256", requires = "source")]
        checksum: Option<greenlit_core::ids::Digest>,
        /// Have the workflow report, and not fail a pull request
        #[arg(long)]
        report_only: bool,
    },
}

#[derive(Args)]
pub struct RunName {
    /// A run's id, the start of its id, or `last`
    #[arg(value_name = "RUN", default_value = "last")]
    pub name: String,
}

#[derive(Args)]
pub struct AcceptArgs {
    #[command(flatten)]
    pub run: RunName,
    /// Make it a task with an open pull request instead
    #[arg(long)]
    pub pr: bool,
    /// The commit's message; give it again for another paragraph [default: the worker's]
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    pub message: Vec<String>,
    /// Change the message in git's editor first
    #[arg(short, long)]
    pub edit: bool,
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
