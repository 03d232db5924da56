//! What a person can decide about a project. Each decision is one write, which a running project notices by itself.

use std::path::Path;
use std::time::Duration;

use greenlit_core::ids::JobName;
use greenlit_core::project::{Decided, Hold, ItemStanding, ItemState, Project, Standing, Stop};
use greenlit_core::task::{Cause, Status, Verb};
use greenlit_git::files;
use jiff::Timestamp;

use super::{News, Report};
use crate::owner::message;
use crate::task::Desk;
use crate::task::args::Args;
use crate::{Error, Result, journal};

const HALT_PATIENCE: Duration = Duration::from_mins(2);

/// Each has the person's words, which may be empty where no reason is needed.
pub enum Order {
    Halt,
    Ack,
    Skip(String),
    /// With no item, all that have failed or regressed.
    Retry(Option<String>),
    AcceptPartial,
    Abandon,
}

pub fn check_version(project: &Project, expected: Option<u64>) -> Result<()> {
    match expected.filter(|expected| *expected != project.version) {
        Some(expected) => Err(Error::refused(
            format!(
                "the project is at version {}, and not {expected}, so nothing was changed",
                project.version
            ),
            format!("look again: greenlit project status {}", project.id()),
        )),
        None => Ok(()),
    }
}

fn named<'s>(standing: &'s Standing, name: &str) -> Result<&'s ItemStanding> {
    let remedy = format!(
        "`greenlit project status {}` lists them",
        standing.project.id()
    );
    let found = standing
        .items()
        .find(|one| one.item.id.as_str().eq_ignore_ascii_case(name));
    found.ok_or_else(|| Error::refused(format!("the signed plan has no item `{name}`"), remedy))
}

impl Order {
    fn verb(&self) -> &'static str {
        match self {
            Self::Halt => "halt",
            Self::Ack => "ack",
            Self::Skip(_) => "skip",
            Self::Retry(_) => "retry",
            Self::AcceptPartial => "accept-partial",
            Self::Abandon => "abandon",
        }
    }

    /// The items that it is about. The error says why there are none.
    fn items<'s>(&self, standing: &'s Standing) -> Result<Vec<&'s ItemStanding>> {
        let ended = standing
            .rounds
            .iter()
            .filter(|round| round.status.has_ended());
        let has_failed =
            |one: &&ItemStanding| matches!(one.state, ItemState::Failed | ItemState::Regressed);
        let (items, otherwise): (Vec<_>, _) = match self {
            Self::Halt | Self::Abandon => return Ok(Vec::new()),
            Self::Ack => {
                return Ok(ended
                    .filter(|round| round.is_unacked())
                    .flat_map(|round| &round.items)
                    .collect());
            }
            Self::Skip(name) => (
                Some(named(standing, name)?)
                    .into_iter()
                    .filter(|one| !one.state.is_done())
                    .collect(),
                "that item is done",
            ),
            Self::Retry(None) => (
                standing.items().filter(has_failed).collect(),
                "no item has failed or regressed",
            ),
            Self::Retry(Some(name)) => {
                let can_retry = |one: &&ItemStanding| {
                    has_failed(one)
                        || (one.state == ItemState::Skipped && one.mark.skipped.is_some())
                };
                (
                    Some(named(standing, name)?)
                        .into_iter()
                        .filter(can_retry)
                        .collect(),
                    "that item has not failed, regressed or been skipped with `skip`",
                )
            }
            Self::AcceptPartial => (
                ended.flat_map(|round| round.unaccepted()).collect(),
                "no round has ended with something missing",
            ),
        };
        let remedy = format!("see `greenlit project status {}`", standing.project.id());
        if items.is_empty() {
            Err(Error::refused(otherwise, remedy))
        } else {
            Ok(items)
        }
    }
}

impl Desk<'_> {
    /// With `version`, it is refused if the project has changed since the person looked.
    pub async fn order(
        &self,
        name: Option<&Path>,
        order: Order,
        words: &str,
        version: Option<u64>,
        tell: &dyn Fn(News<'_>),
    ) -> Result<Report> {
        self.engine.as_owner()?;
        let id = &self.project(name)?.id().clone();
        let needs_reason =
            matches!(order, Order::AcceptPartial | Order::Abandon) || !words.trim().is_empty();
        let words = if needs_reason {
            message(
                words,
                &format!("`{}` needs a reason, which is kept", order.verb()),
            )?
        } else {
            String::new()
        };
        let mut digest = None;
        if let Order::Halt = order {
            let (what, command) = (
                format!("{} halted it. {words}", self.person),
                format!("greenlit project resume {id}"),
            );
            let stop = Stop {
                by: Some(self.person.clone()),
                what: what.trim_end().into(),
                remedy: String::new(),
                command,
                evidence: Vec::new(),
            };
            digest = self.stop_project(id, stop, version)?;
        }
        let blocked = self.store.change_project(id, |project, standing| {
            check_version(project, version.filter(|_| !matches!(order, Order::Halt)))?;
            self.decide(&order, &words, project, standing)
        })?;
        for task in blocked {
            self.hold(&task)
                .await?
                .act(Verb::Unblock, &self.caller()?, &Args::saying(&words))
                .await?;
        }
        let lock = self.project_lock(id);
        if matches!(order, Order::Halt | Order::Abandon) {
            let late = |_| {
                Error::refused(
                    format!("project {id} has not stopped yet"),
                    "the decision stands; look again soon",
                )
            };
            tokio::time::timeout(HALT_PATIENCE, files::lock(&lock))
                .await
                .map_err(late)??;
            // A run on the fleet outlives the process that was working the project.
            let tasks = self.store.tasks_of(id)?;
            let runs = tasks.iter().filter_map(|task| task.started.as_ref());
            futures::future::try_join_all(runs.map(|started| self.engine.recall(&started.run)))
                .await?;
        }
        if !journal::is_locked(&lock) {
            self.cancel_stale(id).await?;
        }
        if digest.is_some() {
            self.send(&[], tell).await?;
        }
        self.report(id)
    }

    /// Gives the tasks that are to be unblocked.
    fn decide(
        &self,
        order: &Order,
        words: &str,
        project: &mut Project,
        standing: &Standing,
    ) -> Result<Vec<greenlit_core::ids::TaskId>> {
        if standing.hold(Timestamp::now()) == Some(Hold::Abandoned)
            && !matches!(order, Order::Abandon)
        {
            return Err(Error::refused(
                format!("project {} is abandoned", project.id()),
                "signing its plan again starts it afresh",
            ));
        }
        let (items, mut blocked) = (order.items(standing)?, Vec::new());
        for one in &items {
            let mark = project.mark(&one.item.id);
            match order {
                Order::Skip(_) => {
                    mark.skipped = Some(
                        format!("{} skipped it. {words}", self.person)
                            .trim_end()
                            .into(),
                    )
                }
                Order::Ack => mark.acked = one.stamp(),
                Order::AcceptPartial => mark.accepted = one.stamp(),
                Order::Retry(_) => mark.skipped = None,
                Order::Halt | Order::Abandon => {}
            }
            if let (Order::Retry(_), Some(task)) = (order, &one.task) {
                // Its work so far is kept, unless that is what a person would have to approve.
                let is_root_open = task.parent().is_none_or(|id| {
                    standing
                        .root
                        .as_ref()
                        .is_some_and(|root| root.id == *id && !root.status.is_over())
                });
                let is_fit = task.block.as_ref().is_some_and(|block| {
                    !matches!(block.cause, Cause::NeedsReview | Cause::Dependency)
                });
                match task.status == Status::Blocked && is_root_open && is_fit {
                    true => blocked.push(task.id.clone()),
                    false => _ = project.retired.insert(task.id.clone()),
                }
                project.regressed.remove(&task.id);
            }
        }
        match order {
            // Accepting a round is also having seen it.
            Order::AcceptPartial => Order::Ack
                .items(standing)?
                .iter()
                .for_each(|one| project.mark(&one.item.id).acked = one.stamp()),
            Order::Abandon => {
                project.is_abandoned = true;
                project.retired.extend(
                    self.store
                        .tasks_of(project.id())?
                        .into_iter()
                        .filter(|task| !task.status.is_over())
                        .map(|task| task.id),
                );
            }
            _ => {}
        }
        let items: Vec<JobName> = items.iter().map(|one| one.item.id.clone()).collect();
        if !matches!(order, Order::Ack) || !items.is_empty() {
            project.decisions.push(Decided {
                at: Timestamp::now(),
                by: self.person.clone(),
                verb: order.verb().into(),
                items,
                reason: words.into(),
            });
        }
        Ok(blocked)
    }
}
