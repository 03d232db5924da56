//! A run's branch once the user may have touched it. Their commits there are never passed over,
//! moved or deleted.

use std::collections::BTreeSet;

use greenlit_core::ids::ObjectId;
use greenlit_core::message::RUN_TRAILER;
use greenlit_core::record::Request;
use greenlit_core::state::RunState;
use greenlit_error::{Error, Result};
use greenlit_git::{Branch, Merge, Repo};
use greenlit_store::{Home, index};

async fn is_untouched(repo: &Repo, state: &RunState, branch: &Branch) -> Result<bool> {
    Ok(state.knows(&branch.tip) || repo.work().was_put_at(&branch.name, &branch.tip).await?)
}

/// The run's branches that have commits of the user's, which `onto` lacks.
async fn touched(repo: &Repo, state: &RunState, onto: &ObjectId) -> Result<Vec<Branch>> {
    let mut found = Vec::new();
    for branch in repo.work().work_branches(&state.request.branch()).await? {
        // Under a rebase its tip is not yet what the person means it to be.
        repo.check_not_held(&branch.name)?;
        if !is_untouched(repo, state, &branch).await?
            && !repo.is_ancestor(&branch.tip, onto).await?
        {
            found.push(branch);
        }
    }
    Ok(found)
}

fn setting_aside(branch: &Branch) -> String {
    format!(
        "to go on without them, rename it: git branch -m {} NAME",
        branch.name
    )
}

/// Refuses if one of the run's commits has gone, as it does some time after its branch is deleted.
pub async fn check_is_kept(repo: &Repo, state: &RunState, commit: &ObjectId) -> Result<()> {
    if repo.resolve(commit.as_str()).await?.is_some() {
        return Ok(());
    }
    Err(Error::refused(
        format!(
            "commit {} is not in this repository: git has pruned it, or this is a new clone",
            commit.short()
        ),
        format!(
            "fetch `{}` from a copy that has it, or run the job again",
            state.branch
        ),
    ))
}

/// Whether a branch is one of those that hold some run's work, and so one that `reject` and `gc`
/// delete.
pub(crate) fn is_of_a_run(home: &Home, branch: &str) -> bool {
    let mut parts = branch.split(['/', '-']);
    parts.next() == Some("greenlit")
        && parts
            .filter_map(|part| part.parse().ok())
            .any(|id| home.journal(&id).exists())
}

/// What accepting a green run brings along.
pub enum Work {
    Green(ObjectId),
    /// The run's branch, on which the user has added to the green, amended it or rebased it.
    TouchedUp(Branch),
}

impl Work {
    pub async fn of(repo: &Repo, state: &RunState, onto: &ObjectId) -> Result<Self> {
        let green = state.checkpoint();
        let mut touched = touched(repo, state, onto).await?;
        let Some(branch) = touched.pop() else {
            let own = Branch {
                name: state.branch.clone(),
                tip: green.clone(),
            };
            return Ok(if state.request.is_by_hand {
                Self::TouchedUp(own)
            } else {
                Self::Green(own.tip)
            });
        };
        let trailer = format!("{RUN_TRAILER} {}", state.request.run);
        let has_the_green = repo.is_ancestor(green, &branch.tip).await?
            || (branch.name == state.branch
                && repo
                    .lineage()
                    .newest_with_line(&state.request.baseline, &branch.tip, &trailer)
                    .await?
                    .is_some());
        let apart = match touched.first() {
            None if has_the_green => return Ok(Self::TouchedUp(branch)),
            Some(other) if has_the_green => other,
            _ => &branch,
        };
        Err(Error::refused(
            format!(
                "`{}` has commits of yours, and they are not on top of the run's green",
                apart.name
            ),
            format!(
                "merge it yourself, and accept again; or {}",
                setting_aside(apart)
            ),
        ))
    }

    pub fn tip(&self) -> &ObjectId {
        match self {
            Self::Green(commit) => commit,
            Self::TouchedUp(branch) => &branch.tip,
        }
    }

    /// The work as commits on `onto`. No branch is moved.
    pub async fn replay(&self, repo: &Repo, request: &Request, onto: &ObjectId) -> Result<Merge> {
        let baseline = &start_of_change(repo, request, onto).await?;
        let branch = match self {
            // The snapshot of uncommitted work is no commit for a branch to have.
            _ if *baseline != request.baseline => {
                return replay_once(repo, baseline, self.tip(), onto).await;
            }
            Self::Green(green) => return replay_once(repo, baseline, green, onto).await,
            Self::TouchedUp(branch) if repo.is_ancestor(onto, &branch.tip).await? => {
                return Ok(Merge::Clean(branch.tip.clone()));
            }
            Self::TouchedUp(branch) => branch,
        };
        let steps = repo
            .work()
            .commits_beyond(&branch.tip, &[baseline, onto])
            .await?
            .ok_or_else(|| {
                Error::refused(
                    format!(
                        "`{}` has a merge of yours, which cannot be replayed",
                        branch.name
                    ),
                    format!(
                        "merge the newest commits into it, and accept again; or {}",
                        setting_aside(branch)
                    ),
                )
            })?;
        let mut tip = onto.clone();
        for step in steps {
            match replay_once(repo, &step.parent, &step.commit, &tip).await? {
                Merge::Clean(commit) => tip = commit,
                conflict => return Ok(conflict),
            }
        }
        Ok(Merge::Clean(tip))
    }
}

/// The run's baseline; or, where that has uncommitted work which `onto` still lacks, the commit below it.
pub(crate) async fn start_of_change(
    repo: &Repo,
    request: &Request,
    onto: &ObjectId,
) -> Result<ObjectId> {
    let Some(below) = &request.uncommitted_on else {
        return Ok(request.baseline.clone());
    };
    let own = repo.changed_paths(below, &request.baseline).await?;
    let since: BTreeSet<_> = repo.changed_paths(below, onto).await?.into_iter().collect();
    let is_committed = own.iter().any(|path| since.contains(path));
    Ok(if is_committed {
        &request.baseline
    } else {
        below
    }
    .clone())
}

/// A change that `onto` has already adds no commit.
async fn replay_once(
    repo: &Repo,
    base: &ObjectId,
    commit: &ObjectId,
    onto: &ObjectId,
) -> Result<Merge> {
    if repo.tree_of(base).await? == repo.tree_of(commit).await? {
        return Ok(Merge::Clean(onto.clone()));
    }
    Ok(match repo.replay(base, commit, onto).await? {
        Merge::Clean(commit) if repo.tree_of(&commit).await? == repo.tree_of(onto).await? => {
            Merge::Clean(onto.clone())
        }
        other => other,
    })
}

/// The tip of the run's branch, if the user has committed on top of its newest work.
pub async fn users_commits(repo: &Repo, state: &RunState) -> Result<Option<ObjectId>> {
    let seed = seed_of_rerun(repo, state).await?;
    Ok((!state.knows(&seed) && seed != state.request.seed).then_some(seed))
}

/// Where a rerun starts: the newest work, with what the user has committed on top of it.
pub(crate) async fn seed_of_rerun(repo: &Repo, state: &RunState) -> Result<ObjectId> {
    let newest = state
        .candidate
        .as_ref()
        .map_or(&state.request.seed, |candidate| &candidate.commit);
    check_is_kept(repo, state, newest).await?;
    let touched = touched(repo, state, newest).await?;
    let Some(branch) = touched.first() else {
        return Ok(newest.clone());
    };
    let is_on_top = touched.len() == 1
        && repo.is_ancestor(newest, &branch.tip).await?
        && repo
            .work()
            .commits_beyond(&branch.tip, &[newest])
            .await?
            .is_some();
    if is_on_top {
        return Ok(branch.tip.clone());
    }
    Err(Error::refused(
        format!(
            "`{}` has commits of yours that do not simply follow the run's work",
            branch.name
        ),
        format!(
            "{}; a run that you start from NAME has them",
            setting_aside(branch)
        ),
    ))
}

/// A run goes on from its own record, which lacks whatever the user has committed since.
pub(crate) async fn check_can_resume(repo: &Repo, state: &RunState) -> Result<()> {
    check_is_kept(repo, state, state.start_of_turn()).await?;
    let touched = touched(repo, state, &state.request.seed).await?;
    let Some(branch) = touched.iter().find(|branch| branch.name == state.branch) else {
        return Ok(());
    };
    Err(Error::refused(
        format!(
            "`{}` has commits of yours, which the run does not know",
            branch.name
        ),
        format!(
            "`greenlit rerun {} -m TEXT` goes on from them; or {}",
            state.request.run,
            setting_aside(branch)
        ),
    ))
}

/// Records which branch has a run's newest work, where the user has taken the one that it had.
pub(crate) async fn record_name(home: &Home, repo: &Repo, state: &RunState) -> Result<()> {
    let Some(candidate) = state
        .candidate
        .as_ref()
        .filter(|candidate| candidate.changes.total > 0)
    else {
        return Ok(());
    };
    if repo.tip(&state.branch).await?.as_ref() == Some(&candidate.commit) {
        return Ok(());
    }
    let branches = repo.work().work_branches(&state.request.branch()).await?;
    let Some(holder) = branches
        .into_iter()
        .find(|branch| branch.tip == candidate.commit)
    else {
        return Ok(());
    };
    index::relocate(home, &state.request.run, |location| {
        location.branch = Some(holder.name)
    })
}

/// Deletes those of a run's branches that the user has neither committed to nor checked out. Gives
/// their number.
pub(crate) async fn delete(repo: &Repo, state: &RunState) -> Result<usize> {
    let mut deleted = 0;
    for branch in repo.work().work_branches(&state.request.branch()).await? {
        if is_untouched(repo, state, &branch).await? {
            deleted += usize::from(repo.delete_branch(&branch.name, &branch.tip).await?);
        }
    }
    Ok(deleted)
}
