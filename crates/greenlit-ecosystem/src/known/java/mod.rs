//! Java, and what Maven, Gradle and Kotlin share with it.

pub(super) mod canaries;
pub(super) mod syntax;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use greenlit_sandbox::Policy;
use regex::Regex;

use crate::census::{Case, Collector, Places, Status};
use crate::entry::{Ecosystem, Markers, Output, Packages, Tool};
use crate::{home, paths};

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "Java",
    extensions: &["java"],
    test_files: &[
        "*Test.java",
        "*Tests.java",
        "*[a-z0-9]IT.java",
        "src/*[a-z]Test",
        "src/testFixtures",
    ],
    tools: &[
        // Either build may run these by itself, so their files are protected wherever it runs.
        Tool::builds("mvn[wd]?|gradlew?", SETTINGS),
        Tool::checks(
            r"(?:checkstyle|pmd|spotbugs|spotless)(?::\w+|[A-Z]\w+)|mvnw? (?:\S+ )*?(?:verify|install)|gradlew? (?:\S+ )*?(?:check|build)",
            SETTINGS,
            Markers {
                example: "// CHECKSTYLE:OFF",
                extensions: &["java"],
                pattern: r#"(?i:CHECKSTYLE[:. ]\s*OFF|SUPPRESS CHECKSTYLE)|\bNOPMD\b|spotless:off|@SuppressFBWarnings|@SuppressWarnings\([^)]*"(?:checkstyle:|PMD|all")"#,
            },
        ),
    ],
    canaries: Some(canaries::plant),
    syntax: Some(&syntax::SYNTAX),
    output: Output {
        no_module: &[r"\bpackage ([a-z]\w*(?:\.[a-z]\w*)+) does not exist"],
        ..Output::NONE
    },
    programs: &[(
        "java",
        "install a JDK, such as your system's `default-jdk` or the one from https://adoptium.net",
    )],
    packages: Packages {
        hosts: &[
            "repo.maven.apache.org",
            "repo1.maven.org",
            "plugins.gradle.org",
            "plugins-artifacts.gradle.org",
        ],
        ..Packages::NONE
    },
    ..Ecosystem::EMPTY
};

#[rustfmt::skip]
const SETTINGS: &[&str] = &[
    "junit-platform.properties", "META-INF/services/org.junit.*", "META-INF/services/org.testng.*", "testng*.xml",
    "*checkstyle*.xml", "config/checkstyle", "*pmd*.xml", "*{spot,find}bugs*.xml", "detekt*.{yml,yaml,xml}",
];

/// The names of dependencies that decide which tests are found.
pub(super) static RUNNER: LazyLock<Regex> = LazyLock::new(|| {
    crate::pattern("(?i)junit|jupiter|testng|surefire|failsafe|spock|kotest|kotlin.test")
});

/// The source of both build tools' samples.
pub(super) const SAMPLE_TESTS: (&str, &str) = (
    "src/test/java/sums/SumsTest.java",
    "package sums;\n\nimport static org.junit.Assert.assertEquals;\n\nimport org.junit.Test;\n\npublic class SumsTest {\n\
    \x20   @Test\n    public void adds() {\n        assertEquals(2, 1 + 1);\n    }\n\n\
    \x20   @Test\n    public void halves() {\n        assertEquals(2, 4);\n    }\n}\n",
);

pub(super) fn can_run(policy: &Policy) -> bool {
    policy.env.contains_key("JAVA_HOME") || home::is_on_path(policy, "java")
}

/// A test of the module in the folder `module`. Its id starts with `suite`, and `title` is its
/// method's name, with any parameters after it.
pub(super) fn test(
    found: &Collector<'_>,
    (suite, module): (&str, &Path),
    (class, title): (&str, &str),
    status: Status,
) -> Case {
    let method = title
        .split(['(', '[', '{'])
        .next()
        .unwrap_or_default()
        .trim_end();
    let place = source_of(found.places, module, class);
    let case = found.case(&format!("{suite}{class}::{title}"), method, place, status);
    Case {
        family: format!("{suite}{class}::{}", case.name),
        ..case
    }
}

/// Reports name no source. Kotlin's need not be in its package's folder.
fn source_of(places: &Places, module: &Path, class: &str) -> Option<PathBuf> {
    let path = class.split('$').next()?.replace('.', "/");
    let own = ["java", "kotlin"].map(|folder| module.join("src/test").join(folder).join(&path));
    let name = path.rsplit('/').next()?;
    let stems = own.into_iter().chain([&*path, name].map(PathBuf::from));
    stems
        .flat_map(|stem| ["java", "kt", "groovy", "scala"].map(|kind| stem.with_extension(kind)))
        .filter_map(|file| places.file(file))
        .find(|file| file.starts_with(module) && paths::is_test(file))
}
