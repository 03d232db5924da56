//! Fitting a proposed job to what its close says of the seed, before any worker is paid.

use std::collections::BTreeSet;
use std::path::Path;

use greenlit_core::job::{Intent, Job, Kind};
use greenlit_core::outcome::Outcome;
use greenlit_core::record::StageStatus;
use greenlit_core::text;
use greenlit_error::Result;
use greenlit_gate::Baseline;
use greenlit_git::Repo;
use greenlit_runner::stop::Stop;
use greenlit_runs::Controls;
use greenlit_runs::rehearsal::rehearse;
use greenlit_store::Profile;
use greenlit_trust::JobFile;

use crate::goal;
use crate::propose::{Proof, Wishes, propose};

/// More than this, and the suite as a whole is broken.
const MOST_TOLERATED: usize = 500;

/// What a yes to a proposed job also covers.
pub const COVERED: &str = "These checks are first tried on the untouched files. If they pass, a fix or a change needs a new test too.\n\
    Tests that fail for other reasons, and checkers that do not work here, are named and set aside.";

/// Why a proposed job had to change, and from what to what.
pub type Refitted<'a> = &'a (dyn Fn(&str, &Job, &Job) + Sync);

/// The proposed job, as it has to be to show that its goal is met.
pub async fn fit(
    profile: &Profile,
    (repo, dir): (&Repo, &Path),
    (mut file, mut wishes): (JobFile, Wishes),
    tell: Refitted<'_>,
    controls: Controls<'_>,
) -> Result<JobFile> {
    wishes.name = Some(file.job.name.clone());
    loop {
        let left_out = wishes.without.len();
        let reasons = refit(profile, repo, &file.job, &mut wishes, controls).await?;
        if !reasons.is_empty() {
            let fitted = propose(profile, repo, dir, &wishes).await?;
            tell(&reasons.join("\n"), &file.job, &fitted.job);
            file = fitted;
        }
        // A checker that cannot start keeps those after it from being tried.
        if wishes.without.len() == left_out {
            return Ok(file);
        }
    }
}

/// Tries the job on the seed, and changes the wishes where it could not show that the goal is
/// met. Gives the reason for each change. What no other job could mend is left for the run to report.
async fn refit(
    profile: &Profile,
    repo: &Repo,
    job: &Job,
    wishes: &mut Wishes,
    controls: Controls<'_>,
) -> Result<Vec<String>> {
    match rehearse(profile, repo, job, controls).await? {
        Ok(baseline) => Ok(adjust(job, &baseline, wishes)),
        Err(stop @ (Stop::Cancelled | Stop::Red(Outcome::Halted, _))) => Err(stop.into()),
        Err(Stop::Red(..)) => Ok(Vec::new()),
    }
}

fn adjust(job: &Job, baseline: &Baseline, wishes: &mut Wishes) -> Vec<String> {
    let judgement = baseline.verdict().into_record();
    let survey = baseline.survey(job);
    let mut reasons = Vec::new();
    let mut tolerated = BTreeSet::new();
    let mut can_pass = true;
    let mut suite = None;
    let mut is_about_a_checker = false;
    for ((stage, record), at_seed) in job.close.iter().zip(&judgement.stages).zip(&survey) {
        let is_red = record.status == StageStatus::Red;
        if matches!(stage.kind, Kind::Count(_)) {
            let is_the_goal = goal::is_about_checker(&job.goal, &stage.name);
            is_about_a_checker |= is_the_goal;
            if !is_the_goal && (at_seed.has_crashed || is_red) {
                wishes.without.push(stage.name.clone());
                reasons.push(format!(
                    "The stage `{}` does not work here, so this job goes without it: {}",
                    stage.name, stage.cmd
                ));
            }
            continue;
        }
        suite = suite.or(at_seed.takes_tests.then_some(&stage.name));
        let mostly_passes = at_seed.passing.len() >= at_seed.failing.len()
            && at_seed.failing.len() <= MOST_TOLERATED;
        let unrelated = match mostly_passes {
            true if job.intent.is_some_and(Intent::keeps_behaviour) => {
                at_seed.failing.iter().collect()
            }
            true => goal::unrelated(&job.goal, &at_seed.failing, &at_seed.passing),
            false => Vec::new(),
        };
        let failed = record
            .tests
            .as_ref()
            .map_or(0, |tests| tests.failed as usize);
        can_pass &= record.status == StageStatus::Green
            || (is_red && failed > 0 && unrelated.len() == failed);
        tolerated.extend(
            unrelated
                .into_iter()
                .map(|test| &test.id)
                .filter(|id| !job.tolerated.contains(*id)),
        );
    }
    if !tolerated.is_empty() {
        let tests = text::count(tolerated.len(), "test");
        reasons.push(format!(
            "The goal does not seem to be about {tests} that the seed fails. This job tolerates each by name.\n\
            If one has to pass, name it in the goal."
        ));
        wishes.tolerated.extend(tolerated.into_iter().cloned());
    }
    let wants_more = job.intent.is_none_or(Intent::wants_a_test)
        && !is_about_a_checker
        && !goal::is_about_checks(&job.goal);
    if can_pass && wishes.proof == Proof::Checks && wants_more {
        let how = match suite {
            Some(_) => {
                "a new test as well:\none that fails on today's code, and passes with the change"
            }
            None => {
                "a new test, or else your review:\nno test results could be read from its checks"
            }
        };
        wishes.proof = Proof::NewTests;
        wishes.suite = suite.cloned();
        reasons.push(format!("The suite already passes, so it cannot show that this goal is met. This job asks for {how}."));
    }
    reasons
}
