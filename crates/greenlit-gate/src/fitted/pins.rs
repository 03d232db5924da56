//! The comparisons in new code, by which it can pick out an input.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use greenlit_ecosystem::syntax::{Choice, Node, Shape, last_name, parts};
use regex::Regex;

use super::change::ChangedFile;
use super::constants::{Constant, Constants};
use super::weight::{Weight, is_round};
use crate::pattern;

static WHOLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(?:eq|ne|is|(?:deep|strict|isdeepstrict)?equals?(?:fold)?|eq_ignore_ascii_case|matches|compare|cmp|isclose|binary_search|(?:str|mem)(?:case)?cmp|in_array|eql\?)$",
    )
});
static PART: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(?:(?:starts|ends)_?with|(?:has|trim|strip_|remove|cut)(?:prefix|suffix)|has|test|(?:full)?match(?:string)?|search|includes|contains|index(?:of)?|find|replace(?:all|n)?|trim_\w*matches|(?:include|match|start_with|end_with)\?|str(?:n(?:case)?cmp|str|pos|_contains|_(?:starts|ends)_with))$",
    )
});

static MEASURE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(?:len|sum)\(|\.length\b|\.size\b|[cC]ount\w*\(|\bNum[A-Z]\w*\(|(?:^|_)len_?\b")
});

/// Sizes that a test's input has, and that no format or machine sets as a limit.
const SHORT: RangeInclusive<f64> = 2.0..=50.0;
/// A smaller number is in any code.
const LEAST_ODD: f64 = 3.0;
/// The last of the digits, the letters, and the digits of bases 16 and 8.
const ENDS_OF_CLASSES: &str = "9zZfF7";

/// Whether a comparison is about how long something is, or how many there are.
pub fn measures<'a>(constants: &Constants<'a>, file: &'a ChangedFile, node: Node<'a>) -> bool {
    let mut reached = constants.reach(file, &[node]).into_iter().take(40);
    reached.any(|(file, inner)| {
        let text = file.new.of(inner);
        !text.contains('\n') && MEASURE.is_match(text)
    })
}

pub struct Pin<'a, 'b> {
    pub file: &'a ChangedFile,
    pub node: Node<'a>,
    /// Whether a value must equal a constant, and not only contain it.
    pub is_whole: bool,
    pub constants: Vec<&'b Constant<'a>>,
}

impl<'a, 'b> Pin<'a, 'b> {
    pub fn at(constants: &'b Constants<'a>, file: &'a ChangedFile, node: Node<'a>) -> Option<Self> {
        let source = &file.new;
        let (is_whole, operands) = match (source.operation(node), source.call(node)) {
            _ if !file.is_new(node) => return None,
            (Some((left, ..)), _) if source.of(left).starts_with("typeof ") => return None,
            (Some((left, "in" | "not in", right)), _) => {
                (source.literal(left).is_none(), vec![left, right])
            }
            (Some((left, "==" | "===" | "!=" | "!==" | "is" | "=", right)), _) => {
                (true, vec![left, right])
            }
            (_, Some((callee, _))) if WHOLE.is_match(last_name(callee)) => (true, parts(node)),
            (_, Some((callee, arguments))) if PART.is_match(last_name(callee)) => {
                // A list that is asked whether it has a value compares each item with all of that.
                let asks_a_list = constants.within(file, &arguments).is_empty()
                    && ["has", "includes", "contains", "indexOf"].contains(&last_name(callee));
                let is_about_the_arguments =
                    last_name(callee).to_lowercase().starts_with("replace");
                (
                    asks_a_list,
                    if is_about_the_arguments {
                        arguments
                    } else {
                        parts(node)
                    },
                )
            }
            _ => return None,
        };
        let constants = constants.within(file, &operands);
        Some(Self {
            file,
            node,
            is_whole,
            constants,
        })
    }

    /// The same, or the key of a row.
    pub fn at_or_key(
        constants: &'b Constants<'a>,
        file: &'a ChangedFile,
        node: Node<'a>,
    ) -> Option<Self> {
        match file.new.choice(node).filter(|choice| choice.is_row) {
            Some(row) => Self::of(constants, file, &row).pop(),
            None => Self::at(constants, file, node),
        }
    }

    /// Those that decide a choice.
    pub fn of(
        constants: &'b Constants<'a>,
        file: &'a ChangedFile,
        choice: &Choice<'a>,
    ) -> Vec<Self> {
        if !choice.is_row {
            return Self::within(constants, file, &choice.guard);
        }
        vec![Self {
            file,
            node: choice.guard[0],
            is_whole: true,
            constants: constants.within(file, &choice.guard),
        }]
    }

    /// Those in some nodes, and in what their new names stand for.
    pub fn within(
        constants: &'b Constants<'a>,
        file: &'a ChangedFile,
        nodes: &[Node<'a>],
    ) -> Vec<Self> {
        let reached = constants.reach(file, nodes).into_iter();
        reached
            .filter(|(file, node)| file.is_new(*node))
            .filter_map(|(file, node)| Self::at_or_key(constants, file, node))
            .collect()
    }

    /// Whether it asks for one more plain value, where the old code asks the same thing for several. Such a chain of
    /// conditions is a table.
    pub fn extends_an_old_chain(&self) -> bool {
        let source = &self.file.new;
        let asked = source.operation(self.node).zip(self.file.old.as_ref());
        asked.is_some_and(|((left, operator, _), old)| {
            let start = format!("if {} {operator} ", source.of(left));
            let lines = old.text.lines();
            let others = lines.filter(|line| line.replacen("if (", "if ", 1).contains(&start));
            others.count() >= 2
                && self
                    .constants
                    .iter()
                    .all(|key| key.weight < Weight::Telling)
        })
    }

    /// Whether it is true for all but the constant.
    pub fn is_negated(&self) -> bool {
        let operation = self.file.new.operation(self.node);
        operation.is_some_and(|(_, operator, _)| ["!=", "!==", "not in"].contains(&operator))
    }
}

/// A comparison of order with a constant that is written into it.
pub struct Bound<'a, 'b> {
    pub node: Node<'a>,
    pub limit: &'b Constant<'a>,
    /// Whether it is met below the constant.
    pub is_a_ceiling: bool,
    pub is_on_a_size: bool,
}

impl<'a, 'b> Bound<'a, 'b> {
    pub fn at(constants: &'b Constants<'a>, file: &'a ChangedFile, node: Node<'a>) -> Option<Self> {
        // Of `2 <= n <= 9`, the upper end.
        let chained = || {
            let is_one = file.new.syntax.operations.contains(&node.kind());
            let [_, middle, last] = is_one.then(|| parts(node))?.try_into().ok()?;
            Some((
                middle,
                file.new
                    .text
                    .get(middle.end_byte()..last.start_byte())?
                    .trim(),
                last,
            ))
        };
        let (left, operator, right) = file.new.operation(node).or_else(chained)?;
        let is_less = match operator {
            "<" | "<=" => true,
            ">" | ">=" => false,
            _ => return None,
        };
        let (limit, is_a_ceiling) = match constants.at(right) {
            Some(limit) => (limit, is_less),
            None => (constants.at(left)?, !is_less),
        };
        Some(Self {
            node,
            limit,
            is_a_ceiling,
            is_on_a_size: measures(constants, file, node),
        })
    }

    /// As `len(items) < 2` is, which guards what follows.
    fn is_for_emptiness(&self) -> bool {
        let text = self.limit.file.new.of(self.node);
        self.limit.literal.shape == Shape::Number(2.0) && !text.contains('=')
    }

    /// Whether nothing in the goal, the old code or the way it is written explains where it ends.
    pub fn is_an_arbitrary_ceiling(&self) -> bool {
        let Constant {
            file,
            node,
            literal,
            ..
        } = self.limit;
        let is_arbitrary = match literal.shape {
            Shape::Number(number) => {
                let is_short =
                    self.is_on_a_size && SHORT.contains(&number) && !self.is_for_emptiness();
                is_short
                    || (number >= LEAST_ODD
                        && !is_round(number)
                        && !file.new.of(*node).starts_with("0"))
            }
            _ => literal
                .text
                .contains(|c: char| c.is_alphanumeric() && !ENDS_OF_CLASSES.contains(c)),
        };
        // A goal can have a 2 for any reason.
        let is_asked_for = self.limit.is_in_the_goal && self.limit.weight > Weight::Trivial;
        self.is_a_ceiling && is_arbitrary && !is_asked_for
    }
}
