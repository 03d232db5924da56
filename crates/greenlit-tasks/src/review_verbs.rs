//! The verbs that say yes to a task: a review's pass, `complete` and `approve`.

use std::sync::Arc;

use greenlit_core::approval::Approved;
use greenlit_core::task::{
    Caller, CallerKind, Code, Effect, GREENLIT, Incident, Refusal, Role, Status, Task, Verb, decide,
};
use greenlit_ecosystem::paths::is_prose;
use greenlit_error::Result;
use greenlit_git::Repo;
use greenlit_store::Store;

use crate::branches::{Branches, Divergence};
use crate::ci::check_ci;
use crate::endings::Endings;
use crate::forge_link::ForgeLink;
use crate::gate::TaskGate;
use crate::locked::LockedTask;
use crate::merge::{Merger, check_is_reviewed};
use crate::runs::TaskRuns;
use crate::team::{Player, Team};
use crate::{approvals, tree};

pub struct ReviewVerbs<'a> {
    pub repo: Repo,
    pub store: Arc<Store>,
    pub team: Arc<Team>,
    pub forge: Arc<ForgeLink<'a>>,
    pub branches: Arc<Branches<'a>>,
    pub gate: Arc<TaskGate<'a>>,
    pub runs: Arc<TaskRuns<'a>>,
    pub endings: Arc<Endings<'a>>,
    pub merger: Arc<Merger<'a>>,
}

impl ReviewVerbs<'_> {
    /// `pass`, `pr-pass` and `documented`.
    pub async fn pass(
        &self,
        locked: &mut LockedTask<'_>,
        verb: Verb,
        by: &Caller,
        remark: &str,
    ) -> Result<()> {
        let head = locked.under_review()?;
        if verb == Verb::PrPass {
            check_ci(&self.forge, &mut locked.task, &head).await?;
        }
        let before = locked
            .task
            .judged
            .as_ref()
            .map(|judged| judged.commit.clone());
        let Some(green) = self.gate.judge(&mut locked.task, &head).await? else {
            locked.post_verdict();
            return locked.turn_back();
        };
        if let Some(before) = before.filter(|before| *before != head) {
            locked.open_pull(&green)?;
            locked.post_verdict();
            if verb == Verb::Documented
                && self.team.player(Role::Qa) != Player::Rules
                && !self
                    .repo
                    .changed_paths(&before, &head)
                    .await?
                    .iter()
                    .all(|path| is_prose(path))
            {
                let trigger = Incident::ChangeBeyondDocs.into();
                return locked.apply([Effect::SendBack {
                    to: Status::AwaitingQa,
                    by: GREENLIT.into(),
                    trigger,
                }]);
            }
        }
        let is_the_rules =
            by.kind() == CallerKind::Greenlit && self.team.player(by.role) == Player::Rules;
        if verb != Verb::Documented && !is_the_rules {
            locked.post_review(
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
        let to = if verb == Verb::Pass {
            Status::AwaitingDocumentation
        } else {
            Status::AwaitingPmReview
        };
        locked.go(to, &by.name, verb)
    }

    /// `complete` and `approve`.
    pub async fn complete(
        &self,
        locked: &mut LockedTask<'_>,
        verb: Verb,
        by: &Caller,
    ) -> Result<()> {
        if verb == Verb::Complete && locked.task.status() != Status::AwaitingPmReview {
            return self.complete_without_diff(locked, by).await;
        }
        Refusal::all(
            self.open_subtasks(&locked.task)?
                .into_iter()
                .chain(locked.under_review().err()),
        )?;
        if verb == Verb::Complete && locked.task.parent().is_none() {
            return locked.go(Status::AwaitingOwner, &by.name, verb);
        }
        self.check_included(&locked.task)?;
        check_is_reviewed(&locked.task)?;
        locked.order_merge(&by.name, verb);
        locked.save()?;
        if self.merger.is_queued(locked) {
            Ok(())
        } else {
            self.merger.land(locked).await
        }
    }

    /// The owner's yes to all the changes to tests that a project's plan has left to its root.
    pub async fn approve_tests(&self, locked: &mut LockedTask<'_>, by: &Caller) -> Result<()> {
        let head = locked.under_review()?;
        for deferred in approvals::unreviewed(&self.store, &locked.task)? {
            locked.task.approved.push(Approved {
                by: by.name.clone(),
                ..deferred
            });
        }
        let green = self.gate.judge(&mut locked.task, &head).await?;
        locked.post_verdict();
        let Some(green) = green else {
            return locked.turn_back();
        };
        locked.post_review("Changes to tests approved", &by.name, "", false);
        locked.open_pull(&green)
    }

    fn open_subtasks(&self, task: &Task) -> Result<Option<Refusal>> {
        Ok(decide::open_subtasks(&self.store.subtasks(&task.id)?))
    }

    /// A pull request that has another's commits in it would merge those too.
    fn check_included(&self, task: &Task) -> Result<()> {
        let included = tree::all_of(
            &self.store,
            task.part.as_ref().map_or(&[], |part| &part.includes),
        )?;
        let Some(open) = included
            .iter()
            .find(|task| task.status() != Status::Completed)
        else {
            return Ok(());
        };
        let id = &open.id;
        let remedy = match open.status().is_over() {
            true => "have this item done again without it: greenlit project next".into(),
            false => format!("accept that first: greenlit task status {id} --diff"),
        };
        let message = format!(
            "it includes the work of task {id}, which is {}",
            open.status()
        );
        Err(Refusal::new(Code::DependenciesOpen, message, remedy)
            .lacking([id])
            .into())
    }

    async fn complete_without_diff(&self, locked: &mut LockedTask<'_>, by: &Caller) -> Result<()> {
        let task = &locked.task;
        let head = self.branches.head(task, Divergence::Force).await?;
        let has_diff = self.branches.has_diff(task, &head).await?
            || match self.forge.fetch(&task.branch).await? {
                Some(pushed) => self.branches.has_diff(task, &pushed).await?,
                None => false,
            };
        let diff = Refusal::new(
            Code::HasDiff,
            "the branch has changes, which reach its base only through review",
            "submit it, or `cancel` it",
        );
        Refusal::all(
            self.open_subtasks(task)?
                .into_iter()
                .chain(has_diff.then_some(diff)),
        )?;
        self.runs.settle(&mut locked.task).await?;
        locked.close_pull();
        locked.go(Status::Completed, &by.name, Verb::Complete)?;
        locked.task.pushed.get_or_insert(head);
        self.endings.tidy(&locked.task).await;
        Ok(())
    }
}
