//! Tells an ordinary English word from a name, where a capital letter does not.

use std::collections::HashSet;
use std::sync::LazyLock;

/// Leaves out words that are better known as a company or a product, such as "apple", "oracle" and
/// "slack".
static WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("ordinary.txt").split_whitespace().collect());

const ENDINGS: [&str; 22] = [
    "ed", "ing", "ly", "tion", "sion", "ment", "ness", "ity", "ship", "ance", "ence", "ive", "ous",
    "ful", "less", "able", "ible", "ical", "ize", "ise", "ist", "ology",
];

/// `word` is in lower case, here and below.
pub fn is_listed(word: &str) -> bool {
    let stems = [
        ("", ""),
        ("s", ""),
        ("es", ""),
        ("ies", "y"),
        ("er", ""),
        ("er", "e"),
        ("ers", ""),
        ("ers", "e"),
    ];
    stems.iter().any(|(ending, stem_end)| {
        word.strip_suffix(ending)
            .is_some_and(|stem| WORDS.contains(format!("{stem}{stem_end}").as_str()))
    })
}

/// The common ending that it has, or that its singular has.
pub fn ending(word: &str) -> Option<&'static str> {
    let singular = word.strip_suffix('s').unwrap_or(word);
    let has =
        |word: &str, ending: &str| word.strip_suffix(ending).is_some_and(|stem| stem.len() > 2);
    ENDINGS
        .into_iter()
        .find(|ending| has(word, ending) || has(singular, ending))
}

/// Whether it is made of a common ending and a word that is listed or `known`, as "shipping" and
/// "rewriting" are.
pub fn is_a_form(word: &str, known: &HashSet<String>) -> bool {
    let Some((stem, _)) = ending(word).and_then(|ending| word.rsplit_once(ending)) else {
        return false;
    };
    let undoubled = stem.strip_suffix(|last| stem.ends_with(&format!("{last}{last}")));
    let unprefixed = ["re", "co", "un", "de", "pre"]
        .into_iter()
        .filter_map(|prefix| stem.strip_prefix(prefix));
    let mut stems = unprefixed
        .filter(|stem| stem.len() > 3)
        .chain([stem])
        .chain(undoubled);
    stems.any(|stem| {
        let mut relatives = ["", "e", "s", "es", "ed", "ion", "ation"]
            .into_iter()
            .map(|end| format!("{stem}{end}"));
        relatives.any(|relative| WORDS.contains(relative.as_str()) || known.contains(&relative))
    })
}
