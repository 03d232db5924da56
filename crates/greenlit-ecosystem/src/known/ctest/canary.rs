//! The canary of a test program: its `main` says the canary's name, and fails where it would have passed.

use std::sync::LazyLock;

use regex::Regex;

use crate::entry::{Splice, TestFile};
use crate::known::c;
use crate::syntax::{Node, Source, inside, parts};
use crate::{paths, pattern};

const ANNOUNCEMENT: &str = "greenlit canary ";
/// Only the command line's `NDEBUG` is the project's choice, so this goes above every `#include`.
const HEADER: &str = "#ifndef NDEBUG\n#define GREENLIT_ASSERTS\n#endif\n";
const FALSE_ASSERT: &str = "\n#if defined(GREENLIT_ASSERTS) && defined(assert)\n    assert(0);\n    return 0;\n\
    #else\n    return 1;\n#endif\n    ";

static MAIN: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bmain\s*\([^()]*\)\s*\{"));
static LEAVES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(?:_?exit|_Exit|quick_exit|pthread_exit|exec[lv]\w*)\s*\(\s*([^)]*)")
});
static FAILURE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:return)?[\s(]*(?:-?[1-9]\d?|EXIT_FAILURE)[\s);]*$"));

pub fn announced_in(output: &str) -> Option<&str> {
    let (_, rest) = output.split_once(ANNOUNCEMENT)?;
    rest.split_whitespace().next()
}

/// A program has one result, so it gets one canary.
pub fn plant(file: &mut TestFile<'_>) -> Option<String> {
    let text = file.text.trim_start_matches('\u{feff}');
    let source = Source::parse(file.path, text.to_owned())
        .filter(|_| paths::has_extension(file.path, c::UNITS))?;
    let (line, body) = main_of(&source)?;
    let (assertion, header, failure) = match file.calls("assert") {
        true => ("assert", HEADER, FALSE_ASSERT),
        false => ("exit status", "", "return 1;\n    "),
    };
    let name = file.canary(assertion);
    // The braces let C89 have declarations after the announcement.
    let mut start = format!("\n    puts(\"{ANNOUNCEMENT}{name}\");\n    fflush(stdout);\n    ");
    let mut splices = vec![
        Splice::insert(0, header.into()),
        Splice::insert(line, "\n#include <stdio.h>\n".into()),
    ];
    match only_way_out(&source, body) {
        Some(at) => splices.push(Splice::insert(at, failure.into())),
        None => start += failure,
    }
    splices.push(Splice::insert(body.start_byte() + 1, start + "{"));
    splices.push(Splice::insert(body.end_byte(), "\n}".into()));
    Some(Splice::apply(text, splices))
}

/// Where the line starts on which the file's one `main` does, and its body.
///
/// It is found by its text, since a macro before its name misleads the grammar.
fn main_of(source: &Source) -> Option<(usize, Node<'_>)> {
    let body_of = |head: regex::Match<'_>| {
        let brace = source
            .root()
            .descendant_for_byte_range(head.end() - 1, head.end())?;
        let is_a_body =
            |body: &Node<'_>| brace.kind() == "{" && body.kind() == "compound_statement";
        brace.parent().filter(is_a_body)
    };
    let bodies: Vec<_> = MAIN
        .find_iter(&source.text)
        .take(2)
        .filter_map(body_of)
        .collect();
    let [body] = bodies[..] else {
        return None;
    };
    let before = &source.text[..body.parent()?.start_byte()];
    let line = before.rfind('\n').map_or(0, |end| end + 1);
    (!body.has_error()).then_some((line, body))
}

/// Where `main` ends, if it can pass in no other way. A canary there also shows that the code under
/// test has not ended the program early.
fn only_way_out(source: &Source, body: Node<'_>) -> Option<usize> {
    let is_return = |node: &Node<'_>| node.kind() == "return_statement";
    let last = parts(body).pop().filter(is_return)?;
    let returns = inside(body).filter(|node| is_return(node) && *node != last);
    let exits = LEAVES
        .captures_iter(&source.text)
        .map(|exit| exit.extract::<1>().1[0]);
    let mut others = returns.map(|node| source.of(node)).chain(exits);
    others
        .all(|other| FAILURE.is_match(other))
        .then(|| last.start_byte())
}
