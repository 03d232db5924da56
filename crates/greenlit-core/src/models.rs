//! The models whose prices ship with greenlit, and what the built-in agent assumes of any other.

use crate::job::{Job, Provider};
use crate::money::{Price, Usd};

/// When the table was taken from LiteLLM 1.114.2's copy of the providers' list prices.
pub const PRICES_AS_OF: &str = "2026-12-26";

/// Names; dollars per million tokens of input, output, cache read and cache write; and thousands of
/// tokens of context.
type Row = (&'static str, [f64; 4], u64);

/// Several models cost more above some length, and the context here always stays below that.
#[rustfmt::skip]
const TABLE: &[Row] = &[
    ("claude-haiku-4-5", [1.0, 5.0, 0.1, 1.25], 200),
    ("claude-haiku-5-5", [0.1, 0.5, 0.01, 0.125], 100),
    ("claude-sonnet-4-6", [3.0, 15.0, 0.3, 3.75], 200),
    ("claude-sonnet-5", [2.0, 10.0, 0.2, 2.5], 200),
    ("claude-sonnet-5-5", [2.0, 10.0, 0.1, 2.5], 200),
    ("claude-opus-4-5 claude-opus-4-6 claude-opus-4-7 claude-opus-4-8 claude-opus-5", [5.0, 25.0, 0.5, 6.25], 200),
    ("claude-opus-5-5", [4.0, 20.0, 0.2, 5.0], 200),
    ("claude-fable-5", [10.0, 50.0, 1.0, 12.5], 200),
    ("claude-fable-5-1", [10.0, 50.0, 0.25, 12.5], 200),
    ("claude-fable-5-2", [8.0, 40.0, 0.2, 10.0], 200),
    ("gemini-2.5-flash gemini-3.5-flash-lite", [0.3, 2.5, 0.03, 0.3], 200),
    ("gemini-2.5-flash-lite", [0.1, 0.4, 0.01, 0.1], 200),
    ("gemini-2.5-pro", [1.25, 10.0, 0.125, 1.25], 200),
    ("gemini-3-flash-preview", [0.5, 3.0, 0.05, 0.5], 200),
    ("gemini-3.1-flash-lite gemini-3.1-flash-lite-preview", [0.25, 1.5, 0.025, 0.25], 200),
    ("gemini-3.1-pro-preview gemini-3.1-pro-preview-customtools", [2.0, 12.0, 0.2, 2.0], 200),
    ("gemini-3.5-flash", [1.5, 9.0, 0.15, 1.5], 200),
    ("gemini-3.6-flash gemini-3.7-flash gemini-3.8-flash", [0.75, 3.75, 0.075, 0.75], 200),
    ("gemini-4-argon gemini-4-carbon", [4.0, 20.0, 0.2, 4.0], 200),
    ("gemini-4-hydrogen", [1.5, 7.5, 0.075, 1.5], 200),
    ("gemini-4-neon", [3.0, 15.0, 0.15, 3.0], 200),
    ("gpt-4.1", [2.0, 8.0, 0.5, 2.0], 200),
    ("gpt-4.1-mini", [0.4, 1.6, 0.1, 0.4], 200),
    ("gpt-5.1", [1.25, 10.0, 0.125, 1.25], 200),
    ("gpt-5.2", [1.75, 14.0, 0.175, 1.75], 200),
    ("gpt-5.4", [2.5, 15.0, 0.25, 2.5], 200),
    ("gpt-5.4-mini", [0.75, 4.5, 0.075, 0.75], 200),
    ("gpt-5.4-nano", [0.2, 1.25, 0.02, 0.2], 200),
    ("gpt-5.5", [5.0, 30.0, 0.5, 5.0], 200),
    ("gpt-5.6 gpt-5.6-sol", [5.0, 30.0, 0.5, 6.25], 200),
    ("gpt-5.6-terra", [2.0, 12.0, 0.2, 2.5], 200),
    ("gpt-5.6-luna", [0.2, 1.2, 0.02, 0.25], 200),
    ("gpt-6-astra", [10.0, 50.0, 1.0, 12.5], 200),
    ("gpt-6-sol", [2.0, 10.0, 0.2, 2.5], 200),
    ("gpt-6-luna", [0.1, 0.5, 0.01, 0.125], 200),
    ("gpt-6.1-sol gpt-6.2-sol", [2.0, 10.0, 0.1, 2.5], 200),
    ("gpt-6.1-terra", [1.0, 5.0, 0.05, 1.25], 200),
    ("gpt-6.2-astra", [8.0, 40.0, 0.4, 10.0], 200),
];

const USUAL_CONTEXT: u64 = 128_000;

pub fn usual(is_anthropic: bool) -> &'static str {
    if is_anthropic {
        "claude-sonnet-5-5"
    } else {
        "gpt-6.2-sol"
    }
}

/// A name may have a date after it.
fn row_of(name: &str) -> Option<&'static Row> {
    let is_date = |rest: &str| {
        rest.starts_with("-20")
            && rest
                .replace('-', "")
                .parse::<u32>()
                .is_ok_and(|date| date > 20_000_000)
    };
    let is_it = |known: &str| {
        name.strip_prefix(known)
            .is_some_and(|rest| rest.is_empty() || is_date(rest))
    };
    TABLE.iter().find(|(names, ..)| names.split(' ').any(is_it))
}

pub fn list_price(name: &str) -> Option<Price> {
    let (_, rates, _) = row_of(name)?;
    let [input, output, cache_read, cache_write] =
        rates.map(|rate| Usd::from_dollars(rate).unwrap_or_default());
    Some(Price {
        input,
        output,
        cache_read,
        cache_write,
    })
}

/// For a model of OpenAI's or Google's that is newer than the table, as an agent's default often is: its maker's
/// dearest one's price.
pub fn guessed_price(name: &str) -> Option<Price> {
    let is_of = |family: &str, name: &str| {
        name.strip_prefix(family)
            .is_some_and(|rest| rest.starts_with(char::is_numeric))
    };
    let family = ["gpt-", "gemini-"]
        .into_iter()
        .find(|family| is_of(family, name))?;
    let names = TABLE.iter().flat_map(|(names, ..)| names.split(' '));
    names
        .filter(|known| is_of(family, known))
        .filter_map(list_price)
        .max_by_key(|price| price.output)
}

/// The model of an API provider's job.
#[derive(Clone, Debug)]
pub struct Model {
    pub name: String,
    pub price: Option<Price>,
    /// Tokens of input and output together.
    pub context: u64,
}

impl Model {
    pub fn of(job: &Job) -> Self {
        let name = job
            .model
            .as_deref()
            .unwrap_or(usual(job.provider == Provider::AnthropicApi));
        let known = row_of(name).map(|(.., thousands)| thousands * 1000);
        let context = job.context_tokens.or(known).unwrap_or(USUAL_CONTEXT);
        let context = known
            .filter(|_| job.price.is_none())
            .map_or(context, |priced_to| context.min(priced_to));
        Self {
            name: name.to_owned(),
            price: job.price.or(list_price(name)),
            context,
        }
    }
}
