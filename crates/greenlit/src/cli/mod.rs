//! The commands: arguments in; terminal text, JSON and an exit status out.

mod about;
mod accept;
mod args;
mod bundles;
mod calls;
mod channels;
mod config;
mod context;
mod demo;
mod doctor;
mod failure;
#[cfg_attr(not(feature = "fleet"), path = "no_fleet.rs")]
mod fleet;
mod fleet_args;
mod gate;
mod goal;
mod help;
mod hook;
mod init;
mod inspect;
mod job_args;
mod jobs;
mod key;
mod log;
mod output;
mod playbooks;
mod project_args;
mod projects;
mod restore;
mod routine_args;
mod routines;
mod runs;
mod serve;
mod shell;
mod skill;
mod task_args;
mod tasks;
mod team;
mod verify;
mod view;

use std::pin::Pin;

use clap::FromArgMatches;
use greenlit_app::door::Choice;
use greenlit_core::Logged;
use greenlit_error::{Error, Result};
use greenlit_fs::{At, BoundedLog};
use greenlit_runs::orders;
use greenlit_sandbox::Variables;
use greenlit_store::{Profile, repositories};
use tracing::level_filters::LevelFilter;

use self::args::{About, Cli, Command};
use self::context::Context;
use self::output::Output;

pub async fn main() -> u8 {
    let cli = match help::command()
        .try_get_matches()
        .and_then(|given| Cli::from_arg_matches(&given))
    {
        Ok(cli) => cli,
        Err(error) => return failure::usage(&error),
    };
    let out = Output::new(cli.json);
    dispatch(cli, out)
        .await
        .unwrap_or_else(|error| failure::report(out, &error))
}

async fn dispatch(cli: Cli, out: Output) -> Result<u8> {
    let variables = Variables::of_this_process();
    let level = log::level(cli.verbose, &variables)?;
    // These leave no trace, not even a state folder.
    let said = match &cli.command {
        Command::Check { job, close_only } => {
            log::start(level, out, None, &variables);
            return jobs::check(out, job, *close_only).await;
        }
        Command::About(about) => about,
        _ => return in_context(cli, out, variables, level).await,
    };
    match said {
        About::Completions { shell } => about::completions(out, *shell),
        About::Context => about::context(out),
        About::Schema => about::schema(out),
        About::Man { dir } => about::man(out, dir)?,
    }
    Ok(0)
}

async fn in_context(cli: Cli, out: Output, variables: Variables, level: LevelFilter) -> Result<u8> {
    let mut profile = Profile::open(variables, None)?;
    let file = matches!(cli.command, Command::Serve(_))
        .then(|| BoundedLog::open(profile.home.serve_log(), log::FILE_BYTES));
    log::start(level, out, file.transpose()?, &profile.variables);
    let dir = std::env::current_dir().at(".")?;
    // Decided once, so that a long command waits for an owner that is restarting, and does not
    // start runs here.
    if !cli.here
        && cli.sandbox.is_none()
        && !matches!(cli.command, Command::Demo)
        && orders::has_a_fleet(&profile.home)
    {
        profile = profile.with_the_fleet(&Default::default());
    }
    // What stops this also stops any command that needs the repository, and must not stop `doctor`
    // or `restore`.
    repositories::follow_moves(&profile, Some(&dir))
        .await
        .or_log("following repositories that have moved");
    let context = Context {
        profile,
        dir,
        backend: cli.sandbox,
        out,
        no_halt: Default::default(),
    };
    carry_out(&context, cli.command).await
}

/// Boxed here, so that the stack has no room kept for every command's future while one of them
/// runs.
fn carry_out(
    context: &Context,
    command: Command,
) -> Pin<Box<dyn Future<Output = Result<u8>> + '_>> {
    match command {
        Command::Run(args) => Box::pin(jobs::run(context, args)),
        Command::Init(args) => Box::pin(init::init(context, args)),
        Command::Allow(call) => Box::pin(async move { calls::consent(context, &call, None).await }),
        Command::Deny { call, message } => {
            Box::pin(async move { calls::consent(context, &call, Some(&message)).await })
        }
        Command::Sign { job, signing } => {
            Box::pin(async move { jobs::sign(context, &job, &signing).await })
        }
        Command::Runs { all, limit } => Box::pin(runs::runs(context, all, limit)),
        Command::Status { name } => Box::pin(inspect::status(context, name)),
        Command::Show { run, diff, full } => {
            Box::pin(async move { inspect::show(context, &run, diff, full).await })
        }
        Command::Diff { run, review } => {
            Box::pin(async move { inspect::diff(context, &run, review).await })
        }
        Command::Logs { run, part, list } => {
            Box::pin(async move { inspect::logs(context, &run, part.as_deref(), list).await })
        }
        Command::Shell { run, command } => {
            Box::pin(async move { shell::shell(context, &run, command).await })
        }
        Command::Watch(run) => Box::pin(async move { runs::watch(context, &run).await }),
        Command::Halt(run) => {
            Box::pin(async move { runs::decide(context, &run, Choice::Halt).await })
        }
        Command::Resume(run) => {
            Box::pin(async move { runs::decide(context, &run, Choice::Resume).await })
        }
        Command::Accept(args) => Box::pin(accept::accept(context, args)),
        Command::Task(command) => Box::pin(tasks::task(context, command)),
        Command::Project(command) => Box::pin(projects::project(context, command)),
        Command::Inbox { command } => Box::pin(channels::inbox(context, command)),
        Command::Channel { command } => Box::pin(channels::channel(context, command)),
        Command::Team { command } => Box::pin(team::team(context, command)),
        Command::Forge { command } => Box::pin(team::forge(context, command)),
        Command::Ladder { command } => Box::pin(tasks::ladder(context, command)),
        Command::Skill(command) => Box::pin(skill::skill(context, command)),
        Command::Mcp { tools: Some(_) } => Box::pin(async move {
            greenlit_server::chat_tools::serve(
                context.profile.as_owner()?,
                &context.dir,
                context.backend,
            )
            .await
            .map(|()| 0)
        }),
        Command::Mcp { tools: None } => Box::pin(async move {
            greenlit_server::mcp::serve(&context.profile, &context.dir, context.backend)
                .await
                .map(|()| 0)
        }),
        Command::Approve(run) => Box::pin(async move { accept::approve(context, &run).await }),
        Command::Key => Box::pin(async move { key::key(context) }),
        Command::Verify { name, job, signer } => Box::pin(async move {
            verify::verify(context, &name, job.as_deref(), signer.as_deref()).await
        }),
        Command::Rerun { run, message } => Box::pin(async move {
            runs::decide(
                context,
                &run,
                Choice::Rerun {
                    feedback: &message.unwrap_or_default(),
                },
            )
            .await
        }),
        Command::Reject { run, message } => Box::pin(async move {
            runs::decide(context, &run, Choice::Reject { reason: &message }).await
        }),
        Command::Pause(run) => {
            Box::pin(async move { runs::decide(context, &run, Choice::Pause).await })
        }
        Command::Quarantine { run, signing } => {
            Box::pin(async move { runs::quarantine(context, &run, &signing).await })
        }
        Command::Config { command } => Box::pin(async move { config::config(context, command) }),
        Command::Gate(args) => Box::pin(gate::gate(context, args)),
        Command::Hook { command } => Box::pin(hook::hook(context, command)),
        Command::Playbook(args) => Box::pin(playbooks::playbook(context, args)),
        Command::Stats(args) => Box::pin(playbooks::stats(context, args)),
        Command::Job { command } => Box::pin(routines::job(context, command)),
        Command::Tick(pace) => Box::pin(serve::tick(context, pace)),
        Command::Serve(args) => Box::pin(serve::serve(context, *args)),
        Command::Fleet(command) => Box::pin(fleet::fleet(context, command)),
        Command::Panel => Box::pin(async move { serve::panel(context) }),
        Command::Budget { command } => Box::pin(async move { routines::budget(context, command) }),
        Command::Service(command) => Box::pin(async move { routines::service(context, command) }),
        Command::Export(args) => Box::pin(bundles::export(context, args)),
        Command::Gc => Box::pin(runs::gc(context)),
        Command::Moved { from } => Box::pin(async move { runs::moved(context, &from).await }),
        Command::Restore { empty } => Box::pin(async move { restore::run(context, empty) }),
        Command::Doctor => Box::pin(doctor::doctor(context)),
        Command::Demo => Box::pin(demo::demo(context)),
        Command::Check { .. } | Command::About(_) => unreachable!("handled above"),
    }
}

fn refused<T>(what: &str, remedy: &str) -> Result<T> {
    Err(Error::refused(what, remedy))
}
