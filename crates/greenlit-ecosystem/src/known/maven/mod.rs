//! Maven. Its report is the XML that Surefire and Failsafe write for each class.

mod pom;
mod recipe;
mod settings;

use std::io::BufRead;
use std::path::Path;

use super::java;
use crate::census::{Collector, Status, lines};
use crate::entry::{
    Detection, Ecosystem, Hook, Manifest, Output, Packages, Sample, TestRunner, Tool,
};
use crate::formats::junit;
use crate::home::Home;

pub(super) use self::recipe::prefers_gradle;

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "Maven",
    language: Some(&java::ECOSYSTEM),
    tools: &[
        Tool::tests("mvn[wd]?", &[]),
        Tool {
            compiles: true,
            ..Tool::builds("mvn[wd]?", &["pom.xml", ".mvn", "mvnw"])
        },
    ],
    home: Some(Home {
        is_needed: java::can_run,
        set_variables: settings::set_variables,
        files: &[(".mavenrc", include_str!("../../../kit/mavenrc.sh"))],
    }),
    hook: Hook {
        files: &[("maven.sh", include_str!("../../../kit/maven.sh"))],
        prepare: |stage| {
            if java::can_run(stage.policy) {
                stage
                    .policy
                    .set("GREENLIT_MAVEN_HOOK", stage.kit.join("maven.sh"));
                stage.policy.set("GREENLIT_TREE", stage.workspace.tree());
            }
        },
        ..Hook::NONE
    },
    runner: Some(TestRunner::new("Maven", read, SAMPLE)),
    output: Output {
        failure: &[r"\S.* <<< (?:FAILURE|ERROR)!"],
        no_tests: &[r"\[INFO\] No tests to run\."],
        no_runner: &[
            r".*there is no POM in this directory.*",
            r"The JAVA_HOME environment variable is not defined correctly.*",
        ],
        no_dependencies: &[
            r"\[(?:ERROR|FATAL)\].*(?:in offline mode|Could not transfer artifact|No plugin found for prefix).*",
        ],
        no_module: &[r"Could not find artifact ([\w.-]+:[\w.-]+)"],
        replayed: &[r"Skipping plugin execution \(cached\): (?:surefire|failsafe):"],
        foreign_path: &[r"/\.m2/repository/"],
        ..Output::NONE
    },
    detection: Some(Detection {
        title: "Maven",
        reads: &["pom.xml", "*/pom.xml"],
        recipe: recipe::of,
        is_last_resort: false,
    }),
    programs: &[(
        "mvn",
        "install your system's `maven`, or see https://maven.apache.org/install.html",
    )],
    packages: Packages {
        manifests: &[Manifest {
            files: &["pom.xml"],
            format: pom::FORMAT,
            is_package: true,
        }],
        ..Packages::NONE
    },
    ..Ecosystem::EMPTY
};

const SAMPLE: Sample = Sample {
    command: "mvn -B test",
    files: &[
        java::SAMPLE_TESTS,
        (
            "pom.xml",
            "<project>\n<modelVersion>4.0.0</modelVersion>\n<groupId>sums</groupId>\n<artifactId>sums</artifactId>\n<version>1</version>\n\
            <properties><maven.compiler.release>11</maven.compiler.release></properties>\n<dependencies>\n\
            <dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version></dependency>\n\
            </dependencies>\n</project>\n",
        ),
    ],
    report: "target/surefire-reports/TEST-sums.SumsTest.xml\n<testsuite name=\"sums.SumsTest\">\n\
        <testcase name=\"adds\" classname=\"sums.SumsTest\"/>\n\
        <testcase name=\"halves\" classname=\"sums.SumsTest\"><failure message=\"no\"/></testcase>\n</testsuite>\n",
    passed: "adds",
    failed: "halves",
    failure_line: "[ERROR] sums.SumsTest.halves -- Time elapsed: 0.004 s <<< FAILURE!",
};

/// The first line is the kit's: the path of the file that follows.
fn read(report: &mut dyn BufRead, found: &mut Collector<'_>) {
    let path = lines(&mut *report).next().unwrap_or_default();
    let path = greenlit_core::text::clip(&path, crate::census::LONGEST_ID);
    let target = Path::new(&path)
        .ancestors()
        .find(|folder| folder.ends_with("target"));
    let module = target.and_then(Path::parent).unwrap_or(Path::new(""));
    let suite = match module.as_os_str().is_empty() {
        true => String::new(),
        false => format!("{}: ", module.display()),
    };
    junit::read_with(report, found, &|element, found| {
        let [class, title] = ["classname", "name"].map(|key| junit::attribute(element, key));
        java::test(found, (&suite, module), (&class, &title), Status::Passed)
    });
}
