use jiff::{SignedDuration, Timestamp};

use super::decide::{self, MergeOrder, Upkeep};
use super::{
    Caller, Cause, Claim, Code, Effect, IllegalMove, Incident, Judged, Landed, Pull, Role, Status,
    TABLE, Task, Trigger, Verb,
};
use crate::ids::{Digest, ObjectId, TaskId};
use crate::record::{Backend, Judgement, StageRecord, StageStatus};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;
const MAX_REVISIONS: u32 = 2;

/// As if it were read from the store in that state.
fn task(status: Status) -> Task {
    let mut stored = serde_json::json!(Task::new(
        TaskId::from_random([1; 4]),
        Vec::new(),
        "job.toml".into()
    ));
    stored["status"] = serde_json::json!(status);
    stored["base"] = "main".into();
    serde_json::from_value(stored).unwrap()
}

fn apply(task: &mut Task, effects: impl IntoIterator<Item = Effect>) {
    effects
        .into_iter()
        .for_each(|effect| task.apply(effect, MAX_REVISIONS, NOW).unwrap());
}

fn blocked_in(status: Status, cause: Cause) -> Task {
    let mut task = task(status);
    task.pull = Some(Pull {
        number: 1,
        url: None,
    });
    task.is_worked = true;
    apply(
        &mut task,
        [Effect::block(cause, "Why.".into(), Verb::Block)],
    );
    task
}

fn commit() -> ObjectId {
    "a".repeat(40).parse().unwrap()
}

fn owner() -> Caller {
    Caller::person("A User".into())
}

fn pm() -> Caller {
    Caller::agent("lead", Role::Pm, None)
}

#[test]
fn a_verb_moves_a_task_exactly_as_its_row_says_and_a_refused_move_changes_nothing() {
    for row in &TABLE {
        for (from, to) in Status::ALL
            .into_iter()
            .flat_map(|from| Status::ALL.map(|to| (from, to)))
        {
            let mut task = task(from);
            let moved = task.apply(Effect::go(to, "someone", row.verb), MAX_REVISIONS, NOW);
            if row
                .moves
                .iter()
                .any(|one| one.from.contains(&from) && one.to.contains(&to))
            {
                assert_eq!((moved, task.status(), task.history.len()), (Ok(()), to, 1));
            } else {
                assert_eq!(
                    moved,
                    Err(IllegalMove {
                        trigger: row.verb.into(),
                        from,
                        to
                    })
                );
                assert_eq!((task.status(), task.history.len()), (from, 0));
            }
        }
    }
}

#[test]
fn a_task_that_is_over_is_neither_blocked_nor_sent_back() {
    for effect in [
        Effect::block(Cause::Run, "Why.".into(), Incident::RunStopped),
        Effect::revise("x", Incident::Red),
    ] {
        let mut task = task(Status::Cancelled);
        let before = serde_json::json!(task);
        task.apply(effect, MAX_REVISIONS, NOW).unwrap_err();
        assert_eq!(serde_json::json!(task), before);
    }
}

#[test]
fn the_revision_cap_blocks_and_the_owner_starts_the_count_anew() {
    let mut task = task(Status::Pending);
    let round = || {
        [
            Effect::go(Status::InProgress, "dev", Verb::Claim),
            Effect::revise("x", Incident::Red),
        ]
    };
    for expected in [
        Status::NeedsRevision,
        Status::NeedsRevision,
        Status::Blocked,
    ] {
        apply(&mut task, round());
        assert_eq!(task.status(), expected);
    }
    assert_eq!(
        decide::unblock(&task, &pm(), "", false).unwrap_err().code,
        Code::WrongRole
    );
    let effects = decide::unblock(&task, &owner(), "", false).unwrap();
    apply(&mut task, effects);
    apply(&mut task, round());
    assert_eq!(
        (task.status(), task.revisions, task.forgiven),
        (Status::NeedsRevision, 4, 3)
    );
}

#[test]
fn a_hint_sends_a_task_out_of_review_and_only_a_pms_counts_as_a_revision() {
    for (by, hint, status, revisions) in [
        (owner(), "", Status::AwaitingQa, 0),
        (owner(), "Try again.", Status::NeedsRevision, 0),
        (pm(), "Try again.", Status::NeedsRevision, 1),
    ] {
        let mut task = blocked_in(Status::AwaitingQa, Cause::Agent);
        let effects = decide::unblock(&task, &by, hint, false).unwrap();
        apply(&mut task, effects);
        assert_eq!((task.status(), task.revisions), (status, revisions));
        assert_eq!(task.feedback_owed, usize::from(!hint.is_empty()));
    }
    let task = blocked_in(Status::AwaitingQa, Cause::Agent);
    assert_eq!(
        decide::unblock(&task, &pm(), "", true).unwrap_err().code,
        Code::WrongRole
    );
}

#[test]
fn a_merge_of_another_tree_blocks_and_unblock_then_completes() {
    let order = || {
        Some(MergeOrder {
            by: "A User".into(),
            verb: Verb::Approve,
        })
    };
    for (judged, base, order, status) in [
        (true, "main", order(), Status::Completed),
        (false, "main", None, Status::Completed),
        (false, "main", order(), Status::Blocked),
        (true, "other", None, Status::Blocked),
    ] {
        let mut task = task(Status::AwaitingOwner);
        let landed = Landed {
            commit: commit(),
            judged,
            batch: None,
        };
        let effect = decide::after_landing(&task, &landed, base, order);
        task.landed = Some(landed);
        apply(&mut task, [effect]);
        assert_eq!(task.status(), status);
        let effects = decide::unblock(&task, &owner(), "", false).unwrap();
        apply(&mut task, effects);
        assert_eq!(task.status(), Status::Completed);
    }
}

#[test]
fn a_closed_pull_request_keeps_the_owners_block_and_never_leads_back_into_review() {
    for (cause, kept) in [(Cause::Owner, Cause::Owner), (Cause::Agent, Cause::Forge)] {
        let mut task = blocked_in(Status::AwaitingOwner, cause);
        let effects = decide::after_losing_the_pull(&task, "Closed.".into(), Incident::PullClosed);
        apply(&mut task, effects);
        let block = task.block.as_ref().unwrap();
        assert_eq!((block.cause, block.back), (kept, Status::NeedsRevision));
    }
}

#[test]
fn a_red_goes_back_to_the_worker_and_doubt_goes_to_the_owner() {
    let red = Judgement::new(
        commit(),
        vec![StageRecord::new(
            "suite",
            StageStatus::Red,
            "it fails".into(),
        )],
    );
    for (judgement, status, feedback) in [
        (red.clone(), Status::NeedsRevision, 1),
        (
            Judgement {
                inconclusive: true,
                ..red.clone()
            },
            Status::Blocked,
            0,
        ),
        (
            Judgement {
                review: Some("a patch".into()),
                ..red
            },
            Status::Blocked,
            0,
        ),
    ] {
        let mut task = task(Status::InProgress);
        task.judged = Some(Judged {
            is_provisional: false,
            commit: commit(),
            key: Digest::of(""),
            sandbox: Backend::None,
            judgement,
        });
        let effects = decide::after_a_red(&task);
        apply(&mut task, effects);
        assert_eq!((task.status(), task.feedback.len()), (status, feedback));
    }
}

#[test]
fn a_cancelled_parent_comes_before_a_cancelled_dependency_and_a_holder_who_is_back_keeps_the_claim()
{
    let cancelled = [task(Status::Cancelled)];
    let mut held = task(Status::InProgress);
    held.claim = Some(Claim {
        by: pm(),
        seen: NOW,
    });
    assert!(matches!(
        decide::upkeep(&held, "", &cancelled, &cancelled),
        Some(Upkeep::Cancel(_))
    ));
    assert!(matches!(
        decide::upkeep(&held, "", &[], &cancelled),
        Some(Upkeep::Apply(Effect::Block { .. }))
    ));
    assert!(matches!(
        decide::upkeep(&held, "", &[], &[]),
        Some(Upkeep::CheckClaim(_))
    ));
    assert!(decide::upkeep(&held, &pm().name, &[], &[]).is_none());
    assert!(decide::upkeep(&task(Status::Completed), "", &cancelled, &[]).is_none());
}

#[test]
fn only_an_agents_claim_lapses_after_four_idle_hours() {
    let later = |minutes| NOW + SignedDuration::from_mins(minutes);
    assert!(!decide::is_idle_too_long(
        &Claim {
            by: pm(),
            seen: NOW
        },
        later(240)
    ));
    assert!(decide::is_idle_too_long(
        &Claim {
            by: pm(),
            seen: NOW
        },
        later(241)
    ));
    assert!(!decide::is_idle_too_long(
        &Claim {
            by: owner(),
            seen: NOW
        },
        later(100_000)
    ));
}

#[test]
fn a_push_after_the_review_is_news_to_each_reviewer_once() {
    let mut task = task(Status::AwaitingOwner);
    let effect = decide::after_a_push(&task, false);
    apply(&mut task, effect);
    assert_eq!(
        task.history[0].cause,
        Trigger::Incident(Incident::PushAfterReview)
    );
    assert_eq!(
        (task.status(), decide::after_a_push(&task, false)),
        (Status::AwaitingQa, None)
    );
    task.told_of_push = Some([owner().name].into());
    assert!(!decide::is_push_news(&task, &owner(), true));
    assert!(decide::is_push_news(&task, &pm(), false));
}
