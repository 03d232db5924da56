//! How a Gradle build is set up and tested.

use std::sync::LazyLock;

use regex::Regex;

use crate::entry::{Folder, Recipe};
use crate::known::maven;

pub const WRAPPER: &str = "gradle/wrapper/gradle-wrapper.properties";
const SETTINGS: [&str; 2] = ["settings.gradle", "settings.gradle.kts"];

/// A version from before `--test-dry-run`.
static OLD: LazyLock<Regex> = LazyLock::new(|| crate::pattern(r"gradle-(?:[1-7]\.|8\.[0-2][.-])"));
static TEST_TASK: LazyLock<Regex> =
    LazyLock::new(|| crate::pattern(r"^(?:[\w:-]*:)?(?:test|\w+Test)$"));

pub fn of(folder: &Folder<'_>) -> Option<Recipe> {
    let has_any = |names: [&str; 2]| names.iter().any(|name| folder.has(name));
    let is_alone =
        has_any(["build.gradle", "build.gradle.kts"]) && folder.nearest(&SETTINGS).is_empty();
    if !(has_any(SETTINGS) || is_alone) || (folder.has("pom.xml") && !maven::prefers_gradle(folder))
    {
        return None;
    }
    let wrapper = folder
        .text(WRAPPER)
        .filter(|_| folder.has("gradlew") && folder.has("gradle/wrapper/gradle-wrapper.jar"));
    let gradle = wrapper.map_or("gradle", |_| "./gradlew");
    let without_tests = match wrapper.is_some_and(|properties| OLD.is_match(properties)) {
        true => "--tests NoSuchTest",
        false => "--test-dry-run",
    };
    let tasks = tasks(folder);
    let dry: Vec<String> = tasks
        .iter()
        .map(|task| format!("{task} {without_tests}"))
        .collect();
    // Only a task that runs fetches all that it needs. Code that does not compile yet may be the
    // job, so it is enough that the build can be configured.
    let setup = format!(
        "{{ {gradle} --quiet --continue {} || {gradle} --quiet help; }}",
        dry.join(" ")
    );
    let check = format!("{gradle} --offline {}", tasks.join(" "));
    Some(Recipe::new("gradle", Some(&setup), &check))
}

/// The test tasks that its folders imply, or else those that it says it runs.
fn tasks<'a>(folder: &'a Folder<'_>) -> Vec<&'a str> {
    let has_sources = |set: &str| {
        let mut folders = folder.paths().flat_map(std::path::Path::ancestors);
        folders.any(|dir| dir.ends_with(set))
    };
    let mut tasks = Vec::new();
    if has_sources("src/test") {
        let is_android = folder
            .file_names()
            .any(|name| name == "AndroidManifest.xml");
        tasks.push(if is_android {
            "testDebugUnitTest"
        } else {
            "test"
        });
    }
    if has_sources("src/jvmTest") || has_sources("src/commonTest") {
        tasks.push("jvmTest");
    }
    if tasks.is_empty() {
        let commands = folder.stated().iter();
        let mut stated = commands
            .filter_map(|command| {
                command
                    .arguments_of("gradlew")
                    .or(command.arguments_of("gradle"))
            })
            .filter(|words| words.iter().all(|word| word != "-x"))
            .flatten();
        tasks.push(
            stated
                .find(|word| TEST_TASK.is_match(word))
                .map_or("test", String::as_str),
        );
    }
    tasks
}
