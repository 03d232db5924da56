//! Doing one verb: noticing what has happened meanwhile, checking the caller against the table,
//! acting, and storing.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::BoxFuture;
use greenlit_core::ids::TaskId;
use greenlit_core::task::{
    Caller, CallerKind, Cause, Claim, Code, Effect, Note, Refusal, Role, Status, Task, Verb, decide,
};
use greenlit_error::Result;
use greenlit_store::Store;
use jiff::Timestamp;

use crate::args::{Args, bad};
use crate::create::NewTasks;
use crate::endings::Endings;
use crate::holdups::Holdups;
use crate::locked::{LockedTask, TaskLocks};
use crate::notice::Watcher;
use crate::outbox::Outbox;
use crate::review_verbs::ReviewVerbs;
use crate::runs::TaskRuns;
use crate::work_verbs::WorkVerbs;
use crate::{approvals, tree};

const MOST_NOTES: usize = 500;

pub struct Verbs<'a> {
    pub(crate) store: Arc<Store>,
    pub(crate) holdups: Arc<Holdups>,
    pub(crate) locks: Arc<TaskLocks<'a>>,
    pub(crate) watcher: Arc<Watcher<'a>>,
    pub(crate) outbox: Arc<Outbox<'a>>,
    pub(crate) runs: Arc<TaskRuns<'a>>,
    pub(crate) endings: Arc<Endings<'a>>,
    pub(crate) new_tasks: Arc<NewTasks<'a>>,
    pub(crate) work: WorkVerbs<'a>,
    pub(crate) review: ReviewVerbs<'a>,
}

/// A yes is refused once where the pull request has commits that the caller has not been shown.
fn check_has_seen_head(locked: &mut LockedTask<'_>, verb: Verb, by: &Caller) -> Result<()> {
    let has_new_head = std::mem::take(&mut locked.has_new_head);
    let is_a_yes = locked.task.status().is_in_review()
        && matches!(
            verb,
            Verb::Pass | Verb::PrPass | Verb::Complete | Verb::Approve
        );
    if !is_a_yes || !decide::is_push_news(&locked.task, by, has_new_head) {
        return Ok(());
    }
    if let Some(told) = locked
        .task
        .told_of_push
        .as_mut()
        .filter(|_| by.kind() != CallerKind::Greenlit)
    {
        told.insert(by.name.clone());
    }
    locked.save()?;
    let remedy = format!(
        "read it again: greenlit task status {} --diff",
        locked.task.id
    );
    Err(Refusal::new(Code::HeadMoved, "the pull request has new commits", remedy).into())
}

impl Verbs<'_> {
    /// Does one verb, and stores the result. `delegate` gives the task that it made.
    pub fn act<'s>(
        &'s self,
        locked: &'s mut LockedTask<'_>,
        verb: Verb,
        by: &'s Caller,
        args: &'s Args,
    ) -> BoxFuture<'s, Result<Option<TaskId>>> {
        Box::pin(async move {
            let was = locked.task.status();
            self.notice_before(locked, verb, by).await?;
            if matches!(verb, Verb::Complete | Verb::Approve)
                && was.is_in_review()
                && locked.task.landed.is_some()
            {
                return Ok(None);
            }
            let approves_tests = verb == Verb::Unblock && args.approve && by.role == Role::Owner;
            if approves_tests && locked.task.is_provisional() && locked.task.status().is_in_review()
            {
                check_has_seen_head(locked, Verb::Approve, by)?;
                self.review.approve_tests(locked, by).await?;
                locked.save()?;
                self.outbox.flush_or_hold_up(locked).await;
                return Ok(None);
            }
            check_has_seen_head(locked, verb, by)?;
            self.check(locked, verb, by, args)?;
            if locked.task.is_held_by(by) {
                locked.task.claim = Some(Claim {
                    by: by.clone(),
                    seen: Timestamp::now(),
                });
            }
            let made = match verb {
                Verb::Delegate => Some(self.new_tasks.delegate(&locked.task, args).await?),
                _ => None,
            };
            self.perform(locked, verb, by, args).await?;
            // The answer shows the holder all feedback. A delegated subtask is how a parent acts on
            // its own.
            if made.is_some() || (locked.task.is_held_by(by) && by.kind() != CallerKind::Greenlit) {
                locked.task.feedback_given = locked.task.feedback.len();
            }
            locked.task.is_worked |= made.is_some();
            locked.save()?;
            self.outbox.flush_or_hold_up(locked).await;
            if verb == Verb::Cancel {
                self.tell_relatives(&locked.task).await?;
            }
            Ok(made)
        })
    }

    /// For a verb with no arguments.
    pub(crate) async fn act_plainly(
        &self,
        locked: &mut LockedTask<'_>,
        verb: Verb,
        by: &Caller,
    ) -> Result<()> {
        self.act(locked, verb, by, &Args::default()).await.map(drop)
    }

    async fn notice_before(
        &self,
        locked: &mut LockedTask<'_>,
        verb: Verb,
        by: &Caller,
    ) -> Result<()> {
        let stops = matches!(verb, Verb::Block | Verb::Cancel | Verb::Reject);
        if stops && verb.check(&locked.task, by, &BTreeSet::new()).is_ok() {
            // Even if the rest of this fails, a merge that is waiting for the forge must not go
            // ahead.
            locked.withdraw_merge_order();
            locked.save()?;
        }
        self.watcher.notice_here(locked, &by.name).await?;
        let noticed = self.watcher.notice_forge(locked).await;
        if matches!(
            verb,
            Verb::Note | Verb::Delegate | Verb::Unclaim | Verb::Block | Verb::Cancel
        ) {
            self.holdups.note(&locked.task.id, noticed);
            return Ok(());
        }
        noticed
    }

    fn check(&self, locked: &LockedTask<'_>, verb: Verb, by: &Caller, args: &Args) -> Result<()> {
        if args.force && by.role != Role::Owner {
            let refusal = Refusal::new(
                Code::ForcePushForbidden,
                "only the owner may force a push",
                "add a commit instead",
            );
            return Err(refusal.into());
        }
        // Only a look at the branch can say all that is missing.
        if verb == Verb::OpenPr && locked.task.is_held_by(by) {
            return Ok(());
        }
        let is_a_review = matches!(
            verb,
            Verb::Pass | Verb::Fail | Verb::Documented | Verb::PrPass | Verb::PrFail
        );
        let no_pull = locked.under_review().err().filter(|_| is_a_review);
        let refused = verb
            .check(&locked.task, by, &tree::authors(&self.store, &locked.task)?)
            .err();
        Ok(Refusal::all(no_pull.into_iter().chain(refused))?)
    }

    async fn perform(
        &self,
        locked: &mut LockedTask<'_>,
        verb: Verb,
        by: &Caller,
        args: &Args,
    ) -> Result<()> {
        let name = &by.name;
        let words = &args.message;
        match verb {
            Verb::Status | Verb::Delegate => Ok(()),
            Verb::Claim => self.work.claim(locked, by).await,
            Verb::Unclaim => locked.go(locked.task.unclaimed(), name, verb),
            Verb::Note if locked.task.notes.len() >= MOST_NOTES => {
                Err(bad("a task takes up to 500 notes", "go on without").into())
            }
            Verb::Note => {
                locked.task.notes.push(Note {
                    by: name.clone(),
                    text: words.clone(),
                });
                Ok(())
            }
            Verb::Commit | Verb::SyncBranch => {
                self.work.change_branch(locked, verb, by, args).await
            }
            Verb::Verify => self.work.verify(locked, by).await,
            Verb::OpenPr | Verb::SubmitUp | Verb::SubmitRoot => {
                self.work.submit(locked, verb, by, args.force).await
            }
            Verb::Pass | Verb::PrPass | Verb::Documented => {
                self.review.pass(locked, verb, by, words).await
            }
            Verb::Fail | Verb::PrFail | Verb::Reject => {
                locked.task.was_read &= by.role != Role::Owner;
                locked.post_review("Changes requested", name, words, true);
                let feedback = format!("{name} sent the work back:\n{words}");
                locked.apply([Effect::TellNextRun(feedback), Effect::revise(name, verb)])
            }
            Verb::Complete | Verb::Approve => self.review.complete(locked, verb, by).await,
            Verb::Block => {
                self.runs
                    .recall_all(&tree::down_from(&self.store, &locked.task)?)
                    .await?;
                let cause = if by.role == Role::Owner {
                    Cause::Owner
                } else {
                    Cause::Agent
                };
                locked.apply([Effect::Block {
                    cause,
                    reason: words.clone(),
                    by: name.clone(),
                    trigger: verb.into(),
                }])
            }
            Verb::Unblock => self.unblock(locked, by, args),
            Verb::Cancel => self.endings.cancel(locked, name, verb.into(), words).await,
        }
    }

    fn unblock(&self, locked: &mut LockedTask<'_>, by: &Caller, args: &Args) -> Result<()> {
        let task = &mut locked.task;
        let effects = decide::unblock(task, by, &args.message, args.approve)?;
        if args.approve {
            let nothing = || {
                bad(
                    "the task waits for no review",
                    "`greenlit task status` says what it waits for",
                )
            };
            let shown = task
                .judged
                .as_ref()
                .filter(|judged| judged.judgement.review.is_some())
                .ok_or_else(nothing)?;
            let approved = approvals::of(task, &by.name, &shown.judgement);
            task.approved.push(approved);
        }
        let after = tree::all_of(&self.store, &task.after)?;
        task.after = after
            .into_iter()
            .filter(|other| other.status() != Status::Cancelled)
            .map(|other| other.id)
            .collect();
        locked.apply(effects)
    }

    /// One that is busy finds out by itself, before its next verb.
    async fn tell_relatives(&self, task: &Task) -> Result<()> {
        let mut relatives = self.store.tree(task.root())?;
        relatives.retain(|other| other.above.contains(&task.id) || other.after.contains(&task.id));
        for other in relatives {
            if let Some(mut other) = self.locks.try_lock(&other.id)? {
                self.watcher.notice_here(&mut other, "").await?;
                self.outbox.flush_or_hold_up(&mut other).await;
            }
        }
        Ok(())
    }
}
