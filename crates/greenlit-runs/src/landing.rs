//! Putting a green on a checkout's branch: on top of what that has now, and in the user's words.

use greenlit_core::event::{Event, Unlanded};
use greenlit_core::ids::ObjectId;
use greenlit_core::record::{Judgement, Request};
use greenlit_core::state::RunState;
use greenlit_error::{Error, Result};
use greenlit_fs::{At, files};
use greenlit_git::{Merge, Repo};
use greenlit_store::{LockedRun, Profile};
use greenlit_trust::claim::Claim;
use greenlit_trust::{Green, receipt};

use crate::checkout::Target;
use crate::controls::Controls;
use crate::question::GateQuery;
use crate::rejudge;
use crate::run_branch::Work;
use crate::wording::Wording;

pub struct Landing<'a> {
    pub profile: &'a Profile,
    pub repo: &'a Repo,
    pub state: &'a RunState,
    pub work: &'a Work,
    pub target: &'a Target,
    pub controls: Controls<'a>,
}

impl Landing<'_> {
    /// Gives the branch's new commit, and the gate's word on it where that is not the run's own. A conflict or a red
    /// is recorded.
    pub async fn land(
        &self,
        locked: &mut LockedRun,
        mut green: Green,
        wording: &Wording,
    ) -> Result<(ObjectId, Option<Judgement>)> {
        let Self {
            profile,
            repo,
            state,
            target,
            ..
        } = *self;
        let request = &state.request;
        let mut commit = self.on_top(locked).await?;
        if commit == target.head {
            return Ok((commit, None));
        }
        target.check_nothing_unsaved(repo, request, &commit).await?;
        if target.branch.is_some() {
            commit = wording.apply(repo, state, &target.head, &commit).await?;
        }
        let is_as_judged =
            target.head == request.baseline && repo.tree_of(&commit).await? == *green.tree();
        let is_the_runs_own = is_as_judged && commit == *state.checkpoint();
        if !is_the_runs_own {
            let signed;
            if is_as_judged {
                let file = profile.home.receipt(&request.run);
                let own = std::fs::read(&file).at(&file)?;
                signed = receipt::reissue(&profile.home, repo, &own, &commit).await?;
            } else {
                (green, signed) = self.judge(locked, &commit).await?;
            }
            files::write_whole(&profile.home.landed_receipt(&request.run), &signed)?;
            if Target::of(profile, repo, request).await? != *target {
                return Err(Error::refused(
                    "the checkout moved while the change was being judged",
                    "accept it again",
                ));
            }
        }
        target
            .move_to(
                repo,
                request,
                (&green, &commit),
                &profile.home.originals(&request.run),
            )
            .await?;
        Ok((
            commit,
            (!is_the_runs_own).then(|| green.judgement().clone()),
        ))
    }

    /// The commit that the branch would move to. It is its own tip where that has the change already.
    async fn on_top(&self, locked: &mut LockedRun) -> Result<ObjectId> {
        let request = &self.state.request;
        let head = &self.target.head;
        if matches!(self.work, Work::Green(_)) && *head == request.baseline {
            return Ok(self.work.tip().clone());
        }
        let conflicts = match self.work.replay(self.repo, request, head).await? {
            Merge::Clean(commit) => return Ok(commit),
            Merge::Conflict(causes) => causes,
        };
        let what = format!(
            "the change conflicts with what you have changed since: {}",
            conflicts.join(", ")
        );
        let remedy = match request.snapshot {
            true => "run the job again from here".to_owned(),
            false => format!(
                "`greenlit rerun {}` has the worker go on from here; or merge `{}` by hand",
                request.run, self.state.branch
            ),
        };
        self.record(locked, conflicts, None)?;
        Err(Error::refused(what, remedy))
    }

    fn record(
        &self,
        locked: &mut LockedRun,
        conflicts: Vec<String>,
        judgement: Option<Judgement>,
    ) -> Result<()> {
        let refusal = Unlanded {
            branch: self.target.branch.clone(),
            onto: self.target.head.clone(),
            conflicts,
            judgement,
        };
        locked.record(Event::Unlanded { refusal }, &|_, _| {})
    }

    /// The run's close, on the change as it would land, with the branch's head as the baseline. A green gets a
    /// receipt.
    async fn judge(&self, locked: &mut LockedRun, commit: &ObjectId) -> Result<(Green, Vec<u8>)> {
        let Self {
            profile,
            repo,
            state,
            target,
            ..
        } = *self;
        let request = Request {
            repo: repo.root().to_owned(),
            seed: commit.clone(),
            baseline: target.head.clone(),
            ..state.request.clone()
        };
        let query = GateQuery::new(None, "accept");
        let judged =
            rejudge::judge_again(profile, locked, (repo, &request), query, self.controls).await?;
        if let (Ok(red), None) = (&judged.verdict, &judged.green) {
            self.record(locked, Vec::new(), Some(red.clone()))?;
        }
        let what = match (self.work, &target.branch) {
            (Work::TouchedUp(own), _) if !request.is_by_hand => format!(
                "the change does not pass with your commits on `{}`; mend them there, or merge it yourself",
                own.name
            ),
            (_, Some(branch)) => format!(
                "the change no longer passes on top of `{branch}`, which has moved; `greenlit rerun {}` has the worker go on from there",
                request.run
            ),
            (_, None) => {
                "the change no longer passes on top of your files, which have changed".into()
            }
        };
        let (green, site) = judged.into_green(what)?;
        let claim = Claim {
            baseline: target.head.clone(),
            ..Claim::about(&state.request, green.judgement(), site, state.spend())
        };
        let signed = receipt::attach(&profile.home, repo, &green, commit, claim).await?;
        Ok((green, signed))
    }
}
