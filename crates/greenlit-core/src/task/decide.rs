//! What is to happen to a task, decided from its state alone. Whoever holds the task's lock carries
//! it out.

use jiff::{SignedDuration, Timestamp};

use super::record::{Cause, Claim, Effect, GREENLIT, Landed, Task};
use super::refusal::{Code, Refusal};
use super::roles::{Caller, CallerKind, Role};
use super::status::Status;
use super::table::Verb;
use super::transitions::{Incident, Trigger};
use crate::doubt::Doubt;

const UNSTABLE: &str = "It fails only for tests that are unstable without it too. Mend them, or sign the job with them in its `quarantine`.";
/// For an agent that has no process of its own to watch.
const CLAIM_LASTS: SignedDuration = SignedDuration::from_hours(4);

/// Who reviews a task in one state, and their verbs for a yes and for a no.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReviewTurn {
    pub role: Role,
    pub pass: Verb,
    pub fail: Verb,
}

pub fn review_turn(status: Status) -> Option<ReviewTurn> {
    let turn = |role, pass, fail| Some(ReviewTurn { role, pass, fail });
    match status {
        Status::AwaitingQa => turn(Role::Qa, Verb::Pass, Verb::Fail),
        Status::AwaitingDocumentation => turn(Role::Documenter, Verb::Documented, Verb::Block),
        Status::AwaitingPrReview => turn(Role::Reviewer, Verb::PrPass, Verb::PrFail),
        Status::AwaitingPmReview => turn(Role::Pm, Verb::Complete, Verb::Block),
        _ => None,
    }
}

/// The state in which a submitted task is first reviewed.
pub fn first_review(has_subtasks: bool) -> Status {
    if has_subtasks {
        Status::AwaitingPrReview
    } else {
        Status::AwaitingQa
    }
}

/// The verb that opens the task's pull request.
pub fn submitting(task: &Task, has_subtasks: bool) -> Verb {
    match (has_subtasks, task.parent()) {
        (false, _) => Verb::OpenPr,
        (true, Some(_)) => Verb::SubmitUp,
        (true, None) => Verb::SubmitRoot,
    }
}

/// `after` are the tasks that it depends on.
pub fn check_claim(by: &Caller, after: &[Task], has_subtasks: bool) -> Result<(), Refusal> {
    let open: Vec<&str> = after
        .iter()
        .filter(|task| task.status() != Status::Completed)
        .map(|task| task.id.as_str())
        .collect();
    if !open.is_empty() {
        let message = format!(
            "it depends on tasks that are not merged yet: {}",
            open.join(", ")
        );
        Err(Refusal::new(Code::DependenciesOpen, message, "work on those first").lacking(open))
    } else if by.role == Role::Dev && has_subtasks {
        Err(Refusal::new(
            Code::HasSubtasks,
            "a task with subtasks is for a pm",
            "claim one of its subtasks",
        ))
    } else {
        Ok(())
    }
}

/// Why a task with these subtasks cannot be submitted or completed. A project goes on without an
/// item that has failed.
pub fn open_subtasks(subtasks: &[Task]) -> Option<Refusal> {
    let is_open = |task: &&Task| {
        !task.status().is_over() && (task.item().is_none() || task.status() != Status::Blocked)
    };
    let open: Vec<&str> = subtasks
        .iter()
        .filter(is_open)
        .map(|task| task.id.as_str())
        .collect();
    let message = format!("these subtasks are open: {}", open.join(", "));
    (!open.is_empty())
        .then(|| Refusal::new(Code::SubtasksOpen, message, "complete or cancel them").lacking(open))
}

/// The block, where only a person can mend what the gate found.
pub fn block_for_review(task: &Task) -> Option<Effect> {
    let judgement = &task.judged.as_ref()?.judgement;
    let allow = format!(
        "The owner can allow that with `greenlit approve {}`.",
        task.id
    );
    let reason = match task.loss() {
        _ if judgement.inconclusive => UNSTABLE.into(),
        _ if judgement.review.is_none() => return None,
        Some(loss) => format!("It undoes merged work: {}. {allow}", loss.summary),
        None => format!("It {}. {allow}", Doubt::of(judgement)?.what()),
    };
    Some(Effect::block(
        Cause::NeedsReview,
        reason,
        Incident::NeedsReview,
    ))
}

/// After a verdict that is not green.
pub fn after_a_red(task: &Task) -> Vec<Effect> {
    if let Some(block) = block_for_review(task) {
        return vec![block];
    }
    let red = task
        .judged
        .as_ref()
        .and_then(|judged| judged.judgement.first_red());
    let why = red.map(|red| {
        format!(
            "The check `{}` failed: {}.\n{}",
            red.name, red.summary, red.evidence
        )
    });
    vec![
        Effect::TellNextRun(why.unwrap_or_default()),
        Effect::revise(GREENLIT, Incident::Red),
    ]
}

/// Takes the task from its holder, so that `unblock` does not lead back to a claim that nobody has.
pub fn release(task: &Task, incident: Incident) -> Option<Effect> {
    task.status()
        .is_held()
        .then(|| Effect::go(task.unclaimed(), GREENLIT, incident))
}

/// `hint` is for the next run, and may be empty. One that is not the owner's counts as a revision.
pub fn unblock(
    task: &Task,
    by: &Caller,
    hint: &str,
    approves: bool,
) -> Result<Vec<Effect>, Refusal> {
    let Some(block) = &task.block else {
        return Ok(Vec::new());
    };
    if by.role != Role::Owner && (approves || !block.cause.is_for_pm()) {
        return Err(Refusal::new(
            Code::WrongRole,
            "only the owner can lift this block",
            "leave it to them",
        )
        .lacking(["role"]));
    }
    let has_hint = !hint.is_empty();
    let mut effects = Vec::new();
    if has_hint {
        effects.extend([
            Effect::TellNextRun(format!("{} says:\n{hint}", by.name)),
            Effect::OweWork,
        ]);
    }
    if block.cause == Cause::Revisions {
        effects.push(Effect::ForgiveRevisions);
    }
    let back = match block.back {
        _ if task.landed.is_some() => Status::Completed,
        // A hint, or a pull request that never opened, needs the work to be submitted again.
        back if back.is_in_review()
            && ((task.pull.is_none() && !task.is_quiet()) || has_hint || !task.is_worked) =>
        {
            Status::NeedsRevision
        }
        back => back,
    };
    effects.push(
        match by.role != Role::Owner && has_hint && back != Status::Pending {
            true => Effect::revise(&by.name, Verb::Unblock),
            false => Effect::go(back, &by.name, Verb::Unblock),
        },
    );
    Ok(effects)
}

/// What a task's relatives and its holder may mean for it.
#[derive(Debug)]
pub enum Upkeep<'a> {
    /// With the reason.
    Cancel(String),
    Apply(Effect),
    /// It is released if this has lapsed.
    CheckClaim(&'a Claim),
}

/// `above` and `after` are the tasks that it is part of and depends on. The claim of `caller`
/// stays, since they are back.
pub fn upkeep<'a>(
    task: &'a Task,
    caller: &str,
    above: &[Task],
    after: &[Task],
) -> Option<Upkeep<'a>> {
    let cancelled = |all: &[Task]| {
        all.iter()
            .find(|task| task.status() == Status::Cancelled)
            .map(|task| task.id.clone())
    };
    if task.status().is_over() {
        None
    } else if let Some(id) = cancelled(above) {
        Some(Upkeep::Cancel(format!(
            "Task {id}, which this is part of, was cancelled."
        )))
    } else if let Some(id) = cancelled(after).filter(|_| task.block.is_none()) {
        let reason = format!(
            "It depends on task {id}, which was cancelled. `unblock` drops that dependency."
        );
        Some(Upkeep::Apply(Effect::block(
            Cause::Dependency,
            reason,
            Incident::CancelledDependency,
        )))
    } else {
        task.claim
            .as_ref()
            .filter(|claim| task.status().is_held() && claim.by.name != caller)
            .map(Upkeep::CheckClaim)
    }
}

/// For a claim whose holder has no process to watch. A person's never lapses.
pub fn is_idle_too_long(claim: &Claim, now: Timestamp) -> bool {
    claim.by.kind() != CallerKind::Person && now.duration_since(claim.seen) > CLAIM_LASTS
}

/// Whether a yes has to be refused once, because the pull request has commits that `by` has not
/// been shown.
pub fn is_push_news(task: &Task, by: &Caller, has_just_moved: bool) -> bool {
    match &task.told_of_push {
        Some(told) if by.kind() != CallerKind::Greenlit => !told.contains(&by.name),
        _ => has_just_moved,
    }
}

/// When the pull request is no longer the task's. After `unblock`, the work is submitted again as a
/// new one.
pub fn after_losing_the_pull(task: &Task, reason: String, incident: Incident) -> Vec<Effect> {
    // A block that only the owner can lift keeps its own cause.
    let takes_block = task
        .block
        .as_ref()
        .is_none_or(|block| block.cause.is_for_pm());
    let block = takes_block.then(|| Effect::block(Cause::Forge, reason, incident));
    block
        .into_iter()
        .chain([Effect::UnblockToRevision])
        .collect()
}

pub fn after_a_request_for_changes(task: &Task, by: &str) -> Vec<Effect> {
    match task.status().is_in_review() {
        true => vec![Effect::revise(by, Incident::ChangesRequested)],
        false => vec![Effect::OweWork, Effect::UnblockToRevision],
    }
}

/// An item conflicts with the items that were merged before it, which is the schedule's doing and no revision. Each of
/// those is merged only once, so it ends.
pub fn after_a_conflict(task: &Task, feedback: String) -> Vec<Effect> {
    let tell = Effect::TellNextRun(feedback);
    match task.item().and(task.parent()) {
        Some(_) => vec![
            tell,
            Effect::go(Status::NeedsRevision, GREENLIT, Incident::Conflict),
            Effect::OweWork,
        ],
        None => vec![tell, Effect::revise(GREENLIT, Incident::Conflict)],
    }
}

/// A review is of one head, so a task that had passed its review has another.
pub fn after_a_push(task: &Task, has_subtasks: bool) -> Option<Effect> {
    matches!(
        task.status(),
        Status::AwaitingPmReview | Status::AwaitingOwner
    )
    .then(|| {
        Effect::go(
            first_review(has_subtasks),
            GREENLIT,
            Incident::PushAfterReview,
        )
    })
}

/// A merge that somebody has asked for, with `complete` or `approve`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MergeOrder {
    pub by: String,
    pub verb: Verb,
}

/// When the pull request has been merged into `base`. With no `order`, a person did that on the
/// forge.
pub fn after_landing(
    task: &Task,
    landed: &Landed,
    base: &str,
    order: Option<MergeOrder>,
) -> Effect {
    let reason = match order {
        _ if base != task.base => {
            format!("It was merged into `{base}`, and not into `{}`.", task.base)
        }
        // The forge's queue tests and merges a tree of its own making.
        Some(_) if !landed.judged && landed.batch.is_none() && task.queued.is_none() => format!(
            "The merge left commit {} on `{base}`, whose tree is not the one that the gate passed.",
            landed.commit.short()
        ),
        Some(MergeOrder { by, verb }) => return Effect::go(Status::Completed, &by, verb),
        None => {
            return Effect::go(
                Status::Completed,
                "a person",
                Trigger::Incident(Incident::MergedOnForge),
            );
        }
    };
    let reason = format!("{reason} Look at it; `unblock` then completes the task.");
    Effect::block(Cause::Mismatch, reason, Incident::Mismatch)
}
