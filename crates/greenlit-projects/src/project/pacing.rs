//! Deciding, between rounds, whether a running project works, waits or ends. It does no I/O and
//! reads no clock.

use std::time::Duration;

use greenlit_core::project::Hold;
use greenlit_core::task::Status;
use jiff::Timestamp;

/// How often the store is looked at for a halt or a new plan.
pub const LOOK: Duration = Duration::from_millis(100);
pub const LONGEST_NAP: Duration = Duration::from_mins(1);
/// Without `stay`, a round that is due later than this is left to another `project run`.
const LONGEST_WAIT: Duration = Duration::from_hours(1);

#[derive(Clone, Copy, Default)]
pub struct RunOptions {
    /// Lifts a person's halt.
    pub resumes: bool,
    /// Starts the next round, although it is not due.
    pub now: bool,
    /// Waits for whatever it takes, until the last pull request is open.
    pub stay: bool,
    /// Waits for no later round, because a scheduler will come back for that.
    pub hurries: bool,
}

/// How a project stands at one turn.
#[derive(Clone, Copy, Default)]
pub struct Turn {
    /// Running the command is how a person starts a round under `autoAdvance: off`.
    pub is_first: bool,
    pub hold: Option<Hold>,
    /// A round has work left, or waits for a decision.
    pub has_round: bool,
    /// None had when the turn began, so the root has been taken as far as it goes.
    pub was_through: bool,
    /// For how long CI has been expected, if it still is.
    pub awaits_ci: Option<Duration>,
    pub root: Option<Status>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    WorkRound,
    LookAgain,
    Wait(Duration),
    End,
}

impl RunOptions {
    /// Where only a person can get the project any further.
    pub(super) fn for_a_person(self) -> Step {
        if self.stay {
            Step::Wait(LONGEST_NAP)
        } else {
            Step::End
        }
    }
}

pub fn decide(turn: Turn, options: RunOptions, now: Timestamp) -> Step {
    let is_on_its_way = |root: Status| {
        root == Status::Blocked || (root.is_in_review() && root != Status::AwaitingOwner)
    };
    match turn.hold {
        Some(Hold::Abandoned | Hold::Halted) => Step::End,
        // The plan was signed again meanwhile, with less in it.
        _ if !turn.has_round && !turn.was_through => Step::LookAgain,
        _ if !turn.has_round => match turn.awaits_ci {
            Some(waited) => Step::Wait(waited.max(LOOK)),
            None if turn.root.is_some_and(is_on_its_way) => options.for_a_person(),
            None => Step::End,
        },
        None => Step::WorkRound,
        Some(Hold::Manual) if turn.is_first => Step::WorkRound,
        Some(Hold::Manual) => Step::End,
        Some(Hold::Until(_)) if turn.is_first && options.now => Step::WorkRound,
        Some(Hold::Until(due)) => match due.duration_since(now).unsigned_abs() {
            left if options.stay || (left <= LONGEST_WAIT && !options.hurries) => Step::Wait(left),
            _ => Step::End,
        },
        Some(Hold::Partial) if let Some(waited) = turn.awaits_ci => Step::Wait(waited.max(LOOK)),
        Some(Hold::Partial | Hold::Ack) => options.for_a_person(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;
    const PLAIN: RunOptions = RunOptions {
        resumes: false,
        now: false,
        stay: false,
        hurries: false,
    };
    const STAY: RunOptions = RunOptions {
        stay: true,
        ..PLAIN
    };

    fn held(hold: Hold, is_first: bool) -> Turn {
        Turn {
            hold: Some(hold),
            is_first,
            has_round: true,
            ..Turn::default()
        }
    }

    #[test]
    fn a_command_starts_one_round_that_is_manual_or_not_due_and_no_second() {
        let now = RunOptions { now: true, ..PLAIN };
        let tomorrow = Hold::Until(NOW + Duration::from_hours(24));
        assert_eq!(
            decide(held(Hold::Manual, true), PLAIN, NOW),
            Step::WorkRound
        );
        assert_eq!(decide(held(Hold::Manual, false), STAY, NOW), Step::End);
        assert_eq!(decide(held(tomorrow, true), now, NOW), Step::WorkRound);
        assert_eq!(decide(held(tomorrow, false), now, NOW), Step::End);
        assert_eq!(decide(held(Hold::Ack, true), now, NOW), Step::End);
    }

    #[test]
    fn it_waits_an_hour_for_a_round_and_longer_only_to_stay() {
        let due_in = |minutes, options| {
            decide(
                held(Hold::Until(NOW + Duration::from_mins(minutes)), false),
                options,
                NOW,
            )
        };
        assert_eq!(due_in(60, PLAIN), Step::Wait(Duration::from_mins(60)));
        assert_eq!(due_in(61, PLAIN), Step::End);
        assert_eq!(due_in(61, STAY), Step::Wait(Duration::from_mins(61)));
        assert_eq!(
            due_in(
                1,
                RunOptions {
                    hurries: true,
                    ..PLAIN
                }
            ),
            Step::End
        );
        assert_eq!(decide(held(Hold::Halted, true), STAY, NOW), Step::End);
    }

    #[test]
    fn after_the_last_round_it_stays_until_the_pull_request_is_the_owners() {
        let through = |root| Turn {
            was_through: true,
            root: Some(root),
            ..Turn::default()
        };
        assert_eq!(
            decide(through(Status::AwaitingPrReview), STAY, NOW),
            Step::Wait(LONGEST_NAP)
        );
        assert_eq!(
            decide(through(Status::AwaitingPrReview), PLAIN, NOW),
            Step::End
        );
        assert_eq!(decide(through(Status::AwaitingOwner), STAY, NOW), Step::End);
        let with_ci = Turn {
            awaits_ci: Some(Duration::ZERO),
            ..through(Status::AwaitingPrReview)
        };
        assert_eq!(decide(with_ci, PLAIN, NOW), Step::Wait(LOOK));
        assert_eq!(decide(Turn::default(), PLAIN, NOW), Step::LookAgain);
    }
}
