//! Names: addresses, and words whose capital letters their place in the sentence does not explain.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::{Match, Regex};

use super::{FactKind, Mention, Scan, TAKEN, numbers, openers, pattern};
use crate::LINE_BREAK;

/// Ordinary words, which make a claim when they lead a title such as "Senior Engineer".
const RANKS: [&str; 7] = [
    "senior",
    "principal",
    "staff",
    "chief",
    "lead",
    "vice",
    "certified",
];
const MAX_HEADING_WORDS: usize = 8;

static WORD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\p{L}[\p{L}\p{M}\p{N}]*(?:\.[\p{L}\p{N}]+)*(?:\+\+|#)?"));

pub fn take_addresses(scan: &mut Scan) {
    static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
        let path = r#"[^\s<>()\[\]"|↵]*[^\s<>()\[\]"|↵.,;:!?*_`']"#;
        let email = r"[\p{L}0-9][\p{L}0-9._%+-]*@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+";
        let site = r"(?:[A-Za-z0-9-]+\.)+(?:com|org|net|edu|gov|io|dev|ai|app|co|me|info|uk|de|eu)(?:\.[a-z]{2})?\b";
        pattern(&format!(
            r"(?i:https?://|\bwww\.){path}|{email}|{site}(?:/{path})?"
        ))
    });
    scan.take(&ADDRESS, |found, _| {
        let lower = found[0].to_lowercase();
        let address = lower.split_once("://").map_or(&*lower, |(_, rest)| rest);
        let address = address.trim_start_matches("www.").trim_end_matches('/');
        let host = address
            .split('/')
            .next()
            .and_then(|host| host.rsplit('@').next());
        let implies = address
            .split(|c: char| !c.is_alphanumeric())
            .filter(|part| part.starts_with(char::is_alphabetic));
        let implies = implies.chain(host).map(String::from).collect();
        Some(Mention {
            kind: FactKind::Name,
            span: found.get(0)?.range(),
            readings: vec![address.into()],
            implies,
        })
    });
}

/// Every spelling that the words of an original's line vouch for.
pub fn words(line: &str) -> Vec<String> {
    let mut all = Vec::new();
    for word in WORD
        .find_iter(line)
        .map(|word| word.as_str().to_lowercase())
    {
        all.extend(
            word.split('.')
                .filter(|part| part.starts_with(char::is_alphabetic))
                .map(String::from),
        );
        all.extend(numbers::ordinal(&word));
        all.push(spelling(&word));
    }
    all
}

pub fn lower_case_words(text: &str) -> HashSet<&str> {
    let words = text
        .split_whitespace()
        .map(|word| word.trim_matches(|c: char| !c.is_alphabetic()));
    words
        .filter(|word| word.chars().all(char::is_lowercase))
        .collect()
}

fn spelling(word: &str) -> String {
    word.to_lowercase().replace('.', "")
}

/// The capitalised phrases of a line that have a word which is not `known`.
pub fn unknown(line: &str, known: &HashSet<String>, in_lower_case: &HashSet<&str>) -> Vec<Mention> {
    let is_known = |word: &Match| {
        let word = spelling(word.as_str());
        let singular = word.strip_suffix('s').filter(|singular| singular.len() > 1);
        known.contains(&word)
            || singular.is_some_and(|s| known.contains(s))
            || word.len() > 1 && known.contains(&(word + "s"))
    };
    let is_ordinary = |word: &Match| {
        in_lower_case.contains(word.as_str().to_lowercase().as_str())
            || openers::is_ordinary(word.as_str(), &line[word.end()..], known)
    };
    let is_rank = |word: &Match| RANKS.contains(&word.as_str().to_lowercase().as_str());

    let words: Vec<Match> = WORD.find_iter(line).collect();
    let heading_end = line.find(':').unwrap_or(line.len());
    let heading = &words[..words.partition_point(|word| word.start() < heading_end)];
    let is_heading = heading.len() <= MAX_HEADING_WORDS
        && !line[..heading_end].contains([',', '.', '|', '\t'])
        && heading
            .iter()
            .all(|word| (is_ordinary(word) || is_known(word)) && !is_rank(word))
        && heading
            .iter()
            .all(|word| is_capitalised(word.as_str()) || word.len() <= 3);

    let words = &words[if is_heading { heading.len() } else { 0 }..];
    let names: Vec<Match> = words
        .iter()
        .copied()
        .filter(|word| is_capitalised(word.as_str()))
        .collect();
    let phrases = names.chunk_by(|a, b| line[a.end()..b.start()].bytes().all(|byte| byte == b' '));
    let new = phrases.filter_map(|phrase| {
        let first = &phrase[0];
        let is_explained = starts_sentence(&line[..first.start()])
            && !first.as_str().chars().skip(1).any(char::is_uppercase)
            && is_ordinary(first)
            && !(is_rank(first) && phrase.len() > 1);
        let phrase = &phrase[usize::from(is_explained)..];
        phrase.iter().find(|word| !is_known(word))?;
        let reading = phrase
            .iter()
            .map(|word| spelling(word.as_str()))
            .collect::<Vec<_>>()
            .join(" ");
        let span = phrase.first()?.start()..phrase.last()?.end();
        Some(Mention {
            kind: FactKind::Name,
            span,
            readings: vec![reading],
            implies: Vec::new(),
        })
    });
    new.collect()
}

fn is_capitalised(word: &str) -> bool {
    word != "I" && word.contains(|c: char| c.is_uppercase() || c.is_ascii_digit())
}

fn starts_sentence(before: &str) -> bool {
    const ENDS: [char; 13] = [
        '.', '!', '?', ':', ';', '|', '\t', '•', '·', '—', '“', '"', LINE_BREAK,
    ];
    let last = before
        .chars()
        .rev()
        .find(|&c| ENDS.contains(&c) || c.is_alphanumeric() || TAKEN.contains(c));
    last.is_none_or(|last| ENDS.contains(&last)) || before.trim_end().ends_with(" -")
}
