//! A project as it stands, and the one thing to do about it now.

use std::path::Path;

use greenlit_core::ids::{JobName, TaskId};
use greenlit_core::money::{Spend, Usd};
use greenlit_core::project::{Hold, Item, ItemStanding, ItemState, RoundStanding, Standing};
use greenlit_core::task::{Cause, Code, Role, Status, Task};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::{Value, json};

use crate::task::Desk;
use crate::task::agents::is_agent;
use crate::task::envelope::{joined, trouble};
use crate::task::store::Charge;
use crate::task::team::Player;
use crate::{Cost, Error, Result, journal, quoted};

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Next {
    pub what: String,
    /// Empty where nothing is left to do.
    pub command: String,
    pub needs_person: bool,
}

pub struct Report {
    pub standing: Standing,
    pub is_running: bool,
    pub spend: Spend,
    pub next: Next,
    /// What keeps a task from going further.
    pub waiting: Vec<(TaskId, Error)>,
    /// What stopped the run, or kept the reconciler from looking.
    pub error: Option<Error>,
}

pub fn guard(item: &Item) -> &'static str {
    if item.checks.is_empty() {
        "guarded against regressions only"
    } else {
        "guarded by its check"
    }
}

fn ask(what: impl Into<String>, command: String) -> Next {
    Next {
        what: what.into(),
        command,
        needs_person: true,
    }
}

fn tell(what: impl Into<String>, command: String) -> Next {
    Next {
        needs_person: false,
        ..ask(what, command)
    }
}

impl Desk<'_> {
    pub fn report(&self, id: &JobName) -> Result<Report> {
        self.report_on(self.store.standing(id)?)
    }

    pub(super) fn report_on(&self, standing: Standing) -> Result<Report> {
        let id = standing.project.id();
        let (is_running, spend) = (
            journal::is_locked(&self.project_lock(id)),
            Charge::total(&self.store.charges_of_project(id.as_str())?),
        );
        let next = self.next(&standing, is_running);
        Ok(Report {
            standing,
            is_running,
            spend,
            next,
            waiting: self.waiting.take(),
            error: None,
        })
    }

    pub fn reports(&self) -> Result<Vec<Report>> {
        self.store
            .projects()?
            .iter()
            .map(|project| self.report(project.id()))
            .collect()
    }

    /// With the reconciler's newest word, or else with why it has none.
    pub async fn project_status(&self, name: Option<&Path>) -> Result<Report> {
        self.caller()?;
        let project = self.project(name)?;
        let error = if project.is_abandoned {
            None
        } else {
            self.reconcile(project.id()).await.err()
        };
        Ok(Report {
            error,
            ..self.report(project.id())?
        })
    }

    pub(super) fn next(&self, standing: &Standing, is_running: bool) -> Next {
        let (project, id) = (&standing.project, standing.project.id());
        let command = |words: &str| format!("greenlit project {words}");
        let blocked_root = standing
            .root
            .as_ref()
            .and_then(|root| Some((&root.id, root.block.as_ref()?)));
        let (hold, round) = match (
            standing.hold(Timestamp::now()),
            &project.stop,
            blocked_root,
            standing.current(),
        ) {
            (Some(Hold::Abandoned), ..) => {
                return tell(
                    "It is abandoned. Signing the plan again starts it afresh.",
                    command(&format!("sign {}", quoted(&project.signed.file))),
                );
            }
            (_, Some(stop), ..) => {
                return ask(
                    format!("{}. {}", stop.what.trim_end_matches('.'), stop.remedy).trim_end(),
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
                );
            }
            (_, _, _, None) => return self.next_at_the_end(standing, is_running),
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
                .find_map(|one| self.next_for_a_person(one)) =>
            {
                next
            }
            _ if is_running => tell(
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

    fn next_for_a_person(&self, one: &ItemStanding) -> Option<Next> {
        let (id, task) = (
            &one.item.id,
            one.task.as_ref().filter(|_| one.state.is_unfinished())?,
        );
        let is_taken = task
            .claim
            .as_ref()
            .filter(|claim| claim.by.role == Role::Owner || is_agent(&claim.by));
        match is_taken {
            Some(claim) => Some(tell(
                format!("`{id}` is held by {}.", claim.by.name),
                format!("greenlit task status {}", task.id),
            )),
            None => self.waits_for_person(task).map(|command| {
                ask(
                    format!("`{id}` is {}, which is for a person.", task.status),
                    command,
                )
            }),
        }
    }

    /// The command that a task waits for, where neither the rules nor a worker would go on with it.
    pub(crate) fn waits_for_person(&self, task: &Task) -> Option<String> {
        let (role, verb) = match task.status {
            Status::Pending | Status::NeedsRevision => (Role::Dev, "claim"),
            Status::AwaitingQa => (Role::Qa, "pass"),
            Status::AwaitingDocumentation => (Role::Documenter, "documented"),
            Status::AwaitingPrReview => (Role::Reviewer, "pr-pass"),
            Status::AwaitingPmReview => (Role::Pm, "complete"),
            Status::AwaitingOwner => (Role::Owner, "approve"),
            Status::Blocked => (Role::Owner, "status"),
            _ => return None,
        };
        (self.team.player(role) == Player::Person)
            .then(|| format!("greenlit task {verb} {}", task.id))
    }

    fn next_at_the_end(&self, standing: &Standing, is_running: bool) -> Next {
        let id = standing.project.id();
        let open = standing
            .items()
            .filter(|one| one.state == ItemState::PrOpen)
            .flat_map(|one| &one.task);
        let Some(task) = standing
            .root
            .iter()
            .filter(|root| !root.status.is_over() && standing.has_work)
            .chain(open)
            .next()
        else {
            return match standing
                .items()
                .any(|one| matches!(one.state, ItemState::Failed | ItemState::Regressed))
            {
                true => tell(
                    "Nothing waits to be merged. The items that failed can be tried again.",
                    format!("greenlit project retry {id}"),
                ),
                false => tell("Nothing is left to do.", String::new()),
            };
        };
        let has_no_ci = self.team.get("ci") != "none"
            && task.status == Status::AwaitingPrReview
            && (self.team.forge.is_none()
                || self
                    .waiting
                    .borrow()
                    .iter()
                    .any(|(_, error)| matches!(error, Error::Verb(refusal) if refusal.code == Code::NoCi)));
        match self.waits_for_person(task) {
            Some(command) => ask(
                format!(
                    "The pull request is open. `greenlit task status {} --diff` shows it.",
                    task.id
                ),
                command,
            ),
            None if has_no_ci => ask(
                "The pull request is open, and no CI has reported on it. If there is none, say so.",
                format!("greenlit team set ci none && greenlit project run {id}"),
            ),
            None if is_running => tell(
                "The project's pull request is on its way, and goes on once CI has passed.",
                format!("greenlit project status {id}"),
            ),
            None if task.status.is_in_review() && self.team.get("ci") != "none" => ask(
                "The pull request is open, and waits for CI.",
                format!("greenlit project run {id}"),
            ),
            None => tell(
                "The project's pull request is next.",
                format!("greenlit project run {id}"),
            ),
        }
    }
}

fn next_when_partial(id: &JobName, round: &RoundStanding) -> Next {
    let accept = format!("greenlit project accept-partial {id} -m REASON");
    let Some(first) = round.unaccepted().min_by_key(|one| {
        (
            one.state != ItemState::Regressed,
            one.state == ItemState::Waiting,
        )
    }) else {
        return ask("A round has something missing.", accept);
    };
    let (item, retry) = (
        &first.item.id,
        format!("greenlit project retry {id} {}", first.item.id),
    );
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

fn item_json(one: &ItemStanding) -> Value {
    let task = one.task.as_ref();
    json!({
        "id": one.item.id,
        "title": one.item.text,
        "status": one.state,
        "why": one.why,
        "after": one.item.after,
        "checks": one.item.checks.iter().map(|check| &check.cmd).collect::<Vec<_>>(),
        "guard": guard(&one.item),
        "issue": one.item.issue,
        "task": task.map(|task| &task.id),
        "pr": task.map(|task| &task.pull),
        "commit": task.and_then(|task| task.landed.as_ref()).map(|landed| &landed.commit),
    })
}

impl Report {
    /// Of `project run`.
    pub fn exit_code(&self) -> u8 {
        let (standing, project) = (&self.standing, &self.standing.project);
        let is_short = standing
            .rounds
            .iter()
            .any(|round| round.status.has_ended() && round.unaccepted().next().is_some());
        let is_blocked = standing
            .root
            .as_ref()
            .is_some_and(|root| root.status == Status::Blocked);
        let is_wanting = is_short || is_blocked || project.stop.is_some() || project.is_abandoned;
        self.error
            .as_ref()
            .map_or(is_wanting.into(), |error| error.class().1)
    }

    pub fn to_json(&self) -> Value {
        let (standing, project) = (&self.standing, &self.standing.project);
        let round = |round: &RoundStanding| {
            let items: Vec<Value> = round.items.iter().map(item_json).collect();
            json!({ "number": round.number, "title": round.title, "status": round.status, "acked": round.status.has_ended() && !round.is_unacked(), "items": items })
        };
        let root = standing.root.as_ref();
        let json = json!({
            "project": project.id(),
            "title": project.signed.plan.title,
            "version": project.version,
            "plan": project.signed.file.to_string_lossy(),
            "planHash": project.signed.plan.hash(),
            "specHash": project.signed.job.hash(),
            "branch": standing.branch(),
            "task": root.map(|root| &root.id),
            "taskStatus": root.map(|root| root.status),
            "pr": root.map(|root| &root.pull),
            "running": self.is_running,
            "abandoned": project.is_abandoned,
            "halted": project.stop,
            "rounds": standing.rounds.iter().map(round).collect::<Vec<_>>(),
            "cost": Cost::from(self.spend),
            "budgetUsd": project.budget().map(Usd::dollars),
            "decisions": project.decisions,
            "waiting": self.waiting.iter().map(|(id, error)| joined(json!({ "task": id }), trouble(error))).collect::<Vec<_>>(),
            "next": self.next,
        });
        joined(json, self.error.as_ref().map_or(json!({}), trouble))
    }
}
