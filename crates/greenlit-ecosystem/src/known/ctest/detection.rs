//! How a CMake project is configured so that it builds its tests.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::entry::{Folder, Recipe};
use crate::pattern;

/// A folder that no project has, at the depth of the usual `build`.
const BUILD: &str = "greenlit-build";

static PROJECT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?im)^\W*project\s*\(\s*"?([^\s")]+)"#));
static HAS_TESTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?im)^[ \t]*(?:add_test|\w+_(?:discover|add)_tests|enable_testing)\s*\(")
});
static OPTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?im)^[ \t]*(?:\w+_)?option\s*\(\s*([\w${}]+)\s*(?:"[^"]*"\s*(\w*))?"#)
});
static CONDITION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?im)^[ \t]*if\s*\(\s*(\w*(?:BUILD|ENABLE|WITH)_\w+)\s*\)"));
static SETTING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^-D(\w+)(?::BOOL)?=(?:ON|1|TRUE|YES)$"));
static BUILDS_TESTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)^(?:[a-z0-9_]*(?:_|build|unit))?test(?:s|ing)?(?:_?enabled?)?$")
});
/// Options that turn tests off, or turn on those that need more than a compiler.
static IS_SPECIAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(?:^|_)(?:no|not|dont|without|omit|exclude|off|disable|skip|install|system|external|fuzz\w*|perf\w*|bench\w*|integration|network|online|slow|long|stress|manual|valgrind|coverage|cuda|gpu|mpi)_",
    )
});
/// CMake 4 refuses a project that asks for no more than these.
static IS_OLD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)cmake_minimum_required\s*\(\s*VERSION\s+(?:2\.\d+|3\.[0-4])(?:\.\d+)*[\s)]")
});

pub fn recipe(folder: &Folder<'_>) -> Option<Recipe> {
    let root = folder.text("CMakeLists.txt")?;
    let project = PROJECT.captures(root)?;
    let texts: Vec<&str> = folder
        .paths()
        .filter(|path| {
            path.ends_with("CMakeLists.txt") || crate::paths::has_extension(path, &["cmake"])
        })
        .filter_map(|path| folder.text(path.to_str()?))
        .collect();
    let includes_ctest = root.to_lowercase().contains("include(ctest)");
    if !includes_ctest && !texts.iter().any(|text| HAS_TESTS.is_match(text)) {
        return None;
    }
    let mut options = stated_options(folder);
    if options.is_empty() {
        options = declared_options(&[root], &project[1]);
    }
    if options.is_empty()
        && !OPTION
            .captures_iter(root)
            .any(|option| builds_tests(&option[1]))
    {
        options = declared_options(&texts, &project[1]);
    }
    let mut configure = format!("cmake -S . -B {BUILD}");
    configure.extend(options.iter().map(|name| format!(" -D{name}=ON")));
    if texts.iter().any(|text| IS_OLD.is_match(text)) {
        configure += " -DCMAKE_POLICY_VERSION_MINIMUM=3.5";
    }
    if texts.iter().any(|text| text.contains("FetchContent")) {
        configure += " -DFETCHCONTENT_UPDATES_DISCONNECTED=ON";
    }
    let check = format!(
        "{configure} && cmake --build {BUILD} --parallel 4 && ctest --test-dir {BUILD} --output-on-failure --no-tests=error"
    );
    Some(Recipe {
        only_for: &[BUILD],
        ..Recipe::new("cmake", Some(&configure), &check)
    })
}

/// Such a name has nothing in it that a shell would read.
fn builds_tests(name: &str) -> bool {
    BUILDS_TESTS.is_match(name) && !IS_SPECIAL.is_match(name)
}

/// The options for tests in the first of the project's own commands that has any.
fn stated_options(folder: &Folder<'_>) -> BTreeSet<String> {
    let options = |words: &[String]| -> BTreeSet<String> {
        let names = words
            .iter()
            .filter_map(|word| Some(SETTING.captures(word)?[1].to_owned()));
        names.filter(|name| builds_tests(name)).collect()
    };
    let commands = folder
        .stated()
        .iter()
        .filter_map(|command| command.arguments_of("cmake"));
    commands
        .map(options)
        .find(|found| !found.is_empty())
        .unwrap_or_default()
}

/// The options for tests that are not plainly on already.
fn declared_options(texts: &[&str], project: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let mut are_on = BTreeSet::new();
    for text in texts {
        for option in OPTION.captures_iter(text) {
            let name = option[1].replacen(
                "${PROJECT_NAME}",
                &greenlit_core::text::clip(project, 100),
                1,
            );
            match option
                .get(2)
                .is_some_and(|default| default.as_str().eq_ignore_ascii_case("on"))
            {
                true => are_on.insert(name),
                false => names.insert(name),
            };
        }
        names.extend(
            CONDITION
                .captures_iter(text)
                .map(|condition| condition[1].to_owned()),
        );
    }
    names.retain(|name| builds_tests(name) && !are_on.contains(name));
    names
}

#[cfg(test)]
#[test]
fn an_option_that_turns_tests_off_is_not_turned_on() {
    let options = "option(A_WITHOUT_TESTS \"\" OFF)\noption(OMIT_TESTS \"\" OFF)\noption(A_BUILD_TESTS \"\" OFF)\n";
    assert_eq!(
        declared_options(&[options], "a"),
        ["A_BUILD_TESTS".to_owned()].into()
    );
}
