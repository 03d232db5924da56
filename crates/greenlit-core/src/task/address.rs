//! Whether a comment speaks to greenlit, and whether it asks for a change or for an answer.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    Change,
    Question,
}

fn pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

static ASKS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(?:please |(?:can|could|would) you (?:please )?)?(?:why|what|how|where|which|explain|describe|tell me)\b",
    )
});
static REQUESTS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\b(?:please|(?:can|could|would|will) (?:you|we))\b"));

/// `account` is greenlit's own on the forge, unless the comment is by that very account. Quotations and code do not count.
pub fn of(comment: &str, account: Option<&str>) -> Option<Address> {
    let prose = comment
        .split("```")
        .step_by(2)
        .flat_map(str::lines)
        .filter(|line| !line.trim_start().starts_with('>'));
    let prose: String = prose
        .flat_map(|line| line.split('`').step_by(2).chain(["\n"]))
        .collect();
    // Teammates mention a person's account to thank them.
    let account = account.filter(|name| {
        ["bot", "greenlit"]
            .iter()
            .any(|word| name.to_lowercase().contains(word))
    });
    let names = account.map_or(String::new(), |name| {
        format!("|{}", regex::escape(name.trim_end_matches("[bot]")))
    });
    let call = pattern(&format!(
        r"(?im)^\s*(?:/greenlit(?:[:,\s]|$)|greenlit[:,])|(?:^|\s)@(?:greenlit{names})(?:\[bot\])?(?:[:,.!?\s]|$)"
    ));
    let rest = call.is_match(&prose).then(|| call.replace(&prose, " "))?;
    let rest = rest.trim();
    let is_question = ASKS.is_match(rest) || (rest.ends_with('?') && !REQUESTS.is_match(rest));
    Some(if is_question {
        Address::Question
    } else {
        Address::Change
    })
}

#[cfg(test)]
mod tests {
    use super::Address::{Change, Question};

    #[test]
    fn only_a_call_by_name_counts_and_a_polite_request_is_no_question() {
        assert_eq!(super::of("LGTM, thanks @alice", Some("alice")), None);
        for (comment, expected) in [
            ("/greenlit use a set here", Some(Change)),
            ("Looks good.\r\nGreenlit: rename it", Some(Change)),
            ("Could you rename this, @greenlit?\n", Some(Change)),
            ("@helper could you rename this?", Some(Change)),
            ("@helper[bot] is this safe with threads?", Some(Question)),
            ("greenlit, explain the loop", Some(Question)),
            ("@greenlit can you explain why?", Some(Question)),
            ("greenlit did well here", None),
            ("> /greenlit do it\nNo.", None),
            ("Type `@greenlit fix`\n```\n/greenlit x\n```", None),
            ("@greenlit-fans look", None),
        ] {
            assert_eq!(
                super::of(comment, Some("helper[bot]")),
                expected,
                "{comment}"
            );
        }
    }
}
