//! Putting an answer together: the task as its caller sees it, the commands that can follow, and
//! its git state.

use std::path::PathBuf;
use std::sync::Arc;

use greenlit_core::ids::TaskId;
use greenlit_core::task::{Caller, CallerKind, Cause, Role, Status, TABLE, Task, Verb, decide};
use greenlit_core::{Logged, text};
use greenlit_error::Result;
use greenlit_git::Repo;
use greenlit_store::ledger::Charge;
use greenlit_store::{Store, ledger};

use crate::agents::Agents;
use crate::branches::Branches;
use crate::envelope::{Envelope, GitState, View};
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

/// The commands that lead on, for a caller who may use `verbs`.
fn next_commands(
    team: &Team,
    task: &Task,
    subtasks: &[Task],
    caller: Option<&Caller>,
    verbs: &[Verb],
) -> Vec<String> {
    let id = &task.id;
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
    let command = |verb: &Verb| {
        let needed = verb.row().params.iter().filter(|param| param.is_required);
        let words: String = needed
            .map(|param| {
                if param.name == "message" {
                    " -m TEXT"
                } else {
                    " FILE..."
                }
            })
            .collect();
        match verb {
            Verb::Unblock if needs_approval => format!("greenlit approve {id}"),
            Verb::Approve if task.is_provisional() => format!("greenlit approve {id}"),
            Verb::Approve => format!("greenlit accept {id}"),
            _ => format!("greenlit task {verb} {id}{words}"),
        }
    };
    let is_owner = caller.is_some_and(|caller| caller.role == Role::Owner);
    let mut next = Vec::new();
    next.extend(
        (is_owner && can_run(team, task, subtasks)).then(|| format!("greenlit task run {id}")),
    );
    next.extend(
        status
            .is_in_review()
            .then(|| format!("greenlit task status {id} --diff")),
    );
    next.extend(verbs.iter().filter(leads_on).map(command));
    if next.is_empty() && caller.is_some() {
        next.push(match task.parent() {
            _ if !status.is_over() => format!("greenlit task status {id}"),
            Some(parent) => format!("greenlit task status {parent}"),
            None => "greenlit task list".into(),
        });
    }
    next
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
        let charges = ledger::charges(&self.store, &task)?;
        let own = charges
            .iter()
            .filter(|charge| charge.tasks.last() == Some(&task.id));
        let runs = own.map(|charge| charge.run.clone()).collect();
        let next = next_commands(&self.team, &task, &subtasks, caller, &verbs);
        Ok(View {
            unreviewed: approvals::unreviewed_files(&self.store, &task)?,
            spend: Charge::total(&charges),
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
        let base = self
            .forge
            .fetch(&task.base)
            .await?
            .filter(|_| task.landed.is_none());
        let Some((head, base)) = local.or(remote.clone()).zip(base) else {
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
            is_pushed: remote.as_ref() == Some(&head),
            is_behind_base: fork != base,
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
        }))
    }
}
