//! The commands: arguments in; terminal text, JSON and an exit status out.

mod about;
mod args;
mod bundles;
mod calls;
mod channels;
mod config;
mod demo;
mod doctor;
mod failure;
#[cfg_attr(not(feature = "fleet"), path = "no_fleet.rs")]
mod fleet;
mod fleet_args;
mod gate;
mod init;
mod jobs;
mod output;
mod playbooks;
mod project_args;
mod projects;
mod restore;
mod routine_args;
mod routines;
mod runs;
mod serve;
mod task_args;
mod tasks;
mod team;
mod verify;
mod view;

use std::path::PathBuf;

use clap::Parser;
use greenlit_core::record::Backend;
use greenlit_engine::{Engine, Error, Result, quoted, repositories};
use greenlit_git::At;
use greenlit_sandbox::Variables;

use self::args::{About, Cli, Command};
use self::output::Output;

/// What a command acts on and prints to. Each command returns its exit status.
pub struct Context {
    engine: Engine,
    dir: PathBuf,
    backend: Option<Backend>,
    out: Output,
    /// It is never cancelled.
    no_halt: tokio_util::sync::CancellationToken,
}

pub async fn main() -> u8 {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return failure::usage(&error),
    };
    let out = Output::new(cli.json);
    dispatch(cli, out)
        .await
        .unwrap_or_else(|error| failure::report(out, &error))
}

async fn dispatch(cli: Cli, out: Output) -> Result<u8> {
    // These leave no trace, not even a state folder.
    let said = match &cli.command {
        Command::Check { job, close_only } => return jobs::check(out, job, *close_only).await,
        Command::About(about) => about,
        _ => return in_context(cli, out).await,
    };
    match said {
        About::Completions { shell } => about::completions(out, *shell),
        About::Context => about::context(out),
        About::Schema => about::schema(out),
        About::Man { dir } => about::man(out, dir)?,
    }
    Ok(0)
}

async fn in_context(cli: Cli, out: Output) -> Result<u8> {
    let (mut engine, dir) = (
        Engine::open(Variables::of_this_process(), None)?,
        std::env::current_dir().at(".")?,
    );
    // Decided once, so that a long command waits for an owner that is restarting, and does not start runs here.
    if !cli.here
        && cli.sandbox.is_none()
        && !matches!(cli.command, Command::Demo)
        && engine.has_a_fleet()
    {
        engine = engine.with_the_fleet(&Default::default());
    }
    // What stops this also stops any command that needs the repository, and must not stop `doctor` or `restore`.
    _ = repositories::follow_moves(&engine, Some(&dir)).await;
    let context = Context {
        engine,
        dir,
        backend: cli.sandbox,
        out,
        no_halt: Default::default(),
    };
    match cli.command {
        Command::Run(args) => context.run(args).await,
        Command::Init(args) => context.init(args).await,
        Command::Allow(call) => context.consent(&call, None).await,
        Command::Deny { call, message } => context.consent(&call, Some(&message)).await,
        Command::Sign { job, signing } => context.sign(&job, &signing).await,
        Command::Runs { all, limit } => context.runs(all, limit).await,
        Command::Show { run, diff } => context.show(&run, diff).await,
        Command::Watch(run) => context.watch(&run).await,
        Command::Halt(run) => context.halt(&run).await,
        Command::Resume(run) => context.resume(&run).await,
        Command::Accept { run, pr: false } => context.accept(&run).await,
        Command::Accept { run, pr: true } => context.accept_as_task(&run).await,
        Command::Task(command) => context.task(command).await,
        Command::Project(command) => context.project(command).await,
        Command::Inbox { command } => context.inbox(command).await,
        Command::Channel { command } => context.channel(command).await,
        Command::Team { command } => context.team(command).await,
        Command::Forge { command } => context.forge(command).await,
        Command::Ladder { command } => context.ladder(command).await,
        Command::Mcp => greenlit_server::mcp::serve(&context.engine, &context.dir, context.backend)
            .await
            .map(|()| 0),
        Command::Approve(run) => context.approve(&run).await,
        Command::Verify { name, job, signer } => {
            context
                .verify(&name, job.as_deref(), signer.as_deref())
                .await
        }
        Command::Rerun { run, message } => context.rerun(&run, &message).await,
        Command::Reject { run, message } => context.reject(&run, &message).await,
        Command::Pause(run) => context.pause(&run).await,
        Command::Quarantine { run, signing } => context.quarantine(&run, &signing).await,
        Command::Config { command } => context.config(command),
        Command::Gate(args) => context.gate(args).await,
        Command::Playbook(args) => context.playbook(args).await,
        Command::Stats(args) => context.stats(args).await,
        Command::Job { command } => context.job(command).await,
        Command::Tick(pace) => context.tick(pace).await,
        Command::Serve(args) => context.serve(*args).await,
        Command::Fleet(command) => context.fleet(command).await,
        Command::Panel => context.panel(),
        Command::Budget { command } => context.budget(command),
        Command::Service(command) => context.service(command),
        Command::Export(args) => context.export(args).await,
        Command::Gc => context.gc().await,
        Command::Moved { from } => context.moved(&from).await,
        Command::Restore { empty } => restore::run(&context, empty),
        Command::Doctor => context.doctor().await,
        Command::Demo => context.demo().await,
        Command::Check { .. } | Command::About(_) => unreachable!("handled above"),
    }
}

fn refused<T>(what: &str, remedy: &str) -> Result<T> {
    Err(Error::refused(what, remedy))
}
