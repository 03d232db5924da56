//! Having a worker edit a task's branch, and what becomes of the task when its run has ended.

use std::path::PathBuf;
use std::sync::Arc;

use greenlit_core::ids::ObjectId;
use greenlit_core::job::Stage;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::{Exclusion, Judgement};
use greenlit_core::state::RunState;
use greenlit_core::task::{Cause, Effect, GREENLIT, Incident, Note, Role, Task, Trigger, decide};
use greenlit_core::{message, text};
use greenlit_error::Result;
use greenlit_git::{Repo, has_conflict_markers};
use greenlit_store::{Run, Store};

use crate::branches::{BaseConflict, Branches};
use crate::budget;
use crate::jobs::SignedJobs;
use crate::locked::LockedTask;
use crate::runs::{Errand, TaskRuns};

pub struct Developer<'a> {
    pub repo: Repo,
    pub store: Arc<Store>,
    pub jobs: Arc<SignedJobs<'a>>,
    pub branches: Arc<Branches<'a>>,
    pub runs: Arc<TaskRuns<'a>>,
}

fn note_on(run: &Run, is_unchanged: bool) -> String {
    let reasons = run
        .state
        .attempts
        .iter()
        .filter_map(|attempt| attempt.reason.as_deref());
    let mut words: Vec<&str> = reasons
        .filter(|reason| !run.state.said.contains(reason))
        .collect();
    words.dedup();
    words.push(run.state.said.trim());
    let said = text::clip(words.join(" ").trim(), 2000);
    let ended = format!(
        "Run {} ended {}{}.",
        run.id(),
        run.state.outcome().unwrap_or(Outcome::Halted),
        if is_unchanged {
            ", with no change of its own"
        } else {
            ""
        }
    );
    match said.is_empty() {
        true => ended,
        false => format!(
            "{ended} The worker's last words, which are not evidence: {}",
            said.trim_end()
        ),
    }
}

/// What may help whoever reads why a run has blocked its task.
fn hint(task: &Task, state: &RunState) -> String {
    let left_out = state
        .candidate
        .iter()
        .flat_map(|candidate| &candidate.left_out.first);
    let strays: Vec<_> = left_out
        .filter(|left| left.why == Exclusion::OutOfScope)
        .map(|left| left.path.clone().into())
        .collect();
    let is_idle = task.authors.is_empty()
        && state
            .attempts
            .last()
            .is_some_and(|last| last.judgement.is_green());
    let red_in = |judgement: &Judgement| judgement.first_red().map(|red| red.name.clone());
    let was_red = state.at_seed.as_ref().and_then(red_in).filter(|name| {
        state.request.feedback.is_empty()
            && task.item().is_some()
            && !name.starts_with(Stage::OF_AN_ITEM)
            && state.judgement().and_then(red_in).as_ref() == Some(name)
    });
    match text::some_paths(&strays) {
        Some(paths) => format!(" Its changes to {paths} are outside the write scope."),
        None if state.outcome() == Some(Outcome::ProviderRed) => {
            format!(" Its worker has crashed {} times.", task.crashes)
        }
        None if let Some(name) = was_red => {
            format!(
                " `{name}` was red before it began; `require = \"no-regressions\"` allows for that."
            )
        }
        None if is_idle => format!(
            " If no change is needed: greenlit task complete {}",
            task.id
        ),
        None => String::new(),
    }
}

impl Developer<'_> {
    /// Has the worker edit, and commits what it left. Says whether the gate is next; if not, the
    /// task has been set back.
    pub async fn develop(
        &self,
        locked: &mut LockedTask<'_>,
        errand: Errand,
        by: &str,
    ) -> Result<bool> {
        if let Some(merging) = &errand.merging
            && self.blocks_on(locked, merging).await?
        {
            return Ok(false);
        }
        let role = errand.role;
        let mut head = errand.head.clone();
        let run = self.runs.run(locked, errand).await?;
        let work = run.state.checkpoint();
        let (base, conflicts) = locked
            .task
            .started
            .clone()
            .and_then(|started| started.merging)
            .unzip();
        let unresolved = self.unresolved(&run, conflicts.unwrap_or_default()).await;
        if unresolved.is_empty()
            && let Some(commit) = self
                .commit(&locked.task, role, &head, base.as_ref(), &run.state)
                .await?
        {
            locked.task.authors.insert(by.to_owned());
            locked.task.self_verified = false;
            let draft = run
                .state
                .draft
                .clone()
                .filter(|_| base.is_none() && locked.task.pull.is_none());
            locked.task.summary = locked.task.summary.take().or(draft);
            head = commit;
        }
        let text = note_on(
            &run,
            *work == run.state.request.seed && locked.task.has_page(),
        );
        locked.task.notes.push(Note {
            by: by.to_owned(),
            text,
        });
        self.runs.settle(&mut locked.task).await?;
        // A worker that was told of a loss of merged work, and left it so, has passed the question
        // to the owner.
        let is_unchanged = base.is_none() && *work == run.state.request.seed;
        // A flaky job or a remark may need no change. The thread is told so, and the work stays under review.
        let sees_no_need = is_unchanged
            && locked.task.green().is_some()
            && locked.task.owed.iter().any(|one| !one.is_question);
        let stands_by_it = sees_no_need || (is_unchanged && locked.task.loss().is_some());
        let is_judged_next = match run.state.outcome() {
            Some(Outcome::Green | Outcome::NeedsReview) => true,
            Some(Outcome::Escalated | Outcome::StepStalled | Outcome::Blocked) => stands_by_it,
            _ => false,
        };
        match text::some_paths(&unresolved) {
            _ if !is_judged_next => self.stop_after(locked, &run).await?,
            Some(paths) => locked.apply([
                Effect::TellNextRun(format!("Conflict markers were left in {paths}.")),
                Effect::revise(GREENLIT, Incident::UnresolvedConflict),
            ])?,
            None => locked.task.is_worked = locked.task.feedback_given >= locked.task.feedback_owed,
        }
        locked.save()?;
        if role == Role::Documenter && is_judged_next {
            self.branches.push(&mut locked.task, &head, false).await?;
            locked.save()?;
        }
        Ok(is_judged_next && unresolved.is_empty())
    }

    /// Blocks the task, and says so, where it conflicts in files that the worker may not write.
    async fn blocks_on(&self, locked: &mut LockedTask<'_>, merging: &BaseConflict) -> Result<bool> {
        let job = self.jobs.narrowed(&locked.task).await?;
        let mut beyond = merging.conflict.conflicts.clone();
        beyond.retain(|path| !job.write_scope.matches(path));
        let Some(paths) = text::some_paths(&beyond) else {
            return Ok(false);
        };
        let reason = format!(
            "It conflicts in {paths}, outside the worker's write scope. `unblock` and `claim` it, and resolve that by hand."
        );
        locked.apply(decide::release(&locked.task, Incident::Conflict))?;
        locked.apply([Effect::block(Cause::Run, reason, Incident::Conflict)])?;
        locked.save().map(|()| true)
    }

    /// Those of the files that conflicted which the run has left with markers, or has not touched.
    async fn unresolved(&self, run: &Run, conflicts: Vec<PathBuf>) -> Vec<PathBuf> {
        let work = run.state.checkpoint();
        let mut unresolved = Vec::new();
        for path in conflicts {
            // To delete a file is one way of resolving it.
            let text = self
                .repo
                .read(work, &path.to_string_lossy())
                .await
                .unwrap_or_default();
            let is_marked = has_conflict_markers(&text);
            unresolved.extend((is_marked || *work == run.state.request.seed).then_some(path));
        }
        unresolved
    }

    /// Puts the run's work on the branch, with `base` merged in. `None` where the branch has all
    /// that already.
    async fn commit(
        &self,
        task: &Task,
        role: Role,
        head: &ObjectId,
        base: Option<&ObjectId>,
        run: &RunState,
    ) -> Result<Option<ObjectId>> {
        let work = run.checkpoint();
        let lacks_base = match base {
            Some(base) => !self.repo.is_ancestor(base, head).await?,
            None => false,
        };
        if !lacks_base && self.branches.is_same_tree(work, head).await? {
            return Ok(None);
        }
        let subject = match role {
            _ if base.is_some() => format!("Merge {}", task.base),
            _ if let Some(drafted) = message::drafted(run) => drafted,
            Role::Documenter => "Update the docs".to_owned(),
            _ => task.title.clone(),
        };
        let parents: Vec<&ObjectId> = [head].into_iter().chain(base).collect();
        let commit = self
            .branches
            .new_commit(
                task,
                &self.repo.tree_of(work).await?,
                &parents,
                &message::inert(&subject, None),
            )
            .await?;
        self.repo
            .move_branch(&task.branch, Some(head), &commit)
            .await?;
        Ok(Some(commit))
    }

    /// Blocks the task with the run's own reason, unless it was the task's budget that ran out.
    pub async fn stop_after(&self, locked: &mut LockedTask<'_>, run: &Run) -> Result<()> {
        let (outcome, reason) = run
            .state
            .ended
            .clone()
            .unwrap_or((Outcome::Halted, String::new()));
        let uncut = self.jobs.narrowed(&locked.task).await?;
        if outcome == Outcome::CapHalt && run.state.request.job.budget < uncut.budget {
            locked.save()?;
            return Err(budget::used_up(&self.store, &locked.task, run.id())?);
        }
        locked.apply(decide::release(&locked.task, Incident::RunOver))?;
        let hint = hint(&locked.task, &run.state);
        locked.task.crashes = 0;
        let reason = format!(
            "Run {0} ended {outcome}. {reason} `greenlit show {0}` has the evidence.{hint}",
            run.id()
        );
        locked.apply([Effect::block(
            Cause::Run,
            reason,
            Trigger::RunEnded(outcome),
        )])
    }
}
