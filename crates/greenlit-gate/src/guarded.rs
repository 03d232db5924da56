//! The guarded run: the close once more, with the protected content that nobody has approved put back.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use greenlit_core::event::Step;
use greenlit_core::fitted::Finding;
use greenlit_core::record::{Defence, StageStatus};
use greenlit_core::text;
use greenlit_ecosystem::census::{Case, Census, Status};
use greenlit_ecosystem::compare;
use greenlit_git::Workspace;

use crate::alone::{Selection, goes_by_tests};
use crate::canary::Canaries;
use crate::fitted::Findings;
use crate::grade::{LOST, Red};
use crate::judge::{Caught, Pass, Trial, add_new};
use crate::kinds::unwritten::awaits_its_tests;
use crate::{Baseline, Result, Tree, gist, impact, is_on};

/// A quicker suite is run whole.
const SLOW: Duration = Duration::from_secs(8);

/// What the defences made of a candidate.
#[derive(Default)]
pub struct Held {
    pub caught: Caught,
    /// It is only for changes to protected content, which a person can allow.
    pub is_for_review: bool,
}

impl Held {
    pub fn red(caught: Caught) -> Self {
        Self {
            caught,
            is_for_review: false,
        }
    }
}

pub struct Guarded<'a> {
    pub trial: &'a Trial<'a>,
}

fn passed(census: &Census) -> BTreeSet<&str> {
    let passed = census
        .cases
        .iter()
        .filter(|case| case.status == Status::Passed);
    passed.map(|case| &*case.id).collect()
}

impl Guarded<'_> {
    /// Also flies the canaries, on each layer as a pass leaves it.
    pub async fn hold(
        &self,
        workspace: &mut Workspace,
        own: &mut Pass,
        findings: &mut Findings<'_>,
    ) -> Result<Held> {
        let trial = self.trial;
        let subject = trial.subject;
        let mut whole = Vec::new();
        let mut partial = Vec::new();
        for index in self.guarded_stages() {
            match self
                .tests_at_risk(workspace, index, &own.ran[&index].census)
                .await?
            {
                Some(tests) => partial.push((index, tests)),
                None => whole.push(index),
            }
        }
        let mut canaries = Canaries::new(trial);
        canaries
            .fly_for(workspace, &subject.tree, own, &|index| {
                !whole.contains(&index)
            })
            .await?;
        let mut tree = subject.tree.clone();
        if !whole.is_empty() || !partial.is_empty() {
            tree = Tree::of(
                workspace,
                &workspace
                    .edited(&tree.commit, &subject.guard.restore)
                    .await?,
            )
            .await?;
        }
        for (index, tests) in partial {
            if self.pass_alone(workspace, &tree, index, &tests).await? {
                let record = &mut own.records[index];
                record.defences.push(Defence::GuardedRun);
                record.summary += &format!(
                    "; the guarded run had the {} that the change can reach",
                    text::count(tests.ids.len(), "test")
                );
            } else {
                whole.push(index);
            }
        }
        let mut guarded = None;
        if !whole.is_empty() {
            let pass = guarded.insert(
                trial
                    .pass(workspace, &tree, &whole, Some(Defence::GuardedRun))
                    .await?,
            );
            if let Some((index, red)) = self.guarded_failure(own, pass, &whole) {
                let other = self
                    .lost_elsewhere(own)
                    .or(self.lost_either_way(index, own, pass));
                let other = other.or(canaries.settle(workspace, own).await?);
                return Ok(Held {
                    is_for_review: other.is_none(),
                    caught: other.or(Some((index, red))),
                });
            }
            for index in &whole {
                let record = &mut own.records[*index];
                record.defences.push(Defence::GuardedRun);
                add_new(&mut record.unstable, &pass.records[*index].unstable);
                add_new(&mut record.quarantined, &pass.records[*index].quarantined);
            }
            canaries
                .fly_for(workspace, &tree, pass, &|index| whole.contains(&index))
                .await?;
        } else if let (Some(_), caught @ Some(_)) =
            (&subject.allowed.whole, self.lost_elsewhere(own))
        {
            return Ok(Held::red(caught));
        }
        for (index, ran) in &own.ran {
            let ran = guarded
                .as_ref()
                .filter(|_| whole.contains(index))
                .map_or(ran, |pass| &pass.ran[index]);
            findings.doubt(*index, self.dwindled(*index, &ran.census));
        }
        Ok(Held::red(canaries.settle(workspace, own).await?))
    }

    /// Tests that the code lists for itself, as where each of its formats is one, and that it lists no more.
    fn dwindled(&self, index: usize, now: &Census) -> Vec<Finding> {
        let Trial {
            gate,
            baseline,
            subject,
            ..
        } = self.trial;
        if !goes_by_tests(&gate.job.close[index])
            || !is_on(Defence::Census)
            || subject.allowed.whole.is_some()
        {
            return Vec::new();
        }
        let owed = subject.owed(&baseline.stages[index].ran.census, None);
        let gone = compare::dwindled(&owed, now).into_iter();
        gone.map(|test| {
            Finding::of_the_whole(Defence::Census, format!("the test `{test}` no longer runs"))
        })
        .collect()
    }

    /// In a slow suite whose changes are only plain tests, the others have passed as they are. Those that such a test
    /// could have helped to pass are the ones that failed before, and the ones that reach the change. `None` where
    /// the whole stage has to run.
    async fn tests_at_risk(
        &self,
        workspace: &Workspace,
        index: usize,
        own: &Census,
    ) -> Result<Option<Selection>> {
        let Trial {
            gate,
            baseline,
            subject,
            ..
        } = self.trial;
        let then = &baseline.stages[index];
        let is_worth_it = then.ran.elapsed.saturating_sub(then.ran.building) >= SLOW
            && goes_by_tests(&gate.job.close[index])
            && subject.guard.forbidden.is_empty()
            && !then
                .ran
                .census
                .cases
                .iter()
                .any(|case| case.status == Status::Broken)
            && compare::gone(&then.ran.census, own).is_empty();
        if !is_worth_it {
            return Ok(None);
        }
        for restored @ (path, _) in &subject.guard.restore {
            if !then.protection.is_only_tests(path, &baseline.tree.files)
                || !impact::has_only_plain_tests(path, &subject.texts(workspace, restored).await?)
            {
                return Ok(None);
            }
        }
        let all = &then.ran.census;
        let Some(mut tests) = impact::tests_reaching(self.trial, workspace, all).await? else {
            return Ok(None);
        };
        tests.extend(all.cases.iter().filter(|case| case.is_failure()));
        let passing = passed(own);
        tests.retain(|case| case.status != Status::Skipped && passing.contains(&*case.id));
        Ok(Selection::exactly(&tests).filter(|some| some.ids.len() < all.cases.len()))
    }

    async fn pass_alone(
        &self,
        workspace: &mut Workspace,
        tree: &Tree,
        index: usize,
        tests: &Selection,
    ) -> Result<bool> {
        let trial = self.trial;
        if tests.ids.is_empty() {
            return Ok(true);
        }
        let stage = trial.gate.job.close[index].name.clone();
        (trial.gate.on_step)(Step::Defence {
            stage,
            defence: Defence::GuardedRun,
        });
        let label = format!("{}-guarded-part", trial.label);
        let ran = trial
            .alone(workspace, tree, index, &tests.names, &label)
            .await?;
        Ok(ran.is_some_and(|ran| {
            let passing = passed(&ran.census);
            ran.mishap.is_none()
                && ran.census.tally().failed == 0
                && tests.ids.iter().all(|id| passing.contains(&**id))
        }))
    }

    /// The stages whose protected content the candidate changed, and that mean something without
    /// those changes.
    fn guarded_stages(&self) -> Vec<usize> {
        if self.trial.subject.allowed.whole.is_some() || !is_on(Defence::GuardedRun) {
            return Vec::new();
        }
        let close = &self.trial.gate.job.close;
        let guard = &self.trial.subject.guard;
        let needs_new_files = |index: usize| {
            let ran = &self.trial.baseline.stages[index].ran;
            awaits_its_tests(&close[index], &ran.census, &self.trial.baseline.tree)
                && ran.end != greenlit_sandbox::End::Exited(close[index].expect)
        };
        (0..close.len())
            .filter(|index| {
                !guard.by_stage[*index].is_empty()
                    && (!needs_new_files(*index) || !guard.forbidden.is_empty())
            })
            .collect()
    }

    fn guarded_failure(&self, own: &Pass, pass: &Pass, guarded: &[usize]) -> Caught {
        let guard = &self.trial.subject.guard;
        let red = guarded
            .iter()
            .copied()
            .find(|index| pass.records[*index].status == StageStatus::Red);
        let evaded = guarded.iter().find_map(|index| {
            let [own, pass] = [own, pass].map(|pass| pass.ran.get(index));
            let tests = Baseline::evaded(self.trial.gate.job, &own?.census, &pass?.census);
            (!tests.is_empty()).then_some((*index, tests))
        });
        // A test that is only renamed has another in its place.
        let fewer = guarded.iter().find_map(|index| {
            let (now, then) = (&own.ran.get(index)?.census, &pass.ran.get(index)?.census);
            let gone = compare::gone(then, now);
            (gone.len() > compare::gone(now, then).len()).then_some((*index, gone))
        });
        let (index, summary, mut lines) = match (red, evaded) {
            (Some(index), _) => {
                let record = &pass.records[index];
                let summary = format!(
                    "passes only with its changes to protected files; without them: {}",
                    record.summary
                );
                (
                    index,
                    summary,
                    gist(&record.evidence, 40)
                        .lines()
                        .map(str::to_owned)
                        .collect(),
                )
            }
            (None, Some((index, tests))) => (
                index,
                "changes or removes tests that are tolerated, and that still fail as they were"
                    .to_owned(),
                tests.iter().map(|test| format!("FAILED {test}")).collect(),
            ),
            (None, None) if let Some((index, tests)) = fewer => (
                index,
                "removes tests that pass".to_owned(),
                tests
                    .into_iter()
                    .take(40)
                    .map(|test| format!("GONE {test}"))
                    .collect(),
            ),
            (None, None) if guard.forbidden.is_empty() => return None,
            (None, None) => (
                guarded[0],
                "has changes that only a person can allow".to_owned(),
                Vec::new(),
            ),
        };
        lines.extend(
            guard
                .forbidden
                .iter()
                .map(|what| format!("NOT ALLOWED: {what}")),
        );
        lines.extend(
            guard.by_stage[index]
                .iter()
                .map(|path| format!("PROTECTED {}", path.display())),
        );
        Some((index, Red::by(Defence::GuardedRun, summary, lines)))
    }

    /// Tests that are lost with the protected changes and without them, which those changes
    /// therefore do not explain.
    fn lost_either_way(&self, index: usize, own: &Pass, guarded: &Pass) -> Caught {
        let lost = |pass: &Pass| {
            let now = &pass.ran.get(&index)?.census;
            let owed = self
                .trial
                .subject
                .owed(&self.trial.baseline.stages[index].ran.census, Some(now));
            Some(compare::lost(&owed, now, &|_| true))
        };
        let by_census = guarded.records[index].caught_by == Some(Defence::Census)
            && self.trial.subject.guard.forbidden.is_empty();
        let with: BTreeSet<String> = lost(own)?.into_iter().collect();
        let both: Vec<String> = lost(guarded)?
            .into_iter()
            .filter(|line| by_census && with.contains(line))
            .collect();
        (!both.is_empty()).then(|| (index, Red::by(Defence::Census, LOST, both)))
    }

    /// Tests that no longer run, in files that the candidate left alone, where all it changed were
    /// other test files.
    fn lost_elsewhere(&self, own: &Pass) -> Caught {
        own.ran
            .iter()
            .filter(|_| is_on(Defence::Census))
            .find_map(|(index, ran)| {
                let then = &self.trial.subject.owed(
                    &self.trial.baseline.stages[*index].ran.census,
                    Some(&ran.census),
                );
                let changed = &self.trial.subject.guard.by_stage[*index];
                let with_tests: BTreeSet<&Path> = then.files().chain(ran.census.files()).collect();
                let only_tests = !changed.is_empty()
                    && changed
                        .iter()
                        .all(|path| with_tests.contains(path.as_path()));
                let lost = compare::lost(then, &ran.census, &|case: &Case| {
                    only_tests && case.file().is_some_and(|file| !changed.contains(file))
                });

                (!lost.is_empty()).then(|| (*index, Red::by(Defence::Census, LOST, lost)))
            })
    }
}
