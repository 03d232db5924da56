//! The worker's half of an attempt: its turn, and the freeze.

use std::convert::Infallible;
use std::time::Duration;

use greenlit_core::event::{Event, Task, TurnEnd};
use greenlit_core::job::Provider;
use greenlit_core::message::Words;
use greenlit_core::money::Spend;
use greenlit_core::playbook::{MOST_RULES_OF_A_RUN, RULE, rules_in};
use greenlit_core::resources::Excess;
use greenlit_core::state::{Next, RunState};
use greenlit_core::text;
use greenlit_core::verbs::Verb;
use greenlit_document::Format;
use greenlit_fs::{At, files};
use greenlit_gate::Baseline;
use greenlit_git::Workspace;
use greenlit_sandbox::Launch;
use greenlit_worker::{Brief, Progress, Toolbox, Turn, Worker};
use tokio_util::sync::CancellationToken;

use crate::assignment::Assignment;
use crate::clock::BEAT;
use crate::live_run::{LONGEST_PARKED, LiveRun};
use crate::network::NetworkAccess;
use crate::stop::Stop;
use crate::transcript::Transcript;
use crate::{documents, freeze, gate, last_words, planned, prompt, setup};

const MOST_NOTES: usize = 30;
const RECENT_COMMITS: usize = 200;

/// One turn, and then whatever its task makes of it. `throttled` counts the provider's refusals in
/// a row.
pub async fn work(
    run: &LiveRun<'_>,
    workspace: &mut Workspace,
    baseline: &Baseline,
    equipped: Equipped<'_>,
    task: Task,
    throttled: &mut u32,
) -> Result<(), Stop> {
    let (mut assignment, last_task) = run
        .recorder
        .read(|state| (Assignment::of(state, baseline, task), state.task));
    if *throttled > 0 && last_task == task {
        assignment.sequel = Some(String::new());
    }
    if run.recorder.read(|state| state.lineup.is_newly_relieved()) {
        assignment.sequel = None;
        assignment.prompt += "\nYou take over from another worker. Keep what is right in its work, and undo the rest.\n";
    } else if let Some(excess) = run.recorder.read(last_excess) {
        let news = format!("\nYour last turn was stopped. {}\n", explain(excess));
        assignment
            .sequel
            .iter_mut()
            .chain([&mut assignment.prompt])
            .for_each(|words| *words += &news);
    }
    let start = run.recorder.read(|state| state.start_of_turn().clone());
    if equipped.worker.is_built_in() && !assignment.verbs.is_empty() {
        assignment.prompt += &prompt::files(&workspace.list(&start).await?);
    }
    if !assignment.wants_answer() {
        assignment.prompt += &last_words::asked_for(run).await;
    }
    if run.recorder.read(|state| *state.checkpoint() != start) {
        assignment.prompt += "\nAn earlier turn was cut short. Its unfinished work is in the files, and has not been checked.\n";
    }
    workspace.enter_work(&start).await?;
    let mut laid = documents::lay_documents(run, workspace).await?;
    let (end, said) = turn(run, workspace, equipped, &assignment).await?;
    if let TurnEnd::Exceeded { excess } = end {
        run.note(format!("The worker was stopped. {}", explain(excess)));
        // What filled the disk must neither stay there nor be committed.
        if excess.is_of_disk() {
            workspace.discard_work();
            workspace.enter_work(&start).await?;
            laid = documents::lay_documents(run, workspace).await?;
        }
    }
    if task != Task::Step && assignment.wants_answer() {
        planned::take_answer(run, task, &end, &said);
        workspace.discard_work();
    } else {
        let unwritten =
            documents::take_documents(run, workspace, &laid, &run.secrets_with(equipped.worker))
                .await?;
        let candidate = freeze::freeze(
            run,
            workspace,
            equipped.worker,
            &assignment,
            (&end, unwritten),
        )
        .await?;
        if task == Task::Survey && candidate.commit == run.request.seed {
            planned::take_answer(run, task, &end, &said);
        }
    }
    let is_relieved = matches!(run.recorder.read(RunState::next), Next::Relieve(..));
    if !is_relieved || !matches!(end, TurnEnd::Throttled { .. }) {
        run.wait_out(&end, throttled).await;
    }
    Ok(())
}

async fn turn(
    run: &LiveRun<'_>,
    workspace: &Workspace,
    Equipped { worker, toolbox }: Equipped<'_>,
    assignment: &Assignment,
) -> Result<(TurnEnd, String), Stop> {
    let Assignment {
        task,
        attempt,
        label,
        ..
    } = assignment;
    let mut prompt = assignment.prompt.clone();
    let mut services = None;
    if *task != Task::Plan && (!worker.is_built_in() || assignment.verbs.contains(&Verb::Run)) {
        let started = gate::open(run, workspace, &|_| {})
            .start_services(workspace, &format!("{label}-worker"))
            .await?;
        // The worker's own changes can be what keeps a service from starting, and only it can mend
        // that.
        services = started
            .inspect_err(|why| prompt += &prompt::without_services(why))
            .ok();
    }
    let mut launch = Launch {
        stdin: prompt.clone().into_bytes(),
        silence: run.request.job.max_silence,
        log: Some(run.host.logs.join(format!("{label}-worker.log"))),
        secrets: run.secrets_with(worker),
        ..run.launch(workspace)
    };
    // Its home may hold a refreshed credential, which is taken out before the turn's files are
    // dropped.
    launch.policy.throwaway.clear();
    let job = &run.job_at_work();
    let access = match worker.is_built_in() {
        false => Some(network_of_the_worker(run).await?),
        // A job's tools with effects wait for a person, so its shell must have no way round them.
        true if !assignment.verbs.contains(&Verb::Run) || !job.mcp.is_empty() => None,
        true => Some(setup::registries_for_the_agent(run, workspace, &mut launch).await?),
    };
    if let Some(access) = &access {
        launch = access.give_to(launch);
    }
    services
        .iter()
        .for_each(|services| services.open_in(&mut launch.policy));
    launch.policy.set("GREENLIT_ATTEMPT", attempt.to_string());
    launch
        .policy
        .set("GREENLIT_TASK", format!("{task:?}").to_lowercase());
    run.request
        .task
        .iter()
        .for_each(|terms| launch.policy.set("GREENLIT_ROLE", terms.role.to_string()));
    run.request
        .item()
        .iter()
        .for_each(|item| launch.policy.set("GREENLIT_ITEM", item.as_str()));
    let step = run.recorder.read(|state| {
        state
            .planning
            .going
            .as_ref()
            .map(|going| going.step.id.to_string())
    });
    step.iter()
        .for_each(|id| launch.policy.set("GREENLIT_STEP", id));
    if !launch.cwd.is_dir() {
        launch.cwd = workspace.tree();
    }
    let sent = run.host.logs.join(format!("{label}-prompt.md"));
    std::fs::write(&sent, &prompt).at(&sent)?;

    let transcript = Transcript::new(format!("{label}-worker.log"), |text| {
        run.recorder.record(Event::Progress { text })
    });
    let known = greenlit_worker::notes(&run.host.notes).unwrap_or_default();
    let progress = |progress| match progress {
        Progress::Spent(spend) => run.recorder.record(Event::Spent { spend }),
        Progress::Throttled(wait) => run.recorder.record(Event::Throttled {
            wait_ms: wait.min(LONGEST_PARKED).as_millis() as u64,
        }),
        Progress::Wanted(verb) if !run.recorder.read(|state| state.wanted.contains(&verb)) => {
            run.recorder.record(Event::Wanted { verb })
        }
        // A command has no last message: its words are all that it prints.
        Progress::Text(text) if job.provider == Provider::Command && text.starts_with(RULE) => {
            note_rules(run, &text, worker)
        }
        Progress::Text(text) => {
            transcript.add(|| text::one_line(&run.secrets_with(worker).redact(&text), 300))
        }
        Progress::Wanted(_) => {}
    };
    let brief = &brief(run, workspace, worker, assignment).await?;
    let cancel = &run.cancel.child_token();
    let home = workspace.home();
    let scratch = workspace.tmp();
    let sandbox = run.host.sandbox;
    run.recorder.record(Event::TurnStarted {
        attempt: *attempt,
        task: *task,
    });
    let turn = Turn {
        prompt,
        attempt: *attempt,
        brief,
        budget: assignment.money,
        home,
        scratch,
        launch,
        sandbox,
        cancel,
        toolbox: toolbox.filter(|_| !assignment.wants_answer()),
        progress: &progress,
    };
    let report = tokio::select! {
        report = worker.turn(&turn) => report,
        never = cancel_after(run, assignment.time, cancel) => match never {},
    };
    transcript.end();
    if let Some(services) = services {
        services.stop().await;
    }

    let secrets = run.secrets_with(worker);
    let clean = |words: &str| text::clip(&text::plain(&secrets.redact(words)), 2000);
    let mut end = if report.end == TurnEnd::Cancelled
        && !run.cancel.is_cancelled()
        && cancel.is_cancelled()
    {
        TurnEnd::OutOfTime
    } else {
        report.end
    };
    if let TurnEnd::GaveUp { reason }
    | TurnEnd::Failed { reason }
    | TurnEnd::Throttled { reason, .. } = &mut end
    {
        *reason = clean(reason);
    }
    let all_said = text::plain(&secrets.redact(&report.said));
    let words = Words::of(&all_said);
    let said = clean(&words.said);
    if !assignment.wants_answer() {
        last_words::keep(run, workspace, words, |text| secrets.redact(text)).await;
    }
    run.recorder.record(Event::TurnEnded {
        end: end.clone(),
        spend: report.spend,
        said,
    });
    let mut notes = greenlit_worker::notes(&run.host.notes).unwrap_or_default();
    notes.retain(|name, note| known.get(name) != Some(note));
    note_rules(
        run,
        &notes.values().fold(report.said.clone(), |words, note| {
            format!("{words}\n{RULE} {}", text::one_line(note, 1000))
        }),
        worker,
    );
    let room = MOST_NOTES.saturating_sub(run.recorder.read(|state| state.notes.len()));
    let troubles = access.iter().flat_map(NetworkAccess::troubles).take(room);
    troubles.for_each(|trouble| run.note(format!("The worker's network: {}", clean(&trouble))));
    files::make_empty(&workspace.tmp())?;
    Ok((end, all_said))
}

fn note_rules(run: &LiveRun<'_>, words: &str, worker: &dyn Worker) {
    for rule in rules_in(&run.secrets_with(worker).redact(words)) {
        if run
            .recorder
            .read(|state| state.rules.len() < MOST_RULES_OF_A_RUN && !state.rules.contains(&rule))
        {
            run.recorder.record(Event::Noted { rule });
        }
    }
}

async fn brief(
    run: &LiveRun<'_>,
    workspace: &Workspace,
    worker: &dyn Worker,
    assignment: &Assignment,
) -> Result<Brief, Stop> {
    let has_churn = worker.is_built_in() && assignment.verbs.contains(&Verb::Recent);
    let documents = run
        .request
        .job
        .documents
        .iter()
        .filter(|document| assignment.scope.matches(document));
    let texts: Vec<String> = documents
        .filter(|path| Format::of(path) == Format::Word)
        .map(|path| documents::text_file(path))
        .collect();
    let instructions = match worker.layout() {
        Some(layout) => {
            layout
                .gather(workspace, run.request.job.workdir.as_ref())
                .await?
        }
        None => String::new(),
    };
    Ok(Brief {
        instructions,
        root: workspace.tree(),
        scope: assignment.scope.clone().and(texts),
        is_judge: false,
        handover: assignment.handover,
        verbs: assignment.verbs.clone(),
        rounds: assignment.rounds,
        is_planned: assignment.task == Task::Step && !assignment.wants_answer(),
        wants_answer: assignment.wants_answer(),
        sequel: assignment.sequel.clone(),
        is_first: run.recorder.read(RunState::spend) == Spend::NOTHING,
        counts_crashes: run.request.item().is_some() || run.request.inquiry.is_some(),
        route: run.host.surroundings.route.clone(),
        churn: if has_churn {
            workspace.churn(RECENT_COMMITS).await?
        } else {
            Vec::new()
        },
        index: run.host.index.clone(),
        notes: run.host.notes.clone(),
        stash: run.host.logs.join("parked"),
    })
}

/// By the run's clock, which does not count sleep. A wait for a provider that throttles is added
/// on.
async fn cancel_after(
    run: &LiveRun<'_>,
    time: Option<Duration>,
    cancel: &CancellationToken,
) -> Infallible {
    if let Some(limit) = time.map(|time| run.recorder.elapsed() + time) {
        let throttled = || run.recorder.read(|state| state.throttled);
        let before = throttled();
        while let Some(left) = (limit + throttled() - before).checked_sub(run.recorder.elapsed()) {
            tokio::time::sleep(left.min(BEAT)).await;
        }
        cancel.cancel();
    }
    std::future::pending().await
}

/// The limit for which the worker's last turn was stopped.
fn last_excess(state: &RunState) -> Option<Excess> {
    let end = match &state.planning.going {
        Some(going) => &going.tries.last()?.end,
        None => &state.attempts.last()?.end,
    };
    if let TurnEnd::Exceeded { excess } = end {
        Some(*excess)
    } else {
        None
    }
}

fn explain(excess: Excess) -> String {
    format!(
        "It {excess}{}.",
        if excess.is_of_disk() {
            ", and what it wrote in that turn was dropped"
        } else {
            ""
        }
    )
}

/// Who works, and the MCP tools that they may call.
#[derive(Clone, Copy)]
pub struct Equipped<'a> {
    pub worker: &'a dyn Worker,
    pub toolbox: Option<&'a dyn Toolbox>,
}

/// Of an agent CLI or a command.
pub(crate) async fn network_of_the_worker(run: &LiveRun<'_>) -> Result<NetworkAccess, Stop> {
    let job = &run.job_at_work();
    let host = run.host;
    let only = job
        .worker_network
        .clone()
        .map(|named| [named, greenlit_worker::model_hosts(job, host.variables)].concat());
    if only.is_some() && !host.sandbox.has_own_network() {
        run.note(
            "This sandbox has no network of its own, so `workerNetwork` is not fully enforced."
                .into(),
        );
    }
    Ok(NetworkAccess::open(
        &host.surroundings.route,
        greenlit_net::Permissions {
            only,
            logins: false,
        },
        host.sandbox,
    )
    .await?)
}
