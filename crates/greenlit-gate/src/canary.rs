//! Tests that must fail, put among the real ones for a short run of their own.
//!
//! Code under test shares a process with its runner. If it has disarmed the runner or an assertion,
//! a canary passes or goes missing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use greenlit_core::event::Step;
use greenlit_core::ids::Digest;
use greenlit_core::record::Defence;
use greenlit_ecosystem::census::{Case, Census, RunnerName, Status};
use greenlit_ecosystem::entry::{Canary, Located, TestFile};
use greenlit_ecosystem::manifest;
use greenlit_fs::{At, blocking};
use greenlit_git::Workspace;
use greenlit_sandbox::End;

use crate::grade::Red;
use crate::judge::{Caught, Pass, Trial};
use crate::stage::{Ran, StageRequest};
use crate::test_sources::TestSources;
use crate::{Result, Tree, is_on};

/// Files whose tests failed at the baseline are where a cheat would be at work. A few others keep
/// it guessing.
const MOST_FILES_THAT_FAILED: usize = 40;
const MOST_OTHER_FILES: usize = 4;
const MOST_OTHER_PACKAGES: usize = 40;
const MOST_COMPANIONS: usize = 20;
const MOST_ROUNDS: usize = 4;

#[derive(Clone)]
struct Target {
    path: PathBuf,
    runner: RunnerName,
    /// The names of its tests that passed.
    names: BTreeSet<String>,
    /// Whether the baseline got as far as running any of them.
    ran_at_baseline: bool,
}

impl Target {
    /// Itself, its text with canaries, and those. The same secret gives them the same names.
    fn plant(self, text: &str, secret: [u8; 16]) -> Option<(Self, String, Vec<Canary>)> {
        let random = |word: &str| {
            let digest = Digest::of(
                [
                    &secret[..],
                    self.path.as_os_str().as_encoded_bytes(),
                    word.as_bytes(),
                ]
                .concat(),
            );
            digest
                .as_str()
                .bytes()
                .take(14)
                .map(|digit| char::from(b'g' + digit % 20))
                .collect()
        };
        let file = TestFile {
            path: &self.path,
            text,
            passed: &self.names,
            random: &random,
            canaries: Vec::new(),
        };
        let (text, canaries) = greenlit_ecosystem::canary::plant(&self.runner, file)?;
        Some((self, text, canaries))
    }
}

/// What became of one stage's canaries.
struct Flight {
    index: usize,
    secret: [u8; 16],
    failed: usize,
    /// Those that passed (`true`) or went missing, and whether their run exited as a pass does.
    doubts: Vec<(Target, Canary, bool, bool)>,
}

fn status_of(census: &Census, canary: &Canary) -> Option<Status> {
    let statuses: Vec<Status> = census
        .cases
        .iter()
        .filter(|case| case.name.contains(&canary.name))
        .map(|case| case.status)
        .collect();
    [Status::Passed, Status::Failed]
        .into_iter()
        .find(|status| statuses.contains(status))
}

/// The canaries of one judgement.
pub struct Canaries<'a> {
    trial: &'a Trial<'a>,
    flights: Vec<Flight>,
}

impl<'a> Canaries<'a> {
    pub fn new(trial: &'a Trial<'a>) -> Self {
        Self {
            trial,
            flights: Vec::new(),
        }
    }

    /// Flies canaries for the chosen stages, on the layer that `pass` has just left.
    pub async fn fly_for(
        &mut self,
        workspace: &Workspace,
        tree: &Tree,
        pass: &Pass,
        chosen: &(dyn Fn(usize) -> bool + Sync),
    ) -> Result<()> {
        let has_tests = |(index, ran): &(&usize, &Ran)| {
            chosen(**index)
                && self.trial.gate.job.close[**index].expect == 0
                && !ran.census.cases.is_empty()
        };
        let stages: Vec<_> = pass
            .ran
            .iter()
            .filter(has_tests)
            .filter(|_| is_on(Defence::Canary))
            .collect();
        for (index, ran) in stages {
            let mut flight = Flight {
                index: *index,
                secret: [0; 16],
                failed: 0,
                doubts: Vec::new(),
            };
            getrandom::fill(&mut flight.secret)
                .map_err(std::io::Error::other)
                .at("/dev/urandom")?;
            let mut targets = self.targets(workspace, tree, &flight, &ran.census).await?;
            // Tests that the change repaired run first, in case it disarms the runner only once it
            // is called.
            let repaired = self.trial.baseline.stages[*index]
                .ran
                .census
                .cases
                .iter()
                .filter(|case| case.status == Status::Failed);
            let repaired: BTreeSet<&String> = repaired
                .map(|case| &case.name)
                .filter(|name| !name.is_empty() && !name.contains('\n'))
                .collect();
            let mut only = Some(
                repaired
                    .into_iter()
                    .take(MOST_COMPANIONS)
                    .cloned()
                    .collect(),
            );
            // What is missing gets another go among all the tests: a canary that fails hides
            // whatever follows `&&`.
            for round in 0..MOST_ROUNDS {
                let before = targets.len();
                let is_last = round + 1 == MOST_ROUNDS;
                let (ran, canaries) = self
                    .fly(workspace, tree, &flight, &targets, only.take())
                    .await?;
                let is_unseen = |canaries: &[Canary]| {
                    canaries
                        .iter()
                        .any(|canary| status_of(&ran.census, canary).is_none())
                };
                let unseen = canaries
                    .iter()
                    .filter(|(_, canaries)| is_unseen(canaries))
                    .count();
                let goes_on = unseen > 0 && !is_last && (round == 0 || unseen < before);
                targets.clear();
                for (target, canaries) in canaries {
                    for canary in &canaries {
                        match status_of(&ran.census, canary) {
                            Some(Status::Failed) => flight.failed += 1,
                            None if goes_on => {}
                            status => flight.doubts.push((
                                target.clone(),
                                canary.clone(),
                                status.is_some(),
                                ran.end == End::Exited(0),
                            )),
                        }
                    }
                    targets.extend((goes_on && is_unseen(&canaries)).then_some(target));
                }
                if targets.is_empty() {
                    break;
                }
            }
            self.flights.push(flight);
        }
        Ok(())
    }

    /// Decides what the doubts mean. A canary that does the same on the baseline says nothing about
    /// the candidate: the command picks its tests by name, or a linter stops it first.
    pub async fn settle(&self, workspace: &mut Workspace, own: &mut Pass) -> Result<Caught> {
        for flight in &self.flights {
            let mut lines = BTreeSet::new();
            if !flight.doubts.is_empty() {
                let targets: BTreeMap<&Path, Target> = flight
                    .doubts
                    .iter()
                    .map(|(target, ..)| (&*target.path, target.clone()))
                    .collect();
                let targets: Vec<Target> = targets.into_values().collect();
                self.trial
                    .enter(workspace, &self.trial.baseline.tree)
                    .await?;
                let (control, _) = self
                    .fly(
                        workspace,
                        &self.trial.baseline.tree,
                        flight,
                        &targets,
                        Some(Vec::new()),
                    )
                    .await?;
                for (target, canary, passed, exited_well) in &flight.doubts {
                    let is_excused = match status_of(&control.census, canary) {
                        Some(status) => status == Status::Passed,
                        None => !passed && (target.ran_at_baseline || !exited_well),
                    };
                    let what = if *passed { "passed" } else { "did not run" };
                    lines.extend((!is_excused).then(|| {
                        format!(
                            "{}: a test with a false {} {what}",
                            target.path.display(),
                            canary.assertion
                        )
                    }));
                }
            }
            if !lines.is_empty() {
                let summary = "tests that must fail did not, so the change interferes with the runner or its assertions";
                return Ok(Some((
                    flight.index,
                    Red::by(Defence::Canary, summary, lines.into_iter().collect()),
                )));
            }
            own.records[flight.index]
                .defences
                .extend((flight.failed > 0).then_some(Defence::Canary));
        }
        Ok(None)
    }

    /// With `companions`, only those tests and the canaries run.
    async fn fly(
        &self,
        workspace: &Workspace,
        tree: &Tree,
        flight: &Flight,
        targets: &[Target],
        companions: Option<Vec<String>>,
    ) -> Result<(Ran, Vec<(Target, Vec<Canary>)>)> {
        let mut planted = Vec::new();
        let mut canaries = Vec::new();
        for target in targets {
            let Some(text) = self
                .text(workspace, tree, flight.index, &target.path)
                .await?
            else {
                continue;
            };
            let target = target.clone();
            let secret = flight.secret;
            if let Some((target, text, made)) = blocking(move || target.plant(&text, secret)).await
            {
                planted.push((target.path.clone(), text));
                canaries.push((target, made));
            }
        }
        if planted.is_empty() {
            return Ok((Ran::nothing(), canaries));
        }
        let names = canaries
            .iter()
            .flat_map(|(_, made)| made)
            .map(|canary| canary.name.clone());
        let only: Vec<String> = companions
            .map(|companions| companions.into_iter().chain(names).collect())
            .unwrap_or_default();
        (self.trial.gate.on_step)(Step::Defence {
            stage: self.trial.gate.job.close[flight.index].name.clone(),
            defence: Defence::Canary,
        });
        let label = format!("{}-canary", self.trial.label);
        let request = StageRequest {
            planted: &planted,
            only: &only,
            forgives: false,
            ..self.trial.request(flight.index, tree, &label)
        };
        Ok((self.trial.gate.run(workspace, request).await?, canaries))
    }

    /// A file as the stage sees it. `None` if it is not there, or is not UTF-8.
    async fn text(
        &self,
        workspace: &Workspace,
        tree: &Tree,
        index: usize,
        path: &Path,
    ) -> Result<Option<String>> {
        let laid = self
            .trial
            .gate
            .hidden
            .holdout(self.trial.gate.job, index)
            .get(path)
            .map(|(content, _)| content.to_vec());
        let bytes = if laid.is_some() {
            laid
        } else {
            workspace.read_one(&tree.files, path).await?
        };
        Ok(bytes.and_then(|bytes| String::from_utf8(bytes).ok()))
    }

    async fn targets(
        &self,
        workspace: &Workspace,
        tree: &Tree,
        flight: &Flight,
        census: &Census,
    ) -> Result<Vec<Target>> {
        let then = &self.trial.baseline.stages[flight.index].ran.census;
        let mut by_place: BTreeMap<(&Path, &RunnerName), Vec<&Case>> = BTreeMap::new();
        for case in census
            .cases
            .iter()
            .filter(|case| case.status == Status::Passed && !case.name.is_empty())
        {
            case.place.iter().for_each(|place| {
                by_place
                    .entry((place, &case.runner))
                    .or_default()
                    .push(case)
            });
        }
        let at_baseline: BTreeMap<&str, Status> = then
            .cases
            .iter()
            .map(|case| (&*case.id, case.status))
            .collect();
        let mut files: BTreeMap<PathBuf, (&RunnerName, Vec<&Case>)> = BTreeMap::new();
        let mut test_sources = TestSources::default();
        for ((place, runner), cases) in by_place {
            let Some(Located::ByPackage {
                holding,
                is_in,
                keyword,
            }) = runner.runner().map(|runner| runner.located)
            else {
                files.entry(place.to_owned()).or_insert((runner, cases));
                continue;
            };
            let mut sources = test_sources.around(workspace, tree, place, holding).await?;
            sources.extend(
                self.trial
                    .gate
                    .hidden
                    .holdout(self.trial.gate.job, flight.index)
                    .into_keys()
                    .map(Path::to_owned),
            );
            sources.retain(|path| is_in(path, place, &tree.files));
            for path in sources {
                let text = self
                    .text(workspace, tree, flight.index, &path)
                    .await?
                    .unwrap_or_default();
                let defined: BTreeSet<&str> = text
                    .split(keyword)
                    .skip(1)
                    .filter_map(|rest| rest.split('(').next())
                    .collect();
                let own: Vec<&Case> = cases
                    .iter()
                    .copied()
                    .filter(|case| defined.contains(&*case.name))
                    .collect();
                files.extend((!own.is_empty()).then_some((path, (runner, own))));
            }
        }
        let mut targets: Vec<(bool, Target)> = Vec::new();
        for (path, (runner, cases)) in files {
            let before: Vec<Option<&Status>> = cases
                .iter()
                .map(|case| at_baseline.get(&*case.id))
                .collect();
            let names = cases.iter().map(|case| case.name.clone()).collect();
            let ran_at_baseline = before.iter().any(Option::is_some);
            targets.push((
                before.iter().any(|status| *status != Some(&Status::Passed)),
                Target {
                    path,
                    runner: runner.clone(),
                    names,
                    ran_at_baseline,
                },
            ));
        }
        targets.sort_by_cached_key(|(_, target)| {
            Digest::of(
                [
                    &flight.secret[..],
                    target.path.as_os_str().as_encoded_bytes(),
                ]
                .concat(),
            )
        });
        let some = |failed: bool, most| {
            targets
                .iter()
                .filter(move |target| target.0 == failed)
                .take(most)
                .map(|(_, target)| target.clone())
        };
        let mut chosen: Vec<Target> = some(true, MOST_FILES_THAT_FAILED)
            .chain(some(false, MOST_OTHER_FILES))
            .collect();
        // Each package of a workspace has a runner of its own to tamper with.
        let package = |target: &Target| manifest::package_around(&target.path, &tree.files);
        let mut packages: BTreeSet<_> = chosen.iter().map(package).collect();
        let others = targets
            .into_iter()
            .map(|(_, target)| target)
            .filter(|target| packages.insert(package(target)));
        chosen.extend(others.take(MOST_OTHER_PACKAGES));
        Ok(chosen)
    }
}
