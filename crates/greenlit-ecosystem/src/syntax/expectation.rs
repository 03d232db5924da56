//! Finding the value that an assertion of equality expects.

use std::sync::LazyLock;

use regex::Regex;

use super::{Node, Source, inside, last_name, parts};

static EQUALITY: LazyLock<Regex> = LazyLock::new(|| {
    crate::pattern(r"(?i)equals?_?$|(?:^|_)eq_?$|same$|near$|close$|closeto$|^toBe$")
});
static NO_EQUALITY: LazyLock<Regex> =
    LazyLock::new(|| crate::pattern(r"(?i)not|[iu]n_?equal|greater|less|or_?equal"));

impl Source {
    /// Of an expression such as `a == b`, `near(a, b)` or `expect(a).toBe(b)`.
    pub(crate) fn expected_in<'a>(&'a self, node: Node<'a>) -> Option<Node<'a>> {
        let expected = match (self.operation(node), self.call(node)) {
            (Some((left, "==" | "===", right)), _) => self.plainer(left, right),
            (_, Some((callee, arguments))) => {
                let name = last_name(callee);
                let manner = callee.rsplit(')').next().unwrap_or_default();
                if !EQUALITY.is_match(name) || NO_EQUALITY.is_match(manner) {
                    return None;
                }
                match arguments[..] {
                    [only, ..] if name.starts_with("to") => only,
                    [left, right, ..] => self.plainer(left, right),
                    _ => return None,
                }
            }
            _ if node.kind() == "parenthesized_expression" => {
                return self.expected_in(*parts(node).first()?);
            }
            _ => return None,
        };
        let expected = match self.call(expected) {
            Some((callee, arguments)) if last_name(callee) == "approx" => *arguments.first()?,
            _ => expected,
        };
        let is_a_value = !["splat", "spread", "keyword_argument"]
            .iter()
            .any(|kind| expected.kind().contains(kind));
        // The assertion is moved into a function of its own, where these mean something else.
        let can_move = !inside(node).any(|inner| ["await", "yield", ":="].contains(&inner.kind()));
        (is_a_value && can_move).then_some(expected)
    }

    /// The side that is less likely to come from the code under test.
    fn plainer<'a>(&'a self, left: Node<'a>, right: Node<'a>) -> Node<'a> {
        let rank = |side: Node<'a>| {
            let is_computed = |inner| {
                self.call(inner)
                    .is_some_and(|(callee, _)| last_name(callee) != "approx")
            };
            let name = self.of(side).to_lowercase();
            let is_called_so = name.starts_with("exp") || name.starts_with("want");
            (
                inside(side).any(is_computed),
                self.literal(side).is_none(),
                !is_called_so,
            )
        };
        if rank(left) < rank(right) {
            left
        } else {
            right
        }
    }
}
