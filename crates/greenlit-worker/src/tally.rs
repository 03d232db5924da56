//! Adding up token counts that arrive more than once, in part, and from several places.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use greenlit_core::money::Tokens;

/// The agent can write to the transcripts that feed a tally, so its size is bounded.
const MOST_PARTS: usize = 100_000;

#[derive(Default)]
pub(crate) struct Tally {
    hasher: RandomState,
    parts: HashMap<u64, Tokens>,
    total: Tokens,
}

impl Tally {
    /// Notes the count of one part so far. A count never goes down.
    pub(crate) fn note(&mut self, part: &str, tokens: Tokens) {
        let key = self.hasher.hash_one(part);
        if self.parts.len() < MOST_PARTS || self.parts.contains_key(&key) {
            let known = self.parts.entry(key).or_default();
            let more = combine(tokens, *known, u64::saturating_sub);
            *known = *known + more;
            self.total = self.total + more;
        }
    }

    /// The sum, or the CLI's own total where that is more.
    pub(crate) fn at_least(&self, reported: Tokens) -> Tokens {
        combine(self.total, reported, u64::max)
    }
}

fn combine(a: Tokens, b: Tokens, with: fn(u64, u64) -> u64) -> Tokens {
    Tokens {
        input: with(a.input, b.input),
        output: with(a.output, b.output),
        cache_read: with(a.cache_read, b.cache_read),
        cache_write: with(a.cache_write, b.cache_write),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_that_is_reported_again_is_counted_once_at_its_highest() {
        let tokens = |input, output| Tokens {
            input,
            output,
            ..Tokens::default()
        };
        let mut tally = Tally::default();
        for (part, input, output) in [("a", 100, 1), ("a", 0, 50), ("b", 10, 5), ("a", 100, 1)] {
            tally.note(part, tokens(input, output));
        }
        assert_eq!(tally.at_least(Tokens::default()), tokens(110, 55));
        assert_eq!(tally.at_least(tokens(200, 0)), tokens(200, 55));
    }
}
