//! Keeping what has been merged. A branch must pass the checks of the items before it, and drop
//! nobody's work.
//!
//! Undoing such work may be just what a task is for. So it is told to the worker once, and then
//! goes to the owner, whose approval lasts.

use std::collections::BTreeSet;
use std::sync::Arc;

use greenlit_core::ids::{Digest, JobName, ObjectId};
use greenlit_core::project::{ItemProgress, ItemState, ProjectProgress};
use greenlit_core::record::{Judgement, StageRecord, StageStatus};
use greenlit_core::task::{MERGED_WORK, Status, Task};
use greenlit_core::text;
use greenlit_error::Result;
use greenlit_git::Repo;
use greenlit_store::Store;
use greenlit_trust::plan_checks::stages;
use serde_json::Value;

use crate::dropped;
use crate::dropped::Dropped;

const ADVICE: &str = "Put that work back beside your own. If your task is to replace it, change nothing and say why: the owner is then asked.";
const LONGEST_EVIDENCE: usize = 14_000;

/// A check of an item whose work the branch has.
#[derive(Clone)]
pub struct KeptCheck {
    pub item: JobName,
    pub stage: Value,
    /// The commit that brought the item's work.
    pub commit: ObjectId,
}

/// Merged work that a branch has undone.
pub struct Loss {
    /// What an approval names.
    key: String,
    summary: String,
    evidence: String,
}

fn key_of_a_check(stage: &Value) -> String {
    format!("check {}", stage["cmd"].as_str().unwrap_or_default())
}

/// Names the loss of all that this task merged.
fn key_of_a_task(task: &Task) -> String {
    format!("task {}", task.id)
}

impl Loss {
    pub fn of_a_check(check: &KeptCheck, red: &StageRecord) -> Self {
        Self {
            key: key_of_a_check(&check.stage),
            summary: format!(
                "the check `{}` of the merged item `{}` fails",
                red.name, check.item
            ),
            evidence: format!(
                "$ {}\n{}\n{}",
                check.stage["cmd"].as_str().unwrap_or_default(),
                red.summary,
                red.evidence
            ),
        }
    }

    fn of_lines(key: String, how: &str, dropped: &Dropped) -> Self {
        Self {
            key,
            summary: format!(
                "{how} in {}",
                text::some_paths(&dropped.paths).unwrap_or_default()
            ),
            evidence: format!(
                "This change is gone, in whole or in part:\n{}",
                dropped.patch
            ),
        }
    }
}

fn work_of(one: &ItemProgress) -> Option<&ObjectId> {
    let task = one.task.as_ref()?;
    match one.state {
        ItemState::Merged => task.landed.as_ref().map(|landed| &landed.commit),
        ItemState::PrOpen => task.pushed.as_ref(),
        _ => None,
    }
}

pub struct MergedWork {
    pub(crate) repo: Repo,
    pub(crate) store: Arc<Store>,
}

impl MergedWork {
    /// Whether the owner has allowed the loss of all that this task merged.
    pub fn may_be_undone(&self, task: &Task) -> Result<bool> {
        Ok(self.allowed(task)?.contains(&key_of_a_task(task)))
    }

    /// The losses that the owner has allowed, for this task or for one whose work it builds on.
    fn allowed(&self, task: &Task) -> Result<BTreeSet<String>> {
        let relatives = match task
            .part
            .as_ref()
            .and_then(|part| part.project.parse().ok())
        {
            Some(project) => self.store.tasks_of(&project)?,
            None => self.store.tree(task.root())?,
        };
        let is_included = |other: &Task| {
            task.part
                .iter()
                .any(|part| part.includes.contains(&other.id))
        };
        let counted = relatives
            .iter()
            .filter(|other| other.status() == Status::Completed || is_included(other));
        Ok(counted
            .chain([task])
            .flat_map(|task| &task.approved)
            .flat_map(|approved| approved.losses.clone())
            .collect())
    }

    fn progress_of(&self, task: &Task) -> Result<Option<ProjectProgress>> {
        task.part
            .as_ref()
            .and_then(|part| part.project.parse().ok())
            .map(|id| self.store.progress(&id))
            .transpose()
    }

    /// The checks, as the plan is signed now, of each other item whose work `head` has. None
    /// repeats one of `own`.
    pub(crate) async fn checks_in_force(
        &self,
        task: &Task,
        own: &[Value],
        head: &ObjectId,
        baseline: &ObjectId,
    ) -> Result<Vec<KeptCheck>> {
        let plan = task
            .part
            .as_ref()
            .map(|part| self.store.project(&part.project))
            .transpose()?;
        let has_checks = plan.is_some_and(|project| {
            project
                .signed
                .plan
                .items()
                .any(|item| !item.checks.is_empty())
        });
        let Some(progress) = has_checks
            .then(|| self.progress_of(task))
            .transpose()?
            .flatten()
        else {
            return Ok(Vec::new());
        };
        let checked = progress
            .items()
            .filter(|one| !one.item.checks.is_empty() && Some(&one.item.id) != task.item());
        let checked: Vec<_> = checked
            .filter_map(|one| Some((&one.item, work_of(one)?)))
            .collect();
        if checked.is_empty() {
            return Ok(Vec::new());
        }
        let mut passed_over = self.allowed(task)?;
        passed_over.extend(own.iter().map(key_of_a_check));
        let files = self.repo.files(baseline).await?;
        let mut checks = Vec::new();
        for (item, commit) in checked {
            if !self.repo.lineage().has_in_history(head, commit).await? {
                continue;
            }
            for mut stage in stages(item, &files) {
                // Its tests are new no longer.
                if stage["kind"] != "command" && self.repo.is_ancestor(commit, baseline).await? {
                    stage["kind"] = "command".into();
                }
                if own.iter().all(|known| known["name"] != stage["name"])
                    && passed_over.insert(key_of_a_check(&stage))
                {
                    checks.push(KeptCheck {
                        item: item.id.clone(),
                        stage,
                        commit: commit.clone(),
                    });
                }
            }
        }
        Ok(checks)
    }

    /// What the branch has dropped in resolving a conflict, or by writing over an item that does
    /// not come before it. A task that stands alone, as a ladder's does, meets no other task's
    /// work, and its whole diff is before the owner.
    pub(crate) async fn dropped_work(
        &self,
        task: &Task,
        fork: &ObjectId,
        head: &ObjectId,
    ) -> Result<Vec<Loss>> {
        let mut losses = Vec::new();
        let has_subtasks = !self.store.subtasks(&task.id)?.is_empty();
        if task.part.is_none() && task.parent().is_none() && !has_subtasks {
            return Ok(losses);
        }
        let has_others_work = has_subtasks
            || task
                .part
                .as_ref()
                .is_some_and(|part| part.stacked_on.is_some());
        for merge in self.repo.lineage().merges_on_the_line(fork, head).await? {
            for dropped in dropped::in_a_merge(&self.repo, &merge, head, has_others_work).await? {
                let key = format!("merge {} {}", merge[0], Digest::of(&dropped.patch).short());
                losses.push(Loss::of_lines(
                    key,
                    "the resolution of a conflict drops one side's work",
                    &dropped,
                ));
            }
        }
        losses.extend(self.written_over(task, fork, head).await?);
        if !losses.is_empty() {
            let allowed = self.allowed(task)?;
            losses.retain(|loss| !allowed.contains(&loss.key));
        }
        Ok(losses)
    }

    /// An item with a check is guarded by that, and the plan lets an item undo those that it comes
    /// after.
    async fn written_over(
        &self,
        task: &Task,
        fork: &ObjectId,
        head: &ObjectId,
    ) -> Result<Vec<Loss>> {
        let Some(own) = task.item() else {
            return Ok(Vec::new());
        };
        let paths: BTreeSet<_> = self
            .repo
            .changed_paths(fork, head)
            .await?
            .into_iter()
            .collect();
        // A new file writes over nothing.
        let there = self.repo.listing(fork).await?;
        let is_at_risk = paths.iter().any(|path| there.contains_key(path));
        let Some(progress) = is_at_risk
            .then(|| self.progress_of(task))
            .transpose()?
            .flatten()
        else {
            return Ok(Vec::new());
        };
        let unchecked: Vec<_> = progress
            .items()
            .filter(|one| one.state == ItemState::Merged && one.item.checks.is_empty())
            .collect();
        if unchecked.is_empty() {
            return Ok(Vec::new());
        }
        let commits: Vec<&ObjectId> = unchecked.iter().filter_map(|one| work_of(one)).collect();
        let commits = self.repo.lineage().changing_only(&commits, &paths).await?;
        let mut losses = Vec::new();
        for one in unchecked {
            if let Some((commit, theirs)) = work_of(one).zip(one.task.as_ref())
                && commits.contains(commit)
                && progress
                    .successors(&one.item.id)
                    .iter()
                    .all(|later| later.item.id != *own)
                && let Some(dropped) = dropped::written_over(&self.repo, commit, fork, head).await?
            {
                let how = format!("it writes over all the work of the item `{}`", one.item.id);
                losses.push(Loss::of_lines(key_of_a_task(theirs), &how, &dropped));
            }
        }
        Ok(losses)
    }
}

pub fn keys(losses: &[Loss]) -> BTreeSet<String> {
    losses.iter().map(|loss| loss.key.clone()).collect()
}

/// A green judgement, made red by these losses. It is for review if the task has been `told` of
/// them all.
pub fn with_losses(
    mut judgement: Judgement,
    losses: &[Loss],
    told: &BTreeSet<String>,
) -> Judgement {
    let Some(first) = losses.first() else {
        return judgement;
    };
    let each: Vec<String> = losses
        .iter()
        .map(|loss| format!("LOST: {}\n{}\n", loss.summary, loss.evidence.trim_end()))
        .collect();
    let evidence = text::clip(&each.join("\n"), LONGEST_EVIDENCE);
    judgement.review = keys(losses).is_subset(told).then(|| evidence.clone());
    judgement.stages.push(StageRecord {
        failure: Some(Digest::of(&evidence)),
        evidence: format!("{ADVICE}\n{evidence}"),
        ..StageRecord::new(MERGED_WORK, StageStatus::Red, first.summary.clone())
    });
    judgement
}
