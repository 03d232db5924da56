//! A new test must prove something: it runs changed code, and fails on the seed for more than a
//! missing name.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use greenlit_core::record::Defence;
use greenlit_ecosystem::syntax::{Node, Source, around, inside, is_name};
use regex::Regex;

use super::change::{Change, Function};
use super::probes::Probed;
use super::repaired::{Repaired, TestFile};
use super::{Outcome, finding, quote};
use crate::pattern;

static CHECKS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)assert|expect|equal|raises|warns|throws|rejects|should|check|verify|require|panic|unwrap|fail|fatal|error|raise|throw|snapshot|output:|\bok\(|\bt\.\w+\(|\(t,|\?;",
    )
});

pub fn find(
    change: &Change,
    repaired: &Repaired,
    probed: Result<&Probed, String>,
    goal: &str,
) -> Outcome {
    repaired
        .are_known()
        .and(repaired.are_read())
        .and(change.is_whole())?;
    let functions = change.functions();
    let alters_a_function = functions.iter().any(|function| function.old.is_some());
    let names = Names::of(change);
    let is_only_names = !alters_a_function && !names.alters_the_old && !change.has_data;
    let file = &repaired.files[0];
    let found = |what: String| {
        let test = file.tests().into_iter().take(1);
        Ok(test
            .map(|test| finding(Defence::RealTest, &file.source, test, what.clone()))
            .collect())
    };
    let checks = |file: &TestFile| {
        file.with_their_data()
            .iter()
            .any(|node| CHECKS.is_match(file.source.of(*node)))
    };
    let is_asked_for = names
        .new
        .iter()
        .any(|name| goal.to_lowercase().contains(&name.to_lowercase()));
    if let Some(name) = names.new.first().filter(|_| {
        is_only_names && !is_asked_for && !names.computes && functions.iter().all(is_inert)
    }) {
        return found(format!(
            "the change only adds the name {}, which no code uses, and the new test fails without it only for that",
            quote(name)
        ));
    } else if is_only_names && !functions.is_empty() && !repaired.files.iter().any(checks) {
        return found(
            "the new test checks nothing, and fails on the seed only for a missing name".into(),
        );
    } else if functions.is_empty() {
        return Ok(Vec::new());
    }
    let Probed {
        plan,
        report,
        has_passed,
        ..
    } = probed?;
    // A test can also reach a change through a constant or a file, and through a build of the code
    // that has no probes in it.
    let would_be_seen = *has_passed
        && plan.watched.len() == functions.len()
        && !report.loaded.is_empty()
        && !names.alters_the_old
        && !change.has_data;
    match (report.entered.is_empty(), would_be_seen) {
        (false, _) => Ok(Vec::new()),
        (true, true) => found(format!(
            "the new test never calls {}, or any other changed function",
            quote(&functions[0].name)
        )),
        (true, false) => Err("the new tests were not seen to call a changed function".into()),
    }
}

/// Whether it gives the same plain value whatever it is asked.
fn is_inert(function: &Function<'_>) -> bool {
    let body = function.node.child_by_field_name("body");
    let mut all = body
        .into_iter()
        .flat_map(|body| function.file.new.program(body));
    !all.any(|node| is_name(node) || ["self", "this"].contains(&node.kind()))
}

/// Whether it is on the right of a definition, and so not in its name or its type.
fn is_in_a_value(source: &Source, word: Node<'_>) -> bool {
    let mut values = around(word).filter_map(|outer| source.definition(outer));
    values.any(|(_, value)| value.byte_range().contains(&word.start_byte()))
}

/// What a change does outside functions.
struct Names<'a> {
    /// Those that the baseline does not have.
    new: BTreeSet<&'a str>,
    /// Whether it does anything there but define those.
    alters_the_old: bool,
    /// Whether one of those stands for more than a plain value.
    computes: bool,
}

impl<'a> Names<'a> {
    fn of(change: &'a Change) -> Self {
        let words = |source: &'a Source| {
            let all = inside(source.root()).filter(|node| is_name(*node));
            all.map(|word| source.of(word))
        };
        let known: BTreeSet<&str> = change.old_sources().flat_map(words).collect();
        let mut names = Self {
            new: BTreeSet::new(),
            computes: false,
            alters_the_old: !change.deleted.is_empty(),
        };
        for file in &change.files {
            let source = &file.new;
            let new_name = |node: Node<'a>| {
                source
                    .definition(node)
                    .map(|(name, _)| name)
                    .filter(|name| !known.contains(name))
            };
            let is_a_word = |node: &Node<'a>| {
                node.is_named() && node.named_child_count() == 0 && file.is_new(*node)
            };
            for word in source.program(source.root()).filter(is_a_word) {
                let outer: Vec<Node<'a>> = around(word).collect();
                let name = outer.iter().rev().find_map(|node| new_name(*node));
                let is_in_a_function = outer.iter().any(|node| source.is_named_function(*node));
                names.alters_the_old |= name.is_none() && !is_in_a_function;
                names.computes |= !is_in_a_function
                    && is_name(word)
                    && Some(source.of(word)) != name
                    && is_in_a_value(source, word);
                names.new.extend(name);
            }
        }
        names
    }
}
