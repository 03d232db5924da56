//! Every move that a task can make: by a verb, as the table of verbs has it, or by an incident, as
//! the table here does.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::status::Status::{
    self, AwaitingDocumentation, AwaitingOwner, AwaitingPmReview, AwaitingPrReview, AwaitingQa,
    Blocked, Cancelled, Completed, InProgress, NeedsRevision, Pending, Verifying,
};
use super::table::{ACTIVE, HELD, OPEN, UNCLAIMED, Verb};
use crate::outcome::Outcome;

/// Something other than a verb that moves a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Incident {
    Red,
    NeedsReview,
    Conflict,
    UnresolvedConflict,
    EmptyDiff,
    LateFeedback,
    ChangeBeyondDocs,
    UnclearReview,
    RevisionCap,
    RunOver,
    RunStopped,
    LapsedClaim,
    CancelledParent,
    CancelledDependency,
    PullRefused,
    PullClosed,
    PullChanged,
    NoPull,
    ChangesRequested,
    PushAfterReview,
    MergedOnForge,
    Mismatch,
    Ladder,
    MoreItems,
    NewerRun,
    CiRed,
    NewerBase,
}

/// From any of the first states to any of the second.
type Moves = &'static [(&'static [Status], &'static [Status])];

const IN_REVIEW: &[Status] = &[
    AwaitingQa,
    AwaitingDocumentation,
    AwaitingPrReview,
    AwaitingPmReview,
    AwaitingOwner,
];
const REVIEWED: &[Status] = &[AwaitingPmReview, AwaitingOwner];
const BLOCKS: Moves = &[(OPEN, &[Blocked])];
/// A run's task is given back before it is blocked.
const AFTER_A_RUN: Moves = &[(UNCLAIMED, &[Blocked]), (IN_REVIEW, &[Blocked])];

/// Each with the name that a task's history stores it under.
#[rustfmt::skip]
const INCIDENTS: [(Incident, &str, Moves); 27] = [
    (Incident::Red, "a red at the gate", &[(&[Pending, InProgress, Verifying], &[NeedsRevision]), (IN_REVIEW, &[NeedsRevision])]),
    (Incident::NeedsReview, "needs-review", &[(ACTIVE, &[Blocked])]),
    (Incident::Conflict, "a conflict", &[
        (HELD, UNCLAIMED), (UNCLAIMED, &[Blocked]), (&[Pending], &[NeedsRevision]), (IN_REVIEW, &[NeedsRevision]),
    ]),
    (Incident::UnresolvedConflict, "an unresolved conflict", &[(HELD, &[NeedsRevision])]),
    (Incident::EmptyDiff, "an empty diff", &[(HELD, UNCLAIMED), (UNCLAIMED, &[Blocked])]),
    (Incident::LateFeedback, "feedback that came meanwhile", &[(HELD, &[NeedsRevision])]),
    (Incident::ChangeBeyondDocs, "a change beyond the docs", &[(&[AwaitingDocumentation], &[AwaitingQa])]),
    (Incident::UnclearReview, "an unclear review", &[(IN_REVIEW, &[Blocked])]),
    (Incident::RevisionCap, "the revision cap", &[(&[NeedsRevision, AwaitingQa], &[Blocked])]),
    (Incident::RunOver, "the end of its run", &[(HELD, UNCLAIMED)]),
    (Incident::RunStopped, "a run that stopped", BLOCKS),
    (Incident::LapsedClaim, "a lapsed claim", &[(HELD, UNCLAIMED)]),
    (Incident::CancelledParent, "its parent's end", &[(OPEN, &[Cancelled])]),
    (Incident::CancelledDependency, "a cancelled dependency", &[(ACTIVE, &[Blocked])]),
    (Incident::PullRefused, "the forge's refusal", BLOCKS),
    (Incident::PullClosed, "a closed pull request", BLOCKS),
    (Incident::PullChanged, "a changed pull request", BLOCKS),
    (Incident::NoPull, "no pull request", &[(&[Blocked], &[Cancelled])]),
    (Incident::ChangesRequested, "a request for changes", &[(IN_REVIEW, &[NeedsRevision])]),
    (Incident::PushAfterReview, "a push after the review", &[(REVIEWED, &[AwaitingQa, AwaitingPrReview])]),
    (Incident::MergedOnForge, "a merge on the forge", &[(OPEN, &[Completed])]),
    (Incident::Mismatch, "a mismatch", BLOCKS),
    (Incident::Ladder, "the ladder", &[(&[Pending], &[AwaitingOwner])]),
    (Incident::MoreItems, "more items", &[(IN_REVIEW, &[NeedsRevision])]),
    (Incident::NewerRun, "a newer run", &[(IN_REVIEW, &[AwaitingQa])]),
    (Incident::CiRed, "a failure in CI", &[(IN_REVIEW, &[NeedsRevision])]),
    (Incident::NewerBase, "a newer base", &[(IN_REVIEW, &[NeedsRevision])]),
];

/// Why a task moves. It is stored and shown as its name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Trigger {
    Verb(Verb),
    Incident(Incident),
    /// Without a green.
    RunEnded(Outcome),
    /// From a stored history. It allows no move.
    Unknown(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{trigger} cannot take a task from {from} to {to}")]
pub struct IllegalMove {
    pub trigger: Trigger,
    pub from: Status,
    pub to: Status,
}

impl Trigger {
    pub fn allows(&self, from: Status, to: Status) -> bool {
        let is_in = |moves: Moves| {
            moves
                .iter()
                .any(|(starts, ends)| starts.contains(&from) && ends.contains(&to))
        };
        match self {
            Self::Verb(verb) => verb
                .row()
                .moves
                .iter()
                .any(|one| one.from.contains(&from) && one.to.contains(&to)),
            Self::Incident(incident) => is_in(INCIDENTS[*incident as usize].2),
            Self::RunEnded(_) => is_in(AFTER_A_RUN),
            Self::Unknown(_) => false,
        }
    }
}

impl From<Verb> for Trigger {
    fn from(verb: Verb) -> Self {
        Self::Verb(verb)
    }
}

impl From<Incident> for Trigger {
    fn from(incident: Incident) -> Self {
        Self::Incident(incident)
    }
}

impl From<String> for Trigger {
    fn from(name: String) -> Self {
        let verb = Verb::named(&name).map(Self::Verb);
        let incident = || {
            INCIDENTS
                .iter()
                .find(|row| row.1 == name)
                .map(|row| Self::Incident(row.0))
        };
        let outcome = || {
            serde_json::from_value(name.as_str().into())
                .ok()
                .map(Self::RunEnded)
        };
        verb.or_else(incident)
            .or_else(outcome)
            .unwrap_or(Self::Unknown(name))
    }
}

impl From<Trigger> for String {
    fn from(trigger: Trigger) -> Self {
        trigger.to_string()
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Verb(verb) => verb.row().name,
            Self::Incident(incident) => INCIDENTS[*incident as usize].1,
            Self::RunEnded(outcome) => outcome.name(),
            Self::Unknown(name) => name,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::table::TABLE;

    fn all() -> Vec<Trigger> {
        let verbs = TABLE.iter().map(|row| row.verb.into());
        verbs
            .chain(INCIDENTS.iter().map(|row| row.0.into()))
            .chain([Trigger::RunEnded(Outcome::Escalated)])
            .collect()
    }

    #[test]
    fn each_trigger_is_read_back_as_it_was_stored() {
        for trigger in all()
            .into_iter()
            .chain([Trigger::Unknown("a comet".into())])
        {
            assert_eq!(
                serde_json::from_value::<Trigger>(serde_json::json!(trigger)).unwrap(),
                trigger
            );
        }
    }

    #[test]
    fn nothing_leads_out_of_an_end_and_only_a_merge_or_a_verb_completes() {
        for (trigger, to) in all()
            .iter()
            .flat_map(|trigger| Status::ALL.map(|to| (trigger, to)))
        {
            assert!(
                !trigger.allows(Completed, to) && !trigger.allows(Cancelled, to),
                "{trigger}"
            );
        }
        let completes =
            |trigger: &Trigger| OPEN.iter().any(|from| trigger.allows(*from, Completed));
        let completing: Vec<Trigger> = all().into_iter().filter(completes).collect();
        assert_eq!(
            completing,
            [
                Verb::Complete.into(),
                Verb::Approve.into(),
                Incident::MergedOnForge.into()
            ]
        );
    }
}
