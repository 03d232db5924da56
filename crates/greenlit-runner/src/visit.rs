//! A person's shell in a run's sandbox, on its work as the worker had it.

use greenlit_core::ids::ObjectId;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::{LeftOut, Listed};
use greenlit_gate::Rights;
use greenlit_git::{Freeze, Workspace};
use greenlit_sandbox::{End, Flow, Launch, Terminal};

use crate::live_run::LiveRun;
use crate::setup::Install;
use crate::stop::Stop;
use crate::{attempt, gate, judging, warm};

/// Who is at the shell.
pub trait Visitor: Sync {
    /// The lines for a shell that has no terminal. `None` for one that has the person's.
    fn script(&self) -> Option<&str>;
    /// Just before it starts. `fault` is why nothing that is edited there can be judged.
    fn welcome(&self, fault: Option<&str>);
    fn hear(&self, line: &str);
}

pub struct Visit {
    pub status: i32,
    /// The work with the person's edits, as one commit on the baseline.
    pub edited: Option<ObjectId>,
    pub left_out: Listed<LeftOut>,
}

/// Opens the request's seed. Edits get `message`, and are put on the request's branch. With `sets_up`, the work changes
/// what `setup` reads.
pub async fn visit(
    run: &LiveRun<'_>,
    visitor: &dyn Visitor,
    message: &str,
    sets_up: bool,
) -> Result<Visit, Stop> {
    let request = run.request;
    let mut workspace = warm::lease(run).await?;
    let fault = match judging::measure_baseline(run, &mut workspace, None).await {
        Ok(baseline) => baseline.fault.map(|fault| fault.why),
        Err(Stop::Red(Outcome::SetupRed | Outcome::CloseRed, why)) if workspace.tree().is_dir() => {
            Some(why)
        }
        Err(stop) => return Err(stop),
    };
    if fault.is_none() {
        workspace.enter_work(&request.seed).await?;
    }
    if let Some(line) = request
        .job
        .setup
        .as_ref()
        .filter(|_| sets_up && fault.is_none())
    {
        let downloads = workspace.copy_of_downloads().await?;
        let install = Install {
            rights: Rights::Confined,
            downloads,
            ..Install::new("setup", line, &workspace)
        };
        install
            .run(run, &workspace)
            .await?
            .err()
            .into_iter()
            .for_each(|said| run.note(said));
    }
    visitor.welcome(fault.as_deref());
    let status = shell(run, &workspace, visitor).await?;
    let mut visit = Visit {
        status,
        edited: None,
        left_out: Listed::default(),
    };
    if fault.is_none() {
        let freeze = Freeze {
            seed: &request.seed,
            scope: &request.job.write_scope,
            secrets: &run.host.surroundings.secrets,
            sandbox: run.host.sandbox,
            policy: &run.host.toolchains,
        };
        let frozen = workspace.freeze(&freeze).await?;
        visit.left_out = frozen.left_out;
        if frozen.tree != workspace.tree_of(&request.seed).await? {
            let by = run.host.repo.identity().await;
            let commit = workspace
                .commit(&frozen.tree, &request.baseline, message, &by)
                .await?;
            workspace.deliver(&commit, &request.branch()).await?;
            visit.edited = Some(commit);
        }
    }
    workspace.close().await?;
    Ok(visit)
}

async fn shell(
    run: &LiveRun<'_>,
    workspace: &Workspace,
    visitor: &dyn Visitor,
) -> Result<i32, Stop> {
    let variables = run.host.variables;
    let access = attempt::network_of_the_worker(run).await?;
    let started = gate::open(run, workspace, &|_| {})
        .start_services(workspace, "shell")
        .await?;
    let services = started.inspect_err(|why| visitor.hear(why)).ok();
    let mut launch = access.give_to(run.launch(workspace));
    services
        .iter()
        .for_each(|services| services.open_in(&mut launch.policy));
    if !launch.cwd.is_dir() {
        launch.cwd = workspace.tree();
    }
    let mut terminal = None;
    let launch = match visitor.script() {
        Some(script) => launch.shell(script),
        None => {
            launch
                .policy
                .set("TERM", variables.get("TERM").unwrap_or("dumb"));
            launch.policy.set("PS1", "sandbox$ ");
            let argv: &[&str] = if variables.which("bash").is_some() {
                &["bash", "--norc", "-i"]
            } else {
                &["/bin/sh", "-i"]
            };
            Launch {
                argv: argv.iter().map(|word| (*word).to_owned()).collect(),
                terminal: Some(
                    terminal
                        .insert(Terminal::open().map_err(greenlit_sandbox::Error::from)?)
                        .inner
                        .clone(),
                ),
                ..launch
            }
        }
    };
    let mut on_line = |_, line: &[u8]| {
        visitor.hear(String::from_utf8_lossy(line).trim_end_matches(['\n', '\r']));
        Flow::Continue
    };
    let finished = run
        .host
        .sandbox
        .run(&launch, &run.cancel, &mut on_line)
        .await;
    drop(terminal);
    if let Some(services) = services {
        services.stop().await;
    }
    Ok(match finished?.end {
        End::Exited(status) => status,
        _ => 1,
    })
}
