//! Tells an ordinary English word from a name, where a capital letter does not.

use std::collections::HashSet;
use std::sync::LazyLock;

/// Leaves out words that are better known as a company or a product, such as "apple", "oracle" and "slack".
static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| include_str!("ordinary.txt").split_whitespace().collect());

const ENDINGS: [&str; 22] = [
    "ed", "ing", "ly", "tion", "sion", "ment", "ness", "ity", "ship", "ance", "ence", "ive", "ous", "ful", "less",
    "able", "ible", "ical", "ize", "ise", "ist", "ology",
];

/// `word` is in lower case.
pub fn is_ordinary(word: &str) -> bool {
    let stems = [("", ""), ("s", ""), ("es", ""), ("ies", "y"), ("er", ""), ("er", "e"), ("ers", ""), ("ers", "e")];
    let is_listed = |(ending, stem_end): &(&str, &str)| {
        word.strip_suffix(ending).is_some_and(|stem| WORDS.contains(format!("{stem}{stem_end}").as_str()))
    };
    let singular = word.strip_suffix('s').unwrap_or(word);
    let has_ending =
        |word: &str| ENDINGS.iter().any(|ending| word.strip_suffix(ending).is_some_and(|stem| stem.len() > 2));
    stems.iter().any(is_listed) || has_ending(word) || has_ending(singular)
}
