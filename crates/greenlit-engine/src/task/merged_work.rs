//! Keeping what has been merged. A branch must pass the checks of the items before it, and drop nobody's work.
//!
//! Undoing such work may be just what a task is for. So it is told to the worker once, and then goes to the owner, whose
//! approval lasts.

use std::collections::BTreeSet;

use greenlit_core::ids::{Digest, JobName, ObjectId};
use greenlit_core::project::{ItemStanding, ItemState, Standing};
use greenlit_core::record::{Judgement, StageRecord, StageStatus};
use greenlit_core::task::{Status, Task};
use greenlit_core::text;
use serde_json::Value;

use super::Desk;
use super::dropped::{self, Dropped};
use super::project::stages;
use crate::Result;

/// The name of the stage that a loss makes red.
const STAGE: &str = "merged-work";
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
pub fn key_of_a_task(task: &Task) -> String {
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

/// The losses that the owner has allowed, for this task or for one whose work it builds on.
pub fn allowed(desk: &Desk<'_>, task: &Task) -> Result<BTreeSet<String>> {
    let relatives = match task
        .part
        .as_ref()
        .and_then(|part| part.project.parse().ok())
    {
        Some(project) => desk.store.tasks_of(&project)?,
        None => desk.store.tree(task.root())?,
    };
    let is_included = |other: &Task| {
        task.part
            .iter()
            .any(|part| part.includes.contains(&other.id))
    };
    let counted = relatives
        .iter()
        .filter(|other| other.status == Status::Completed || is_included(other));
    Ok(counted
        .chain([task])
        .flat_map(|task| &task.approved)
        .flat_map(|approved| approved.losses.clone())
        .collect())
}

fn work_of(one: &ItemStanding) -> Option<&ObjectId> {
    let task = one.task.as_ref()?;
    match one.state {
        ItemState::Merged => task.landed.as_ref().map(|landed| &landed.commit),
        ItemState::PrOpen => task.pushed.as_ref(),
        _ => None,
    }
}

fn standing_of(desk: &Desk<'_>, task: &Task) -> Result<Option<Standing>> {
    task.part
        .as_ref()
        .and_then(|part| part.project.parse().ok())
        .map(|id| desk.store.standing(&id))
        .transpose()
}

/// The checks, as the plan is signed now, of each other item whose work `head` has. None repeats one of `own`.
pub async fn checks_in_force(
    desk: &Desk<'_>,
    task: &Task,
    own: &[Value],
    head: &ObjectId,
    baseline: &ObjectId,
) -> Result<Vec<KeptCheck>> {
    let Some(standing) = standing_of(desk, task)? else {
        return Ok(Vec::new());
    };
    let checked = standing
        .items()
        .filter(|one| !one.item.checks.is_empty() && Some(&one.item.id) != task.item());
    let checked: Vec<_> = checked
        .filter_map(|one| Some((&one.item, work_of(one)?)))
        .collect();
    if checked.is_empty() {
        return Ok(Vec::new());
    }
    let mut passed_over = allowed(desk, task)?;
    passed_over.extend(own.iter().map(key_of_a_check));
    let files = desk.repo.files(baseline).await?;
    let mut checks = Vec::new();
    for (item, commit) in checked {
        if !desk.repo.has_in_history(head, commit).await? {
            continue;
        }
        for mut stage in stages(item, &files) {
            // Its tests are new no longer.
            if stage["kind"] != "command" && desk.repo.is_ancestor(commit, baseline).await? {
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

/// What the branch has dropped in resolving a conflict, or by writing over an item that does not come before it.
/// A task that stands alone, as a ladder's does, meets no other task's work, and its whole diff is before the owner.
pub async fn dropped_work(
    desk: &Desk<'_>,
    task: &Task,
    fork: &ObjectId,
    head: &ObjectId,
) -> Result<Vec<Loss>> {
    let mut losses = Vec::new();
    let has_subtasks = !desk.store.subtasks(&task.id)?.is_empty();
    if task.part.is_none() && task.parent().is_none() && !has_subtasks {
        return Ok(losses);
    }
    let has_others_work = has_subtasks
        || task
            .part
            .as_ref()
            .is_some_and(|part| part.stacked_on.is_some());
    for merge in desk.repo.merges_on_the_line(fork, head).await? {
        for dropped in dropped::in_a_merge(&desk.repo, &merge, head, has_others_work).await? {
            let key = format!("merge {} {}", merge[0], Digest::of(&dropped.patch).short());
            losses.push(Loss::of_lines(
                key,
                "the resolution of a conflict drops one side's work",
                &dropped,
            ));
        }
    }
    losses.extend(written_over(desk, task, fork, head).await?);
    if !losses.is_empty() {
        let allowed = allowed(desk, task)?;
        losses.retain(|loss| !allowed.contains(&loss.key));
    }
    Ok(losses)
}

/// An item with a check is guarded by that, and the plan lets an item undo those that it comes after.
async fn written_over(
    desk: &Desk<'_>,
    task: &Task,
    fork: &ObjectId,
    head: &ObjectId,
) -> Result<Vec<Loss>> {
    let Some(own) = task.item() else {
        return Ok(Vec::new());
    };
    let Some(standing) = standing_of(desk, task)? else {
        return Ok(Vec::new());
    };
    let unchecked: Vec<_> = standing
        .items()
        .filter(|one| one.state == ItemState::Merged && one.item.checks.is_empty())
        .collect();
    if unchecked.is_empty() {
        return Ok(Vec::new());
    }
    let paths = desk
        .repo
        .changed_paths(fork, head)
        .await?
        .into_iter()
        .collect();
    let commits: Vec<&ObjectId> = unchecked.iter().filter_map(|one| work_of(one)).collect();
    let commits = desk.repo.changing_only(&commits, &paths).await?;
    let mut losses = Vec::new();
    for one in unchecked {
        if let Some((commit, theirs)) = work_of(one).zip(one.task.as_ref())
            && commits.contains(commit)
            && standing
                .successors(&one.item.id)
                .iter()
                .all(|later| later.item.id != *own)
            && let Some(dropped) = dropped::written_over(&desk.repo, commit, fork, head).await?
        {
            let how = format!("it writes over all the work of the item `{}`", one.item.id);
            losses.push(Loss::of_lines(key_of_a_task(theirs), &how, &dropped));
        }
    }
    Ok(losses)
}

pub fn keys(losses: &[Loss]) -> BTreeSet<String> {
    losses.iter().map(|loss| loss.key.clone()).collect()
}

/// A green judgement, made red by these losses. It is for review if the task has been `told` of them all.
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
        ..StageRecord::new(STAGE, StageStatus::Red, first.summary.clone())
    });
    judgement
}

/// The stage that says so, where the gate's newest word on a task is that it undoes merged work.
pub fn loss_in(task: &Task) -> Option<&StageRecord> {
    task.judged
        .as_ref()?
        .judgement
        .first_red()
        .filter(|red| red.name == STAGE && !task.losses.is_empty())
}
