//! Making the commits that land the user's own: their message, the team's template, and the user's signature.

use greenlit_core::ids::ObjectId;
use greenlit_core::message::{self, RUN_TRAILER};
use greenlit_core::state::RunState;
use greenlit_error::{Error, Result};
use greenlit_git::Repo;

/// How a run's commit is to read.
#[derive(Default)]
pub struct Wording {
    /// The person's own, in place of the worker's and of the template.
    pub message: Option<String>,
    /// What the team's template has before the message, and after it.
    pub template: (String, String),
    /// Whether the team asks for these. The user's git may too.
    pub signs: bool,
    pub signs_off: bool,
    /// It is pushed before the person has read it there, so the worker's words must do nothing on a forge.
    pub is_for_a_forge: bool,
}

impl Wording {
    /// What becomes of a message that greenlit has put on a commit.
    pub async fn of(&self, repo: &Repo, state: &RunState, drafted: &str) -> String {
        let text = match &self.message {
            Some(own) => message::with_run(own, state),
            None if self.is_for_a_forge => message::in_template(
                &message::inert(drafted, state.request.job.issue),
                (&self.template.0, &self.template.1),
            ),
            None => message::in_template(drafted, (&self.template.0, &self.template.1)),
        };
        match self.signs_off || repo.commits().are_signed_off() {
            true => message::signed_off(&text, &repo.identity().await.to_string()),
            false => text,
        }
    }

    /// The commits from `base` to `tip`, as they should land. One that needs no change stays as it is, and so does a
    /// line with a merge in it. No tree changes.
    pub async fn apply(
        &self,
        repo: &Repo,
        state: &RunState,
        base: &ObjectId,
        tip: &ObjectId,
    ) -> Result<ObjectId> {
        let commits = repo.commits();
        let Some(steps) = repo.work().commits_beyond(tip, &[base]).await? else {
            return match self.message {
                None => Ok(tip.clone()),
                Some(_) => Err(Error::refused(
                    "the run's branch has a merge of yours, so its commit cannot be reworded",
                    "accept it without a message",
                )),
            };
        };
        let signs = self.signs || commits.are_signed();
        let frozen = commits.message(state.checkpoint()).await?;
        let mut is_worded = false;
        let mut newest = None;
        for step in steps {
            let old = commits.message(&step.commit).await?;
            let is_the_runs = !is_worded && old.lines().any(|line| line.starts_with(RUN_TRAILER));
            is_worded |= is_the_runs;
            let new = match is_the_runs {
                // The worker may have written another since, for the same files.
                true if old == frozen && !state.request.is_by_hand => {
                    self.of(repo, state, &message::of_run(state)).await
                }
                true => self.of(repo, state, &old).await,
                false => old.clone(),
            };
            let parent = newest.unwrap_or(step.parent.clone());
            let is_right = parent == step.parent
                && new.trim_end() == old.trim_end()
                && (!signs || commits.is_signed(&step.commit).await?);
            newest = Some(match is_right {
                true => step.commit,
                false => commits.rewrite(&step.commit, &parent, &new, signs).await.map_err(|error| {
                    let remedy = "nothing was accepted; see that `git commit` works here, and accept again";
                    Error::refused(format!("the commit could not be made or signed: {error}"), remedy)
                })?,
            });
        }
        Ok(newest.unwrap_or(tip.clone()))
    }
}
