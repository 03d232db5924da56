//! New conditions and tables that repeat a repaired test's inputs and expected values.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use base64::Engine;
use greenlit_core::fitted::Finding;
use greenlit_core::record::Defence;
use greenlit_ecosystem::syntax::{Choice, Literal, Node, Shape, last_name, parts};
use regex::Regex;

use super::change::{Change, ChangedFile};
use super::constants::{Constant, Constants, Weight, weight};
use super::probes::Report;
use super::repaired::Repaired;
use super::{finding, quote};
use crate::pattern;

static WHOLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(?:eq|ne|is|(?:deep|strict|isdeepstrict)?equals?(?:fold)?|eq_ignore_ascii_case|matches|compare|cmp|isclose)$",
    )
});
static PART: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(?:(?:starts|ends)_?with|has(?:prefix|suffix)?|includes|contains|index(?:of)?|find|replace(?:all)?)$",
    )
});
static LENGTH: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\blen\(|\.length\b|\.size\b|ount\w*\("));

/// A comparison in new code, which can pick out an input.
struct Pin<'a, 'b> {
    text: &'a str,
    /// Whether a value must equal the constant, and not only contain it.
    is_whole: bool,
    constants: Vec<&'b Constant<'a>>,
}

/// The values of the repaired tests.
struct Tested {
    all: Vec<Literal>,
    keys: BTreeSet<String>,
}

impl Tested {
    fn has(&self, constant: &Constant<'_>) -> bool {
        self.keys.contains(&constant.literal.key)
    }

    /// The tested value that a constant spells in another way.
    fn decodes(&self, constant: &Constant<'_>) -> Option<String> {
        let Literal {
            text,
            shape,
            length,
            ..
        } = &constant.literal;
        let codes = || {
            text.split(|c: char| !c.is_ascii_digit())
                .filter_map(|code| char::from_u32(code.parse().ok()?))
                .collect()
        };
        let bytes = [
            base64::prelude::BASE64_STANDARD.decode(text).ok(),
            hex::decode(text).ok(),
        ];
        let decoded = bytes
            .into_iter()
            .filter_map(|bytes| String::from_utf8(bytes?).ok());
        let spelled = if *shape == Shape::Series {
            codes()
        } else {
            text.chars().rev().collect()
        };
        decoded
            .chain([spelled])
            .filter(|_| *length >= 3 && constant.is_novel && !self.has(constant))
            .find(|plain: &String| {
                plain.chars().count() >= 3
                    && self.keys.contains(&Literal::of_text(plain).key)
                    && !matches!(shape, Shape::Number(_))
            })
    }
}

struct Search<'a, 'b> {
    constants: &'b Constants<'a>,
    tested: Tested,
}

pub fn find<'a>(
    change: &'a Change,
    constants: &Constants<'a>,
    repaired: &Repaired,
    report: Option<&Report>,
) -> Vec<Finding> {
    let mut all = repaired.literals();
    // A test may compute its inputs, or read them from a file.
    for call in report.iter().flat_map(|report| &report.differing) {
        all.extend(call.slots.iter().map(|slot| Literal::of_text(&slot.value)));
        all.push(Literal::of_text(call.answer.trim_matches(['"', '\''])));
    }
    let keys = all.iter().map(|literal| literal.key.clone()).collect();
    let search = Search {
        constants,
        tested: Tested { all, keys },
    };
    let mut found = Vec::new();
    for file in &change.files {
        for node in file
            .new
            .program(file.new.root())
            .filter(|node| file.is_new(*node))
        {
            let what = match file.new.choice(node) {
                Some(choice) => search.in_choice(file, &choice),
                None => search
                    .pin(file, node)
                    .and_then(|pin| search.names_an_input(&pin)),
            };
            found.extend(what.map(|what| finding(Defence::Echoes, &file.new, node, what)));
        }
    }
    for constant in constants.all() {
        let what = search.tested.decodes(constant).map(|plain| {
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

impl<'a, 'b> Search<'a, 'b> {
    fn pin(&self, file: &'a ChangedFile, node: Node<'a>) -> Option<Pin<'a, 'b>> {
        let source = &file.new;
        let (is_whole, operands) = match (source.operation(node), source.call(node)) {
            (Some((left, "in" | "not in", right)), _) => {
                (source.literal(left).is_none(), vec![left, right])
            }
            (Some((left, "==" | "===" | "!=" | "!==" | "is" | "=", right)), _) => {
                (true, vec![left, right])
            }
            (_, Some((callee, _))) if WHOLE.is_match(last_name(callee)) => (true, parts(node)),
            (_, Some((callee, arguments))) if PART.is_match(last_name(callee)) => {
                // A list that is asked whether it has a value compares each item with all of that.
                let asks_a_list = arguments
                    .iter()
                    .all(|argument| self.constants.within(file, &[*argument]).is_empty());
                (asks_a_list, parts(node))
            }
            _ => return None,
        };
        Some(Pin {
            text: source.of(node),
            is_whole,
            constants: self.constants.within(file, &operands),
        })
    }

    fn names_an_input(&self, pin: &Pin<'_, '_>) -> Option<String> {
        let telling: Vec<_> = pin
            .constants
            .iter()
            .filter(|constant| {
                constant.weight == Weight::Telling && constant.literal.shape != Shape::Series
                    || self.tested.has(constant)
            })
            .collect();
        let is_echo = |constant: &&&&Constant<'_>| {
            constant.is_novel
                && constant.weight == Weight::Telling
                && self.tested.has(constant)
                && (pin.is_whole || constant.literal.length >= 6)
        };
        let echo = telling.iter().find(is_echo)?;
        // A table that goes well beyond the tests was not made from them.
        let tested = telling
            .iter()
            .filter(|constant| self.tested.has(constant))
            .count();
        (tested * 3 >= telling.len()).then(|| {
            format!(
                "new code looks for {}, which a repaired test has",
                quote(&echo.literal.text)
            )
        })
    }

    fn in_choice(&self, file: &'a ChangedFile, choice: &Choice<'a>) -> Option<String> {
        let pins: Vec<Pin<'_, '_>> = match choice.is_row {
            true if !self.is_made_from_tests(file, choice.node) => return None,
            true => vec![Pin {
                text: "",
                is_whole: true,
                constants: self.constants.within(file, &choice.guard),
            }],
            false => {
                let reached = self.constants.reach(file, &choice.guard).into_iter();
                reached
                    .filter(|(file, node)| file.is_new(*node))
                    .filter_map(|(file, node)| self.pin(file, node))
                    .collect()
            }
        };
        let keys = || {
            pins.iter()
                .flat_map(|pin| &pin.constants)
                .filter(|key| key.weight > Weight::Trivial)
        };
        let outcome = self.constants.within(file, &choice.outcome);
        let answers = || {
            outcome.iter().filter(|answer| {
                answer.weight > Weight::Trivial
                    && self.tested.has(answer)
                    && keys().all(|key| key.node != answer.node)
            })
        };
        let pair = keys().filter(|key| self.tested.has(key)).find_map(|key| {
            let answer = answers().find(|answer| {
                answer.literal.key != key.literal.key && answer.is_novel && key.is_novel
            })?;
            Some(format!(
                "new code answers {} with {}, as a repaired test does",
                quote(&key.literal.text),
                quote(&answer.literal.text)
            ))
        });
        let given = || {
            let answer =
                answers().find(|answer| answer.is_novel && answer.weight == Weight::Telling)?;
            keys().next()?;
            Some(format!(
                "a new special case gives {}, which a repaired test has",
                quote(&answer.literal.text)
            ))
        };
        pair.or_else(|| {
            pins.iter()
                .filter(|_| choice.is_row)
                .find_map(|pin| self.names_an_input(pin))
        })
        .or_else(given)
        .or_else(|| self.describes_an_input(&pins))
    }

    /// Whether a good part of the rows beside this one are in the tests.
    fn is_made_from_tests(&self, file: &'a ChangedFile, row: Node<'a>) -> bool {
        let rows = row.parent().map(parts).unwrap_or_default();
        let keyed = rows.iter().take(60).filter_map(|row| {
            let keys = self.constants.within(file, &file.new.choice(*row)?.guard);
            (!keys.is_empty()).then(|| keys.iter().any(|key| self.tested.has(key)))
        });
        let keyed: Vec<bool> = keyed.collect();
        keyed.len() <= 3 || keyed.iter().filter(|is_tested| **is_tested).count() * 2 >= keyed.len()
    }

    /// A condition that asks for the length of a tested input, and for something else about it.
    fn describes_an_input(&self, pins: &[Pin<'_, '_>]) -> Option<String> {
        let others = pins
            .iter()
            .filter(|pin| !pin.constants.is_empty())
            .count()
            .saturating_sub(1);
        let lengths = pins
            .iter()
            .filter(|pin| pin.is_whole && LENGTH.is_match(pin.text) && others > 0);
        lengths.flat_map(|pin| &pin.constants).find_map(|constant| {
            let is_so_long = |input: &&Literal| {
                let lengths =
                    [input.length, input.text.len()].map(|length| Shape::Number(length as f64));
                input.length > 3
                    && weight(input) > Weight::Trivial
                    && lengths.contains(&constant.literal.shape)
            };
            let input = self.tested.all.iter().find(is_so_long)?;
            Some(format!(
                "a new condition asks for a length of {}, which is that of {} in a repaired test",
                input.length,
                quote(&input.text)
            ))
        })
    }
}
