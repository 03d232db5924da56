//! The arguments of the commands for jobs that recur and travel. These comments are the help text.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use greenlit_core::money::Usd;
use greenlit_forge::Kind;

use super::args::Signing;
use super::job_args::dollars;

#[derive(Args)]
pub struct JobName {
    /// The job's name, or its file
    pub job: String,
    /// The address or path of one repository that it is registered for
    #[arg(long, value_name = "URL")]
    pub repo: Option<String>,
}

#[derive(Args)]
pub struct PlaybookArgs {
    #[command(flatten)]
    pub name: JobName,
    /// Give this entry to every run, whatever its evidence and its files
    #[arg(long, value_name = "ID")]
    pub pin: Vec<String>,
    /// Never give this entry, nor learn it again
    #[arg(long, value_name = "ID")]
    pub drop: Vec<String>,
    /// Undo a pin or a drop
    #[arg(long, value_name = "ID")]
    pub release: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum By {
    Day,
    Week,
    Month,
}

#[derive(Args)]
pub struct StatsArgs {
    /// One job's name or file, to see it over time [default: every job]
    pub job: Option<String>,
    /// Count the runs of every repository, as it does outside any
    #[arg(long)]
    pub all: bool,
    /// The length of a period
    #[arg(long, default_value = "week")]
    pub by: By,
}

#[derive(Subcommand)]
pub enum JobCommand {
    /// Register a job to run on its cadence or on labelled issues, here or in repositories named by address
    Add(AddArgs),
    /// List the registered jobs, and when each runs next
    List,
    /// Take a job off the schedule
    Remove(JobName),
    /// Keep a job from running until it is resumed
    Pause(JobName),
    /// Let a paused job run again
    Resume(JobName),
}

#[derive(Args)]
pub struct AddArgs {
    /// The job file. It must stay at this path
    pub job: PathBuf,
    /// A repository's address on its forge; give it again for more [default: this one; after an
    /// edit, those that have the job]
    #[arg(long, value_name = "URL")]
    pub repo: Vec<String>,
    /// A file with an address on each line
    #[arg(long, value_name = "FILE")]
    pub repos: Option<PathBuf>,
    /// github, gitea, forgejo or gitlab [default: from the address, for the well-known hosts]
    #[arg(long, value_parser = |text: &str| text.parse::<Kind>().map_err(|error| error.to_string()))]
    pub kind: Option<Kind>,
    /// The root of the forge's API [default: the usual place]
    #[arg(long, value_name = "URL")]
    pub api: Option<String>,
    /// A variable that holds the token [default: GITHUB_TOKEN for github.com, GITLAB_TOKEN for
    /// gitlab.com]
    #[arg(long, value_name = "NAME")]
    pub token_env: Option<String>,
    /// Read a token from stdin, and store it for each of these repositories. They must be on one
    /// host
    #[arg(long, conflicts_with = "token_env")]
    pub login: bool,
    #[command(flatten)]
    pub signing: Signing,
}

#[derive(Args)]
pub struct PaceArgs {
    /// How many scheduled runs may go at once [default: 2, or with a fleet 256]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    pub parallel: Option<u16>,
    /// The seconds between the starts of two runs [default: 10, or with a fleet 0]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u16).range(..=3600))]
    pub stagger: Option<u16>,
}

#[derive(Args)]
pub struct ServeArgs {
    /// The panel's port; 0 for any that is free [default: 7447, or else any that is free]
    #[arg(long, value_name = "N")]
    pub port: Option<u16>,
    /// The address to listen on. Beyond loopback, the token crosses the network unencrypted
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    pub listen: std::net::IpAddr,
    /// An origin under which a proxy serves the panel, as in https://greenlit.example
    #[arg(long, value_name = "URL")]
    pub origin: Vec<url::Url>,
    #[command(flatten)]
    pub pace: PaceArgs,
    #[command(flatten)]
    pub fleet: super::fleet_args::OwnerArgs,
}

/// `None` for no cap.
#[derive(Clone, Copy)]
pub struct Cap(pub Option<Usd>);

fn cap(text: &str) -> Result<Cap, &'static str> {
    if text.eq_ignore_ascii_case("none") {
        Ok(Cap(None))
    } else {
        Usd::from_dollars(dollars(text)?)
            .map(|cap| Cap(Some(cap)))
            .ok_or("that is too much")
    }
}

#[derive(Subcommand)]
pub enum BudgetCommand {
    /// Set what all runs together may spend
    #[group(required = true, multiple = true)]
    Set {
        /// US dollars in a day, or `none`
        #[arg(long, value_name = "USD", value_parser = cap)]
        daily: Option<Cap>,
        /// US dollars in a calendar month, or `none`
        #[arg(long, value_name = "USD", value_parser = cap)]
        monthly: Option<Cap>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Manager {
    Systemd,
    Launchd,
}

#[derive(Subcommand)]
pub enum ServiceCommand {
    /// Write the file that keeps `greenlit serve` running, and say how to start it
    Install {
        /// [default: launchd on macOS, and else systemd]
        #[arg(long = "for")]
        manager: Option<Manager>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Ci {
    Github,
    Gitea,
    Gitlab,
}

#[derive(Args)]
pub struct ExportArgs {
    /// A job file that is signed here
    pub job: PathBuf,
    /// A new or empty folder
    pub dir: PathBuf,
    /// Also write a file that runs the bundle in this CI
    #[arg(long, value_name = "CI")]
    pub workflow: Option<Ci>,
    /// Take the playbook of this registered repository [default: the one here]
    #[arg(long, value_name = "URL")]
    pub repo: Option<String>,
    /// Sign the bundle with this SSH key [default: greenlit's own]
    #[arg(
        long,
        value_name = "FILE",
        env = "GREENLIT_SIGNING_KEY",
        hide_env_values = true
    )]
    pub key: Option<PathBuf>,
}
