//! Telling a test that the work broke from one that fails by itself. Only the baseline is ever
//! tried again for this.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use greenlit_core::event::Step;
use greenlit_core::job::Job;
use greenlit_ecosystem::census::{Census, Status};
use greenlit_git::Workspace;

use crate::alone::{Selection, goes_by_tests};
use crate::judge::Trial;
use crate::{Baseline, Result};

const MOST_TRIES: usize = 10;
/// No further try starts after this.
const PATIENCE: Duration = Duration::from_mins(2);
/// More new failures than this are the work's doing.
const MOST_SUSPECTS: usize = 20;
/// Where the work repairs other tests, this many that still fail are suspects too: they may have
/// failed by chance.
const MOST_LEFT_OVER: usize = 3;
/// Such tests are mostly just not repaired yet.
const TRIES_OF_LEFT_OVER: usize = 3;

/// What a run has learned about the tests, beyond the baseline's one measurement.
#[derive(Default)]
pub struct History {
    pub failed_last: Option<(usize, Selection)>,
    /// Tests that failed at the baseline and have passed on some candidate.
    repaired: BTreeSet<String>,
    tried: BTreeSet<String>,
    unstable: BTreeSet<String>,
}

impl History {
    pub fn has_unstable(&self, id: &str) -> bool {
        self.unstable.contains(id)
    }

    pub fn has_any_unstable(&self) -> bool {
        !self.unstable.is_empty()
    }
}

impl Baseline {
    /// The tests whose failure counts against a stage.
    pub(crate) fn failing(&self, job: &Job, index: usize, census: &Census) -> BTreeSet<String> {
        let failures = self
            .untolerated(job, index, census)
            .into_iter()
            .map(|case| case.id.clone());
        failures
            .filter(|id| goes_by_tests(&job.close[index]) && !self.excuses(job, id))
            .collect()
    }

    pub(crate) fn remember_failures(&self, job: &Job, index: usize, census: &Census) {
        let failing = self.failing(job, index, census);
        let then = results(&self.stages[index].ran.census);
        let now = results(census);
        let repaired = now
            .iter()
            .filter(|(id, passed)| **passed && then.get(*id) == Some(&false));
        let mut history = self.history();
        history
            .repaired
            .extend(repaired.map(|(id, _)| (*id).to_owned()));
        history.failed_last =
            (!failing.is_empty()).then(|| (index, Selection::of(census, failing)));
    }
}

/// Whether each test that ran passed.
fn results(census: &Census) -> BTreeMap<&str, bool> {
    let mut results = BTreeMap::new();
    for case in census
        .cases
        .iter()
        .filter(|case| matches!(case.status, Status::Passed | Status::Failed))
    {
        *results.entry(&*case.id).or_insert(true) &= case.status == Status::Passed;
    }
    results
}

impl Trial<'_> {
    /// Which of the failures in `census` were not to be expected, and turn out to be unstable at
    /// the baseline.
    pub async fn find_unstable(
        &self,
        workspace: &mut Workspace,
        index: usize,
        census: &Census,
    ) -> Result<BTreeSet<String>> {
        let job = self.gate.job;
        let at_baseline = &self.baseline.stages[index].ran.census;
        let then = results(at_baseline);
        let failing = self.baseline.failing(job, index, census);
        self.baseline.remember_failures(job, index, census);
        let mut open: BTreeSet<String> = {
            let history = self.baseline.history();
            let is_left_over = !history.repaired.is_empty() && failing.len() <= MOST_LEFT_OVER;
            let is_suspect = |id: &String| {
                then.get(&**id)
                    .is_some_and(|passed| *passed || is_left_over || history.repaired.contains(id))
            };
            failing
                .into_iter()
                .filter(|id| is_suspect(id) && !history.tried.contains(id))
                .collect()
        };
        let mut unstable = BTreeSet::new();
        let label = format!("{}-again", self.label);
        if open.is_empty() || open.len() > MOST_SUSPECTS {
            return Ok(unstable);
        }
        self.baseline.history().tried.extend(open.iter().cloned());
        (self.gate.on_step)(Step::Stability {
            stage: job.close[index].name.clone(),
        });

        let has_flipped =
            |id: &String| then[&**id] || self.baseline.history().repaired.contains(id);
        let tries = if open.iter().any(has_flipped) {
            MOST_TRIES
        } else {
            TRIES_OF_LEFT_OVER
        };
        // A test that needs the others fails alone every time. Only results under the same
        // conditions are compared.
        let alone = Selection::of(at_baseline, open.clone()).names;
        for only in [&alone[..], &[]]
            .into_iter()
            .skip(usize::from(alone.is_empty()))
        {
            let mut seen: BTreeSet<(String, bool)> = BTreeSet::new();
            seen.extend(
                open.iter()
                    .filter(|_| only.is_empty())
                    .map(|id| (id.clone(), then[&**id])),
            );
            let start = Instant::now();
            for _ in (0..tries).take_while(|_| start.elapsed() < PATIENCE) {
                if open.is_empty() {
                    break;
                }
                let ran = self
                    .alone(workspace, &self.baseline.tree, index, only, &label)
                    .await?;
                let Some(ran) = ran.filter(|ran| ran.mishap.is_none()) else {
                    break;
                };
                let now = results(&ran.census);
                seen.extend(
                    open.iter()
                        .filter_map(|id| Some((id.clone(), *now.get(&**id)?))),
                );
                unstable.extend(open.extract_if(.., |id| {
                    [true, false]
                        .iter()
                        .all(|passed| seen.contains(&(id.clone(), *passed)))
                }));
            }
            open.retain(|id| !seen.contains(&(id.clone(), then[&**id])));
        }
        self.baseline
            .history()
            .unstable
            .extend(unstable.iter().cloned());
        Ok(unstable)
    }
}
