//! Everything on this machine that waits for a person, most urgent first. It is read from the
//! store, and calls no forge.

use greenlit_core::door::Status;
use greenlit_core::outcome::Outcome;
use greenlit_core::state::RunState;
use greenlit_core::task::{Cause, Status as TaskStatus, Task};
use greenlit_core::{text, words};
use greenlit_error::Result;
use greenlit_notify::Digest;
use greenlit_runs::Controls;
use greenlit_runs::digests::door_command;
use greenlit_store::{Home, Owner, Summary, deliveries, records, routines};
use greenlit_tasks::TaskService;
use schemars::JsonSchema;
use serde::Serialize;

use crate::project::{NextStep, Reports, Standing, waits_for_person};

/// In the order of urgency.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "WaitingKind")]
pub enum Kind {
    Call,
    Undelivered,
    Job,
    Project,
    Task,
    Run,
    Proposal,
}

#[derive(Serialize)]
pub struct Waiting {
    pub kind: Kind,
    pub id: String,
    /// The checkout to run the command in, where that matters.
    pub repo: Option<String>,
    pub title: String,
    pub what: String,
    pub command: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    #[serde(skip)]
    pub urgency: Urgency,
}

/// Among those of one kind, in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// It lacks something that only a person can give, and so may the next.
    Stuck,
    Doubted,
    Red,
    Stopped,
    /// Nothing is wrong with it.
    Ready,
}

impl Urgency {
    fn of_run(state: &RunState) -> Self {
        match state.outcome() {
            Some(Outcome::Green) if state.unlanded.is_none() => Self::Ready,
            Some(outcome) if outcome == Outcome::Blocked || outcome.exit_code() > 1 => Self::Stuck,
            Some(Outcome::NeedsReview) => Self::Doubted,
            Some(Outcome::Halted) | None => Self::Stopped,
            Some(_) => Self::Red,
        }
    }

    fn of_task(task: &Task) -> Self {
        match &task.block {
            Some(block) if block.cause == Cause::NeedsReview => Self::Doubted,
            Some(_) => Self::Stuck,
            None => Self::Ready,
        }
    }
}

impl Waiting {
    fn new(kind: Kind, id: impl ToString, title: &str, what: String, command: String) -> Self {
        Self {
            kind,
            id: id.to_string(),
            repo: None,
            title: text::one_line(title, 200),
            what,
            command,
            digest: None,
            urgency: Urgency::Ready,
        }
    }
}

/// `here` is looked at too, because a checkout that has moved is known by its old place until a command is run in it.
pub async fn inbox(
    owner: Owner<'_>,
    here: &std::path::Path,
    controls: Controls<'_>,
) -> Result<Vec<Waiting>> {
    let profile = owner.profile();
    let mut all = Vec::new();
    for delivery in deliveries::all(&profile.home)? {
        let what = format!(
            "Not delivered to {}: {}",
            delivery.channel,
            delivery
                .failure
                .as_deref()
                .unwrap_or("it is still in the outbox")
        );
        let waiting = Waiting::new(
            Kind::Undelivered,
            &delivery.digest.key,
            &delivery.digest.subject(),
            what,
            "greenlit inbox retry".into(),
        );
        all.push(Waiting {
            digest: Some(delivery.digest),
            ..waiting
        });
    }
    for routine in routines::all(&profile.home)?
        .into_iter()
        .filter(|routine| routine.course.failures > 0)
    {
        let name = routine.name();
        let place = routine.place();
        let last = routine.course.last.as_deref().unwrap_or_default();
        let (what, command) = match &routine.course.paused {
            Some(why) => (
                format!("It has paused itself in {place}. {why}"),
                format!("greenlit job resume {name}"),
            ),
            None => (
                format!("Its last turn in {place} went wrong: {last}"),
                "greenlit job list".into(),
            ),
        };
        all.push(Waiting {
            repo: Some(routine.root.to_string_lossy().into()),
            ..Waiting::new(Kind::Job, name, &routine.job.goal, what, command)
        });
    }
    if profile.home.has_tasks() {
        let mut seen = Vec::new();
        for root in routines::checkouts(&profile.home)?
            .into_iter()
            .chain([here.to_owned()])
        {
            // A checkout that is gone has nothing that could be decided.
            let Ok(tasks) = TaskService::open(profile, &root, controls).await else {
                continue;
            };
            let repo = &tasks.inputs.repo;
            if !seen.contains(&repo.id()) {
                seen.push(repo.id());
                let placed = |waiting| Waiting {
                    repo: Some(repo.root().to_string_lossy().into()),
                    ..waiting
                };
                all.extend(in_repository(&tasks)?.into_iter().map(placed));
            }
        }
    }
    for summary in records::open_runs(&profile.home)? {
        if summary.status == Status::Running
            && let run = records::show(&profile.home, &summary.run)?
            && let Some(call) = run.state.asking()
        {
            let what = format!("It wants to call {}", call.title());
            let id = &summary.run;
            all.push(Waiting::new(
                Kind::Call,
                id,
                &run.state.request.job.goal,
                what,
                format!("greenlit allow {id} {}", call.number),
            ));
        } else if matches!(summary.status, Status::Waiting | Status::Interrupted)
            && summary.outcome != Some(Outcome::AlreadyGreen)
            && let run = records::show(&profile.home, &summary.run)?
            && !greenlit_runs::best_of::is_contested(&profile.home, &run)
            && !is_overtaken(&profile.home, &summary, &run.state)?
            && let Some(command) = door_command(&run)
        {
            let what = summary
                .outcome
                .zip(summary.reason)
                .map_or("It was interrupted.".into(), |(outcome, reason)| {
                    format!("It ended {outcome}. {reason}")
                });
            let what = words::unlanded(&run.state).unwrap_or(what);
            let waiting = Waiting::new(
                Kind::Run,
                &summary.run,
                &run.state.request.job.goal,
                what,
                command,
            );
            all.push(Waiting {
                repo: Some(summary.repo.to_string_lossy().into()),
                urgency: Urgency::of_run(&run.state),
                ..waiting
            });
        }
    }
    all.sort_by_key(|waiting| (waiting.kind, waiting.urgency));
    Ok(all)
}

/// It failed on the schedule, and a later run of its job has gone well.
fn is_overtaken(home: &Home, run: &Summary, state: &RunState) -> Result<bool> {
    let went_well =
        |run: &Summary| matches!(run.outcome, Some(Outcome::Green | Outcome::AlreadyGreen));
    let has_failed =
        !went_well(run) && matches!(Urgency::of_run(state), Urgency::Stuck | Urgency::Red);
    if !(state.request.scheduled && has_failed) {
        return Ok(false);
    }
    let newest = records::list_after(home, Some(&run.repo), None, 1, |other| {
        other.run == run.run || (other.job == run.job && went_well(other))
    })?;
    Ok(newest.iter().any(went_well))
}

fn in_repository(tasks: &TaskService<'_>) -> Result<Vec<Waiting>> {
    let store = &tasks.inputs.store;
    let mut all = Vec::new();
    let mut unwanted = Vec::new();
    for report in Reports::of(tasks).all()? {
        let progress = &report.progress;
        let next = &report.next;
        let project = &progress.project;
        let is_under_way =
            progress.rounds.iter().any(|round| round.has_begun()) && progress.current().is_some();
        if next.needs_person || (report.is_unattended() && is_under_way && !project.is_abandoned) {
            let urgency = match report.standing() {
                Standing::Stopped | Standing::Blocked => Urgency::Stuck,
                Standing::Halted => Urgency::Stopped,
                Standing::Partial | Standing::SentBack => Urgency::Red,
                _ => Urgency::Ready,
            };
            let title = &project.signed.plan.title;
            all.push(Waiting {
                urgency,
                ..Waiting::new(
                    Kind::Project,
                    project.id(),
                    title,
                    next.what.clone(),
                    next.command.clone(),
                )
            });
            // The project's own entry has that task's command.
            if let NextStep::Task(id) = &next.step {
                unwanted.push(id.clone());
            }
        }
        let accepted = progress
            .items()
            .filter(|one| one.mark.accepted.is_some() && one.mark.accepted == one.stamp());
        unwanted.extend(
            accepted
                .flat_map(|one| &one.task)
                .chain(&progress.stale)
                .chain(&progress.root)
                .map(|task| task.id.clone()),
        );
    }
    for task in store
        .all()?
        .into_iter()
        .filter(|task| !unwanted.contains(&task.id))
    {
        let is_free = task.after.iter().all(|id| {
            store
                .task(id)
                .is_ok_and(|other| other.status() == TaskStatus::Completed)
        });
        if let Some(command) = waits_for_person(&tasks.inputs.team, &task)
            .filter(|_| is_free || task.status() == TaskStatus::Blocked)
        {
            let what = task
                .block
                .as_ref()
                .map_or(format!("It is {}.", task.status().in_words()), |block| {
                    block.reason.clone()
                });
            all.push(Waiting {
                urgency: Urgency::of_task(&task),
                ..Waiting::new(Kind::Task, &task.id, &task.title, what, command)
            });
        }
    }
    for proposal in store
        .proposals()?
        .into_iter()
        .filter(|proposal| proposal.is_pending())
    {
        let command = format!(
            "greenlit project proposals accept {} --into PLAN",
            proposal.id
        );
        all.push(Waiting::new(
            Kind::Proposal,
            &proposal.id,
            &proposal.item.text,
            format!("Proposed by the job {}.", proposal.job),
            command,
        ));
    }
    Ok(all)
}
