//! `new-tests`: the candidate's tests, which pass on its own code, are run on the baseline's, where
//! one must fail.

use std::collections::{BTreeMap, BTreeSet};

use greenlit_core::event::Step;
use greenlit_core::fitted::Finding;
use greenlit_core::job::Kind;
use greenlit_core::record::Defence;
use greenlit_core::text;
use greenlit_ecosystem::census::{Case, Census, Status};
use greenlit_git::Workspace;
use greenlit_sandbox::End;

use crate::alone::SLOW;
use crate::fitted::{Findings, Repaired};
use crate::grade::Red;
use crate::judge::{Caught, Pass, Trial};
use crate::stage::StageRequest;
use crate::{Result, Tree};

fn by_id(census: &Census) -> BTreeMap<&str, Status> {
    census
        .cases
        .iter()
        .map(|case| (&*case.id, case.status))
        .collect()
}

/// The tolerated tests that failed at the baseline and pass now, but for those of a file in which
/// another still fails. They show what the change does as well as a new test would.
fn repaired_in_full<'a>(trial: &Trial<'a>, index: usize, now: &Census) -> BTreeSet<&'a str> {
    let failing = now.cases.iter().filter(|case| case.is_failure());
    let half_done: BTreeSet<_> = failing.map(|case| &case.place).collect();
    let then = trial.baseline.stages[index].ran.census.cases.iter();
    then.filter(|case| case.is_failure() && trial.gate.job.tolerated.contains(&case.id))
        .filter(|case| !half_done.contains(&case.place))
        .map(|case| &*case.id)
        .collect()
}

/// In a job that has an `intent`, work that no test shows is for a person to read.
pub async fn check(
    trial: &Trial<'_>,
    workspace: &mut Workspace,
    own: &mut Pass,
    findings: &mut Findings<'_>,
) -> Result<Caught> {
    let job = trial.gate.job;
    let stages = job.close.iter().enumerate();
    for (index, _) in stages.filter(|(_, stage)| matches!(stage.kind, Kind::NewTests)) {
        match prove(trial, workspace, index, &own.ran[&index].census).await? {
            Proof::Shown(how) => own.records[index].summary += &how,
            Proof::Lacking(why)
                if job.intent.is_some() && !trial.subject.is_the(trial.baseline) =>
            {
                findings.take(
                    index,
                    vec![Finding::of_the_whole(Defence::RealTest, why.into())],
                );
            }
            Proof::Lacking(why) => return Ok(Some((index, Red::plain(why, Vec::new())))),
            Proof::Prevented(why) => return Ok(Some((index, Red::plain(why, Vec::new())))),
        }
    }
    Ok(None)
}

enum Proof {
    Shown(String),
    Lacking(&'static str),
    Prevented(String),
}

/// `with` is the census of the candidate.
async fn prove(
    trial: &Trial<'_>,
    workspace: &mut Workspace,
    index: usize,
    with: &Census,
) -> Result<Proof> {
    let close = &trial.gate.job.close;
    let stage = &close[index];
    let transplant = &trial.subject.guard.transplant;
    if transplant.is_empty() && repaired_in_full(trial, index, with).is_empty() {
        return Ok(Proof::Lacking(
            "the change adds no test; add one that fails without the rest of the change",
        ));
    }
    let tree = Tree::of(
        workspace,
        &workspace
            .edited(&trial.baseline.tree.commit, transplant)
            .await?,
    )
    .await?;
    let is_set_up = trial.enter(workspace, &tree).await?;
    let label = format!("{}-on-seed", trial.label);
    for needed in (0..index).filter(|earlier| {
        stage.needs.contains(&close[*earlier].name) && !close[*earlier].is_hidden()
    }) {
        trial
            .gate
            .run(workspace, trial.request(needed, &tree, &label))
            .await?;
    }
    let then = &trial.baseline.stages[index];
    let request = StageRequest {
        forgives: false,
        ..trial.request(index, &tree, &label)
    };
    let step = || {
        (trial.gate.on_step)(Step::Defence {
            stage: stage.name.clone(),
            defence: Defence::RealTest,
        })
    };
    let shown = |count| {
        Proof::Shown(format!(
            "; {} red on the seed's code",
            text::count(count, "new test")
        ))
    };
    // The new and rewritten tests are nearly always enough. That one of them was not run shows nothing.
    if then.ran.elapsed >= SLOW
        && let only @ [_, ..] = &Repaired::of(trial, workspace, index, with).await?.names[..]
    {
        step();
        let some = trial
            .gate
            .run(workspace, StageRequest { only, ..request })
            .await?;
        let unloaded: BTreeSet<_> = some
            .census
            .cases
            .iter()
            .filter(|case| case.status == Status::Broken)
            .filter_map(Case::file)
            .collect();
        let has_not_loaded = |case: &Case| case.file().is_some_and(|file| unloaded.contains(file));
        if let count @ 1.. = showing(trial, index, (with, &some.census), &has_not_loaded, &[]) {
            return Ok(shown(count));
        }
    }
    step();
    let old_code = trial.gate.run(workspace, request).await?;
    // A `setup` that builds the tests fails for those that need the change.
    if let Some(mishap) = old_code.mishap.as_ref().filter(|_| is_set_up) {
        return Ok(Proof::Prevented(
            mishap.lines().next().unwrap_or_default().to_owned(),
        ));
    }
    let failed = old_code.end != End::Exited(stage.expect)
        || then.announces_fewer_failures_than(stage, &old_code);
    let both = (with, &old_code.census);
    let mut count = showing(trial, index, both, &|_| failed, &[]);
    if count == 0 && failed {
        let rewritten = Repaired::of(trial, workspace, index, with).await?.names;
        count = showing(trial, index, both, &|_| failed, &rewritten);
    }
    Ok(match count {
        0 if with.cases.is_empty() && failed => {
            Proof::Shown("; its tests fail on the seed's code".into())
        }
        0 => Proof::Lacking(
            "no new or changed test fails on the seed's code, so none of them shows what the change does",
        ),
        count => shown(count),
    })
}

/// How many tests pass with the change, and fail without it. One that hangs, or that crashes its runner, is never
/// reported as failed, so for those in `rewritten` it is enough to have no result.
fn showing(
    trial: &Trial<'_>,
    index: usize,
    (with, without): (&Census, &Census),
    has_not_loaded: &dyn Fn(&Case) -> bool,
    rewritten: &[String],
) -> usize {
    let repaired = repaired_in_full(trial, index, with);
    let before = by_id(&trial.baseline.stages[index].ran.census);
    let without = by_id(without);
    let is_a_changed_program = |case: &Case| {
        case.runner
            .runner()
            .is_some_and(|runner| runner.reports_programs)
            && trial
                .subject
                .guard
                .transplant
                .iter()
                .any(|(path, _)| Some(&**path) == case.file())
    };
    let shows_the_change = |case: &&Case| match (before.get(&*case.id), without.get(&*case.id)) {
        _ if trial.baseline.excuses(trial.gate.job, &case.id) => false,
        (Some(Status::Failed), _) if !repaired.contains(&*case.id) => false,
        (_, Some(status)) => *status == Status::Failed,
        (Some(Status::Passed), None) if rewritten.contains(&case.name) => true,
        // It did not build or load, because what it tests is not there yet.
        (known, None) => has_not_loaded(case) && (known.is_none() || is_a_changed_program(case)),
    };
    with.cases
        .iter()
        .filter(|case| case.status == Status::Passed)
        .filter(shows_the_change)
        .count()
}
