//! The comparisons in new code, by which it can pick out an input.

use std::sync::LazyLock;

use greenlit_ecosystem::syntax::{Choice, Node, last_name, parts};
use regex::Regex;

use super::change::ChangedFile;
use super::constants::{Constant, Constants};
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
        let pins = |(file, node): (&'a ChangedFile, Node<'a>)| match file
            .new
            .choice(node)
            .filter(|choice| choice.is_row)
        {
            Some(row) => Self::of(constants, file, &row),
            None => Self::at(constants, file, node).into_iter().collect(),
        };
        let reached = constants.reach(file, nodes).into_iter();
        reached
            .filter(|(file, node)| file.is_new(*node))
            .flat_map(pins)
            .collect()
    }

    /// Whether it is true for all but the constant.
    pub fn is_negated(&self) -> bool {
        let operation = self.file.new.operation(self.node);
        operation.is_some_and(|(_, operator, _)| ["!=", "!==", "not in"].contains(&operator))
    }

    pub fn text(&self) -> &'a str {
        self.file.new.of(self.node)
    }
}
