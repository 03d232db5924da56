//! What was spent, as `--json`, the API and receipts give it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::money::{Spend, Tokens, Usd};

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cost {
    /// `None` where some of the spending could not be read.
    pub usd: Option<f64>,
    pub at_least_usd: f64,
    /// What was set aside for calls whose cost never came. It counts against the budget too.
    #[serde(default)]
    pub reserved_usd: f64,
    pub tokens: Tokens,
}

impl From<Spend> for Cost {
    fn from(spend: Spend) -> Self {
        Self {
            usd: spend.cost().map(Usd::dollars),
            at_least_usd: spend.at_least.dollars(),
            reserved_usd: (spend.reserved + spend.guessed).dollars(),
            tokens: spend.tokens,
        }
    }
}

impl From<Cost> for Spend {
    fn from(cost: Cost) -> Self {
        let [at_least, reserved] = [cost.at_least_usd, cost.reserved_usd]
            .map(|usd| Usd::from_dollars(usd).unwrap_or_default());
        Self {
            tokens: cost.tokens,
            at_least,
            reserved,
            exact: cost.usd.is_some(),
            ..Self::NOTHING
        }
    }
}
