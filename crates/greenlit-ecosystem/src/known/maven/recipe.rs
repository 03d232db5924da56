//! How a Maven project is set up and tested.

use std::path::Path;

use crate::entry::{Folder, Recipe};
use crate::stated::Stated;

/// Surefire fetches what runs the tests only once it has found a class of them. So `setup` has it
/// look in each for a method that none has.
const NO_TESTS: &str = "'-Dtest=*Test*#noSuchTest,*Spec#noSuchTest' -Dsurefire.failIfNoSpecifiedTests=false -DfailIfNoTests=false";
/// The phases that run the tests.
const PHASES: &[&str] = &["test", "package", "integration-test", "verify", "install"];

pub fn of(folder: &Folder<'_>) -> Option<Recipe> {
    let pom = folder.text("pom.xml")?;
    let mut above = folder.dir.ancestors().skip(1);
    let is_a_module =
        pom.contains("<parent>") && above.any(|dir| folder.files.contains(&dir.join("pom.xml")));
    if is_a_module || prefers_gradle(folder) {
        return None;
    }
    let is_a_pom = |path: &&Path| path.ends_with("pom.xml");
    let poms: Vec<&str> = (folder.paths().filter(is_a_pom))
        .filter_map(|path| folder.text(path.to_str()?))
        .collect();
    let mentions = |word: &str| poms.iter().any(|pom| pom.contains(word));
    let stated = folder
        .stated()
        .iter()
        .filter_map(arguments)
        .find(|words| runs_tests(words));
    let stated = stated.unwrap_or_default();
    let goes_on = stated.iter().any(|word| PHASES[2..].contains(&&**word));
    // Beyond `test` a build also signs and documents, which is worth it only for more tests.
    let (phase, mut quickly) = if goes_on && mentions("maven-failsafe-plugin") {
        ("verify", "-Dmaven.test.failure.ignore".to_owned())
    } else if mentions("<type>test-jar</type>") && pom.contains("<modules>") {
        ("package", NO_TESTS.to_owned())
    } else {
        ("test", NO_TESTS.to_owned())
    };
    if mentions("jacoco") {
        quickly += " -Djacoco.haltOnFailure=false";
    }
    let has_wrapper = folder.has("mvnw") && folder.has(".mvn/wrapper/maven-wrapper.properties");
    let maven = if has_wrapper { "./mvnw" } else { "mvn" };
    let profiles = profiles(stated);
    let setup =
        format!("{maven} -B -q{profiles} {phase} -Dmaven.compiler.failOnError=false {quickly}");
    let check = format!("{maven} -B --offline{profiles} {phase}");
    Some(Recipe::new("maven", Some(&setup), &check))
}

fn arguments(command: &Stated) -> Option<&[String]> {
    command.arguments_of("mvn").or(command.arguments_of("mvnw"))
}

fn runs_tests(words: &[String]) -> bool {
    let skips = |word: &String| {
        word.contains("skipTests") || word.contains("maven.test.skip") || word == "deploy"
    };
    words.iter().any(|word| PHASES.contains(&&**word)) && !words.iter().any(skips)
}

/// Whether it has both builds, and says that it runs only the other.
pub fn prefers_gradle(folder: &Folder<'_>) -> bool {
    let runs_gradle = |command: &Stated| {
        ["gradle", "gradlew"]
            .iter()
            .any(|name| command.arguments_of(name).is_some())
    };
    let stated = folder.stated();
    (folder.has("build.gradle") || folder.has("build.gradle.kts"))
        && stated.iter().any(runs_gradle)
        && stated.iter().all(|command| arguments(command).is_none())
}

/// The options that choose profiles, each after a blank.
fn profiles(words: &[String]) -> String {
    let named = words
        .iter()
        .enumerate()
        .filter_map(|(at, word)| match &**word {
            "-P" | "--activate-profiles" => words.get(at + 1).map(String::as_str),
            word => word.strip_prefix("-P"),
        });
    named
        .filter(|names| !names.contains('$'))
        .filter_map(|names| Some(format!(" -P{}", shlex::try_quote(names).ok()?)))
        .collect()
}
