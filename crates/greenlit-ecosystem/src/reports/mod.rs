//! Reading what the hooks wrote, each report by its own runner's entry.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use crate::census::{Case, Census, Collector, Imports, Places, RunnerName, lines};
use crate::entry::{Ecosystem, Located, TestRunner};
use crate::formats::junit;
use crate::known::ALL;
use crate::paths;

/// Reading stops here, and what was not read counts as not run.
pub const LARGEST_REPORT: u64 = 256 << 20;

/// The entry of the runner that has this name, in any letter case.
pub(crate) fn entry_named(name: &str) -> Option<&'static Ecosystem> {
    ALL.iter().copied().find(|entry| {
        entry
            .runner
            .as_ref()
            .is_some_and(|runner| runner.name.eq_ignore_ascii_case(name))
    })
}

impl RunnerName {
    /// `None` for whatever wrote a stage's `report`.
    pub fn runner(&self) -> Option<&'static TestRunner> {
        entry_named(self.as_str())?.runner.as_ref()
    }
}

impl Case {
    /// The file that holds it, where the runner says.
    pub fn file(&self) -> Option<&Path> {
        let place = self.place.as_deref()?;
        self.runner
            .runner()
            .is_none_or(|runner| matches!(runner.located, Located::ByFile))
            .then_some(place)
    }

    /// The file that holds it, where that holds only tests.
    pub fn test_file(&self) -> Option<&Path> {
        let file = self.file()?;
        let entries = [entry_named(self.runner.as_str()), paths::language_of(file)];
        entries
            .into_iter()
            .flatten()
            .all(|entry| !entry.reports_source_files)
            .then_some(file)
    }
}

impl Census {
    /// Reads the files in the kit's `reports/`. Each is named after its runner.
    pub fn read(reports: &[PathBuf], places: &Places) -> Self {
        let mut census = Self::default();
        // For each runner, how many more times it started than it reported.
        let mut unreported: BTreeMap<&'static str, isize> = BTreeMap::new();
        for path in reports {
            let (Some(name), Ok(file)) = (
                path.file_name().and_then(|name| name.to_str()),
                File::open(path),
            ) else {
                continue;
            };
            let mut report = BufReader::new(file.take(LARGEST_REPORT));
            let prefix = name.split(['-', '.']).next().unwrap_or_default();
            match (
                prefix,
                entry_named(prefix).and_then(|entry| entry.runner.as_ref()),
            ) {
                (_, Some(runner)) if name.ends_with(".started") => {
                    *unreported.entry(runner.name).or_default() += 1
                }
                (_, Some(runner)) => {
                    *unreported.entry(runner.name).or_default() -=
                        census.read_report(runner, &mut report, places) as isize;
                }
                ("forgiven", _) => {
                    let counts = lines(report).filter_map(|count| count.parse().ok());
                    census.forgiven = counts.fold(census.forgiven, u64::saturating_add);
                }
                ("expected", _) => census.was_expected = true,
                _ if name.ends_with(".imports") => {
                    let found: Imports = serde_json::from_reader(report).unwrap_or_default();
                    census.imports.names.extend(found.names);
                    census
                        .imports
                        .roots
                        .extend(found.roots.iter().filter_map(|root| places.inside(root)));
                }
                _ => {}
            }
        }
        for (name, _) in unreported.into_iter().filter(|(_, count)| *count > 0) {
            Collector::new(RunnerName::new(name), places, &mut census)
                .unfinished(&name.to_lowercase());
        }
        census
    }

    /// Adds one file of a runner's, and says how many whole reports its reader counted.
    pub(crate) fn read_report(
        &mut self,
        runner: &TestRunner,
        report: &mut dyn BufRead,
        places: &Places,
    ) -> usize {
        // A pipe that nothing wrote to leaves an empty file.
        if report.fill_buf().is_ok_and(|start| !start.is_empty()) {
            self.runners.insert(RunnerName::new(runner.name));
        }
        let mut found = Collector::new(RunnerName::new(runner.name), places, self);
        (runner.read)(report, &mut found);
        found.whole_reports
    }

    /// Adds a JUnit XML file that the job names.
    pub fn read_junit(&mut self, file: File, places: &Places) {
        let mut found = Collector::new(RunnerName::OTHER, places, self);
        junit::read(&mut BufReader::new(file.take(LARGEST_REPORT)), &mut found);
        if found.whole_reports > 0 {
            self.runners.insert(RunnerName::OTHER);
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.cases.iter().filter_map(Case::file)
    }
}

#[cfg(test)]
mod tests;
