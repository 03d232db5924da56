//! Putting an answer together: the task as its caller sees it, the commands that can follow, and
//! its git state.

use std::path::PathBuf;
use std::sync::Arc;

use greenlit_core::ids::{ObjectId, TaskId};
use greenlit_core::task::{Caller, CallerKind, Cause, Role, Status, TABLE, Task, Verb, decide};
use greenlit_core::{Logged, text};
use greenlit_error::Result;
use greenlit_git::Repo;
use greenlit_store::ledger::Charge;
use greenlit_store::{Store, ledger};

use crate::agents::Agents;
use crate::branches::Branches;
use crate::envelope::{Envelope, GitState, View, Way};
use crate::forge_link::ForgeLink;
use crate::holdups::Holdups;
use crate::team::{Player, Team};
use crate::{approvals, tree};

const LONGEST_DIFF: usize = 1 << 20;
/// These are open to the caller without being the way forward.
const ASIDE: [Verb; 6] = [
    Verb::Unclaim,
    Verb::Delegate,
    Verb::Status,
    Verb::SyncBranch,
    Verb::Block,
    Verb::Cancel,
];

pub struct Answers<'a> {
    pub repo: Repo,
    pub store: Arc<Store>,
    pub team: Arc<Team>,
    pub holdups: Arc<Holdups>,
    pub agents: Arc<Agents<'a>>,
    pub forge: Arc<ForgeLink<'a>>,
    pub branches: Arc<Branches<'a>>,
}

fn has_live(subtasks: &[Task]) -> bool {
    subtasks
        .iter()
        .any(|task| task.status() != Status::Cancelled)
}

/// Whether `task run` would get anywhere with it.
fn can_run(team: &Team, task: &Task, subtasks: &[Task]) -> bool {
    let role = match task.status() {
        Status::Pending | Status::NeedsRevision => Some(if has_live(subtasks) {
            Role::Pm
        } else {
            Role::Dev
        }),
        Status::InProgress | Status::Verifying => task
            .claim
            .as_ref()
            .filter(|claim| claim.by.kind() == CallerKind::Greenlit)
            .map(|claim| claim.by.role),
        status => decide::review_turn(status).map(|turn| turn.role),
    };
    role.is_some_and(|role| team.player(role) != Player::Person)
        || (task.status().takes_work() && subtasks.iter().any(|task| !task.status().is_over()))
}

/// What leads on, for a caller who may use `verbs`.
fn ways_on(
    team: &Team,
    task: &Task,
    subtasks: &[Task],
    caller: Option<&Caller>,
    verbs: &[Verb],
) -> Vec<Way> {
    let status = task.status();
    let leads_on = |verb: &&Verb| match verb {
        Verb::Note => status.is_held() && task.notes.is_empty() && !has_live(subtasks),
        Verb::Commit | Verb::Verify => status != Status::Verifying && !has_live(subtasks),
        Verb::Complete => status == Status::AwaitingPmReview,
        verb => !ASIDE.contains(verb),
    };
    let needs_approval = task
        .block
        .as_ref()
        .is_some_and(|block| block.cause == Cause::NeedsReview)
        && task
            .judged
            .as_ref()
            .is_some_and(|judged| judged.judgement.review.is_some());
    let way = |verb: &Verb| match verb {
        Verb::Unblock if needs_approval => Way::Allow,
        Verb::Approve if task.is_provisional() => Way::Allow,
        verb => Way::Verb(*verb),
    };
    let is_owner = caller.is_some_and(|caller| caller.role == Role::Owner);
    let mut ways = Vec::new();
    ways.extend((is_owner && can_run(team, task, subtasks)).then_some(Way::Run));
    ways.extend(status.is_in_review().then_some(Way::Read));
    ways.extend(verbs.iter().filter(leads_on).map(way));
    ways
}

/// Where to look, for a task that nothing leads on from.
fn last_resort(task: &Task) -> String {
    match task.parent() {
        _ if !task.status().is_over() => format!("greenlit task status {}", task.id),
        Some(parent) => format!("greenlit task status {parent}"),
        None => "greenlit task list".into(),
    }
}

impl Answers<'_> {
    /// `result` says whether the work was found wanting.
    pub async fn envelope(&self, verb: &str, id: Option<TaskId>, result: Result<bool>) -> Envelope {
        let is_red = matches!(result, Ok(true));
        let mut error = result.err();
        if let Some(refused) = error.as_ref().filter(|error| error.class().1 == 2) {
            error = self
                .agents
                .log_refusal(verb, id.as_ref(), refused)
                .err()
                .or(error);
        }
        // One who has just been cut off is still shown the task.
        let view = id
            .map(|id| self.view(self.store.task(&id)?, self.agents.caller().ok().as_ref()))
            .transpose();
        let view = view.unwrap_or_else(|failure| {
            error.get_or_insert(failure);
            None
        });
        let worktree = match &view {
            Some(view) => self
                .repo
                .checkout_of(&view.task.branch)
                .await
                .or_log("finding a task's worktree")
                .flatten(),
            None => None,
        };
        Envelope {
            view,
            worktree,
            git: None,
            waiting: self.holdups.take(),
            is_red,
            error,
        }
    }

    pub fn view(&self, task: Task, caller: Option<&Caller>) -> Result<View> {
        let subtasks = self.store.subtasks(&task.id)?;
        let authors = tree::authors(&self.store, &task)?;
        let is_open_to = |caller: &Caller, verb: Verb| {
            let fits = match verb {
                Verb::OpenPr | Verb::SubmitUp | Verb::SubmitRoot => {
                    verb == decide::submitting(&task, has_live(&subtasks))
                }
                Verb::Unblock => decide::unblock(&task, caller, "", false).is_ok(),
                _ => true,
            };
            fits && verb.check(&task, caller, &authors).is_ok()
        };
        let verbs = TABLE.iter().map(|row| row.verb);
        let verbs: Vec<Verb> = verbs
            .filter(|verb| caller.is_some_and(|caller| is_open_to(caller, *verb)))
            .collect();
        let mut charges = ledger::charges(&self.store, &task)?;
        let own = charges
            .iter()
            .filter(|charge| charge.tasks.last() == Some(&task.id));
        let runs = own.map(|charge| charge.run.clone()).collect();
        let ways = ways_on(&self.team, &task, &subtasks, caller, &verbs);
        let mut next: Vec<String> = ways.iter().map(|way| way.command(&task.id)).collect();
        next.extend((next.is_empty() && caller.is_some()).then(|| last_resort(&task)));
        let spend = Charge::total(&charges);
        // What a run has set aside is still there for it to go on with.
        charges.retain(|charge| charge.spend.is_some());
        Ok(View {
            money_left: task.budget.map(|budget| Charge::left(budget, &charges)),
            ways,
            unreviewed: approvals::unreviewed_files(&self.store, &task)?,
            spend,
            runs,
            task,
            subtasks,
            verbs,
            next,
        })
    }

    pub async fn git_state(&self, task: &Task, with_diff: bool) -> Result<Option<GitState>> {
        let repo = &self.repo;
        let remote = self.forge.fetch(&task.branch).await?;
        let local = repo
            .tip(&task.branch)
            .await?
            .filter(|_| !task.status().is_in_review());
        let (head, base) = match &task.landed {
            None => (
                local.or(remote.clone()),
                self.forge.fetch(&task.base).await?,
            ),
            Some(landed) if with_diff => self.as_it_was_merged(task, &landed.commit).await?,
            Some(_) => return Ok(None),
        };
        let Some((head, base)) = head.zip(base) else {
            return Ok(None);
        };
        let fork = self.branches.fork(&head, &base).await?;
        let names = |paths: Vec<PathBuf>| {
            paths
                .iter()
                .take(500)
                .map(|path| path.to_string_lossy().into())
                .collect()
        };
        let unsaved = match repo.checkout_of(&task.branch).await? {
            Some(dir) => repo.at(&dir).unsaved().await?,
            None => Vec::new(),
        };
        Ok(Some(GitState {
            is_pushed: task.landed.is_some() || remote.as_ref() == Some(&head),
            is_behind_base: task.landed.is_none() && fork != base,
            changed: names(repo.changed_paths(&fork, &head).await?),
            unsaved: names(unsaved),
            diff: if with_diff {
                Some(text::clip(
                    &repo.patch(&fork, &head, &[]).await?,
                    LONGEST_DIFF,
                ))
            } else {
                None
            },
            head,
            fork,
        }))
    }

    /// A merged task's last commit, and the commit that it went on top of.
    async fn as_it_was_merged(
        &self,
        task: &Task,
        merge: &ObjectId,
    ) -> Result<(Option<ObjectId>, Option<ObjectId>)> {
        let own = match &task.pushed {
            Some(pushed) => self.repo.resolve(pushed.as_str()).await?,
            None => None,
        };
        let below = self.repo.resolve(&format!("{merge}^")).await?;
        Ok((own.or(Some(merge.clone())), below))
    }
}
