//! What each verb needs beyond its row of the table, and what it does.

use std::collections::BTreeSet;

use futures::future::LocalBoxFuture;
use greenlit_core::ids::{ObjectId, TaskId};
use greenlit_core::task::{Caller, Cause, Claim, Code, Note, Refusal, Role, Status, Verb};
use greenlit_forge::Ci;
use jiff::Timestamp;

use super::Desk;
use super::agents::is_agent;
use super::args::{Args, bad};
use super::branch::{Divergence, conflicting};
use super::drive::is_greenlits;
use super::held::Held;
use super::outbox::Op;
use super::team::Player;
use crate::Result;

const MOST_NOTES: usize = 500;

fn is_prose(path: &std::path::Path) -> bool {
    path.extension().is_some_and(|extension| {
        ["md", "markdown", "rst", "adoc"]
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    })
}

impl Desk<'_> {
    /// Of the task and its subtasks.
    pub(super) fn authors(&self, task: &greenlit_core::task::Task) -> Result<BTreeSet<String>> {
        let is_judged = matches!(task.status, Status::AwaitingQa | Status::AwaitingPrReview);
        let tree = if is_judged && !self.store.subtasks(&task.id)?.is_empty() {
            self.store.tree(task.root())?
        } else {
            Vec::new()
        };
        Ok(tree
            .iter()
            .filter(|other| other.above.contains(&task.id))
            .chain([task])
            .flat_map(|task| &task.authors)
            .cloned()
            .collect())
    }
}

impl Held<'_> {
    /// Does one verb, and stores the result. `delegate` gives the task that it made.
    pub fn act<'a>(
        &'a mut self,
        verb: Verb,
        by: &'a Caller,
        args: &'a Args,
    ) -> LocalBoxFuture<'a, Result<Option<TaskId>>> {
        Box::pin(async move {
            let was = self.task.status;
            if matches!(verb, Verb::Block | Verb::Cancel | Verb::Reject)
                && verb.check(&self.task, by, &BTreeSet::new()).is_ok()
            {
                // Even if the rest of this fails, a merge that is waiting for the forge must not go ahead.
                self.withdraw_order();
                self.save()?;
            }
            self.notice_here(&by.name).await?;
            match self.notice_forge().await {
                failed
                    if matches!(
                        verb,
                        Verb::Note | Verb::Delegate | Verb::Unclaim | Verb::Block | Verb::Cancel
                    ) =>
                {
                    self.desk.wait_on(&self.task.id, failed)
                }
                noticed => noticed?,
            }
            if matches!(verb, Verb::Complete | Verb::Approve)
                && was.is_in_review()
                && self.task.landed.is_some()
            {
                return Ok(None);
            }
            let is_a_yes = self.task.status.is_in_review()
                && matches!(
                    verb,
                    Verb::Pass | Verb::PrPass | Verb::Complete | Verb::Approve
                );
            let has_moved = std::mem::take(&mut self.has_moved);
            let is_news = match &mut self.task.told_of_push {
                Some(told) if is_a_yes && !is_greenlits(by) => told.insert(by.name.clone()),
                _ => has_moved,
            };
            if is_a_yes && is_news {
                self.save()?;
                let remedy = format!(
                    "read it again: greenlit task status {} --diff",
                    self.task.id
                );
                return Err(Refusal::new(
                    Code::HeadMoved,
                    "the pull request has new commits",
                    remedy,
                )
                .into());
            }
            if args.force && by.role != Role::Owner {
                return Err(Refusal::new(
                    Code::ForcePushForbidden,
                    "only the owner may force a push",
                    "add a commit instead",
                )
                .into());
            }
            // Only a look at the branch can say all that is missing.
            if !(verb == Verb::OpenPr && self.task.is_held_by(by)) {
                let is_a_review = matches!(
                    verb,
                    Verb::Pass | Verb::Fail | Verb::Documented | Verb::PrPass | Verb::PrFail
                );
                let refused = verb
                    .check(&self.task, by, &self.desk.authors(&self.task)?)
                    .err();
                Refusal::all(
                    self.no_pull()
                        .filter(|_| is_a_review)
                        .into_iter()
                        .chain(refused),
                )?;
            }
            if self.task.is_held_by(by) {
                self.task.claim = Some(Claim {
                    by: by.clone(),
                    seen: Timestamp::now(),
                });
            }
            let made = if verb == Verb::Delegate {
                Some(self.delegate(args).await?)
            } else {
                None
            };
            self.perform(verb, by, args).await?;
            // The answer shows the holder all feedback. A delegated subtask is how a parent acts on its own.
            if made.is_some() || (self.task.is_held_by(by) && !is_greenlits(by)) {
                self.task.feedback_given = self.task.feedback.len();
            }
            self.task.is_worked |= made.is_some();
            self.save()?;
            let sent = self.flush().await;
            self.desk.wait_on(&self.task.id, sent);
            if verb == Verb::Cancel {
                self.tell_relatives().await?;
            }
            Ok(made)
        })
    }

    async fn perform(&mut self, verb: Verb, by: &Caller, args: &Args) -> Result<()> {
        let (name, words) = (&by.name, &args.message);
        match verb {
            Verb::Status | Verb::Delegate => {}
            Verb::Claim => self.claim(by).await?,
            Verb::Unclaim => self.go(self.task.unclaimed(), name, verb),
            Verb::Note if self.task.notes.len() >= MOST_NOTES => {
                Err(bad("a task takes up to 500 notes", "go on without"))?
            }
            Verb::Note => self.task.notes.push(Note {
                by: name.clone(),
                text: words.clone(),
            }),
            Verb::Commit | Verb::SyncBranch => self.change_branch(verb, by, args).await?,
            Verb::Verify => {
                let is_green = self.judge(&self.head(Divergence::Refuse).await?).await?;
                self.go(
                    if is_green {
                        Status::Verifying
                    } else {
                        Status::InProgress
                    },
                    name,
                    verb,
                );
                self.block_for_review();
                self.post_verdict();
            }
            Verb::OpenPr | Verb::SubmitUp | Verb::SubmitRoot => {
                self.submit(verb, by, args.force).await?
            }
            Verb::Pass | Verb::PrPass | Verb::Documented => self.pass(verb, by, words).await?,
            Verb::Fail | Verb::PrFail | Verb::Reject => {
                self.post_review("Changes requested", name, words, true);
                self.tell_next_run(&format!("{name} sent the work back:\n{words}"));
                self.revise(name, verb);
            }
            Verb::Complete if self.task.status != Status::AwaitingPmReview => {
                self.complete_without_diff(by).await?
            }
            Verb::Complete | Verb::Approve => {
                Refusal::all(self.open_subtasks()?.into_iter().chain(self.no_pull()))?;
                if verb == Verb::Complete && self.task.parent().is_none() {
                    self.go(Status::AwaitingOwner, name, verb);
                } else {
                    Refusal::all(self.unmerged_below()?)?;
                    self.withdraw_order();
                    self.outbox.push(Op::Land {
                        by: name.clone(),
                        verb: verb.to_string(),
                    });
                    self.save()?;
                    if !self.is_queued() {
                        self.land().await?;
                    }
                }
            }
            Verb::Block => {
                // A run on the fleet outlives the command that started it.
                for task in self.desk.store.tree(self.task.root())? {
                    if let Some(started) = task
                        .started
                        .as_ref()
                        .filter(|_| task.id == self.task.id || task.above.contains(&self.task.id))
                    {
                        self.desk.engine.recall(&started.run).await?;
                    }
                }
                self.block(
                    if by.role == Role::Owner {
                        Cause::Owner
                    } else {
                        Cause::Agent
                    },
                    words.clone(),
                    name,
                    verb,
                )
            }
            Verb::Unblock => self.unblock(by, args).await?,
            Verb::Cancel => self.cancel(name, "cancel", words).await?,
        }
        Ok(())
    }

    async fn claim(&mut self, by: &Caller) -> Result<()> {
        let desk = self.desk;
        self.check_above()?;
        let after = self
            .task
            .after
            .iter()
            .map(|id| desk.store.task(id))
            .collect::<Result<Vec<_>>>()?;
        let open: Vec<&str> = after
            .iter()
            .filter(|task| task.status != Status::Completed)
            .map(|task| task.id.as_str())
            .collect();
        if !open.is_empty() {
            let message = format!(
                "it depends on tasks that are not merged yet: {}",
                open.join(", ")
            );
            return Err(
                Refusal::new(Code::DependenciesOpen, message, "work on those first")
                    .lacking(open)
                    .into(),
            );
        }
        if by.role == Role::Dev && !self.subtasks()?.is_empty() {
            return Err(Refusal::new(
                Code::HasSubtasks,
                "a task with subtasks is for a pm",
                "claim one of its subtasks",
            )
            .into());
        }
        self.signed().await?;
        let (head, base) = (
            self.head(Divergence::Rebuild).await?,
            desk.base_of(&self.task).await?,
        );
        if self.task.pull.is_none()
            && self.task.started.is_none()
            && desk.repo.is_ancestor(&head, &base).await?
        {
            desk.repo
                .move_branch(&self.task.branch, Some(&head), &base)
                .await?;
        }
        // What had been pushed is on the branch now, or has a branch of its own.
        self.task.pushed = desk
            .fetch(&self.task.branch)
            .await?
            .or(self.task.pushed.take());
        if !is_greenlits(by) {
            self.worktree().await?;
        }
        self.go(Status::InProgress, &by.name, Verb::Claim);
        self.task.claim = Some(Claim {
            by: by.clone(),
            seen: Timestamp::now(),
        });
        Ok(())
    }

    async fn change_branch(&mut self, verb: Verb, by: &Caller, args: &Args) -> Result<()> {
        let head = self
            .head(if args.force {
                Divergence::Force
            } else {
                Divergence::Refuse
            })
            .await?;
        let head = match verb {
            Verb::Commit => self.commit_files(&head, &args.files, &args.message).await?,
            _ => self.bring_in_base(&head).await?.map_err(|(base, conflict)| {
                let message = format!(
                    "`{}` conflicts with this branch in {}, so nothing was changed",
                    self.task.base,
                    conflicting(&conflict)
                );
                Refusal::new(
                    Code::Conflict,
                    message,
                    format!("in the worktree, run `git merge {base}`, resolve it and `git commit`; then `sync-branch`"),
                )
            })?,
        };
        self.check_commits_of(by, &head).await?;
        self.task.self_verified = false;
        self.task.authors.insert(by.name.clone());
        if self.task.status.is_held() {
            self.go(Status::InProgress, &by.name, verb);
        }
        self.save()?;
        self.push(&head, args.force).await
    }

    async fn submit(&mut self, verb: Verb, by: &Caller, force: bool) -> Result<()> {
        self.check_above()?;
        let (is_leaf, fitting) = (self.subtasks()?.is_empty(), self.submitting()?);
        if verb != fitting {
            let code = match verb {
                Verb::OpenPr => Code::HasSubtasks,
                _ if is_leaf => Code::NoSubtasks,
                _ => Code::WrongState,
            };
            return Err(Refusal::new(
                code,
                format!("this task is submitted with `{fitting}`"),
                "use that",
            )
            .into());
        }
        let head = self
            .head(if force {
                Divergence::Force
            } else {
                Divergence::Refuse
            })
            .await?;
        let tree = self.desk.repo.tree_of(&head).await?;
        let is_green = self.task.self_verified
            && self
                .task
                .green()
                .is_some_and(|green| green.judgement.tree == tree);
        let lack = |code, thing, message: &str, remedy: &str| {
            Refusal::new(code, message, remedy).lacking([thing])
        };
        let needs = [
            self.open_subtasks()?,
            (!self.has_diff(&head).await?).then(|| {
                lack(
                    Code::NoCommits,
                    "commit",
                    "the branch has no change of its own",
                    "`commit` the work (or, if none is needed, have the owner `complete` the task)",
                )
            }),
            (is_leaf && !is_green).then(|| {
                lack(
                    Code::NotVerified,
                    "green",
                    "the gate has not passed the branch as it is now",
                    "`verify` it",
                )
            }),
            (is_leaf && self.task.notes.is_empty()).then(|| {
                lack(
                    Code::NoNote,
                    "note",
                    "it has no note",
                    "say what was done with `note`",
                )
            }),
        ];
        Refusal::all(needs.into_iter().flatten())?;
        if self.task.feedback_owed > self.task.feedback_given {
            self.revise("greenlit", "feedback that came meanwhile");
            return Ok(());
        }
        self.check_commits_of(by, &head).await?;
        if !self.judge(&head).await? {
            self.turn_back();
            return Ok(());
        }
        self.push(&head, force).await?;
        self.task.authors.insert(by.name.clone());
        let given = std::mem::take(&mut self.task.feedback_given).min(self.task.feedback.len());
        self.task.feedback.drain(..given);
        (
            self.task.is_worked,
            self.task.feedback_owed,
            self.task.told_of_push,
        ) = (true, 0, None);
        self.go(
            if is_leaf {
                Status::AwaitingQa
            } else {
                Status::AwaitingPrReview
            },
            &by.name,
            verb,
        );
        self.outbox.push(Op::Open);
        self.post_verdict();
        Ok(())
    }

    /// An agent can commit with git itself, and it is greenlit that would publish that.
    async fn check_commits_of(&self, by: &Caller, head: &ObjectId) -> Result<()> {
        if !is_agent(by) {
            return Ok(());
        }
        self.check_for_secrets(&self.fork_of(head).await?, head)
            .await
    }

    /// The verb that opens this task's pull request.
    pub fn submitting(&self) -> Result<Verb> {
        Ok(super::envelope::submitting(
            &self.task,
            !self.subtasks()?.is_empty(),
        ))
    }

    async fn pass(&mut self, verb: Verb, by: &Caller, remark: &str) -> Result<()> {
        let (_, head) = self.under_review()?;
        if verb == Verb::PrPass {
            self.check_ci(&head).await?;
        }
        let before = self
            .task
            .judged
            .as_ref()
            .map(|judged| judged.commit.clone());
        if !self.judge(&head).await? {
            self.post_verdict();
            self.turn_back();
            return Ok(());
        }
        if let Some(before) = before.filter(|before| *before != head) {
            self.outbox.push(Op::Open);
            self.post_verdict();
            if verb == Verb::Documented
                && self.desk.team.player(Role::Qa) != Player::Rules
                && !self
                    .desk
                    .repo
                    .changed_paths(&before, &head)
                    .await?
                    .iter()
                    .all(|path| is_prose(path))
            {
                self.go_back(Status::AwaitingQa, "greenlit", "a change beyond the docs");
                return Ok(());
            }
        }
        if verb != Verb::Documented && !by.name.starts_with("rules (") {
            self.post_review(
                if verb == Verb::Pass {
                    "QA passed"
                } else {
                    "Review passed"
                },
                &by.name,
                remark,
                false,
            );
        }
        self.go(
            if verb == Verb::Pass {
                Status::AwaitingDocumentation
            } else {
                Status::AwaitingPmReview
            },
            &by.name,
            verb,
        );
        Ok(())
    }

    pub async fn check_ci(&self, head: &ObjectId) -> Result<()> {
        let (code, message, remedy) = match self.desk.forge().await?.ci(head).await? {
            Ci::Green => return Ok(()),
            Ci::Absent if self.desk.team.get("ci") == "none" => return Ok(()),
            Ci::Absent => (
                Code::NoCi,
                "no CI has reported on the pull request".into(),
                "wait for it; if there is none, the owner says so with `greenlit team set ci none`",
            ),
            Ci::Pending => (
                Code::CiPending,
                "CI has not finished".into(),
                "try again when it has",
            ),
            Ci::Red(names) => (
                Code::CiRed,
                format!("CI failed on the pull request: {}", names.join(", ")),
                "send it back with `pr-fail`",
            ),
        };
        Err(Refusal::new(code, message, remedy).lacking(["ci"]).into())
    }

    fn no_pull(&self) -> Option<Refusal> {
        self.under_review().err()
    }

    /// The pull request's number, and its head.
    pub fn under_review(&self) -> std::result::Result<(u64, ObjectId), Refusal> {
        let found = self
            .task
            .pull
            .as_ref()
            .map(|pull| pull.number)
            .zip(self.task.pushed.clone());
        found.ok_or_else(|| {
            Refusal::new(
                Code::NoPr,
                "the task has no pull request",
                "have it submitted first",
            )
            .lacking(["pull request"])
        })
    }

    async fn complete_without_diff(&mut self, by: &Caller) -> Result<()> {
        let has_diff = self.has_diff(&self.head(Divergence::Force).await?).await?
            || match self.desk.fetch(&self.task.branch).await? {
                Some(pushed) => self.has_diff(&pushed).await?,
                None => false,
            };
        let diff = Refusal::new(
            Code::HasDiff,
            "the branch has changes, which reach its base only through review",
            "submit it, or `cancel` it",
        );
        Refusal::all(
            self.open_subtasks()?
                .into_iter()
                .chain(has_diff.then_some(diff)),
        )?;
        self.drop_run().await?;
        self.outbox.push(Op::Close);
        self.go(Status::Completed, &by.name, Verb::Complete);
        self.task.pushed = self.task.pushed.take().or(self
            .desk
            .repo
            .tip(&self.task.branch)
            .await?);
        self.tidy().await;
        Ok(())
    }

    async fn unblock(&mut self, by: &Caller, args: &Args) -> Result<()> {
        let Some(block) = self.task.block.clone() else {
            return Ok(());
        };
        if by.role != Role::Owner && (args.approve || !block.cause.is_for_pm()) {
            return Err(Refusal::new(
                Code::WrongRole,
                "only the owner can lift this block",
                "leave it to them",
            )
            .lacking(["role"])
            .into());
        }
        if args.approve {
            let shown = self
                .task
                .judged
                .as_ref()
                .filter(|judged| judged.judgement.review.is_some());
            let shown = shown.ok_or_else(|| {
                bad(
                    "there are no changes to protected files to approve",
                    "leave --approve out",
                )
            })?;
            let approved = self
                .approval(&by.name, &shown.judgement, &shown.commit)
                .await?;
            self.task.approved.push(approved);
        }
        if !args.message.is_empty() {
            self.tell_next_run(&format!("{} says:\n{}", by.name, args.message));
            self.owe_work();
        }
        if block.cause == Cause::Revisions {
            self.task.forgiven = self.task.revisions;
        }
        for id in std::mem::take(&mut self.task.after) {
            let is_kept = self.desk.store.task(&id)?.status != Status::Cancelled;
            self.task.after.extend(is_kept.then_some(id));
        }
        let back = match block.back {
            _ if self.task.landed.is_some() => Status::Completed,
            // A hint, or a pull request that never opened, needs the work to be submitted again.
            back if back.is_in_review() && (self.task.pull.is_none() || !self.task.is_worked) => {
                Status::NeedsRevision
            }
            back => back,
        };
        match by.role != Role::Owner && !args.message.is_empty() && back != Status::Pending {
            true => self.revise(&by.name, Verb::Unblock),
            false => self.go(back, &by.name, Verb::Unblock),
        }
        Ok(())
    }

    pub async fn cancel(&mut self, by: &str, cause: &str, reason: &str) -> Result<()> {
        self.drop_run().await?;
        self.task.notes.push(Note {
            by: by.to_owned(),
            text: format!("Cancelled: {reason}"),
        });
        if self.task.pull.is_some() || self.outbox.contains(&Op::Open) {
            self.post_review("Cancelled", by, reason, false);
            self.outbox.push(Op::Close);
        }
        self.go(Status::Cancelled, by, cause);
        self.remove_worktree().await;
        Ok(())
    }

    /// One that is busy finds out by itself, before its next verb.
    async fn tell_relatives(&self) -> Result<()> {
        let id = &self.task.id;
        for other in self
            .desk
            .store
            .tree(self.task.root())?
            .iter()
            .filter(|other| other.above.contains(id) || other.after.contains(id))
        {
            if let Some(mut other) = self.desk.try_hold(&other.id)? {
                other.notice_here("").await?;
                let sent = other.flush().await;
                self.desk.wait_on(&other.task.id, sent);
            }
        }
        Ok(())
    }
}
