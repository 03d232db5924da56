//! The model calls of a turn, from an agent that records each one. The protocol gives a total only at the end.

use std::collections::HashMap;

use greenlit_core::models;
use greenlit_core::money::{Spend, Tokens, Usd};

use crate::tally::Tally;

/// The agent can write to its transcript, so this is bounded.
const MOST_CALLS: usize = 100_000;

pub(crate) struct Call<'a> {
    pub id: &'a str,
    pub model: &'a str,
    pub tokens: Tokens,
    /// By the agent's own prices. It says zero for a model that it has none for.
    pub cost: Usd,
}

#[derive(Default)]
pub(crate) struct Ledger {
    tokens: Tally,
    /// A call is reported more than once, and its cost never goes down.
    charged: HashMap<String, Usd>,
    known: Usd,
    guessed: Usd,
    has_unpriced: bool,
}

impl Ledger {
    pub fn note(&mut self, call: &Call<'_>) {
        if call.tokens == Tokens::default() || self.charged.len() >= MOST_CALLS {
            return;
        }
        self.tokens.note(call.id, call.tokens);
        let own = Some(call.cost).filter(|cost| !cost.is_zero());
        let known = own.or(models::list_price(call.model).map(|price| price.of(call.tokens)));
        let cost = known
            .or(models::guessed_price(call.model).map(|price| price.of(call.tokens)))
            .unwrap_or_default();
        let before = self
            .charged
            .entry(call.id.chars().take(100).collect())
            .or_default();
        let more = cost.saturating_sub(*before);
        *before = *before + more;
        let sum = if known.is_some() {
            &mut self.known
        } else {
            &mut self.guessed
        };
        *sum = *sum + more;
        self.has_unpriced |= known.is_none();
    }

    /// `None` before the first call.
    pub fn spend(&self) -> Option<Spend> {
        (!self.charged.is_empty()).then(|| Spend {
            tokens: self.tokens.at_least(Tokens::default()),
            at_least: self.known,
            guessed: self.guessed,
            exact: !self.has_unpriced,
            ..Spend::NOTHING
        })
    }
}
