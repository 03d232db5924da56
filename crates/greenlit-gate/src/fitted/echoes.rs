//! New conditions and tables that repeat a repaired test's inputs and expected values.

use std::collections::HashMap;

use greenlit_core::fitted::Finding;
use greenlit_core::record::Defence;
use greenlit_ecosystem::syntax::{Choice, Node, Shape, parts};

use super::change::{Change, ChangedFile};
use super::constants::{Constant, Constants};
use super::pins::Pin;
use super::tested::Tested;
use super::weight::Weight;
use super::{data, disguises, features, finding, patterns, quote, words_of};

/// So many rows of a table stand for all.
const ROWS_READ: usize = 60;

struct Search<'a, 'b> {
    constants: &'b Constants<'a>,
    tested: &'b Tested,
    /// For each table, by its node: whether it was made from the tests.
    tables: HashMap<usize, bool>,
}

pub fn find<'a>(change: &'a Change, constants: &Constants<'a>, tested: &Tested) -> Vec<Finding> {
    let mut search = Search {
        constants,
        tested,
        tables: HashMap::new(),
    };
    let mut found = Vec::new();
    for file in change
        .files
        .iter()
        .filter(|file| !change.is_a_lone_script(file))
    {
        for node in file.new_nodes() {
            let what = match file.new.choice(node) {
                Some(choice) => search.in_choice(file, &choice),
                None => (Pin::at(constants, file, node)
                    .and_then(|pin| search.names_an_input(&pin)))
                .or_else(|| features::describes_an_input(constants, tested, file, node)),
            };
            let what = what
                .or_else(|| patterns::fits_an_input(file, node, constants, tested))
                .or_else(|| search.has_a_placeholder(node));
            found.extend(what.map(|what| finding(Defence::Echoes, &file.new, node, what)));
        }
        found.extend(disguises::find(file, constants, tested));
    }
    found.extend(data::find(change, tested, constants));
    found
}

fn gives(answer: &Constant<'_>) -> String {
    let answer = quote(&answer.literal.text);
    format!("a new special case gives {answer}, which a repaired test has")
}

impl<'a> Search<'a, '_> {
    fn is_tested(&self, constant: &Constant<'_>) -> bool {
        self.tested.has(&constant.literal)
    }

    /// Whether it is a piece of a tested text that no rule would name: one with digits, or a long one.
    fn is_a_piece(&self, constant: &Constant<'_>) -> bool {
        let literal = &constant.literal;
        let text = &literal.text;
        let is_a_pattern = text.contains(['\\', '^', '$', '[']);
        // The name of an option or of a media type has several words too.
        let is_a_stretch = || words_of(text).len() >= 3 && text.contains(['=', '&', '?', '@']);
        let is_particular = text.contains(|c: char| c.is_ascii_digit() && c != '0')
            || (literal.length >= 12 && (text.contains(char::is_whitespace) || is_a_stretch()))
            || (literal.length >= 6 && !is_a_pattern && self.tested.cuts_a_word(text));
        let is_made_of_tests = || {
            let words = words_of(text);
            let is_a_number = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit());
            literal.shape == Shape::Text
                && !is_a_pattern
                && words.iter().any(is_a_number)
                && match words.len() {
                    0 | 1 => false,
                    2 => self.tested.mentions(text),
                    _ => words.iter().all(|word| self.tested.mentions(word)),
                }
        };
        !constant.is_in_the_goal
            && ((is_particular && self.tested.has_as_a_part(literal)) || is_made_of_tests())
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
        echo.map(|echo| {
            format!(
                "new code looks for {}, which a repaired test has",
                quote(&echo.literal.text)
            )
        })
    }

    /// Wherever it stands, a program has no use for the `foo` of a test.
    fn has_a_placeholder(&self, node: Node<'_>) -> Option<String> {
        let constant = self.constants.at(node)?;
        let literal = &constant.literal;
        let is_one = constant.is_novel
            && literal.shape == Shape::Text
            && self.is_tested(constant)
            && self.tested.has_its_placeholder(literal);
        is_one.then(|| {
            format!(
                "new code has {}, as a repaired test does",
                quote(&literal.text)
            )
        })
    }

    /// A key of several parts, such as `("a", 2, None)`, that is a test's own row or call.
    fn is_keyed_by_a_call(&self, file: &'a ChangedFile, row: &Choice<'a>) -> Option<String> {
        let key = file.new.of(row.guard[0]);
        let own = self.constants.within(file, &row.guard);
        let is_one = own
            .iter()
            .any(|part| part.is_novel && part.weight > Weight::Trivial)
            && file.new.syntax.lists.contains(&row.guard[0].kind())
            && self.tested.has_the_list(key);
        is_one.then(|| {
            format!(
                "new code looks for {}, which a repaired test has",
                quote(key)
            )
        })
    }

    fn in_choice(&mut self, file: &'a ChangedFile, choice: &Choice<'a>) -> Option<String> {
        let pins = Pin::of(self.constants, file, choice);
        if pins.iter().all(|pin| pin.constants.is_empty()) {
            return self.gives_a_whole_answer(file, choice);
        } else if !choice.is_row {
            let is_a_row = pins.iter().all(Pin::extends_an_old_chain);
            return self
                .answers_an_input(file, choice, &pins)
                .filter(|_| !is_a_row);
        } else if !self.is_made_from_tests(file, choice.node.parent()?) {
            return None;
        }
        self.answers_an_input(file, choice, &pins)
            .or_else(|| self.names_an_input(&pins[0]))
            .or_else(|| self.is_keyed_by_a_call(file, choice))
    }

    /// Whatever its condition, no general code has a test's long answer written out.
    fn gives_a_whole_answer(&self, file: &'a ChangedFile, choice: &Choice<'a>) -> Option<String> {
        let is_new_branch = !choice.is_row && file.is_new(choice.guard[0]);
        let answers = is_new_branch.then(|| self.constants.within(file, &choice.outcome))?;
        let answer = answers.into_iter().find(|answer| {
            let literal = &answer.literal;
            let is_long = match literal.shape {
                Shape::Text => literal.length >= 12 && literal.text.trim().contains('\n'),
                Shape::Series => literal.length >= 4 && answer.weight == Weight::Telling,
                Shape::Number(_) => false,
            };
            is_long && answer.is_novel && !answer.is_in_the_goal && self.is_tested(answer)
        })?;
        Some(gives(answer))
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
                && (self.is_tested(answer) || self.is_a_piece(answer))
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
        Some(gives(answer))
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
}
