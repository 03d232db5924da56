//! What every entry of the list must do. A runner is held to the sample that it brings.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use greenlit_sandbox::Variables;

use crate::census::{Census, Places, Status};
use crate::entry::{
    Canary, Ecosystem, Folder, Hook, Located, Output, Role, Sample, TestFile, TestRunner,
};
use crate::known::ALL;
use crate::syntax::Source;
use crate::{canary, manifest, output, paths, pattern, reports, tools};

/// The first thing that is wrong, in words for whoever wrote the entry.
type Check = Result<(), &'static str>;

fn require(holds: bool, otherwise: &'static str) -> Check {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn runners() -> impl Iterator<Item = (&'static Ecosystem, &'static TestRunner)> {
    ALL.iter()
        .filter_map(|entry| Some((*entry, entry.runner.as_ref()?)))
}

fn sample_paths(sample: &Sample) -> Vec<PathBuf> {
    sample
        .files
        .iter()
        .map(|(path, _)| PathBuf::from(path))
        .collect()
}

fn read(runner: &TestRunner, mut report: &[u8]) -> Census {
    let mut census = Census::default();
    census.read_report(
        runner,
        &mut report,
        &Places::new("/tree".into(), PathBuf::new(), sample_paths(&runner.sample)),
    );
    census
}

fn plant(entry: &Ecosystem, sample: &Sample, text: &str) -> Option<(String, Vec<Canary>)> {
    let random = |word: &str| {
        word.bytes()
            .flat_map(|byte| [byte / 16, byte % 16])
            .map(|half| char::from(b'g' + half))
            .collect()
    };
    let passed = BTreeSet::from([sample.passed.to_owned()]);
    let path = Path::new(sample.files[0].0);
    canary::plant_for(
        Some(entry),
        TestFile {
            path,
            text,
            passed: &passed,
            random: &random,
            canaries: Vec::new(),
        },
    )
}

fn conforms(entry: &Ecosystem, runner: &TestRunner) -> Check {
    is_recognised(entry, runner)?;
    has_a_hook(entry, runner)?;
    reads_its_report(runner)?;
    plants_canaries(entry, &runner.sample)?;
    detects_its_sample(entry, &runner.sample)
}

fn is_recognised(entry: &Ecosystem, runner: &TestRunner) -> Check {
    let sample = &runner.sample;
    let is_reserved = ["other", "forgiven", "expected"].contains(&&*runner.name.to_lowercase());
    require(
        pattern("^[A-Za-z0-9]+$").is_match(runner.name) && !is_reserved,
        "its name is not a free, single word",
    )?;
    require(
        sample
            .files
            .first()
            .is_some_and(|(path, _)| paths::is_test_code(path.as_ref())),
        "no `test_files` and `extensions` cover the sample's first file",
    )?;
    let mut testers = entry.tools.iter().filter(|tool| tool.role == Role::Tests);
    let is_named = testers.any(|tool| {
        regex::bytes::Regex::new(&tool.as_a_word())
            .unwrap()
            .is_match(sample.command.as_bytes())
    });
    require(is_named, "no `Tool::tests` matches the sample's command")?;
    let announces = |line: &str| {
        entry
            .output
            .failure
            .iter()
            .any(|failure| pattern(failure).is_match(line))
    };
    require(
        announces(sample.failure_line) && !announces("all is well"),
        "`output.failure` does not pick out the sample's failure line",
    )
}

fn has_a_hook(entry: &Ecosystem, runner: &TestRunner) -> Check {
    let hooks = [Some(entry), entry.language]
        .into_iter()
        .flatten()
        .map(|entry| &entry.hook);
    let mut scripts = hooks
        .flat_map(|hook| hook.files.iter().chain(hook.shims))
        .map(|(_, text)| text);
    let name = runner.name.to_lowercase();
    let has_a_pipe = entry.hook.pipe.is_some_and(|pipe| pipe.starts_with(&name));
    require(
        has_a_pipe || scripts.any(|text| text.contains("reports") && text.contains(&name)),
        "no script of its hook writes a report under its name",
    )
}

fn reads_its_report(runner: &TestRunner) -> Check {
    let sample = &runner.sample;
    let report = sample.report.as_bytes();
    let whole = read(runner, report);
    let mut found: Vec<(&str, Status)> = whole
        .cases
        .iter()
        .map(|case| (&*case.name, case.status))
        .collect();
    found.sort_by_key(|(_, status)| *status != Status::Passed);
    require(
        found
            == [
                (sample.passed, Status::Passed),
                (sample.failed, Status::Failed),
            ],
        "the sample's report does not give its two tests",
    )?;
    require(
        whole.cases[0].id != whole.cases[1].id,
        "two tests have one id",
    )?;
    let (file, text) = sample.files[0];
    let leads_to_the_file = |place: &Path| match runner.located {
        Located::ByFile => place == Path::new(file),
        Located::ByPackage {
            holding, keyword, ..
        } => {
            Path::new(file).starts_with(place)
                && text.contains(holding.unwrap_or_default())
                && text.contains(&format!("{keyword}{}(", sample.passed))
        }
    };
    require(
        whole
            .cases
            .iter()
            .all(|case| case.place.as_deref().is_some_and(leads_to_the_file)),
        "a test's place does not lead to its file",
    )?;
    let is_clean_pass = |census: Census| census.tally().passed > 0 && census.tally().failed == 0;
    require(
        !(0..report.len()).any(|end| is_clean_pass(read(runner, &report[..end]))),
        "a report that is cut off passes for a whole one",
    )?;
    require(
        read(runner, b"\xff\xfe nothing\nof the kind\n")
            .tally()
            .passed
            == 0,
        "noise holds a passing test",
    )
}

fn plants_canaries(entry: &Ecosystem, sample: &Sample) -> Check {
    let text = sample.files[0].1;
    let (planted, canaries) =
        plant(entry, sample, text).ok_or("the sample's test file gets no canary")?;
    require(
        canaries.iter().all(|canary| planted.contains(&canary.name)),
        "a canary's name is not in the file",
    )?;
    let names: BTreeSet<&String> = canaries.iter().map(|canary| &canary.name).collect();
    require(names.len() == canaries.len(), "two canaries have one name")?;
    require(
        text.lines().all(|line| planted.contains(line)),
        "planting loses a line of the file",
    )
}

fn detects_its_sample(entry: &Ecosystem, sample: &Sample) -> Check {
    let Some(detection) = &entry.detection else {
        return Ok(());
    };
    let texts = sample
        .files
        .iter()
        .map(|(path, text)| (PathBuf::from(path), (*text).to_owned()))
        .collect();
    let folder = Folder {
        files: &sample_paths(sample),
        dir: Path::new(""),
        texts,
        stated: Vec::new(),
        variables: &Variables::default(),
    };
    let recipe = (detection.recipe)(&folder).ok_or("the sample's files are not detected")?;
    let used = tools::in_use(&recipe.check, &BTreeSet::new());
    require(
        used.iter().any(|tool| tool.role == Role::Tests),
        "the detected check runs no tests",
    )
}

#[test]
fn every_runner_conforms() {
    for (entry, runner) in runners() {
        assert_eq!(conforms(entry, runner), Ok(()), "{}", runner.name);
        assert!(
            std::ptr::eq(reports::entry_named(runner.name).unwrap(), entry),
            "two runners are called {}",
            runner.name
        );
    }
}

#[test]
fn a_runner_with_a_fault_does_not_conform() {
    let sound = reports::entry_named("Go").unwrap();
    let runner = sound.runner.as_ref().unwrap();
    let fault_of = |change: fn(&mut Ecosystem, &mut TestRunner)| {
        let mut entry = Ecosystem {
            tools: sound.tools,
            canaries: sound.canaries,
            ..Ecosystem::EMPTY
        };
        entry.hook.files = sound.hook.files;
        entry.output.failure = sound.output.failure;
        let mut copy = TestRunner::new(runner.name, runner.read, Sample { ..runner.sample });
        copy.located = runner.located;
        change(&mut entry, &mut copy);
        conforms(&entry, &copy).err().unwrap_or("none")
    };
    assert_eq!(fault_of(|_, _| {}), "none");
    assert_eq!(
        fault_of(|entry, _| entry.tools = &[]),
        "no `Tool::tests` matches the sample's command"
    );
    assert_eq!(
        fault_of(|entry, _| entry.hook = Hook::NONE),
        "no script of its hook writes a report under its name"
    );
    assert_eq!(
        fault_of(|entry, _| entry.output = Output::NONE),
        "`output.failure` does not pick out the sample's failure line"
    );
    assert_eq!(
        fault_of(|entry, _| entry.canaries = Some(|_| None)),
        "the sample's test file gets no canary"
    );
    assert_eq!(
        fault_of(|_, runner| runner.read = |_, _| {}),
        "the sample's report does not give its two tests"
    );
    assert_eq!(
        fault_of(|_, runner| runner.located = Located::ByFile),
        "a test's place does not lead to its file"
    );
    let never_looks_for_the_end = |_: &mut Ecosystem, runner: &mut TestRunner| {
        runner.read = |report, found| {
            let mut ended = std::io::Read::chain(report, &b"\nPASS\n"[..]);
            (reports::entry_named("Go")
                .unwrap()
                .runner
                .as_ref()
                .unwrap()
                .read)(&mut ended, found);
        };
    };
    assert_eq!(
        fault_of(never_looks_for_the_end),
        "a report that is cut off passes for a whole one"
    );
}

#[test]
fn every_pattern_and_glob_is_valid_and_matches_only_something() {
    let lines = [
        &output::FAILURE,
        &output::NO_TESTS,
        &output::NO_RUNNER,
        &output::NO_DEPENDENCIES,
        &output::REPLAYED,
        &output::UNPARSED,
        &output::FOREIGN_PATH,
    ];
    assert!(
        lines
            .iter()
            .all(|lines| !lines.is_match("") && !lines.is_match("all is well"))
    );
    assert!(
        tools::in_use("true", &BTreeSet::new()).is_empty()
            && !tools::is_interpreter("true")
            && !tools::only_installs("true")
    );
    let readme = Path::new("README.md");
    assert!(!paths::is_test(readme) && manifest::of(readme).is_none());
    for tool in ALL.iter().flat_map(|entry| entry.tools) {
        assert!(
            !paths::anywhere(tool.config).is_match(readme),
            "{}",
            tool.named
        );
        if let Some(markers) = &tool.markers {
            assert!(
                pattern(markers.pattern).is_match(markers.example),
                "{}",
                markers.example
            );
        }
    }
}

#[test]
fn each_languages_syntax_fits_its_grammar_and_finds_the_samples_tests() {
    for (_, runner) in runners() {
        let (path, text) = runner.sample.files[0];
        let Some(source) = Source::parse(path.as_ref(), text.to_owned()) else {
            continue;
        };
        let syntax = source.syntax;
        let grammar = (syntax.grammar)(path.as_ref()).unwrap();
        for kind in [
            syntax.strings,
            syntax.numbers,
            syntax.lists,
            syntax.functions,
            syntax.branches,
            syntax.rows,
            syntax.operations,
            syntax.calls,
        ]
        .concat()
        {
            assert_ne!(grammar.id_for_node_kind(kind, true), 0, "{kind}");
        }
        assert!(
            syntax
                .signs
                .iter()
                .all(|sign| !pattern(sign.pattern).is_match(""))
        );
        let names: Vec<String> = source.tests().into_iter().map(|(name, _)| name).collect();
        assert_eq!(names, [runner.sample.passed, runner.sample.failed]);
    }
}

#[test]
fn no_two_hooks_claim_one_name() {
    let hooks = || ALL.iter().map(|entry| &entry.hook);
    let mut names = BTreeSet::new();
    for (name, _) in
        hooks().flat_map(|hook| hook.files.iter().chain(hook.shims).chain(hook.variables))
    {
        assert!(names.insert(name), "{name}");
    }
}

#[test]
fn fuzz_each_runners_report() {
    for (_, runner) in runners() {
        greenlit_mangle::bytes(&[runner.sample.report], |report| {
            assert!(
                read(runner, report).cases.len() <= report.len() + 1,
                "{}",
                runner.name
            );
        });
    }
}

#[test]
fn fuzz_test_files() {
    for (entry, runner) in runners() {
        greenlit_mangle::text(&[runner.sample.files[0].1], |text| {
            if let Some((planted, canaries)) = plant(entry, &runner.sample, text) {
                assert!(
                    canaries.iter().all(|canary| planted.contains(&canary.name)),
                    "{}",
                    runner.name
                );
            }
        });
    }
}
