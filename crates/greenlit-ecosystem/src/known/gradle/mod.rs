//! Gradle. Its report is a line for each test, from a listener that an init script adds.

mod recipe;
mod scripts;

use std::io::BufRead;

use super::java;
use crate::census::{Collector, LONGEST_ID, Status, lines};
use crate::entry::{
    Detection, Ecosystem, Format, Hook, Manifest, Output, Packages, Sample, TestRunner, Tool,
};
use crate::home::Home;

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "Gradle",
    language: Some(&java::ECOSYSTEM),
    tools: &[
        Tool::tests("gradlew?", &[]),
        Tool {
            compiles: true,
            ..Tool::builds("gradlew?", CONFIG)
        },
    ],
    home: Some(Home {
        is_needed: java::can_run,
        set_variables: |policy, home, _| {
            policy.set("GRADLE_USER_HOME", home.join(".gradle"));
            policy.set("GRADLE_OPTS", "-Dorg.gradle.daemon=false");
        },
        files: &[(
            ".gradle/init.d/greenlit.gradle",
            include_str!("../../../kit/init.gradle"),
        )],
    }),
    hook: Hook {
        files: &[("report.gradle", include_str!("../../../kit/report.gradle"))],
        prepare: |stage| {
            if java::can_run(stage.policy) {
                stage
                    .policy
                    .set("GREENLIT_GRADLE_HOOK", stage.kit.join("report.gradle"));
                // A stored configuration would have what an earlier stage asked of the hook.
                stage.append("GRADLE_OPTS", " ", "-Dorg.gradle.configuration-cache=false");
            }
        },
        ..Hook::NONE
    },
    runner: Some(TestRunner::new("Gradle", read, SAMPLE)),
    output: Output {
        failure: &[r"^\S.* > .* FAILED$"],
        no_runner: &[
            r"Directory '.*' does not contain a Gradle build\.",
            r"Task '.*' not found in root project .*",
            r"ERROR: JAVA_HOME is .*",
            r".*Cannot find a Java installation on your machine.*",
        ],
        no_dependencies: &[
            r".*No cached (?:version|resource) .*available for offline mode.*",
            r".*> Could not (?:GET|HEAD) 'http.*",
            r"Plugin \[id: .*\] was not found in any of the following sources.*",
            r"\s*at org\.gradle\.wrapper\.Download\..*",
        ],
        no_module: &[r"> Could not find ([\w.-]+:[\w.-]+):"],
        replayed: &[r"^> Task (?::[\w-]+)*:test FROM-CACHE$"],
        foreign_path: &[r"/\.gradle/caches/"],
        ..Output::NONE
    },
    detection: Some(Detection {
        title: "Gradle",
        reads: &[recipe::WRAPPER],
        recipe: recipe::of,
        is_last_resort: false,
    }),
    programs: &[("gradle", "see https://gradle.org/install")],
    packages: Packages {
        manifests: &[
            Manifest {
                files: &["build.gradle", "build.gradle.kts"],
                format: scripts::BUILD,
                is_package: true,
            },
            Manifest {
                files: &["*.versions.toml"],
                format: scripts::CATALOG,
                is_package: false,
            },
            Manifest {
                files: &["*gradle.lockfile"],
                format: Format::Lock,
                is_package: false,
            },
        ],
        names_hosts: |path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.trim_end_matches(".kts").ends_with(".gradle")
        },
        ..Packages::NONE
    },
    ..Ecosystem::EMPTY
};

#[rustfmt::skip]
const CONFIG: &[&str] = &[
    "?*.gradle", "*.gradle.kts", "gradle.properties", "gradlew", "gradle/wrapper", "*.versions.toml", "buildSrc", "build-logic",
];

const SAMPLE: Sample = Sample {
    command: "gradle test",
    files: &[
        java::SAMPLE_TESTS,
        (
            "build.gradle",
            "plugins { id 'java' }\nrepositories { mavenCentral() }\ndependencies {\n    testImplementation 'junit:junit:4.13.2'\n}\n",
        ),
    ],
    report: "/tree\n:test\nSUCCESS sums.SumsTest::adds\nFAILURE sums.SumsTest::halves\nEND\n",
    passed: "adds",
    failed: "halves",
    failure_line: "SumsTest > halves FAILED",
};

/// The first two lines are the project's folder and the task's path.
fn read(report: &mut dyn BufRead, found: &mut Collector<'_>) {
    let mut lines = lines(report).map(|line| greenlit_core::text::clip(&line, LONGEST_ID));
    let module = found.places.inside(lines.next().unwrap_or_default());
    let module = module.unwrap_or_default();
    let task = lines.next().unwrap_or_default();
    let suite = format!("{task} ");
    let mut ended = false;
    for line in lines {
        ended = line == "END";
        let (result, test) = line.split_once(' ').unwrap_or_default();
        let status = match result {
            "SUCCESS" => Status::Passed,
            "SKIPPED" => Status::Skipped,
            _ => Status::Failed,
        };
        if let Some(test) = test.split_once("::") {
            found.add(java::test(found, (&suite, &module), test, status));
        }
    }
    if !ended {
        found.unfinished(&format!("Gradle's task {task}"));
    }
}
