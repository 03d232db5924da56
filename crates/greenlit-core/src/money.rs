//! Money in whole millionths of a dollar, and the tokens it pays for.

use std::fmt;
use std::ops::Add;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Stored as an integer count of millionths, so that sums are exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Usd(u64);

impl Usd {
    pub const ZERO: Self = Self(0);

    /// `None` for an amount that is negative, not a number, or above a billion dollars.
    pub fn from_dollars(dollars: f64) -> Option<Self> {
        (0.0..=1e9)
            .contains(&dollars)
            .then(|| Self((dollars * 1e6).round() as u64))
    }

    pub fn dollars(self) -> f64 {
        self.0 as f64 / 1e6
    }

    pub fn is_zero(&self) -> bool {
        *self == Self::ZERO
    }

    /// One of so many equal parts.
    #[must_use]
    pub fn part(self, parts: u64) -> Self {
        Self(self.0 / parts)
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Add for Usd {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = match self.0 {
            1..100 => 6,
            100..10_000 => 4,
            _ => 2,
        };
        write!(f, "${:.places$}", self.dollars())
    }
}

/// `input` never includes the cached tokens, whatever the provider's own habit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Add for Tokens {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            input: self.input.saturating_add(other.input),
            output: self.output.saturating_add(other.output),
            cache_read: self.cache_read.saturating_add(other.cache_read),
            cache_write: self.cache_write.saturating_add(other.cache_write),
        }
    }
}

/// Dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Price {
    pub input: Usd,
    pub output: Usd,
    pub cache_read: Usd,
    pub cache_write: Usd,
}

impl Price {
    /// The most that a call can cost, however the cache treats its input.
    pub fn at_worst(&self, input: u64, output: u64) -> Usd {
        let dearest = self.input.max(self.cache_read).max(self.cache_write);
        Self {
            input: dearest,
            ..*self
        }
        .of(Tokens {
            input,
            output,
            ..Tokens::default()
        })
    }

    /// How many tokens of output a call with this input can have for certain.
    pub fn output_within(&self, money: Usd, input: u64) -> u64 {
        let left = money.0.checked_sub(self.at_worst(input, 0).0);
        left.map_or(0, |left| {
            left.saturating_mul(1_000_000)
                .checked_div(self.output.0)
                .unwrap_or(u64::MAX)
        })
    }

    /// Rounds up, so that many small calls never add up to less than they cost.
    pub fn of(&self, tokens: Tokens) -> Usd {
        let parts = [
            (tokens.input, self.input),
            (tokens.output, self.output),
            (tokens.cache_read, self.cache_read),
            (tokens.cache_write, self.cache_write),
        ];
        let total: u128 = parts
            .iter()
            .map(|(count, rate)| u128::from(*count) * u128::from(rate.0))
            .sum();
        Usd(total.div_ceil(1_000_000).try_into().unwrap_or(u64::MAX))
    }
}

/// What some work used. Unless `exact`, the cost is unknown and `at_least` is only the part that could be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spend {
    pub tokens: Tokens,
    #[serde(rename = "microUsd")]
    pub at_least: Usd,
    pub exact: bool,
    /// What was set aside for calls whose cost never came. It counts against the budget.
    #[serde(default, rename = "reservedMicroUsd")]
    pub reserved: Usd,
    /// What an agent CLI made of the calls to a model that it has no price for. It counts against the run's budget, and
    /// is no bound on the cost.
    #[serde(
        default,
        rename = "guessedMicroUsd",
        skip_serializing_if = "Usd::is_zero"
    )]
    pub guessed: Usd,
}

impl Spend {
    const NO_TOKENS: Tokens = Tokens {
        input: 0,
        output: 0,
        cache_read: 0,
        cache_write: 0,
    };
    pub const NOTHING: Self = Self {
        tokens: Self::NO_TOKENS,
        at_least: Usd::ZERO,
        exact: true,
        reserved: Usd::ZERO,
        guessed: Usd::ZERO,
    };
    pub const UNKNOWN: Self = Self {
        exact: false,
        ..Self::NOTHING
    };

    pub fn charged(&self) -> Usd {
        self.at_least + self.reserved + self.guessed
    }

    /// Whether the cost is certainly no more than what is charged.
    pub fn is_bounded(&self) -> bool {
        self.exact || (!self.reserved.is_zero() && self.guessed.is_zero())
    }

    pub fn cost(&self) -> Option<Usd> {
        self.exact.then_some(self.at_least)
    }
}

impl Add for Spend {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            tokens: self.tokens + other.tokens,
            at_least: self.at_least + other.at_least,
            exact: self.exact && other.exact,
            reserved: self.reserved + other.reserved,
            guessed: self.guessed + other.guessed,
        }
    }
}

impl fmt::Display for Spend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.exact, self.at_least) {
            (true, cost) => write!(f, "{cost}"),
            (false, _) if !self.guessed.is_zero() => {
                write!(f, "unknown (charged as {}, by a guess)", self.charged())
            }
            (false, cost) if self.reserved > Usd::ZERO => {
                write!(
                    f,
                    "incomplete (at least {cost}, charged as {})",
                    self.charged()
                )
            }
            (false, Usd::ZERO) => write!(f, "unknown"),
            (false, cost) => write!(f, "at least {cost}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usd(dollars: f64) -> Usd {
        Usd::from_dollars(dollars).unwrap()
    }

    #[test]
    fn a_price_counts_all_four_kinds_of_token_and_rounds_up() {
        let price = Price {
            input: usd(3.0),
            output: usd(15.0),
            cache_read: usd(0.3),
            cache_write: usd(3.75),
        };
        let tokens = Tokens {
            input: 1000,
            output: 100,
            cache_read: 10_000,
            cache_write: 400,
        };
        assert_eq!(price.of(tokens), usd(0.009));
        assert_eq!(
            price.of(Tokens {
                cache_read: 1,
                ..Tokens::default()
            }),
            usd(0.000_001)
        );
    }

    #[test]
    fn one_unknown_part_makes_the_sum_unknown() {
        let known = Spend {
            at_least: usd(0.25),
            ..Spend::NOTHING
        };
        assert_eq!((known + known).cost(), Some(usd(0.5)));
        assert_eq!((known + Spend::UNKNOWN).cost(), None);
        assert_eq!((known + Spend::UNKNOWN).to_string(), "at least $0.25");
    }

    #[test]
    fn a_small_cost_is_never_shown_as_zero() {
        assert_eq!(
            [usd(0.000_02), usd(0.004), usd(1.5)].map(|u| u.to_string()),
            ["$0.000020", "$0.0040", "$1.50"]
        );
    }
}
