//! The scheduler's decisions about one routine. They do no I/O and read no clock.

use greenlit_core::door::Status;
use greenlit_core::ids::RunId;
use greenlit_core::outcome::Outcome;
use greenlit_core::text;
use greenlit_error::Error;
use greenlit_store::routines::Course;
use greenlit_tasks::is_out_of_reach;
use jiff::{SignedDuration, Timestamp};

use super::visit::{End, Turnout};

/// So many in a row pause a job.
const MOST_FAILURES: u32 = 3;
/// A forge that is out of reach, as it is when a laptop wakes, is tried again this often before
/// that is a failure.
const MOST_RETRIES: u32 = 12;
const RETRY_AFTER: SignedDuration = SignedDuration::from_mins(5);

/// The least goes first: a run that has begun, then what a cap has skipped for longest, then what
/// has been due longest.
pub fn rank(course: &Course, due: Option<Timestamp>) -> impl Ord + use<> {
    (
        course.run.is_none(),
        course.skipped.unwrap_or(Timestamp::MAX),
        due,
    )
}

/// Whether the scheduler was stopped while a run was going, so that the run is to be resumed.
pub fn was_cut_short(status: Status, outcome: Option<Outcome>) -> bool {
    status == Status::Interrupted || (status == Status::Waiting && outcome == Some(Outcome::Halted))
}

/// How a turn ends whose run has. `None` for a green that is to be proposed.
pub fn after_a_run(id: &RunId, status: Status, outcome: Outcome, reason: &str) -> Option<Turnout> {
    Some(match outcome {
        Outcome::Green
            if matches!(status, Status::Waiting | Status::Paused | Status::Delivered) =>
        {
            return None;
        }
        Outcome::AlreadyGreen => Turnout::new(End::Quiet, "already-green."),
        Outcome::Green | Outcome::Halted => {
            Turnout::new(End::Quiet, format!("run {id} is in a person's hands."))
        }
        _ => Turnout::new(End::Failed, format!("run {id} ended {outcome}. {reason}")),
    })
}

fn retries(course: &Course) -> u32 {
    course.retry.map_or(0, |(count, _)| count)
}

/// How a turn ends that met an error. `None` where a cap still holds it back, which has been told.
pub fn after_an_error(course: &Course, error: &Error, has_run: bool) -> Option<Turnout> {
    Some(match error {
        Error::Stopped {
            outcome: Outcome::CapHalt,
            ..
        } if !has_run && course.skipped.is_some() => return None,
        Error::Stopped {
            outcome: Outcome::CapHalt,
            reason,
        } if !has_run => Turnout::new(End::Skipped, reason),
        _ if is_out_of_reach(error) && retries(course) < MOST_RETRIES => Turnout::new(
            End::Postponed,
            format!("{error}. It is tried again in 5 minutes."),
        ),
        _ => Turnout::new(
            End::Failed,
            error
                .remedy()
                .map_or(error.to_string(), |remedy| format!("{error}; {remedy}")),
        ),
    })
}

/// Enters a turn into the routine's course, and into the time at which it was last `served`.
pub fn record(
    course: &mut Course,
    served: &mut Option<Timestamp>,
    turnout: &Turnout,
    now: Timestamp,
) {
    let what = text::one_line(&turnout.what, 600);
    course.retry =
        (turnout.end == End::Postponed).then(|| (retries(course) + 1, now + RETRY_AFTER));
    match turnout.end {
        End::Postponed => {}
        End::Skipped => course.skipped = course.skipped.or(Some(now)),
        end => {
            // Times that passed while it ran are missed, so that a slow job does not run back to
            // back.
            *served = Some(now);
            course.run = None;
            course.skipped = None;
            course.failures = if matches!(end, End::Failed | End::Held) {
                course.failures + 1
            } else {
                0
            };
        }
    }
    if course.failures >= MOST_FAILURES {
        let why = format!(
            "It failed, or could not be delivered, {MOST_FAILURES} times in a row. The last time: {what}"
        );
        course.paused = Some(why);
    }
    course.last = Some(what);
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn run() -> RunId {
        RunId::from_random([0; 5])
    }

    fn after(ends: &[End]) -> (Course, Option<Timestamp>) {
        let mut course = Course {
            run: Some(run()),
            ..Course::default()
        };
        let mut served = None;
        ends.iter()
            .for_each(|end| record(&mut course, &mut served, &Turnout::new(*end, "Words."), NOW));
        (course, served)
    }

    #[test]
    fn three_turns_in_a_row_that_fail_or_are_held_pause_a_job() {
        assert!(
            after(&[
                End::Failed,
                End::Held,
                End::Skipped,
                End::Postponed,
                End::Failed
            ])
            .0
            .paused
            .is_some()
        );
        assert!(
            after(&[End::Failed, End::Held, End::Quiet, End::Failed, End::Failed])
                .0
                .paused
                .is_none()
        );
    }

    #[test]
    fn a_turn_that_is_postponed_keeps_its_run_and_its_time() {
        let (course, served) = after(&[End::Postponed, End::Postponed]);
        assert_eq!(
            (course.run, course.retry, served),
            (Some(run()), Some((2, NOW + RETRY_AFTER)), None)
        );
        let (course, served) = after(&[End::Postponed, End::Proposed]);
        assert_eq!((course.run, course.retry, served), (None, None, Some(NOW)));
    }

    #[test]
    fn a_forge_that_is_out_of_reach_is_a_failure_at_the_thirteenth_time() {
        let away = Error::Git(greenlit_git::Error::Remote("no route".into()));
        let end = |earlier| {
            after_an_error(&after(&vec![End::Postponed; earlier]).0, &away, false)
                .unwrap()
                .end
        };
        assert_eq!(
            [end(0), end(11), end(12)],
            [End::Postponed, End::Postponed, End::Failed]
        );
    }

    #[test]
    fn a_cap_is_told_once_and_is_a_failure_only_for_a_run_that_began() {
        let cap = Error::Stopped {
            outcome: Outcome::CapHalt,
            reason: "The cap is reached.".into(),
        };
        let end = |earlier, has_run| {
            after_an_error(&after(earlier).0, &cap, has_run).map(|turnout| turnout.end)
        };
        assert_eq!(end(&[], false), Some(End::Skipped));
        assert_eq!(end(&[End::Skipped], false), None);
        assert_eq!(end(&[End::Skipped], true), Some(End::Failed));
    }

    #[test]
    fn a_run_that_has_begun_comes_first_and_then_what_a_cap_skipped() {
        let begun = Course {
            run: Some(run()),
            ..Course::default()
        };
        let skipped = Course {
            skipped: Some(NOW),
            ..Course::default()
        };
        assert!(rank(&begun, Some(Timestamp::MAX)) < rank(&skipped, Some(NOW)));
        assert!(rank(&skipped, Some(NOW)) < rank(&Course::default(), Some(Timestamp::MIN)));
    }

    #[test]
    fn only_a_green_that_no_person_has_decided_on_is_proposed() {
        let end =
            |status, outcome| after_a_run(&run(), status, outcome, "").map(|turnout| turnout.end);
        assert_eq!(end(Status::Waiting, Outcome::Green), None);
        assert_eq!(end(Status::Rejected, Outcome::Green), Some(End::Quiet));
        assert_eq!(
            end(Status::Waiting, Outcome::NeedsReview),
            Some(End::Failed)
        );
    }
}
