//! Decides which edited line is which paragraph.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::Line;
use crate::diff;

pub struct Edits<'a> {
    /// For each old line its new text, or nothing if it is deleted.
    pub kept: Vec<Option<&'a str>>,
    /// The lines added before each old line, and then those after the last.
    pub added: Vec<Vec<Added<'a>>>,
}

#[derive(Clone)]
pub struct Added<'a> {
    pub text: &'a str,
    /// The deleted line that had the same text.
    pub moved_from: Option<usize>,
}

pub fn edits<'a>(old: &[Line], new: &[&'a str]) -> Edits<'a> {
    let texts: Vec<&str> = old
        .iter()
        .map(|line| line.paragraph.text.as_str())
        .collect();
    let mut sizes = HashMap::new();
    old.iter()
        .for_each(|line| *sizes.entry(line.group()).or_insert(0) += 1);
    let mut has_twin = vec![false; old.len()];
    let mut twin_of = vec![None; new.len()];
    for (i, j) in diff::twins(&texts, new)
        .into_iter()
        .filter(|&(i, _)| sizes[&old[i].group()] > 1)
    {
        (has_twin[i], twin_of[j]) = (true, Some(i));
    }

    let [old_words, new_words] =
        [&texts[..], new].map(|side| side.iter().map(|l| words(l)).collect::<Vec<_>>());
    let mut targets = vec![None; old.len()];
    let score = |i: usize, j: usize| match (texts[i].is_empty(), new[j].is_empty()) {
        (true, true) => 10,
        _ if texts[i] == new[j] => 110,
        _ if has_twin[i] || twin_of[j].is_some() => 0,
        (true, false) | (false, true) => 1,
        (false, false) => 2 + percent_shared(&old_words[i], &new_words[j]),
    };
    diff::align(&texts, new, score)
        .into_iter()
        .for_each(|(i, j)| targets[i] = Some(j));
    keep_cells_filled(old, new.len(), &mut targets);

    let mut added = vec![Vec::new(); old.len() + 1];
    let mut gap = 0;
    let mut next = 0;
    let pairs = targets
        .iter()
        .enumerate()
        .filter_map(|(i, target)| Some((i, (*target)?)));
    for (i, j) in pairs.chain([(old.len(), new.len())]) {
        let moved_from = |j: usize| twin_of[j].filter(|&i| targets[i].is_none());
        added[gap] = (next..j)
            .map(|j| Added {
                text: new[j],
                moved_from: moved_from(j),
            })
            .collect();
        gap = i + 1;
        next = j + 1;
    }
    Edits {
        kept: targets
            .iter()
            .map(|target| target.map(|j| new[j]))
            .collect(),
        added,
    }
}

/// A diff sees swapped rows as cells deleted here and lines added there. A table that has as many
/// lines as before is filled cell by cell instead.
fn keep_cells_filled(old: &[Line], new_lines: usize, targets: &mut [Option<usize>]) {
    let mut end = 0;
    for table in old.chunk_by(|a, b| (a.part, a.paragraph.table) == (b.part, b.paragraph.table)) {
        let start = end;
        end += table.len();
        let filled: HashSet<_> = (start..end)
            .filter(|&i| targets[i].is_some())
            .map(|i| old[i].group())
            .collect();
        let first = if start == 0 {
            Some(0)
        } else {
            targets[start - 1].map(|j| j + 1)
        };
        let after = targets.get(end).copied().unwrap_or(Some(new_lines));
        if table[0].paragraph.table.is_some()
            && table.iter().any(|line| !filled.contains(&line.group()))
            && let Some(first) = first.filter(|first| Some(first + table.len()) == after)
        {
            targets[start..end]
                .iter_mut()
                .zip(first..)
                .for_each(|(target, j)| *target = Some(j));
        }
    }
}

/// Sorted hashes.
fn words(line: &str) -> Vec<u64> {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let lower = line.to_lowercase();
    let words = lower
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    let mut hashes: Vec<u64> = words.map(|word| hasher.hash_one(word)).collect();
    hashes.sort_unstable();
    hashes
}

fn percent_shared(a: &[u64], b: &[u64]) -> usize {
    let mut i = 0;
    let mut j = 0;
    let mut shared = 0;
    while i < a.len() && j < b.len() {
        shared += usize::from(a[i] == b[j]);
        (i, j) = (i + usize::from(a[i] <= b[j]), j + usize::from(b[j] <= a[i]));
    }
    200 * shared / (a.len() + b.len()).max(1)
}
