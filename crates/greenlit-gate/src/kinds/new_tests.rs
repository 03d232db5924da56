//! `new-tests`: the candidate's tests, which pass on its own code, are run on the baseline's, where
//! one must fail.

use std::collections::{BTreeMap, BTreeSet};

use greenlit_core::event::Step;
use greenlit_core::job::Kind;
use greenlit_core::text;
use greenlit_ecosystem::census::{Case, Census, Status};
use greenlit_git::Workspace;
use greenlit_sandbox::End;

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

pub async fn check(trial: &Trial<'_>, workspace: &mut Workspace, own: &mut Pass) -> Result<Caught> {
    let close = &trial.gate.job.close;
    let guard = &trial.subject.guard;
    for (index, stage) in close
        .iter()
        .enumerate()
        .filter(|(_, stage)| matches!(stage.kind, Kind::NewTests))
    {
        let red = |why: &str| Ok(Some((index, Red::plain(why, Vec::new()))));
        let repaired = repaired_in_full(trial, index, &own.ran[&index].census);
        if guard.transplant.is_empty() && repaired.is_empty() {
            return red(
                "the change adds no test; add one that fails without the rest of the change",
            );
        }
        let tree = Tree::of(
            workspace,
            &workspace
                .edited(&trial.baseline.tree.commit, &guard.transplant)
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
        (trial.gate.on_step)(Step::Stage {
            stage: stage.name.clone(),
        });
        let old_code = trial
            .gate
            .run(
                workspace,
                StageRequest {
                    forgives: false,
                    ..trial.request(index, &tree, &label)
                },
            )
            .await?;

        let before = by_id(&trial.baseline.stages[index].ran.census);
        let without = by_id(&old_code.census);
        let with = &own.ran[&index].census;
        // A `setup` that builds the tests fails for those that need the change.
        if let Some(mishap) = old_code.mishap.as_ref().filter(|_| is_set_up) {
            return red(mishap.lines().next().unwrap_or_default());
        }
        let failed = old_code.end != End::Exited(stage.expect)
            || trial.baseline.stages[index].announces_fewer_failures_than(stage, &old_code);
        let is_a_changed_program = |case: &Case| {
            case.runner
                .runner()
                .is_some_and(|runner| runner.reports_programs)
                && guard
                    .transplant
                    .iter()
                    .any(|(path, _)| Some(&**path) == case.file())
        };
        let shows_the_change = |case: &&Case| match (before.get(&*case.id), without.get(&*case.id))
        {
            _ if trial.baseline.excuses(trial.gate.job, &case.id) => false,
            (Some(Status::Failed), _) if !repaired.contains(&*case.id) => false,
            (_, Some(status)) => *status == Status::Failed,
            // It did not build or load, because what it tests is not there yet.
            (known, None) => failed && (known.is_none() || is_a_changed_program(case)),
        };
        let passing = with
            .cases
            .iter()
            .filter(|case| case.status == Status::Passed);
        let count = passing.filter(shows_the_change).count();
        own.records[index].summary += &match count {
            0 if with.cases.is_empty() && failed => {
                "; its tests fail on the seed's code".to_owned()
            }
            0 => {
                return red(
                    "no new or changed test fails on the seed's code, so none of them shows what the change does",
                );
            }
            count => format!(
                "; {} red on the seed's code",
                text::count(count, "new test")
            ),
        };
    }
    Ok(None)
}
