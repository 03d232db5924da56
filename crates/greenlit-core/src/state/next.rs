//! The one rule for what a run does next.

use super::{RunState, STRIKES};
use crate::doubt::Doubt;
use crate::event::{Task, TurnEnd};
use crate::job::Stage;
use crate::lineup::Cause;
use crate::money::Usd;
use crate::outcome::Outcome;
use crate::plan::Move;
use crate::record::{Candidate, Judgement, StageRecord};
use crate::text;
use crate::words::red_as_at_the_seed;

const ONLY_UNSTABLE: &str = "The work passes, except for tests that are unstable without it too.";
const PLAN_REFUSED: &str = "The worker's plan was refused, and so was its redraft.";

#[derive(Clone, Debug)]
pub enum Next {
    Prepare,
    /// The seed is the work.
    TakeSeed,
    Work,
    /// A part of the first attempt, where that follows a plan.
    Plan(Move),
    Judge(Candidate),
    /// The worker at this place in the job's list takes over.
    Relieve(usize, Cause),
    End(Outcome, String),
}

impl RunState {
    /// `None` where the worker is next. With nothing to prepare, only a fault that is really there
    /// calls for one.
    fn next_of_preparing(&self) -> Option<Next> {
        let request = &self.request;
        request.job.prepare.as_ref().filter(|_| {
            request.task.is_none() && request.rerun_of.is_none() && self.attempts_started == 0
        })?;
        let is_sound = |(stage, record): (&Stage, &StageRecord)| stage.is_sound(record);
        match &self.prepared {
            _ if !self.is_prepared => Some(Next::Prepare),
            Some(prepared) if prepared.judgement.is_green() => Some(Next::End(
                Outcome::Green,
                "What `prepare` changed passed every stage of the close, so no worker was called."
                    .into(),
            )),
            None if request
                .job
                .close
                .iter()
                .zip(&self.at_seed.as_ref()?.stages)
                .all(is_sound) =>
            {
                Some(Next::End(
                    Outcome::AlreadyGreen,
                    "`prepare` changed nothing, so no worker was called.".into(),
                ))
            }
            _ => None,
        }
    }

    /// A turn that was cut short is done again. One that failed uses up its attempt only if it left
    /// something to judge.
    pub(super) fn left_to_look_at(&self) -> Option<&Candidate> {
        let candidate = self.candidate.as_ref().filter(|_| self.frozen)?;
        match self.turn_end.as_ref()? {
            TurnEnd::Cancelled | TurnEnd::Throttled { .. } => None,
            TurnEnd::Failed { .. }
                if candidate.commit == *self.checkpoint()
                    || self.judgement_of(&candidate.tree).is_some() =>
            {
                None
            }
            _ => Some(candidate),
        }
    }

    /// Whether the last candidate lacks only a person's yes, and the worker has been told so or
    /// cannot go on.
    fn awaits_review(&self) -> bool {
        let Some((last, earlier)) = self.attempts.split_last() else {
            return false;
        };
        let mut before = self
            .at_the_start()
            .into_iter()
            .chain(earlier.iter().map(|attempt| &attempt.judgement));
        let is_last = self.attempts.len() >= self.request.job.max_attempts as usize
            || self.money_left() == Usd::ZERO
            || matches!(last.end, TurnEnd::GaveUp { .. } | TurnEnd::OutOfMoney);
        // Work that only fits the tests gets its chance to be made general, whatever was said for it.
        let is_explained =
            last.reason.is_some() && Doubt::of(&last.judgement) != Some(Doubt::Fitted);
        last.judgement.review.is_some()
            && (is_last || is_explained || before.any(|judgement| judgement.review.is_some()))
    }

    /// Whether its newest work cannot be judged until a person lets `setup` run on it unconfined.
    pub fn awaits_setup(&self) -> bool {
        self.attempts
            .last()
            .is_some_and(|attempt| attempt.judgement.awaits_setup())
    }

    /// `None` where the run has to end. Work that a plan leaves goes to the gate, however the plan
    /// ended.
    fn next_of_the_plan(&self) -> Option<Next> {
        let planning = &self.planning;
        let unchecked = self.left_to_look_at();
        match planning.next(self, unchecked) {
            next @ (Move::Check(_) | Move::Finish(_)) => Some(Next::Plan(next)),
            _ if planning.over.is_some() || self.money_left() == Usd::ZERO => {
                planning.checkpoint.clone().map(Next::Judge)
            }
            _ if matches!(self.turn_end, Some(TurnEnd::Failed { .. })) => None,
            next => Some(Next::Plan(next)),
        }
    }

    fn next_of_a_question(&self) -> Next {
        match (&self.planning.findings, &self.turn_end) {
            (Some(_), _) => Next::End(Outcome::Answered, "The worker has answered.".into()),
            (_, Some(TurnEnd::Failed { reason })) => {
                Next::End(Outcome::ProviderRed, reason.clone())
            }
            (_, Some(TurnEnd::GaveUp { reason })) => {
                Next::End(Outcome::Blocked, format!("The worker gave up: {reason}"))
            }
            (_, end) if self.money_left() == Usd::ZERO || *end == Some(TurnEnd::OutOfMoney) => {
                Next::End(Outcome::CapHalt, "The budget is spent.".into())
            }
            _ => Next::Plan(Move::Work(Task::Review)),
        }
    }

    fn next_by_hand(&self) -> Next {
        let Some(last) = self.attempts.last() else {
            return Next::TakeSeed;
        };
        let how = match self.request.is_rebased {
            true => "On top of its branch",
            false => "With your edits",
        };
        let (outcome, reason) = match Doubt::of(&last.judgement) {
            _ if last.repeat => (Outcome::Escalated, "Your edits leave no change.".into()),
            _ if last.judgement.is_green() => (
                Outcome::Green,
                format!("{how}, the work passes every check."),
            ),
            _ if self.awaits_quarantine() => (Outcome::NeedsReview, ONLY_UNSTABLE.into()),
            Some(doubt) => (Outcome::NeedsReview, format!("The work {}.", doubt.what())),
            None => (
                Outcome::Escalated,
                format!("{how}, the work does not pass."),
            ),
        };
        Next::End(outcome, reason)
    }

    /// Why the worker should give way, if another is there. Each has an equal part of the attempts that were left when
    /// it began, so that the first cannot use them all.
    fn cause_for_relief(&self) -> Option<Cause> {
        let job = &self.request.job;
        let after = self.lineup.now.after.min(self.attempts.len());
        let own = &self.attempts[after..];
        let sharers = 1 + self.lineup.reserves(job.workers.len()).len();
        let share = ((job.max_attempts as usize).saturating_sub(after) / sharers).max(1);
        let end = self.turn_end.as_ref().or(own.last().map(|last| &last.end));
        let stuck = if self.planning.is_refused() {
            Some("its plan was refused twice".into())
        } else if self.strikes >= STRIKES {
            Some("two attempts in a row changed nothing, or failed as an earlier one had".into())
        } else {
            (own.len() >= share).then(|| {
                format!(
                    "its work did not pass in {}",
                    text::count(own.len(), "attempt")
                )
            })
        };
        // A plan has its own way on from a step that is stuck.
        let is_the_plans =
            |cause: &Cause| self.is_planning() && matches!(cause, Cause::Stuck { .. });
        let cause = end.and_then(Cause::of).filter(|cause| !is_the_plans(cause));
        let given_up = self
            .planning
            .over
            .as_ref()
            .filter(|_| self.is_planning())
            .and_then(Cause::of);
        cause
            .or(given_up)
            .or(stuck.map(|reason| Cause::Stuck { reason }))
    }

    /// What follows, once the seed has been judged.
    pub fn next(&self) -> Next {
        use Outcome::{Blocked, PlanRed, ProviderRed, StepStalled};
        let job = &self.request.job;
        let next = self.next_for_this_worker();
        let needs_a_worker = matches!(
            next,
            Next::Work
                | Next::Plan(Move::Work(_) | Move::Begin(_))
                | Next::End(Blocked | PlanRed | ProviderRed | StepStalled, _)
        );
        let has_room = self.attempts.len() < job.max_attempts as usize
            && self.money_left() > Usd::ZERO
            && self.unknown_effect().is_none();
        if needs_a_worker
            && has_room
            && let Some(cause) = self.cause_for_relief()
            && let Some(by) = self.lineup.successor(job.workers.len(), &cause)
        {
            return Next::Relieve(by, cause);
        }
        next
    }

    /// A green comes first: a limit reached with it does not undo it.
    fn next_for_this_worker(&self) -> Next {
        let job = &self.request.job;
        let done = self.attempts.len();
        let last = self.attempts.last();
        if self.request.question().is_some() {
            return self.next_of_a_question();
        } else if self.request.is_by_hand {
            return self.next_by_hand();
        } else if let Some(call) = self.unknown_effect() {
            let reason = format!(
                "Call {} was sent and never answered, so the record may lack an effect. Find out what became of it, and say so in a rerun.",
                call.number
            );
            return Next::End(Outcome::Blocked, reason);
        } else if let Some(next) = self.next_of_preparing() {
            return next;
        }
        let is_already_green = self.request.feedback.is_empty()
            && self.request.task.is_none()
            && self.at_the_start().is_some_and(Judgement::is_green);
        let next = match self.is_planning() {
            true => self.next_of_the_plan().filter(|_| !is_already_green),
            false => self.left_to_look_at().cloned().map(Next::Judge),
        };
        if let Some(next) = next {
            return next;
        }
        let last_end = last
            .filter(|_| done > self.lineup.now.after)
            .map(|attempt| &attempt.end)
            .or(self.planning.over.as_ref());
        let (outcome, reason) =
            if last.is_some_and(|attempt| attempt.judgement.is_green() && !attempt.repeat) {
                (
                    Outcome::Green,
                    format!("Attempt {done} passed every stage of the close."),
                )
            } else if is_already_green {
                (
                    Outcome::AlreadyGreen,
                    "The close already passes at the seed, so no worker was called.".into(),
                )
            } else if self.awaits_quarantine() {
                (Outcome::NeedsReview, ONLY_UNSTABLE.into())
            } else if let Some(doubt) = last.and_then(|last| Doubt::of(&last.judgement))
                && (self.awaits_setup() || self.awaits_review())
            {
                (Outcome::NeedsReview, format!("The work {}.", doubt.what()))
            } else if let Some(TurnEnd::Failed { reason }) = &self.turn_end {
                (Outcome::ProviderRed, reason.clone())
            } else if self.planning.is_refused() {
                (Outcome::PlanRed, PLAN_REFUSED.into())
            } else if let Some(TurnEnd::GaveUp { reason }) = last_end {
                (Outcome::Blocked, format!("The worker gave up: {reason}"))
            } else if last_end == Some(&TurnEnd::OutOfMoney) || self.money_left() == Usd::ZERO {
                (
                    Outcome::CapHalt,
                    format!(
                        "The budget of {} is spent, and the close does not pass.",
                        job.budget
                    ),
                )
            } else if done >= job.max_attempts as usize
                && last.is_some_and(|last| last.judgement.is_green())
            {
                (
                    Outcome::Escalated,
                    format!(
                        "The worker changed nothing in {}, and only a change can pass.",
                        text::count(done, "attempt")
                    ),
                )
            } else if done >= job.max_attempts as usize {
                (
                    Outcome::Escalated,
                    format!(
                        "The close does not pass after {}.",
                        text::count(done, "attempt")
                    ) + &red_as_at_the_seed(self).unwrap_or_default(),
                )
            } else if self.strikes >= STRIKES {
                (
                    Outcome::StepStalled,
                    "Two attempts in a row changed nothing, or failed as an earlier one had."
                        .to_owned()
                        + &red_as_at_the_seed(self).unwrap_or_default(),
                )
            } else {
                return Next::Work;
            };
        Next::End(outcome, reason)
    }
}
