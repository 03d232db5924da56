//! The command lines of projects, channels and the inbox.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use greenlit_notify::TELEGRAM_API;
use url::Url;

use super::args::Signing;
use super::job_args::Overrides;

#[derive(Args)]
pub struct Named {
    /// The plan's file, or the project's id [default: this repository's only project]
    #[arg(value_name = "PLAN")]
    pub name: Option<PathBuf>,
}

#[derive(Args)]
pub struct Words {
    /// Why. It is kept with the project
    #[arg(
        short,
        long,
        value_name = "TEXT",
        allow_hyphen_values = true,
        visible_alias = "reason"
    )]
    pub message: Option<String>,
    /// Refuse if the project is no longer at this version
    #[arg(long, value_name = "N")]
    pub if_version: Option<u64>,
}

#[derive(Args)]
pub struct Decision {
    #[command(flatten)]
    pub project: Named,
    #[command(flatten)]
    pub words: Words,
}

#[derive(Args)]
pub struct Going {
    #[command(flatten)]
    pub project: Named,
    /// Start the next round although it is not due
    #[arg(long)]
    pub now: bool,
    /// Keep waiting, for a round that is due in over an hour and for people, until the last pull
    /// request is open
    #[arg(long)]
    pub stay: bool,
}

#[derive(Args)]
pub struct Drafting {
    /// The plan file to write. It must not be there yet
    #[arg(short, long, value_name = "FILE", default_value = "plan.md")]
    pub out: PathBuf,
    /// The job for each item [default: one is proposed, and saved beside the plan]
    #[arg(long, value_name = "FILE")]
    pub job: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Without --job")]
    pub overrides: Overrides,
}

#[derive(Subcommand)]
pub enum ProjectCommand {
    /// Validate a plan and its job, and estimate time and cost. Nothing is run
    Check {
        /// The plan, in Markdown
        plan: PathBuf,
    },
    /// Show what a plan and its job grant, and sign both for this repository
    Sign {
        /// The plan, in Markdown
        plan: PathBuf,
        #[command(flatten)]
        signing: Signing,
    },
    /// Run a signed plan, round by round, as far as it goes without a person
    Run(Going),
    /// Show each round and item, as git and the forge have them now
    Status(Named),
    /// Say the one thing to do now, with its command
    Next(Named),
    /// List this repository's projects
    List,
    /// Stop a project, until `resume`
    Halt(Decision),
    /// Lift a halt, and run
    Resume(Going),
    /// Say that you have seen the rounds that have ended, so that more may start
    Ack(Decision),
    /// Go on without an item. Those that depend on it may start
    #[command(allow_missing_positional = true)]
    Skip {
        #[command(flatten)]
        project: Named,
        /// The item's id
        item: String,
        #[command(flatten)]
        words: Words,
    },
    /// Have an item that failed, regressed or was skipped done again. The message is a hint for its
    /// worker
    Retry {
        #[command(flatten)]
        project: Named,
        /// The item's id [default: all that failed or regressed]
        item: Option<String>,
        #[command(flatten)]
        words: Words,
    },
    /// Go on past a round that lacks items. Those that depend on them still wait. It needs a reason
    AcceptPartial(Decision),
    /// End a project, and close its pull requests. The branches stay. It needs a reason
    Abandon(Decision),
    /// Have a worker draft a plan for you to edit
    Plan {
        /// What the project is to achieve
        goal: String,
        #[command(flatten)]
        signing: Signing,
        #[command(flatten)]
        drafting: Drafting,
    },
    /// Write a plan from the forge's open issues. Each item needs a new test, and its pull request
    /// closes its issue
    Import {
        /// The label that the issues have
        #[arg(long)]
        label: String,
        #[command(flatten)]
        drafting: Drafting,
    },
    /// Run a signed job read-only, to explore the repository and propose items
    Propose {
        /// Its goal says what to look for
        job: PathBuf,
    },
    /// List the proposals that wait for you, or decide on one
    Proposals {
        #[command(subcommand)]
        command: Option<ProposalCommand>,
        /// Also those that are decided
        #[arg(long)]
        all: bool,
    },
}

#[derive(Subcommand)]
pub enum ProposalCommand {
    /// Add a proposal to a plan, which then needs signing
    Accept {
        /// As `project proposals` lists it
        id: String,
        /// The plan. It is made if it is not there
        #[arg(long, value_name = "PLAN")]
        into: PathBuf,
        /// Why
        #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
        message: Option<String>,
    },
    /// Turn a proposal down
    Reject {
        /// As `project proposals` lists it
        id: String,
        /// Why. The next cycle's worker is told
        #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
        message: String,
    },
}

#[derive(Subcommand)]
pub enum ChannelCommand {
    /// Add a channel, or replace the one of that name
    Add {
        #[command(subcommand)]
        kind: NewChannel,
        /// What it is called [default: its kind]
        #[arg(long, global = true)]
        name: Option<String>,
    },
    /// Send a test message
    Test {
        /// As `greenlit channel` lists it [default: all]
        name: Option<String>,
    },
    /// Take a channel out
    Remove {
        /// As `greenlit channel` lists it
        name: String,
    },
}

#[derive(Subcommand)]
pub enum NewChannel {
    /// An incoming webhook. Its address is read from stdin
    Slack,
    /// A bot. Its token is read from stdin
    Telegram {
        /// The chat's id, or a channel's @name
        #[arg(long, allow_hyphen_values = true)]
        chat: String,
        /// The Bot API's server
        #[arg(long, value_name = "URL", default_value = TELEGRAM_API)]
        api: Url,
    },
    /// E-mail, over SMTP. With --user, the password is read from stdin
    Email {
        /// smtps://HOST:465, or smtp://HOST:587 for STARTTLS
        #[arg(long, value_name = "URL")]
        server: Url,
        /// The sender
        #[arg(long, value_name = "ADDRESS")]
        from: String,
        /// The recipients
        #[arg(long, value_name = "ADDRESS", required = true, num_args = 1..)]
        to: Vec<String>,
        /// The account on the server
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
    },
    /// A signed POST of JSON. The secret, which starts with whsec_, is read from stdin
    Webhook {
        /// Where it is sent
        url: Url,
    },
    /// A program of yours, which gets the JSON on stdin
    Command {
        /// The program and its arguments
        #[arg(last = true, required = true, value_name = "WORD")]
        argv: Vec<String>,
    },
}

#[derive(Subcommand)]
pub enum InboxCommand {
    /// Try again to deliver the digests that could not be
    Retry,
    /// Go on sending the digests that wait for another try, until none does
    #[command(hide = true)]
    KeepDelivering,
    /// Give up a digest that could not be delivered
    Dismiss {
        /// As `greenlit inbox` lists it
        key: String,
    },
}
