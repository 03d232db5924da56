//! How a .NET solution is set up and tested.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::entry::{Checker, Folder, Recipe};
use crate::paths::has_extension;

/// The options of a stated command that are kept, each with its value.
const OPTIONS: &[&str] = &["-c", "--configuration", "--filter"];

static HAS_TESTS: LazyLock<Regex> = LazyLock::new(|| {
    crate::pattern(r"(?i)Microsoft\.NET\.Test\.Sdk|[xnt]unit|MSTest|<IsTestProject>true")
});
static FRAMEWORK: LazyLock<Regex> = LazyLock::new(|| crate::pattern(r"[>;]\s*net(\d+)\.0\b"));

pub fn of(folder: &Folder<'_>) -> Option<Recipe> {
    // A project's packages may be named in a file that it imports.
    let is_of_tests = |path: &Path, text: &str| {
        HAS_TESTS.is_match(text)
            || path
                .file_stem()
                .is_some_and(|name| name.to_string_lossy().ends_with("Tests"))
    };
    let (projects, texts): (Vec<&Path>, Vec<&str>) = (folder.paths())
        .filter(|path| has_extension(path, &["csproj"]))
        .filter_map(|path| Some((path, folder.text(path.to_str()?)?)))
        .filter(|(path, text)| is_of_tests(path, text))
        .unzip();
    if projects.is_empty() {
        return None;
    }
    let stated = stated(folder, "test").unwrap_or_default();
    let targets = targets(folder, stated, projects);
    let has_new_runner = folder
        .text("global.json")
        .is_some_and(|text| text.contains("\"Microsoft.Testing.Platform\""));
    let options = options(stated) + &framework(&texts).unwrap_or_default();
    let mut setups = Vec::new();
    let mut checks = Vec::new();
    for target in &targets {
        let quoted = shlex::try_quote(target.to_str()?).ok()?;
        let before = match has_new_runner {
            true if has_extension(target, &["csproj"]) => "--project ",
            true => "--solution ",
            false => "",
        };
        setups.push(format!("dotnet restore {quoted}"));
        checks.push(format!(
            "dotnet test {before}{quoted} --no-restore{options}"
        ));
    }
    let mut recipe = Recipe::new("dotnet", Some(&setups.join(" && ")), &checks.join(" && "));
    recipe.checkers.extend(formatter(folder, &targets));
    Some(recipe)
}

/// What follows a verb of `dotnet`, where the project says that it runs it.
fn stated<'a>(folder: &'a Folder<'_>, verb: &str) -> Option<&'a [String]> {
    let mut commands = folder.stated().iter();
    commands.find_map(|command| {
        let (first, rest) = command.arguments_of("dotnet")?.split_first()?;
        (first == verb).then_some(rest)
    })
}

/// The solution that the project names, or its outermost, or else each project of tests.
fn targets<'a>(
    folder: &'a Folder<'_>,
    stated: &[String],
    projects: Vec<&'a Path>,
) -> Vec<&'a Path> {
    let is_named = |path: &&Path| {
        stated
            .iter()
            .any(|word| Path::new(word.trim_start_matches("./")) == *path)
    };
    let solutions = || {
        folder
            .paths()
            .filter(|path| has_extension(path, &["sln", "slnx", "slnf"]))
    };
    let outermost = solutions()
        .filter(|path| path.iter().count() <= 2 && !has_extension(path, &["slnf"]))
        .min_by_key(|path| (path.iter().count(), path.as_os_str().len()));
    let one = solutions().find(is_named).or(outermost);
    one.map_or(projects, |solution| vec![solution])
}

fn options(stated: &[String]) -> String {
    let pairs = stated.iter().zip(stated.iter().skip(1));
    pairs
        .filter(|(option, value)| OPTIONS.contains(&option.as_str()) && !value.contains('$'))
        .filter_map(|(option, value)| Some(format!(" {option} {}", shlex::try_quote(value).ok()?)))
        .collect()
}

/// Few machines can run all of several frameworks, so this picks the newest that each project has.
fn framework(projects: &[&str]) -> Option<String> {
    let versions = |text: &&str| -> BTreeSet<u32> {
        let found = FRAMEWORK.captures_iter(text);
        found.filter_map(|found| found[1].parse().ok()).collect()
    };
    let shared = projects
        .iter()
        .map(versions)
        .reduce(|all, own| &all & &own)?;
    let has_several = projects
        .iter()
        .any(|text| text.contains("<TargetFrameworks"));
    let newest = shared.last().filter(|_| has_several)?;
    Some(format!(" --framework net{newest}.0"))
}

fn formatter(folder: &Folder<'_>, targets: &[&Path]) -> Option<Checker> {
    let words = stated(folder, "format")?;
    let [target] = targets else { return None };
    let target = shlex::try_quote(target.to_str()?).ok()?;
    let part = words
        .first()
        .filter(|word| ["whitespace", "style", "analyzers"].contains(&word.as_str()));
    let part = part.map(|part| format!("{part} ")).unwrap_or_default();
    words
        .iter()
        .any(|word| word == "--verify-no-changes")
        .then(|| Checker {
            name: "format",
            cmd: format!("dotnet format {part}{target} --no-restore --verify-no-changes"),
            finding: r"\(\d+,\d+\): (?:error|warning) \w+: ",
        })
}
