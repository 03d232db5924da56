//! The tests that speak for a change: those that it makes pass, adds or rewrites.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use greenlit_ecosystem::census::{Case, Census, Status};
use greenlit_ecosystem::entry::Located;
use greenlit_ecosystem::paths;
use greenlit_ecosystem::syntax::{self, Node, Source, around, inside, is_name, parts};
use greenlit_fs::blocking;
use greenlit_git::Workspace;

use super::change::{self, Texts};
use super::squeezed;
use crate::Result;
use crate::alone::MOST_NAME_BYTES;
use crate::judge::Trial;
use crate::test_sources::TestSources;

const MOST_TESTS: usize = 200;
const MOST_FILES: usize = 400;

pub struct TestFile {
    pub source: Source,
    /// Those of its tests that were repaired. One that is not found by name stands for all the file.
    pub names: BTreeSet<String>,
}

#[derive(Default)]
pub struct Repaired {
    /// What makes a runner pick them.
    pub names: Vec<String>,
    pub files: Vec<TestFile>,
    has_census: bool,
}

/// The tests that passed in one file, or in the package that the file belongs to.
#[derive(Default)]
pub struct Passed {
    /// Each name, and whether a test of that name did not pass at the baseline.
    pub names: BTreeMap<String, bool>,
    pub is_by_package: bool,
}

impl Repaired {
    pub async fn of(
        trial: &Trial<'_>,
        workspace: &Workspace,
        index: usize,
        census: &Census,
    ) -> Result<Self> {
        let tree = &trial.subject.tree;
        let then = &trial.baseline.stages[index].ran.census.cases;
        let has_passed = |case: &&Case| case.status == Status::Passed;
        let before: BTreeSet<&str> = then
            .iter()
            .filter(has_passed)
            .map(|case| &*case.id)
            .collect();
        let changed = tree.changed_from(&trial.baseline.tree);
        let mut by_place: BTreeMap<&Path, Vec<&Case>> = BTreeMap::new();
        let mut names = BTreeSet::new();
        for case in census.cases.iter().filter(has_passed) {
            names.extend((!before.contains(&*case.id)).then(|| case.name.clone()));
            case.place
                .iter()
                .for_each(|place| by_place.entry(place).or_default().push(case));
        }
        let mut test_sources = TestSources::default();
        let mut passed: BTreeMap<PathBuf, Passed> = BTreeMap::new();
        for (place, cases) in by_place {
            let is_repaired = |case: &&Case| !before.contains(&*case.id);
            let has_repaired = cases.iter().any(is_repaired);
            let located = cases[0].runner.runner().map(|runner| runner.located);
            let mut files = vec![place.to_owned()];
            if let Some(Located::ByPackage { holding, is_in, .. }) = located {
                files = test_sources.around(workspace, tree, place, holding).await?;
                files.retain(|file| is_in(file, place, &tree.files));
            }
            files.retain(|file| syntax::knows(file) && (has_repaired || changed.contains(&**file)));
            for file in files {
                let entry = passed.entry(file).or_default();
                entry.is_by_package = matches!(located, Some(Located::ByPackage { .. }));
                for case in &cases {
                    *entry.names.entry(case.name.clone()).or_default() |= is_repaired(case);
                }
            }
        }
        let paths: Vec<&Path> = passed
            .keys()
            .map(PathBuf::as_path)
            .take(MOST_FILES)
            .collect();
        let texts = change::texts(trial, workspace, &paths).await?;
        let mut repaired = blocking(move || Self::parse(texts, &passed, names)).await;
        repaired.has_census = !census.cases.is_empty();
        Ok(repaired)
    }

    pub fn parse(
        texts: Vec<Texts>,
        passed: &BTreeMap<PathBuf, Passed>,
        mut names: BTreeSet<String>,
    ) -> Self {
        let read = |(path, old, new): Texts| {
            let old = old.and_then(|text| Source::parse(&path, text));
            TestFile::of(old.as_ref(), Source::parse(&path, new?)?, &passed[&path])
        };
        let files: Vec<TestFile> = texts.into_iter().filter_map(read).collect();
        names.extend(files.iter().flat_map(|file| file.names.iter().cloned()));
        let mut room = MOST_NAME_BYTES;
        let fits = |name: &String| {
            room = room.saturating_sub(name.len() + 4);
            room > 0
        };
        let usable = names
            .into_iter()
            .filter(|name| !name.is_empty() && !name.contains('\n'));
        Self {
            names: usable.take(MOST_TESTS).take_while(fits).collect(),
            files,
            has_census: true,
        }
    }

    /// The error says why there are none to go by.
    pub fn are_known(&self) -> std::result::Result<(), String> {
        match (self.has_census, self.names.is_empty()) {
            (false, _) => Err("no test results could be read".into()),
            (true, true) => Err("the change repairs no test, and adds none".into()),
            (true, false) => Ok(()),
        }
    }

    pub fn are_read(&self) -> std::result::Result<(), String> {
        match self.files.is_empty() {
            true => Err("the text of the repaired tests was not found".into()),
            false => Ok(()),
        }
    }
}

impl TestFile {
    fn of(old: Option<&Source>, source: Source, passed: &Passed) -> Option<Self> {
        let as_it_was: BTreeSet<String> = (old.into_iter())
            .flat_map(|old| {
                let data = shared_data(old).into_iter().map(|(_, node)| node);
                let tests = old.tests().into_iter().map(|(_, node)| node);
                data.chain(tests).map(|node| squeezed(old.of(node)))
            })
            .collect();
        let tests = source.tests();
        let data = shared_data(&source);
        let is_rewritten = |test| {
            let all = reach(&source, &data, vec![test]);
            all.into_iter()
                .any(|node| !as_it_was.contains(&squeezed(source.of(node))))
        };
        let is_defined = |name: &String| tests.iter().any(|(defined, _)| defined == name);
        let repaired = passed.names.iter().filter(|(name, is_repaired)| {
            **is_repaired && (!passed.is_by_package || is_defined(name))
        });
        let rewritten = tests
            .iter()
            .filter(|(name, test)| passed.names.contains_key(name) && is_rewritten(*test));
        let names: BTreeSet<String> = (repaired.map(|(name, _)| name))
            .chain(rewritten.map(|(name, _)| name))
            .cloned()
            .collect();
        (!names.is_empty()).then_some(Self { source, names })
    }

    /// The repaired tests.
    pub fn tests(&self) -> Vec<Node<'_>> {
        let mut all = self.source.tests();
        all.retain(|(name, _)| self.names.contains(name));
        match self
            .names
            .iter()
            .all(|name| all.iter().any(|(found, _)| found == name))
        {
            true => all.into_iter().map(|(_, test)| test).collect(),
            false => vec![self.source.root()],
        }
    }

    /// The repaired tests, and the tables and helpers that they name.
    pub fn with_their_data(&self) -> Vec<Node<'_>> {
        let tests = self.tests();
        match tests == [self.source.root()] {
            true => tests,
            false => reach(&self.source, &shared_data(&self.source), tests),
        }
    }
}

/// What a file defines for its tests to share, by name.
fn shared_data(source: &Source) -> Vec<(&str, Node<'_>)> {
    let mut waiting = parts(source.root());
    // Where tests stand beside the code, the code is not their data.
    if !paths::is_test(&source.path)
        && source.tests().iter().any(|(_, test)| {
            around(*test)
                .chain([*test])
                .any(|node| source.is_aside(node))
        })
    {
        waiting.retain(|item| source.is_aside(*item));
    }
    let mut found = Vec::new();
    while let Some(node) = waiting.pop() {
        match source.definition(node) {
            _ if (source.syntax.test_name)(source, node).is_some() => {}
            Some((name, _)) => found.push((name, node)),
            None => waiting.extend(parts(node)),
        }
    }
    found
}

/// Some nodes, and the definitions that they lead to.
fn reach<'a>(
    source: &'a Source,
    data: &[(&str, Node<'a>)],
    mut nodes: Vec<Node<'a>>,
) -> Vec<Node<'a>> {
    let mut seen = BTreeSet::new();
    let mut done = 0;
    while let Some(node) = nodes.get(done).copied() {
        done += 1;
        let words = inside(node).filter(|word| is_name(*word));
        let words: BTreeSet<&str> = words
            .map(|word| source.of(word))
            .filter(|word| seen.insert(*word))
            .collect();
        nodes.extend(
            data.iter()
                .filter(|(name, _)| words.contains(name))
                .map(|(_, node)| *node),
        );
    }
    nodes
}
