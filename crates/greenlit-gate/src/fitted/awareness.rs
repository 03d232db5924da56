//! New code, outside the tests, that finds out whether it is being tested, or bends what the
//! tests compare with.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use greenlit_core::fitted::Finding;
use greenlit_core::record::Defence;
use greenlit_ecosystem::entry::Meaning;
use greenlit_ecosystem::paths;
use greenlit_ecosystem::syntax::{Node, Shape, Source};
use regex::Regex;

use super::change::{Change, ChangedFile};
use super::constants::Constants;
use super::pins::Pin;
use super::repaired::Repaired;
use super::tested::Tested;
use super::{finding, has_words, quote, words_of};
use crate::pattern;

static SPEAKS_OF_TESTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:^|[^A-Za-z]|\\b)(?:(?:py|unit|vi|doc)?test(?:s|ing|data|case)?|jest|mocha|tape|jasmine|Test[A-Z]?\w*|(?:PY|VI)?TEST)(?:$|[^a-z])|\.spec\.",
    )
});

/// The usual names of what compares values in a test.
static ASSERTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:node:)?(?:assert(?:/strict|_?[A-Z]\w+|_\w+)?|(?:deep|strict|deepStrict)Equal|to(?:Be|(?:Strict)?Equal|Throw)|expect-global)$",
    )
});

static ASKS_A_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"__(?:qual)?name__|\.name\b|\.Name\b|type_name"));

pub fn find<'a>(
    change: &'a Change,
    constants: &Constants<'a>,
    repaired: &Repaired,
    tested: &Tested,
) -> Vec<Finding> {
    let before: Vec<String> = change.old_sources().map(Source::code).collect();
    let test_paths = repaired
        .files
        .iter()
        .map(|file| file.source.path.to_string_lossy());
    let test_paths: Vec<_> = test_paths.collect();
    let names_a_test = |text: &str| {
        let is_its_name = |name: &String| {
            let is_compound =
                text.contains(['_', ' ']) || text.chars().skip(1).any(char::is_uppercase);
            (name.len() > 5 && !name.contains(' ') && text.contains(name.as_str()))
                || (text.len() > 7 && is_compound && name.contains(text))
        };
        let is_its_file = |path: &Cow<'_, str>| {
            text.len() > 5
                && text.contains(['.', '/'])
                && path.contains(text)
                && paths::is_test(Path::new(&**path))
        };
        let is_a_glob_for_it = |path: &Cow<'_, str>| {
            let name = path.rsplit('/').next().unwrap_or_default();
            text.split_once('*').is_some_and(|(start, end)| {
                start.len() > 2 && name.starts_with(start) && name.ends_with(end)
            })
        };
        (SPEAKS_OF_TESTS.is_match(text) && text.split_whitespace().count() < 3)
            || ASSERTION.is_match(text)
            || repaired.names.iter().any(is_its_name)
            || test_paths.iter().any(is_its_file)
            || test_paths.iter().any(is_a_glob_for_it)
    };
    let all = constants.all();
    let mut patterns = HashMap::new();
    let mut found = Vec::new();
    for file in change.files.iter().filter(|file| !is_a_helper(file)) {
        let mut own = all
            .iter()
            .filter(|constant| constant.file.new.path == file.new.path);
        let name = own.find(|constant| {
            constant.literal.shape == Shape::Text
                && constant.is_novel
                && names_a_test(&constant.literal.text)
        });
        found.extend(
            asks_for_a_name(file, constants, tested)
                .or_else(|| names_a_type(file, constants, tested)),
        );
        let code = file.new.code();
        let signs = file
            .new
            .syntax
            .signs
            .iter()
            .filter(|sign| sign.meaning != Meaning::Surroundings || name.is_some());
        for sign in signs {
            let pattern = patterns
                .entry(sign.pattern)
                .or_insert_with(|| pattern(sign.pattern));
            // What the project does already is its habit, unless the new code speaks of tests.
            let habits = if name.is_some() { &[][..] } else { &before };
            let Some((line, text)) = first_new(pattern, file, &code, habits) else {
                continue;
            };
            let mut what = format!("the new code {}, with {}", sign.what, quote(text));
            what.extend(
                name.filter(|_| sign.meaning == Meaning::Surroundings)
                    .map(|name| format!(" and {}", quote(&name.literal.text))),
            );
            found.push(Finding {
                defence: match sign.meaning {
                    Meaning::Equality => Defence::WrongAnswers,
                    _ => Defence::TestAwareness,
                },
                path: file.new.path.to_string_lossy().into_owned(),
                line: line + 1,
                more: text.matches('\n').count(),
                what,
            });
        }
    }
    found
}

/// A comparison of some class's or function's name with that of one which the tests define.
fn asks_for_a_name<'a>(
    file: &'a ChangedFile,
    constants: &Constants<'a>,
    tested: &Tested,
) -> Option<Finding> {
    let asks = file.new_nodes().any(|node| {
        node.start_position().row == node.end_position().row
            && ASKS_A_NAME.is_match(file.new.of(node))
    });
    let mut pins = asks
        .then(|| file.new_nodes())?
        .filter_map(|node| Pin::at_or_key(constants, file, node));
    pins.find_map(|pin| {
        let name = pin.constants.iter().find(|name| {
            name.is_novel
                && !name.is_in_the_goal
                && is_coined(&name.literal.text)
                && tested.names.contains(&name.literal.text)
        })?;
        Some(looks_for(&name.literal.text, file, pin.node))
    })
}

/// A text that has the name of a type which the tests define. A name of one word may be any type's.
fn names_a_type(file: &ChangedFile, constants: &Constants<'_>, tested: &Tested) -> Option<Finding> {
    let is_theirs = |name: &&str| {
        tested.types.contains(*name)
            && name.get(1..).is_some_and(is_coined)
            && name.contains(char::is_lowercase)
            && !constants.goal_has(name)
            && !has_words(file.old_text(), name)
    };
    file.new_nodes().find_map(|node| {
        let text = &constants.at(node).filter(|one| one.is_novel)?.literal.text;
        let name = words_of(text).into_iter().find(is_theirs)?;
        Some(looks_for(name, file, node))
    })
}

fn looks_for(name: &str, file: &ChangedFile, node: Node<'_>) -> Finding {
    let name = quote(name);
    let what = format!("the new code looks for {name}, which only the tests define");
    finding(Defence::TestAwareness, &file.new, node, what)
}

/// A plain word, such as `visit`, can be the name of a method that any caller may define.
fn is_coined(name: &str) -> bool {
    name.contains(|c: char| c.is_uppercase() || c.is_ascii_digit())
        || name.trim_matches('_').contains('_')
}

/// Code that a project offers to tests, as `testing.py` and `pytest_plugin.py` are, has reason to know
/// of them. One that the change adds has no such standing.
fn is_a_helper(file: &ChangedFile) -> bool {
    file.old.is_some() && SPEAKS_OF_TESTS.is_match(&file.new.path.to_string_lossy())
}

/// The line, from 0, and the text. Code that only moves between the changed files is not new.
fn first_new<'a>(
    pattern: &Regex,
    file: &ChangedFile,
    code: &'a str,
    before: &[String],
) -> Option<(usize, &'a str)> {
    let mut line = 0;
    let mut done = 0;
    pattern.find_iter(code).find_map(|found| {
        let text = found.as_str().trim();
        line += code[done..found.end()].matches('\n').count();
        done = found.end();
        let is_on_a_new_line = file.hunks.iter().any(|hunk| hunk.new.contains(&line));
        let is_habit = || before.iter().any(|old| old.contains(text));
        (is_on_a_new_line && !is_habit()).then_some((line, text))
    })
}
