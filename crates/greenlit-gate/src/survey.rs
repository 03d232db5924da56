//! What the baseline shows about each stage, for whoever is still writing the job.

use std::path::PathBuf;

use greenlit_core::job::Job;
use greenlit_ecosystem::census::{Case, Status};
use greenlit_ecosystem::paths;
use greenlit_sandbox::End;

use crate::Baseline;

pub struct Test {
    pub id: String,
    pub file: Option<PathBuf>,
}

pub struct AtSeed {
    pub passing: Vec<Test>,
    /// Those that a job could name in `tolerate`.
    pub failing: Vec<Test>,
    /// Whether a test could be added for it to run.
    pub takes_tests: bool,
    /// For a count of lines: it failed and found none, so it did not get as far as checking.
    pub has_crashed: bool,
}

impl Baseline {
    /// One for each stage.
    pub fn survey(&self, job: &Job) -> Vec<AtSeed> {
        let has_tests = self.tree.files.keys().any(|path| paths::is_test(path));
        let stages = self.stages.iter().zip(&job.close);
        let each = stages.map(|(then, stage)| {
            let census = &then.ran.census;
            let those = |wanted: fn(&Case) -> bool| {
                let cases = census.cases.iter().filter(|case| wanted(case));
                cases
                    .map(|case| Test {
                        id: case.id.clone(),
                        file: case.file().map(Into::into),
                    })
                    .collect()
            };
            let protection = &then.protection;
            AtSeed {
                passing: those(|case| case.status == Status::Passed),
                failing: those(Case::can_be_tolerated),
                takes_tests: !census.runners.is_empty()
                    || protection.names_tests
                    || (protection.covers_tests && (has_tests || !protection.scripts.is_empty())),
                has_crashed: then.ran.count == Some(0.0)
                    && !matches!(then.ran.end, End::Stopped)
                    && then.ran.end != End::Exited(stage.expect),
            }
        });
        each.collect()
    }
}
