//! The one thing to do about a project now. It does no I/O and reads no clock.

use greenlit_core::ids::{JobName, TaskId};
use greenlit_core::project::{Hold, ItemProgress, ItemState, ProjectProgress, RoundProgress};
use greenlit_core::task::{CallerKind, Cause, Role, Status, Task};
use greenlit_core::text::quoted;
use greenlit_tasks::{Player, Team};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Next {
    pub what: String,
    /// Empty where nothing is left to do.
    pub command: String,
    pub needs_person: bool,
    #[serde(skip)]
    pub step: NextStep,
    /// The task to look at for it.
    #[serde(skip)]
    pub task: Option<TaskId>,
}

/// What a [`Next`]'s command does, as far as a program goes by that.
#[derive(Clone, PartialEq, Eq)]
pub enum NextStep {
    Nothing,
    /// `project run`, which takes the last pull request further.
    RunRoot,
    /// The verb that this task waits for a person to use.
    Task(TaskId),
    Other,
}

/// What counts beside the project itself.
pub struct Circumstances<'a> {
    pub team: &'a Team,
    pub is_running: bool,
    /// This command has found a pull request on which no CI has reported.
    pub has_met_no_ci: bool,
    pub now: Timestamp,
}

impl Next {
    fn taking(self, step: NextStep) -> Self {
        Self { step, ..self }
    }

    fn about(self, task: &TaskId) -> Self {
        Self {
            task: Some(task.clone()),
            ..self
        }
    }
}

fn ask(what: impl Into<String>, command: String) -> Next {
    Next {
        what: what.into(),
        command,
        needs_person: true,
        step: NextStep::Other,
        task: None,
    }
}

fn tell(what: impl Into<String>, command: String) -> Next {
    Next {
        needs_person: false,
        ..ask(what, command)
    }
}

pub fn next(progress: &ProjectProgress, around: &Circumstances<'_>) -> Next {
    let project = &progress.project;
    let id = progress.project.id();
    let command = |words: &str| format!("greenlit project {words}");
    let blocked_root = progress
        .root
        .as_ref()
        .and_then(|root| Some((&root.id, root.block.as_ref()?)));
    let (hold, round) = match (
        progress.hold(around.now),
        &project.stop,
        blocked_root,
        progress.current(),
    ) {
        (Some(Hold::Abandoned), ..) => {
            return tell(
                "It is abandoned. Signing the plan again starts it afresh.",
                command(&format!("sign {}", quoted(&project.signed.file))),
            );
        }
        (_, Some(stop), ..) => {
            return ask(
                format!(
                    "{}. {}",
                    stop.what.to_string().trim_end_matches('.'),
                    stop.remedy
                )
                .trim_end(),
                stop.command.clone(),
            );
        }
        (_, _, Some((root, block)), _) => {
            return ask(
                format!("The project's own task is blocked. {}", block.reason),
                format!(
                    "greenlit task {} {root}",
                    if block.cause == Cause::NeedsReview {
                        "status --diff"
                    } else {
                        "unblock"
                    }
                ),
            )
            .about(root);
        }
        (_, _, _, None)
            if let Some(round) = progress
                .rounds
                .iter()
                .find(|round| round.unaccepted().any(ItemProgress::needs_review)) =>
        {
            return next_when_partial(id, round);
        }
        (_, _, _, None) => return next_at_the_end(progress, around),
        (hold, _, _, Some(round)) => (hold, round),
    };
    let number = round.number;
    match hold {
        Some(Hold::Partial) => next_when_partial(id, round),
        Some(Hold::Ack) => ask(
            format!("Round {number} waits until you have seen the rounds before it."),
            command(&format!("ack {id}")),
        ),
        Some(Hold::Manual) => ask(
            format!("Round {number} starts when you say so."),
            command(&format!("run {id}")),
        ),
        Some(Hold::Until(due)) => {
            let due = due
                .to_zoned_datetime(TimeZone::system())
                .strftime("%Y-%m-%d %H:%M %Z")
                .to_string();
            tell(
                format!(
                    "Round {number} is due at {due}. `--stay` waits for that, and `--now` does not."
                ),
                command(&format!("run {id} --stay")),
            )
        }
        _ if let Some(next) = round
            .items
            .iter()
            .find_map(|one| next_for_a_person(around.team, one)) =>
        {
            next
        }
        _ if around.is_running => tell(
            format!(
                "Round {number} {}.",
                if round.has_begun() {
                    "is running"
                } else {
                    "starts by itself"
                }
            ),
            command(&format!("status {id}")),
        ),
        _ => tell(
            format!(
                "Round {number} {}.",
                if round.has_begun() {
                    "goes on"
                } else {
                    "is next"
                }
            ),
            command(&format!("run {id}")),
        ),
    }
}

fn next_for_a_person(team: &Team, one: &ItemProgress) -> Option<Next> {
    let id = &one.item.id;
    let task = one.task.as_ref().filter(|_| one.state.is_unfinished())?;
    let is_taken = task
        .claim
        .as_ref()
        .filter(|claim| claim.by.kind() != CallerKind::Greenlit);
    match is_taken {
        Some(claim) => Some(
            tell(
                format!("`{id}` is held by {}.", claim.by.name),
                format!("greenlit task status {}", task.id),
            )
            .about(&task.id),
        ),
        None => waits_for_person(team, task).map(|command| {
            ask(
                format!(
                    "`{id}` is {}, which is for a person.",
                    task.status().in_words()
                ),
                command,
            )
            .about(&task.id)
            .taking(NextStep::Task(task.id.clone()))
        }),
    }
}

/// The command that a task waits for, where neither the rules nor a worker would go on with it.
pub fn waits_for_person(team: &Team, task: &Task) -> Option<String> {
    let (role, verb) = match task.status() {
        Status::Pending | Status::NeedsRevision => (Role::Dev, "claim"),
        Status::AwaitingQa => (Role::Qa, "pass"),
        Status::AwaitingDocumentation => (Role::Documenter, "documented"),
        Status::AwaitingPrReview => (Role::Reviewer, "pr-pass"),
        Status::AwaitingPmReview => (Role::Pm, "complete"),
        Status::AwaitingOwner if task.is_provisional() => {
            return Some(format!("greenlit approve {}", task.id));
        }
        Status::AwaitingOwner => return Some(format!("greenlit accept {}", task.id)),
        Status::Blocked => (Role::Owner, "status"),
        _ => return None,
    };
    (team.player(role) == Player::Person).then(|| format!("greenlit task {verb} {}", task.id))
}

fn next_at_the_end(progress: &ProjectProgress, around: &Circumstances<'_>) -> Next {
    let id = progress.project.id();
    let open = progress
        .items()
        .filter(|one| one.state == ItemState::PrOpen)
        .flat_map(|one| &one.task);
    let Some(task) = progress
        .root
        .iter()
        .filter(|root| !root.status().is_over() && progress.has_work)
        .chain(open)
        .next()
    else {
        return match progress
            .items()
            .any(|one| matches!(one.state, ItemState::Failed | ItemState::Regressed))
        {
            true => tell(
                "Nothing waits to be merged. The items that failed can be tried again.",
                format!("greenlit project retry {id}"),
            ),
            false => tell("Nothing is left to do.", String::new()).taking(NextStep::Nothing),
        };
    };
    let has_no_ci = around.team.has_ci()
        && task.status() == Status::AwaitingPrReview
        && (around.team.forge.is_none() || around.has_met_no_ci);
    match waits_for_person(around.team, task) {
        Some(command) => ask(
            format!(
                "The pull request is open{}. `greenlit task status {} --diff` shows it.",
                if task.is_provisional() {
                    ", and its changes to tests wait for your review"
                } else {
                    ""
                },
                task.id
            ),
            command,
        )
        .about(&task.id)
        .taking(NextStep::Task(task.id.clone())),
        None if task.status() == Status::NeedsRevision && !around.is_running => tell(
            "The project's pull request has been sent back, and a worker is next.",
            format!("greenlit project run {id}"),
        )
        .about(&task.id)
        .taking(NextStep::RunRoot),
        None if has_no_ci => ask(
            "The pull request is open, and no CI has reported on it. If there is none, say so.",
            format!("greenlit team set ci none && greenlit project run {id}"),
        )
        .taking(NextStep::RunRoot),
        None if around.is_running => tell(
            "The project's pull request is on its way, and goes on once CI has passed.",
            format!("greenlit project status {id}"),
        ),
        None if task.status().is_in_review() && around.team.has_ci() => ask(
            "The pull request is open, and waits for CI.",
            format!("greenlit project run {id}"),
        )
        .taking(NextStep::RunRoot),
        None => tell(
            "The project's pull request is next.",
            format!("greenlit project run {id}"),
        )
        .taking(NextStep::RunRoot),
    }
}

fn next_when_partial(id: &JobName, round: &RoundProgress) -> Next {
    let accept = format!("greenlit project accept-partial {id} -m REASON");
    let Some(first) = round.unaccepted().min_by_key(|one| {
        (
            one.state != ItemState::Regressed,
            !one.needs_review(),
            one.state == ItemState::Waiting,
        )
    }) else {
        return ask("A round has something missing.", accept);
    };
    let item = &first.item.id;
    let retry = format!("greenlit project retry {id} {}", first.item.id);
    match (first.state, &first.task) {
        (ItemState::Regressed, _) => ask(
            format!(
                "`{item}` has regressed. Have it done again, or go on without it: `greenlit project skip {id} {item}`."
            ),
            retry,
        ),
        (_, Some(task))
            if task
                .block
                .as_ref()
                .is_some_and(|block| block.cause == Cause::NeedsReview) =>
        {
            ask(
                format!("`{item}` needs your review."),
                format!("greenlit task status {} --diff", task.id),
            )
            .about(&task.id)
        }
        (ItemState::Failed, _) => ask(
            format!(
                "Round {} lacks `{item}`. Go on without it, or try again: `{retry} -m HINT`.",
                round.number
            ),
            accept,
        ),
        _ => ask(
            format!("Round {} lacks `{item}`. {}", round.number, first.why),
            accept,
        ),
    }
}
