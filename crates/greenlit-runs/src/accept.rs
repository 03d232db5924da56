//! The two decisions that ask the gate again: approving protected changes, and accepting onto a
//! branch that has moved.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use greenlit_core::door::{Status, Verb};
use greenlit_core::event::{Decision, Event};
use greenlit_core::fitted::Finding;
use greenlit_core::ids::{ObjectId, RunId};
use greenlit_core::record::{Defence, Judgement, Request};
use greenlit_core::state::RunState;
use greenlit_error::{Error, Result};
use greenlit_fs::files;
use greenlit_git::{Merge, Repo};
use greenlit_runner::stop::Stop;
use greenlit_store::{LockedRun, Owner, Profile, Run, records, repositories};
use greenlit_trust::claim::Claim;
use greenlit_trust::{Green, receipt};

use crate::checkout::Target;
use crate::controls::Controls;
use crate::locking::cannot;
use crate::playbook::Heard;
use crate::question::GateQuery;
use crate::run_branch::Work;
use crate::{checkout, locking, playbook, rejudge};

/// Allows the protected changes of a run's last tree. The gate then judges that tree with every
/// other defence.
pub async fn approve(owner: Owner<'_>, id: &RunId, controls: Controls<'_>) -> Result<Run> {
    let profile = owner.profile();
    let mut locked = locking::hold(owner, id, Verb::Approve).await?;
    let request = Request {
        seed: locked.run.state.checkpoint().clone(),
        ..locked.run.state.request.clone()
    };
    let repo = repositories::of_run(profile, &request).await?;
    let asking = GateQuery::new(Some(repo.identity().await.to_string()), "approve");
    let answer = rejudge::judge_again(
        profile,
        &mut locked,
        (&repo, &request),
        asking,
        Controls {
            backend: None,
            ..controls
        },
    )
    .await?;
    let (green, site) = answer.into_green("the work does not pass, even with your approval")?;
    let judgement = green.judgement().clone();
    let claim = Claim::about(
        &locked.run.state.request,
        &judgement,
        site,
        locked.run.state.spend(),
    );
    locked.record(Event::Approved { judgement }, &|_, _| {})?;
    files::write_whole(
        &profile.home.receipt(id),
        &receipt::attach(&profile.home, &repo, &green, &request.seed, claim).await?,
    )?;
    Ok(Run::of(locked.run.state, false))
}

/// Brings a green run's work onto the branch that is checked out at `dir`, or where that is no
/// checkout of its repository, in the run's own. Anything but the very commit that passed is judged
/// first.
pub async fn accept(
    owner: Owner<'_>,
    id: &RunId,
    dir: Option<&Path>,
    controls: Controls<'_>,
) -> Result<Run> {
    let profile = owner.profile();
    let run = records::show(&profile.home, id)?;
    if run.status == Status::Accepted {
        return Ok(run);
    }
    if !run.verbs().contains(&Verb::Accept) {
        return Err(cannot(Verb::Accept, &run));
    }
    let repo = checkout::for_accepting(profile, &run.state, dir).await?;
    // Accepts take turns, so that each is judged on top of the one before.
    let turn = profile.home.team_folder(&repo).join("locks/accept");
    let halted = || Error::from(Stop::Cancelled);
    let _turn = controls
        .halt
        .run_until_cancelled(files::lock(&turn))
        .await
        .ok_or_else(halted)??;
    if let run @ Run {
        status: Status::Accepted,
        ..
    } = records::show(&profile.home, id)?
    {
        return Ok(run);
    }
    let mut locked = locking::hold(owner, id, Verb::Accept).await?;
    let mut green = rejudge::green_of(profile, &repo, &mut locked, controls).await?;
    let state = &locked.run.state.clone();
    let target = Target::of(profile, &repo, &state.request).await?;
    let work = Work::of(&repo, state, &target.head).await?;
    let (commit, again) = if repo.is_ancestor(work.tip(), &target.head).await? {
        (work.tip().clone(), None)
    } else {
        let commit = landing(&repo, state, &work, &target.head).await?;
        target.check_nothing_unsaved(&repo, &commit).await?;
        let is_as_judged = commit == *state.checkpoint() && target.head == state.request.baseline;
        let again = match is_as_judged || commit == target.head {
            true => None,
            false => Some(
                judge_landing(
                    profile,
                    &repo,
                    &mut locked,
                    (&work, &target),
                    &commit,
                    controls,
                )
                .await?,
            ),
        };
        if again.is_some() && Target::of(profile, &repo, &state.request).await? != target {
            return Err(Error::refused(
                "the checkout moved while the change was being judged",
                "accept it again",
            ));
        }
        if let Some(again) = &again {
            green = again.clone();
        }
        let again = again.map(|again| again.judgement().clone());
        target
            .move_to(&repo, &green, &commit, &profile.home.originals(id))
            .await?;
        (commit, again)
    };
    let originals = Some(profile.home.originals(id))
        .filter(|originals| target.branch.is_none() && originals.exists());
    let run = locked.decide(Decision::Accept {
        commit,
        branch: target.branch.unwrap_or_default(),
        again,
        originals,
    })?;
    playbook::hear(&profile.home, &repo, id, Heard::Accepted)
        .await
        .map(|()| run)
}

/// The run's close, on the change as it would land, with the branch's head as the baseline. A green
/// gets a receipt.
async fn judge_landing(
    profile: &Profile,
    repo: &Repo,
    locked: &mut LockedRun,
    (work, target): (&Work, &Target),
    commit: &ObjectId,
    controls: Controls<'_>,
) -> Result<Green> {
    let state = &locked.run.state.clone();
    let request = Request {
        repo: repo.root().to_owned(),
        seed: commit.clone(),
        baseline: target.head.clone(),
        ..state.request.clone()
    };
    let approval = Approval::still_standing(repo, state, work, &target.head).await?;
    let asking = GateQuery::new(
        approval.as_ref().map(|approval| approval.by.clone()),
        "accept",
    );
    let mut judged =
        rejudge::judge_again(profile, locked, (repo, &request), asking, controls).await?;
    if approval.is_some_and(|approval| {
        judged
            .verdict
            .as_ref()
            .is_ok_and(|found| !approval.covers(found))
    }) {
        judged = rejudge::judge_again(
            profile,
            locked,
            (repo, &request),
            GateQuery::new(None, "accept"),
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
        (_, None) => "the change no longer passes on top of your files, which have changed".into(),
    };
    let (green, site) = judged.into_green(what)?;
    let claim = Claim::about(&state.request, green.judgement(), site, state.spend());
    receipt::attach(
        &profile.home,
        repo,
        &green,
        commit,
        Claim {
            baseline: target.head.clone(),
            ..claim
        },
    )
    .await?;
    Ok(green)
}

/// A person's yes to the protected changes and the findings of a run's green.
struct Approval {
    by: String,
    /// Where the record lists only the first of them, these are all the paths that the green
    /// changes.
    paths: BTreeSet<PathBuf>,
    total: usize,
    /// The defence and the file of each finding.
    findings: BTreeSet<(Defence, String)>,
}

impl Approval {
    /// It holds for the very changes that the person saw, so only while nothing else has touched
    /// those files.
    async fn still_standing(
        repo: &Repo,
        state: &RunState,
        work: &Work,
        head: &ObjectId,
    ) -> Result<Option<Self>> {
        let Some(Judgement {
            approved_by: Some(by),
            protected,
            findings,
            ..
        }) = state.judgement()
        else {
            return Ok(None);
        };
        let baseline = &state.request.baseline;
        let green = state.checkpoint();
        let mut paths: BTreeSet<PathBuf> = match protected.total > protected.first.len() {
            true => repo
                .changed_paths(baseline, green)
                .await?
                .into_iter()
                .collect(),
            false => protected.first.iter().map(PathBuf::from).collect(),
        };
        paths.extend(findings.iter().map(|finding| PathBuf::from(&finding.path)));
        let touched = [
            repo.changed_paths(baseline, head).await?,
            repo.changed_paths(green, work.tip()).await?,
        ];
        let is_untouched = !touched.iter().flatten().any(|path| paths.contains(path));
        Ok(is_untouched.then(|| Self {
            by: by.clone(),
            paths,
            total: protected.total,
            findings: findings
                .iter()
                .map(|one| (one.defence, one.path.clone()))
                .collect(),
        }))
    }

    fn covers(&self, judgement: &Judgement) -> bool {
        let protected = &judgement.protected;
        let is_approved = |one: &Finding| self.findings.contains(&(one.defence, one.path.clone()));
        judgement.findings.iter().all(is_approved)
            && protected.total <= self.total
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
