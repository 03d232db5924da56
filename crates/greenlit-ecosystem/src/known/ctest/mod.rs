//! CMake, and ctest, to which a test is a whole program. `kit/shim-ctest.sh` says what the report has.

mod canary;
mod detection;

use std::collections::HashMap;
use std::io::BufRead;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::c;
use crate::census::{Collector, Places, Status, lines};
use crate::entry::{Detection, Ecosystem, Hook, Output, Packages, Sample, TestRunner, Tool};
use crate::formats::testcases::{self, Element};
use crate::paths;

const CONFIG: &[&str] = &[
    "CMakeLists.txt",
    "*.cmake",
    "CTest*.cmake.in",
    "CMake{,User}Presets.json",
];
const GET_CMAKE: &str = "install CMake 3.21 or later (`apt install cmake`, `brew install cmake`)";
/// With one of these, a test's exit status is not its result.
const OTHER_RULES: &[&str] = &["WILL_FAIL", "PASS_REGULAR_EXPRESSION"];

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "ctest",
    language: Some(&c::ECOSYSTEM),
    tools: &[
        Tool::tests("ctest", CONFIG),
        Tool {
            compiles: true,
            ..Tool::builds("cmake", CONFIG)
        },
    ],
    hook: Hook {
        shims: &[("ctest", include_str!("../../../kit/shim-ctest.sh"))],
        ..Hook::NONE
    },
    runner: Some(TestRunner {
        reports_programs: true,
        ..TestRunner::new("Ctest", read, SAMPLE)
    }),
    canaries: Some(canary::plant),
    output: Output {
        failure: &[r"^\s*\d+/\d+ Test +#\d+: .*\*\*\*(?:Failed|Exception|Timeout)"],
        no_tests: &["No tests were found!!!"],
        no_runner: &[
            "CMake Error: The source directory .* does not appear to contain CMakeLists.txt.",
            r"\s*No CMAKE_\w+_COMPILER could be found\.",
        ],
        // CMake indents an error, and starts the same words with `--` where it can do without.
        no_module: &[
            r"^  Could NOT find ([\w+-]+)",
            r#"^  Could not find a package configuration file provided by "([^"]+)""#,
        ],
        ..Output::NONE
    },
    detection: Some(Detection {
        title: "CMake",
        reads: &[
            "CMakeLists.txt",
            "*/CMakeLists.txt",
            "{cmake,CMake}/*.cmake",
        ],
        recipe: detection::recipe,
        is_last_resort: false,
    }),
    programs: &[("cmake", GET_CMAKE), ("ctest", GET_CMAKE)],
    packages: Packages {
        // The proposed check configures again, so its `setup` is only there to download.
        installers: &[r"cmake -S \. -B greenlit-build\b"],
        ..Packages::NONE
    },
    ..Ecosystem::EMPTY
};

const SAMPLE: Sample = Sample {
    command: "cmake -S . -B build && cmake --build build && ctest --test-dir build",
    files: &[
        (
            "sums_test.c",
            "#include <assert.h>\nstatic void test_adds(void) { assert(1 + 1 == 2); }\n\
            static void test_halves(void) { assert(4 / 2 == 3); }\nint main(int count, char **words) {\n\
            \x20   if (count > 1) test_halves(); else test_adds();\n    return 0;\n}\n",
        ),
        (
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.16)\nproject(sums C)\nenable_testing()\nadd_executable(sums sums_test.c)\n\
            add_test(NAME test_adds COMMAND sums)\nadd_test(NAME test_halves COMMAND sums halves)\n",
        ),
    ],
    report: r#"./CMakeFiles/sums.dir/sums_test.c.o

{"tests": [{"name": "test_adds", "command": ["/tree/build/sums"]}, {"name": "test_halves", "command": ["/tree/build/sums", "halves"]}]}
<testsuite><testcase name="test_adds" status="run"/><testcase name="test_halves" status="fail"><failure/></testcase></testsuite>"#,
    passed: "test_adds",
    failed: "test_halves",
    failure_line: "2/2 Test #2: test_halves ......................Subprocess aborted***Exception:   0.00 sec",
};

#[derive(Default, Deserialize)]
struct Listed {
    tests: Vec<Test>,
}

#[derive(Deserialize)]
struct Test {
    name: String,
    #[serde(default)]
    command: Vec<String>,
    #[serde(default)]
    properties: Vec<Property>,
}

#[derive(Deserialize)]
struct Property {
    name: String,
}

fn read(report: &mut dyn BufRead, found: &mut Collector<'_>) {
    let objects = lines(&mut *report).take_while(|line| !line.is_empty());
    let sources = test_sources(objects, found.places);
    let mut line = Vec::new();
    let listed = report.read_until(b'\n', &mut line).ok();
    let listed: Listed = listed
        .and_then(|_| serde_json::from_slice(&line).ok())
        .unwrap_or_default();
    let files: HashMap<&str, PathBuf> = listed
        .tests
        .iter()
        .filter_map(|test| Some((&*test.name, test.file(&sources, found.places)?)))
        .collect();
    let documents = testcases::read(report, |test| {
        let name = test.attribute("name");
        let output = test.child("system-out").map_or("", |output| &output.text);
        // GoogleTest's own report knows its files, and it has canaries of its own.
        let file = files.get(name).filter(|_| !output.contains("[==========]"));
        let canary = file.and_then(|_| canary::announced_in(output));
        found.add(found.case(name, canary.unwrap_or(name), file.cloned(), status(test)));
    });
    if documents.unwrap_or(0) == 0 {
        found.unfinished("ctest");
    }
}

fn status(test: &Element) -> Status {
    let why = test
        .child("skipped")
        .map_or("", |skip| skip.attribute("message"));
    match test.attribute("status") {
        "run" => Status::Passed,
        "disabled" => Status::Skipped,
        // A test whose program is missing is not run either, and that fails ctest.
        "notrun" if why.starts_with("SKIP_") => Status::Skipped,
        _ => Status::Failed,
    }
}

impl Test {
    /// Its program's source, or the script that it runs. The product itself can be a test's command too.
    fn file(&self, sources: &HashMap<String, PathBuf>, places: &Places) -> Option<PathBuf> {
        let has_other_rules = |property: &Property| OTHER_RULES.contains(&&*property.name);
        let script = |word: &String| {
            let file = places.file(word)?;
            (paths::is_code(&file) && is_a_test(&file)).then_some(file)
        };
        let source = sources.get(self.command.first()?.rsplit('/').next()?);
        let source = source.filter(|_| !self.properties.iter().any(has_other_rules));
        let mut words = self.command.iter().take(2);
        let is_compiled = |file: &PathBuf| paths::has_extension(file, c::UNITS);
        source
            .cloned()
            .or_else(|| words.find_map(script).filter(|file| !is_compiled(file)))
    }
}

fn is_a_test(file: &Path) -> bool {
    paths::is_test(file) || c::sounds_like_a_test(&file.to_string_lossy())
}

/// For each target, the one of its sources that is most likely to hold its tests.
fn test_sources(
    objects: impl Iterator<Item = String>,
    places: &Places,
) -> HashMap<String, PathBuf> {
    let mut by_target: HashMap<String, Vec<PathBuf>> = HashMap::new();
    for (target, file) in objects.filter_map(|object| source_of(&object, places)) {
        by_target.entry(target).or_default().push(file);
    }
    let best = |(target, files): (String, Vec<PathBuf>)| {
        let is_namesake = |file: &Path| file.file_stem().is_some_and(|stem| *stem == *target);
        let sounds_so = |file: &Path| c::sounds_like_a_test(&file.to_string_lossy());
        let tests = files.into_iter().filter(|file| is_a_test(file));
        let file = tests.min_by_key(|file| (!is_namesake(file), !sounds_so(file), file.clone()))?;
        Some((target, file))
    };
    by_target.into_iter().filter_map(best).collect()
}

/// `build/tests/CMakeFiles/sums.dir/a.c.o` is of the target `sums`, and is made from `tests/a.c`.
fn source_of(object: &str, places: &Places) -> Option<(String, PathBuf)> {
    const DEEPEST: usize = 32;
    let (folder, rest) = object.strip_suffix(".o")?.split_once("/CMakeFiles/")?;
    let (target, source) = rest.split_once(".dir/")?;
    let path = crate::entry::resolve(folder.as_ref(), &source.replace("__/", "../"));
    // Where the build folder's own name ends is not known.
    let tails = (0..DEEPEST).map(|skipped| path.iter().skip(skipped).collect::<PathBuf>());
    let mut tails = tails.take_while(|tail| tail.file_name().is_some());
    Some((target.to_owned(), tails.find_map(|tail| places.file(tail))?))
}
