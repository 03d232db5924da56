//! The two decisions that ask the gate again: approving protected changes, and accepting onto a branch that has moved.

use std::path::Path;

use greenlit_core::door::{Status, Verb};
use greenlit_core::event::{Decision, Event};
use greenlit_core::ids::{ObjectId, RunId};
use greenlit_core::money::Spend;
use greenlit_core::record::{Judgement, Request};
use greenlit_core::state::RunState;
use greenlit_git::{Merge, Repo, files};

use crate::door::{Held, cannot};
use crate::job_file::{apart, hidden_of};
use crate::playbook::Heard;
use crate::receipt::Claim;
use crate::venue::{Alone, Asking, Site};
use crate::{Controls, Engine, Error, Result, Run};

const SAVE_FIRST: &str = "commit or stash your changes, and accept again";

impl Engine {
    /// Allows the protected changes of a run's last tree. The gate then judges that tree with every other defence.
    pub async fn approve(&self, id: &RunId, controls: Controls<'_>) -> Result<Run> {
        let mut held = self.hold(id, Verb::Approve).await?;
        let request = Request { seed: held.run.state.checkpoint().clone(), ..held.run.state.request.clone() };
        let repo = self.repo(&request.repo).await?;
        let asking = Asking::new(Some(repo.identity().await.to_string()), "approve");
        let (verdict, site) =
            self.judge_again(&mut held, (&repo, &request), asking, Controls { backend: None, ..controls }).await?;
        let judgement = green(verdict, "the work does not pass, even with its protected changes".into())?;
        let claim = Claim::about(&held.run.state.request, &judgement, site, held.run.state.spend());
        held.record(Event::Approved { judgement }, &|_, _| {})?;
        files::write_whole(&self.home.receipt(id), &self.attach(&repo, &request.seed, claim).await?)?;
        Ok(Run::of(held.run.state, false))
    }

    /// Brings a green run's commit onto the branch that is checked out. If that has moved, the result is judged first.
    pub async fn accept(&self, id: &RunId, controls: Controls<'_>) -> Result<Run> {
        if let run @ Run { status: Status::Accepted, .. } = self.show(id)? {
            return Ok(run);
        }
        let mut held = self.hold(id, Verb::Accept).await?;
        let state = &held.run.state.clone();
        let request = &state.request;
        let passed = state.green_commit().ok_or_else(|| cannot(Verb::Accept, &held.run))?;
        let repo = self.repo(&request.repo).await?;
        if repo.root().starts_with(self.home.clones()) {
            let remedy = format!(
                "`greenlit accept {id} --pr`, in {}, gives it a pull request of its own",
                crate::quoted(repo.root())
            );
            return Err(Error::refused(
                "this run is of a clone that greenlit keeps, which has no files to bring it into",
                remedy,
            ));
        }
        self.ensure_receipt(&repo, state).await?;
        // Hidden files that have gone do not stand in the way, unless the close has to be run again.
        let apart = apart(&repo, &request.job, &hidden_of(request).unwrap_or_default());
        let (start, branch) = (repo.seed(&apart).await?, repo.current_branch().await?);
        let (head, is_snapshot) = (&start.commit, start.snapshot.is_some());
        let detached = || Error::refused("no branch is checked out", "switch to the branch that should get the change");
        let name = if is_snapshot { String::new() } else { branch.clone().ok_or_else(detached)? };
        if repo.is_ancestor(passed, head).await? {
            self.hear(&repo, id, Heard::Accepted).await?;
            let commit = passed.clone();
            return held.decide(Decision::Accept { commit, branch: name, again: None, originals: None });
        }
        if !is_snapshot {
            refuse_over_unsaved(&repo, state).await?;
        }
        let (commit, again) = match *head == request.baseline {
            true => (passed.clone(), None),
            false => {
                let commit = replay(&repo, request, passed, head).await?;
                let place = if is_snapshot {
                    "your files, which have changed".into()
                } else {
                    format!("`{name}`, which has moved")
                };
                let again = self.judge_moved(&repo, &mut held, (&place, head), &commit, controls).await?;
                if repo.current_branch().await? != branch || repo.seed(&apart).await?.commit != *head {
                    return Err(Error::refused(
                        "the checkout moved while the change was being judged",
                        "accept it again",
                    ));
                }
                (commit, Some(again))
            }
        };
        let originals = is_snapshot.then(|| self.home.originals(id));
        match &originals {
            Some(originals) => repo.write_back(head, &commit, originals).await?,
            None => repo
                .move_checkout(&name, head, &commit)
                .await
                .map_err(|error| Error::refused(error.to_string(), SAVE_FIRST))?,
        }
        let run = held.decide(Decision::Accept { commit, branch: name, again, originals })?;
        self.hear(&repo, id, Heard::Accepted).await.map(|()| run)
    }

    /// The run's close, on the change as it would land, with the branch's head as the baseline. A green gets a receipt.
    async fn judge_moved(
        &self,
        repo: &Repo,
        held: &mut Held,
        (place, head): (&str, &ObjectId),
        commit: &ObjectId,
        controls: Controls<'_>,
    ) -> Result<Judgement> {
        let state = &held.run.state.clone();
        let request = Request { seed: commit.clone(), baseline: head.clone(), ..state.request.clone() };
        // An approval holds for the very changes that the person saw, so only while the branch has left those files alone.
        let moved = repo.changed_paths(&state.request.baseline, head).await?;
        let is_untouched =
            |judgement: &&Judgement| !judgement.protected.first.iter().any(|path| moved.contains(&path.into()));
        let approved_by = state.judgement().filter(is_untouched).and_then(|judgement| judgement.approved_by.clone());
        let (verdict, site) =
            self.judge_again(held, (repo, &request), Asking::new(approved_by, "accept"), controls).await?;
        let judgement = green(verdict, format!("the change no longer passes on top of {place}"))?;
        let claim = Claim::about(&state.request, &judgement, site, state.spend());
        self.attach(repo, commit, Claim { baseline: head.clone(), ..claim }).await?;
        Ok(judgement)
    }

    /// A rubric's judge is paid from what the run has left.
    async fn judge_again(
        &self,
        held: &mut Held,
        (repo, request): (&Repo, &Request),
        asking: Asking,
        controls: Controls<'_>,
    ) -> Result<(Judgement, Site)> {
        let (hidden, venue) = (hidden_of(request)?, self.venue_to_judge_again(request, controls.backend).await?);
        let mut request = venue.host(request.clone());
        request.job.budget = held.run.state.unspent();
        let Alone { verdict, spend, site, .. } =
            self.judge_at(&venue, (repo, &request, &hidden), asking, controls).await;
        if spend != Spend::NOTHING {
            held.record(Event::Consulted { spend }, &|_, _| {})?;
        }
        Ok((verdict?, site))
    }
}

fn green(judgement: Judgement, what: String) -> Result<Judgement> {
    if judgement.is_green() { Ok(judgement) } else { Err(Error::Red { what, judgement: judgement.into() }) }
}

/// git would refuse too, but only after the close had been run again.
async fn refuse_over_unsaved(repo: &Repo, state: &RunState) -> Result<()> {
    let changes = state.candidate.iter().flat_map(|candidate| &candidate.changes.first);
    let changed: Vec<&Path> = changes.map(|change| Path::new(&change.path)).collect();
    match repo.unsaved().await?.iter().find(|unsaved| changed.contains(&unsaved.as_path())) {
        Some(path) => Err(Error::refused(format!("you have unsaved changes to {}", path.display()), SAVE_FIRST)),
        None => Ok(()),
    }
}

async fn replay(repo: &Repo, request: &Request, green: &ObjectId, head: &ObjectId) -> Result<ObjectId> {
    match repo.replay(&request.baseline, green, head).await? {
        // The branch has the change already.
        Merge::Clean(commit) if repo.tree_of(&commit).await? == repo.tree_of(head).await? => Ok(head.clone()),
        Merge::Clean(commit) => Ok(commit),
        Merge::Conflict(causes) => Err(Error::refused(
            format!("the change conflicts with what you have changed since: {}", causes.join(", ")),
            match request.snapshot {
                true => "run the job again from here".to_owned(),
                false => format!("run the job again from here, or merge `{}` by hand", request.branch()),
            },
        )),
    }
}
