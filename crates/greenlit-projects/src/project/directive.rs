//! What a person can decide about a project, and what each decision changes. It does no I/O and
//! reads no clock.

use greenlit_core::ids::{JobName, TaskId};
use greenlit_core::project::{Decided, Hold, ItemProgress, ItemState, Project, ProjectProgress};
use greenlit_core::task::{Cause, Status, Task};
use greenlit_error::{Error, Result};
use jiff::Timestamp;

pub enum Directive {
    Halt,
    Ack,
    Skip(String),
    /// With no item, all that have failed or regressed.
    Retry(Option<String>),
    AcceptPartial,
    Abandon,
}

/// Who has given a directive, when, and why.
pub struct Said<'a> {
    pub by: &'a str,
    pub words: &'a str,
    pub at: Timestamp,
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

fn named<'s>(progress: &'s ProjectProgress, name: &str) -> Result<&'s ItemProgress> {
    let remedy = format!(
        "`greenlit project status {}` lists them",
        progress.project.id()
    );
    let found = progress
        .items()
        .find(|one| one.item.id.as_str().eq_ignore_ascii_case(name));
    found.ok_or_else(|| Error::refused(format!("the signed plan has no item `{name}`"), remedy))
}

impl Directive {
    pub(super) fn needs_reason(&self) -> bool {
        matches!(self, Self::AcceptPartial | Self::Abandon)
    }

    pub(super) fn verb(&self) -> &'static str {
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
    fn items<'s>(&self, progress: &'s ProjectProgress) -> Result<Vec<&'s ItemProgress>> {
        let ended = progress
            .rounds
            .iter()
            .filter(|round| round.status.has_ended());
        let has_failed =
            |one: &&ItemProgress| matches!(one.state, ItemState::Failed | ItemState::Regressed);
        let (items, otherwise): (Vec<_>, _) = match self {
            Self::Halt | Self::Abandon => return Ok(Vec::new()),
            Self::Ack => {
                return Ok(ended
                    .filter(|round| round.is_unacked())
                    .flat_map(|round| &round.items)
                    .collect());
            }
            Self::Skip(name) => (
                Some(named(progress, name)?)
                    .into_iter()
                    .filter(|one| !one.state.is_done())
                    .collect(),
                "that item is done",
            ),
            Self::Retry(None) => (
                progress.items().filter(has_failed).collect(),
                "no item has failed or regressed",
            ),
            Self::Retry(Some(name)) => {
                let can_retry = |one: &&ItemProgress| {
                    has_failed(one)
                        || (one.state == ItemState::Skipped && one.mark.skipped.is_some())
                };
                (
                    Some(named(progress, name)?)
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
        let remedy = format!("see `greenlit project status {}`", progress.project.id());
        if items.is_empty() {
            Err(Error::refused(otherwise, remedy))
        } else {
            Ok(items)
        }
    }

    /// Changes the project, whose tasks are `tasks`. Gives those that are to be unblocked.
    pub(super) fn apply(
        &self,
        said: Said<'_>,
        project: &mut Project,
        progress: &ProjectProgress,
        tasks: &[Task],
    ) -> Result<Vec<TaskId>> {
        if progress.hold(said.at) == Some(Hold::Abandoned) && !matches!(self, Self::Abandon) {
            return Err(Error::refused(
                format!("project {} is abandoned", project.id()),
                "signing its plan again starts it afresh",
            ));
        }
        let items = self.items(progress)?;
        let mut blocked = Vec::new();
        for one in &items {
            let mark = project.mark(&one.item.id);
            match self {
                Self::Skip(_) => {
                    mark.skipped = Some(
                        format!("{} skipped it. {}", said.by, said.words)
                            .trim_end()
                            .into(),
                    )
                }
                Self::Ack => mark.acked = one.stamp(),
                Self::AcceptPartial => mark.accepted = one.stamp(),
                Self::Retry(_) => mark.skipped = None,
                Self::Halt | Self::Abandon => {}
            }
            if let (Self::Retry(_), Some(task)) = (self, &one.task) {
                // Its work so far is kept, unless that is what a person would have to approve.
                let is_root_open = task.parent().is_none_or(|id| {
                    progress
                        .root
                        .as_ref()
                        .is_some_and(|root| root.id == *id && !root.status().is_over())
                });
                let is_fit = task.block.as_ref().is_some_and(|block| {
                    !matches!(block.cause, Cause::NeedsReview | Cause::Dependency)
                });
                if task.status() == Status::Blocked && is_root_open && is_fit {
                    blocked.push(task.id.clone());
                } else {
                    project.retired.insert(task.id.clone());
                }
                project.regressed.remove(&task.id);
            }
        }
        match self {
            // Accepting a round is also having seen it.
            Self::AcceptPartial => Self::Ack
                .items(progress)?
                .iter()
                .for_each(|one| project.mark(&one.item.id).acked = one.stamp()),
            Self::Abandon => {
                project.is_abandoned = true;
                project.retired.extend(
                    tasks
                        .iter()
                        .filter(|task| !task.status().is_over())
                        .map(|task| task.id.clone()),
                );
            }
            _ => {}
        }
        let items: Vec<JobName> = items.iter().map(|one| one.item.id.clone()).collect();
        if !matches!(self, Self::Ack) || !items.is_empty() {
            project.decisions.push(Decided {
                at: said.at,
                by: said.by.into(),
                verb: self.verb().into(),
                items,
                reason: said.words.into(),
            });
        }
        Ok(blocked)
    }
}
