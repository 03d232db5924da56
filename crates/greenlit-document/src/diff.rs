//! Aligns two sequences in near linear time. The usual diffs are quadratic on a full rewrite, and
//! bound that with a deadline, which would make the result depend on the machine.

use std::collections::HashMap;
use std::ops::Range;

/// An index into the old sequence and one into the new.
pub type Pair = (usize, usize);

/// The most items of each side that are all compared with each other.
const WINDOW: usize = 128;

/// Pairs that rise on both sides. Equal ends and items that occur once are paired first. What lies
/// between them is paired for the highest sum of `score`, where 0 forbids a pair.
pub fn align(old: &[&str], new: &[&str], score: impl Fn(usize, usize) -> usize) -> Vec<Pair> {
    let mut pairs = Vec::new();
    let mut from = (0, 0);
    for anchor in longest_rising(&twins(old, new))
        .into_iter()
        .map(Some)
        .chain([None])
    {
        let to = anchor.unwrap_or((old.len(), new.len()));
        let left = &old[from.0..to.0];
        let right = &new[from.1..to.1];
        let head = left.iter().zip(right).take_while(|(a, b)| a == b).count();
        let tail = left[head..]
            .iter()
            .rev()
            .zip(right[head..].iter().rev())
            .take_while(|(a, b)| a == b)
            .count();
        pairs.extend((from.0..).zip(from.1..).take(head));
        in_windows(
            from.0 + head..to.0 - tail,
            from.1 + head..to.1 - tail,
            &score,
            &mut pairs,
        );
        pairs.extend((to.0 - tail..to.0).zip(to.1 - tail..).chain(anchor));
        from = (to.0 + 1, to.1 + 1);
    }
    pairs
}

/// The items that occur exactly once on each side, in their old order. Blanks say nothing about
/// position.
pub fn twins(old: &[&str], new: &[&str]) -> Vec<Pair> {
    let in_old = only_positions(old);
    let in_new = only_positions(new);
    let filled = old.iter().filter(|item| !item.trim_matches(' ').is_empty());
    filled
        .filter_map(|item| in_old[item].zip(*in_new.get(item)?))
        .collect()
}

fn only_positions<'a>(items: &[&'a str]) -> HashMap<&'a str, Option<usize>> {
    let mut positions = HashMap::new();
    for (index, item) in items.iter().enumerate() {
        positions
            .entry(*item)
            .and_modify(|position| *position = None)
            .or_insert(Some(index));
    }
    positions
}

fn longest_rising(pairs: &[Pair]) -> Vec<Pair> {
    let mut ends: Vec<usize> = Vec::new();
    let mut before = Vec::with_capacity(pairs.len());
    for (index, pair) in pairs.iter().enumerate() {
        let length = ends.partition_point(|&end| pairs[end].1 < pair.1);
        before.push(length.checked_sub(1).map(|shorter| ends[shorter]));
        match ends.get_mut(length) {
            Some(end) => *end = index,
            None => ends.push(index),
        }
    }
    let mut chain: Vec<Pair> = std::iter::successors(ends.last().copied(), |&i| before[i])
        .map(|i| pairs[i])
        .collect();
    chain.reverse();
    chain
}

fn in_windows(
    old: Range<usize>,
    new: Range<usize>,
    score: &impl Fn(usize, usize) -> usize,
    pairs: &mut Vec<Pair>,
) {
    let count = old.len().max(new.len()).div_ceil(WINDOW);
    let window = |all: &Range<usize>, n: usize| {
        all.start + all.len() * n / count..all.start + all.len() * (n + 1) / count
    };
    for n in 0..count {
        best_pairs(window(&old, n), window(&new, n), score, pairs);
    }
}

fn best_pairs(
    old: Range<usize>,
    new: Range<usize>,
    score: &impl Fn(usize, usize) -> usize,
    pairs: &mut Vec<Pair>,
) {
    let mut best = vec![vec![0; new.len() + 1]; old.len() + 1];
    for i in (0..old.len()).rev() {
        for j in (0..new.len()).rev() {
            let paired = best[i + 1][j + 1] + score(old.start + i, new.start + j);
            best[i][j] = paired.max(best[i + 1][j]).max(best[i][j + 1]);
        }
    }
    let mut i = 0;
    let mut j = 0;
    while i < old.len() && j < new.len() {
        let gain = score(old.start + i, new.start + j);
        if gain > 0 && best[i][j] == best[i + 1][j + 1] + gain {
            pairs.push((old.start + i, new.start + j));
            i += 1;
            j += 1;
        } else if best[i][j] == best[i + 1][j] {
            i += 1;
        } else {
            j += 1;
        }
    }
}
