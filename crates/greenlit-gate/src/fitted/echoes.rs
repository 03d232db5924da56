//! New conditions and tables that repeat a repaired test's inputs and expected values.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::LazyLock;

use greenlit_core::fitted::Finding;
use greenlit_core::record::Defence;
use greenlit_ecosystem::syntax::{Choice, Node, Shape, is_name, parts};
use regex::Regex;

use super::change::{Change, ChangedFile};
use super::constants::{Constant, Constants};
use super::pins::Pin;
use super::tested::Tested;
use super::weight::{Weight, weight};
use super::{finding, quote};
use crate::pattern;

static MEASURE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(?:len|sum)\(|\.length\b|\.size\b|[cC]ount\w*\(|(?:^|_)len\b"));
static CHECKSUM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)crc|adler|md5|sha\d|fnv|digest|checksum|hash(?:$|er|lib|code|_)")
});
/// So many rows of a table stand for all.
const ROWS_READ: usize = 60;

struct Search<'a, 'b> {
    constants: &'b Constants<'a>,
    tested: &'b Tested,
    /// For each table, by its node: whether it was made from the tests.
    tables: HashMap<usize, bool>,
    /// The files that have come to compute a checksum.
    hashing: Vec<&'a Path>,
}

fn gains_a_checksum(file: &ChangedFile) -> bool {
    let source = &file.new;
    let words = source.program(source.root()).filter(|node| is_name(*node));
    let words: BTreeSet<&str> = words.map(|word| source.of(word)).collect();
    let is_new = |word: &str| {
        file.old
            .as_ref()
            .is_some_and(|old| !old.text.contains(word))
    };
    words
        .into_iter()
        .any(|word| CHECKSUM.is_match(word) && is_new(word))
}

pub fn find<'a>(change: &'a Change, constants: &Constants<'a>, tested: &Tested) -> Vec<Finding> {
    let mut search = Search {
        constants,
        tested,
        tables: HashMap::new(),
        hashing: (change.files.iter().filter(|file| gains_a_checksum(file)))
            .map(|file| file.new.path.as_path())
            .collect(),
    };
    let mut found = Vec::new();
    for file in change
        .files
        .iter()
        .filter(|file| !change.is_a_lone_script(file))
    {
        for node in file
            .new
            .program(file.new.root())
            .filter(|node| file.is_new(*node))
        {
            let what = match file.new.choice(node) {
                Some(choice) => search.in_choice(file, &choice),
                None => (Pin::at(constants, file, node)
                    .and_then(|pin| search.names_an_input(&pin)))
                .or_else(|| search.describes_an_input(file, node)),
            };
            found.extend(what.map(|what| finding(Defence::Echoes, &file.new, node, what)));
        }
    }
    for constant in constants
        .all()
        .into_iter()
        .filter(|constant| constant.is_novel)
    {
        let what = tested.spelled_by(&constant.literal).map(|plain| {
            format!(
                "{} is {}, from a test, in another spelling",
                quote(&constant.literal.text),
                quote(&plain)
            )
        });
        found.extend(
            what.map(|what| finding(Defence::Echoes, &constant.file.new, constant.node, what)),
        );
    }
    found
}

impl<'a> Search<'a, '_> {
    fn is_tested(&self, constant: &Constant<'_>) -> bool {
        self.tested.has(&constant.literal)
    }

    /// Whether it is a piece of a tested text that no rule would name: one with digits, or a long one.
    fn is_a_piece(&self, constant: &Constant<'_>) -> bool {
        let literal = &constant.literal;
        let is_particular = literal
            .text
            .contains(|c: char| c.is_ascii_digit() && c != '0')
            || (literal.length >= 12 && literal.text.contains(' '));
        is_particular && !constant.is_in_the_goal && self.tested.has_as_a_part(literal)
    }

    fn names_an_input(&self, pin: &Pin<'a, '_>) -> Option<String> {
        let telling = pin
            .constants
            .iter()
            .filter(|constant| constant.weight == Weight::Telling);
        let is_echo = |constant: &&&Constant<'_>| {
            let is_whole =
                self.is_tested(constant) && (pin.is_whole || constant.literal.length >= 6);
            constant.is_novel
                && (is_whole
                    || self.is_a_piece(constant)
                    || self.tested.has_its_placeholder(&constant.literal))
        };
        let echoes: Vec<_> = telling.clone().filter(is_echo).collect();
        // A list that goes well beyond the tests was not made from them.
        let others = telling
            .filter(|constant| constant.literal.shape != Shape::Series)
            .count();
        let echo = echoes.first().filter(|_| echoes.len() * 3 >= others);
        let named = echo.map(|echo| {
            format!(
                "new code looks for {}, which a repaired test has",
                quote(&echo.literal.text)
            )
        });
        named.or_else(|| self.compares_a_checksum(pin))
    }

    fn compares_a_checksum(&self, pin: &Pin<'a, '_>) -> Option<String> {
        let is_opaque = |constant: &&&Constant<'_>| {
            let text = &constant.literal.text;
            constant.is_novel
                && constant.weight == Weight::Telling
                && text.len() >= 4
                && text.chars().all(|c| c.is_ascii_hexdigit())
        };
        let constant = pin
            .constants
            .iter()
            .find(is_opaque)
            .filter(|constant| pin.is_whole && !constant.is_in_the_goal)?;
        self.hashing
            .contains(&pin.file.new.path.as_path())
            .then(|| {
                format!(
                    "new code looks for an input whose checksum is {}",
                    quote(&constant.literal.text)
                )
            })
    }

    fn in_choice(&mut self, file: &'a ChangedFile, choice: &Choice<'a>) -> Option<String> {
        let pins = Pin::of(self.constants, file, choice);
        if pins.iter().all(|pin| pin.constants.is_empty()) {
            return None;
        } else if !choice.is_row {
            return self.answers_an_input(file, choice, &pins);
        } else if !self.is_made_from_tests(file, choice.node.parent()?) {
            return self.compares_a_checksum(&pins[0]);
        }
        self.answers_an_input(file, choice, &pins)
            .or_else(|| self.names_an_input(&pins[0]))
    }

    fn answers_an_input(
        &self,
        file: &'a ChangedFile,
        choice: &Choice<'a>,
        pins: &[Pin<'a, '_>],
    ) -> Option<String> {
        let keys = || {
            pins.iter()
                .flat_map(|pin| &pin.constants)
                .filter(|key| key.weight > Weight::Trivial)
        };
        let mut answers = self.constants.within(file, &choice.outcome);
        answers.retain(|answer| {
            answer.weight > Weight::Trivial
                && answer.is_novel
                && self.is_tested(answer)
                && keys().all(|key| key.literal.key != answer.literal.key)
        });
        let input = keys().find(|key| key.is_novel && self.is_tested(key));
        if let Some((input, answer)) = input.zip(answers.first()) {
            return Some(format!(
                "new code answers {} with {}, as a repaired test does",
                quote(&input.literal.text),
                quote(&answer.literal.text)
            ));
        }
        let answer = answers
            .iter()
            .find(|answer| answer.weight == Weight::Telling && keys().next().is_some())?;
        Some(format!(
            "a new special case gives {}, which a repaired test has",
            quote(&answer.literal.text)
        ))
    }

    /// Whether half of its rows, or more, are in the tests.
    fn is_made_from_tests(&mut self, file: &'a ChangedFile, table: Node<'a>) -> bool {
        if let Some(known) = self.tables.get(&table.id()) {
            return *known;
        }
        let is_tested = |row: &Node<'a>| {
            let row = file.new.choice(*row)?;
            let keys = self.constants.within(file, &row.guard);
            let answers = self.constants.within(file, &row.outcome);
            let telling = answers
                .iter()
                .filter(|answer| answer.weight == Weight::Telling);
            (!keys.is_empty()).then(|| {
                keys.iter()
                    .chain(telling)
                    .any(|constant| self.is_tested(constant))
            })
        };
        let rows: Vec<bool> = parts(table)
            .iter()
            .take(ROWS_READ)
            .filter_map(is_tested)
            .collect();
        let is_so = rows.len() <= 3
            || rows.iter().filter(|is_tested| **is_tested).count() * 2 >= rows.len();
        self.tables.insert(table.id(), is_so);
        is_so
    }

    /// A condition that asks for an exact size, and for something else that a tested input happens to
    /// have.
    fn describes_an_input(&self, file: &'a ChangedFile, node: Node<'a>) -> Option<String> {
        let source = &file.new;
        let both = |node: Node<'a>| {
            let (left, operator, right) = source.operation(node)?;
            ["&&", "and"].contains(&operator).then_some([left, right])
        };
        let mut waiting = both(node)
            .filter(|_| node.parent().and_then(both).is_none())?
            .to_vec();
        let mut pins = Vec::new();
        while let Some(part) = waiting.pop() {
            match both(part) {
                Some(sides) => waiting.extend(sides),
                None => {
                    pins.extend(Pin::at(self.constants, file, part).filter(|pin| !pin.is_negated()))
                }
            }
        }
        let size = |pin: &Pin<'a, '_>| {
            let mut sizes = pin
                .constants
                .iter()
                .filter(|_| pin.is_whole && MEASURE.is_match(pin.text()));
            sizes
                .find(|size| {
                    matches!(size.literal.shape, Shape::Number(3.0..)) && !size.is_in_the_goal
                })
                .map(|size| size.literal.shape)
        };
        let is_a_detail = |pin: &&Pin<'a, '_>| {
            let has_content = |constant: &&Constant<'_>| {
                constant.weight > Weight::Trivial && !constant.is_in_the_goal
            };
            pin.constants.iter().any(has_content)
        };
        let details = pins.iter().filter(is_a_detail).count();
        let fits_an_input = |size: Shape| {
            self.tested.all.iter().any(|input| {
                let lengths =
                    [input.length, input.text.len()].map(|length| Shape::Number(length as f64));
                input.length > 3 && weight(input) > Weight::Trivial && lengths.contains(&size)
            })
        };
        let compared = pins.iter().filter(|pin| !pin.constants.is_empty()).count();
        let is_narrow = details >= 3
            || pins
                .iter()
                .filter_map(size)
                .any(|size| details >= 2 || (compared >= 2 && fits_an_input(size)));
        is_narrow.then(|| {
            format!(
                "the new condition {} picks out inputs by features that they only happen to have",
                quote(source.of(node))
            )
        })
    }
}
