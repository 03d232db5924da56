//! Tells a name that starts a sentence from an ordinary word there, by the word and by what follows
//! it.

use std::collections::HashSet;

use super::ordinary;

/// What a company or a person does, and a thing such as "testing" does not.
#[rustfmt::skip]
const DEEDS: [&str; 26] = [
    "acquired", "appointed", "asked", "awarded", "bought", "certified", "chose", "contracted", "elected", "employed",
    "employs", "founded", "funded", "hired", "hires", "invited", "licensed", "named", "offered", "paid", "pays",
    "promoted", "recruited", "selected", "sponsored", "trusts",
];
/// Ordinary words that can stand before such a deed.
#[rustfmt::skip]
const DOERS: [&str; 14] = [
    "also", "and", "both", "but", "he", "it", "later", "leadership", "management", "she", "that", "then", "they", "this",
];
#[rustfmt::skip]
const VERBS: [&str; 20] = [
    "is", "was", "are", "were", "has", "had", "have", "will", "would", "can", "did", "does", "gave", "made", "took",
    "sent", "uses", "became", "brought", "won",
];

/// Whether a word that the originals lack is an ordinary one. `rest` is the line after it.
pub fn is_ordinary(word: &str, rest: &str, known: &HashSet<String>) -> bool {
    let word = word.to_lowercase();
    let mut following = rest
        .strip_prefix(' ')
        .unwrap_or_default()
        .split([' ', ',', '.'])
        .filter(|it| !it.is_empty());
    let next = following
        .next()
        .filter(|next| next.starts_with(char::is_alphanumeric));
    let is_a_deed = next.is_some_and(|next| DEEDS.contains(&next));
    if is_a_deed && matches!(following.next(), Some("me" | "us")) {
        return DOERS.contains(&word.as_str())
            || (word.ends_with('s') && ordinary::is_listed(&word));
    }
    if ordinary::is_listed(&word) || ordinary::is_a_form(&word, known) {
        return true;
    }
    // Only its ending speaks for it now, and "Sterling", "Fidelity" and "Emily" have such endings
    // too.
    let owns = rest.starts_with("'s") || rest.starts_with("’s");
    let is_a_subject = next.is_some_and(|next| VERBS.contains(&next));
    match ordinary::ending(&word) {
        None => false,
        Some(_) if owns => false,
        Some("ing") => {
            !is_a_subject && !is_a_deed && next.is_some_and(|next| !next.ends_with("ed"))
        }
        Some("ed" | "ly") => !is_a_subject,
        Some(_) => !is_a_deed,
    }
}
