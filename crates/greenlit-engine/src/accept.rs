//! The two decisions that ask the gate again: approving protected changes, and accepting onto a branch that has moved.

mod checkout;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use greenlit_core::door::{Status, Verb};
use greenlit_core::event::{Decision, Event};
use greenlit_core::ids::{ObjectId, RunId};
use greenlit_core::money::Spend;
use greenlit_core::record::{Judgement, Request};
use greenlit_core::state::RunState;
use greenlit_git::{Merge, Repo, files};

use self::checkout::Target;
use crate::door::{Held, cannot};
use crate::job_file::hidden_of;
use crate::playbook::Heard;
use crate::receipt::Claim;
use crate::run::Stop;
use crate::run_branch::Work;
use crate::venue::{Alone, Asking, Site};
use crate::{Controls, Engine, Error, Result, Run, repositories};

impl Engine {
    /// Allows the protected changes of a run's last tree. The gate then judges that tree with every other defence.
    pub async fn approve(&self, id: &RunId, controls: Controls<'_>) -> Result<Run> {
        let mut held = self.hold(id, Verb::Approve).await?;
        let request = Request {
            seed: held.run.state.checkpoint().clone(),
            ..held.run.state.request.clone()
        };
        let repo = repositories::of_run(self, &request).await?;
        let asking = Asking::new(Some(repo.identity().await.to_string()), "approve");
        let (verdict, site) = self
            .judge_again(
                &mut held,
                (&repo, &request),
                asking,
                Controls {
                    backend: None,
                    ..controls
                },
            )
            .await?;
        let judgement = green(
            verdict,
            "the work does not pass, even with its protected changes".into(),
        )?;
        let claim = Claim::about(
            &held.run.state.request,
            &judgement,
            site,
            held.run.state.spend(),
        );
        held.record(Event::Approved { judgement }, &|_, _| {})?;
        files::write_whole(
            &self.home.receipt(id),
            &self.attach(&repo, &request.seed, claim).await?,
        )?;
        Ok(Run::of(held.run.state, false))
    }

    /// Brings a green run's work onto the branch that is checked out at `dir`, or where that is no checkout of its
    /// repository, in the run's own. Anything but the very commit that passed is judged first.
    pub async fn accept(
        &self,
        id: &RunId,
        dir: Option<&Path>,
        controls: Controls<'_>,
    ) -> Result<Run> {
        let run = self.show(id)?;
        if run.status == Status::Accepted {
            return Ok(run);
        }
        self.as_owner()?;
        if !run.verbs().contains(&Verb::Accept) {
            return Err(cannot(Verb::Accept, &run));
        }
        let repo = checkout::for_accepting(self, &run.state, dir).await?;
        // Accepts take turns, so that each is judged on top of the one before.
        let turn = self.home.desk(&repo).join("locks/accept");
        let halted = || Error::from(Stop::Cancelled);
        let _turn = controls
            .halt
            .run_until_cancelled(files::lock(&turn))
            .await
            .ok_or_else(halted)??;
        if let run @ Run {
            status: Status::Accepted,
            ..
        } = self.show(id)?
        {
            return Ok(run);
        }
        let mut held = self.hold(id, Verb::Accept).await?;
        let state = &held.run.state.clone();
        self.ensure_receipt(&repo, state).await?;
        let target = Target::of(self, &repo, &state.request).await?;
        let work = Work::of(&repo, state, &target.head).await?;
        let (commit, again) = if repo.is_ancestor(work.tip(), &target.head).await? {
            (work.tip().clone(), None)
        } else {
            let commit = landing(&repo, state, &work, &target.head).await?;
            target.check_nothing_unsaved(&repo, &commit).await?;
            let is_as_judged =
                commit == *state.checkpoint() && target.head == state.request.baseline;
            let again = match is_as_judged || commit == target.head {
                true => None,
                false => Some(
                    self.judge_landing(&repo, &mut held, (&work, &target), &commit, controls)
                        .await?,
                ),
            };
            if again.is_some() && Target::of(self, &repo, &state.request).await? != target {
                return Err(Error::refused(
                    "the checkout moved while the change was being judged",
                    "accept it again",
                ));
            }
            target
                .move_to(&repo, &commit, &self.home.originals(id))
                .await?;
            (commit, again)
        };
        let originals = Some(self.home.originals(id))
            .filter(|originals| target.branch.is_none() && originals.exists());
        let run = held.decide(Decision::Accept {
            commit,
            branch: target.branch.unwrap_or_default(),
            again,
            originals,
        })?;
        self.hear(&repo, id, Heard::Accepted).await.map(|()| run)
    }

    /// The run's close, on the change as it would land, with the branch's head as the baseline. A green gets a receipt.
    async fn judge_landing(
        &self,
        repo: &Repo,
        held: &mut Held,
        (work, target): (&Work, &Target),
        commit: &ObjectId,
        controls: Controls<'_>,
    ) -> Result<Judgement> {
        let state = &held.run.state.clone();
        let request = Request {
            repo: repo.root().to_owned(),
            seed: commit.clone(),
            baseline: target.head.clone(),
            ..state.request.clone()
        };
        let approval = Approval::still_standing(repo, state, work, &target.head).await?;
        let asking = Asking::new(
            approval.as_ref().map(|approval| approval.by.clone()),
            "accept",
        );
        let mut judged = self
            .judge_again(held, (repo, &request), asking, controls)
            .await?;
        if approval.is_some_and(|approval| !approval.covers(&judged.0)) {
            judged = self
                .judge_again(
                    held,
                    (repo, &request),
                    Asking::new(None, "accept"),
                    controls,
                )
                .await?;
        }
        let what = match (work, &target.branch) {
            (Work::TouchedUp(own), _) => {
                format!(
                    "the change does not pass with your commits on `{}`; mend them there, or merge it yourself",
                    own.name
                )
            }
            (_, Some(branch)) => {
                format!("the change no longer passes on top of `{branch}`, which has moved")
            }
            (_, None) => {
                "the change no longer passes on top of your files, which have changed".into()
            }
        };
        let (verdict, site) = judged;
        let judgement = green(verdict, what)?;
        let claim = Claim::about(&state.request, &judgement, site, state.spend());
        self.attach(
            repo,
            commit,
            Claim {
                baseline: target.head.clone(),
                ..claim
            },
        )
        .await?;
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
        let (hidden, venue) = (
            hidden_of(request)?,
            self.venue_to_judge_again(request, controls.backend).await?,
        );
        let mut request = venue.host(request.clone());
        request.job.budget = held.run.state.unspent();
        let Alone {
            verdict,
            spend,
            site,
            ..
        } = self
            .judge_at(&venue, (repo, &request, &hidden), asking, controls)
            .await;
        if spend != Spend::NOTHING {
            held.record(Event::Consulted { spend }, &|_, _| {})?;
        }
        Ok((verdict?, site))
    }
}

fn green(judgement: Judgement, what: String) -> Result<Judgement> {
    if judgement.is_green() {
        Ok(judgement)
    } else {
        Err(Error::Red {
            what,
            judgement: judgement.into(),
        })
    }
}

/// A person's yes to the protected changes of a run's green.
struct Approval {
    by: String,
    /// Where the record lists only the first of them, these are all the paths that the green changes.
    paths: BTreeSet<PathBuf>,
    total: usize,
}

impl Approval {
    /// It holds for the very changes that the person saw, so only while nothing else has touched those files.
    async fn still_standing(
        repo: &Repo,
        state: &RunState,
        work: &Work,
        head: &ObjectId,
    ) -> Result<Option<Self>> {
        let Some(Judgement {
            approved_by: Some(by),
            protected,
            ..
        }) = state.judgement()
        else {
            return Ok(None);
        };
        let baseline = &state.request.baseline;
        let green = state.checkpoint();
        let paths: BTreeSet<PathBuf> = match protected.total > protected.first.len() {
            true => repo
                .changed_paths(baseline, green)
                .await?
                .into_iter()
                .collect(),
            false => protected.first.iter().map(PathBuf::from).collect(),
        };
        let touched = [
            repo.changed_paths(baseline, head).await?,
            repo.changed_paths(green, work.tip()).await?,
        ];
        let is_untouched = !touched.iter().flatten().any(|path| paths.contains(path));
        Ok(is_untouched.then(|| Self {
            by: by.clone(),
            paths,
            total: protected.total,
        }))
    }

    fn covers(&self, judgement: &Judgement) -> bool {
        let protected = &judgement.protected;
        protected.total <= self.total
            && protected
                .first
                .iter()
                .all(|path| self.paths.contains(Path::new(path)))
    }
}

/// The commit that `head` would move to. It is `head` itself where that has the change already.
async fn landing(repo: &Repo, state: &RunState, work: &Work, head: &ObjectId) -> Result<ObjectId> {
    let request = &state.request;
    if matches!(work, Work::Green(_)) && *head == request.baseline {
        return Ok(work.tip().clone());
    }
    match work.replay(repo, &request.baseline, head).await? {
        Merge::Clean(commit) => Ok(commit),
        Merge::Conflict(causes) => Err(Error::refused(
            format!(
                "the change conflicts with what you have changed since: {}",
                causes.join(", ")
            ),
            match request.snapshot {
                true => "run the job again from here".to_owned(),
                false => format!(
                    "run the job again from here, or merge `{}` by hand",
                    state.branch
                ),
            },
        )),
    }
}
