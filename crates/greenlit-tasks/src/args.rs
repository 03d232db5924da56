//! A verb's arguments, read in the same way from a command line and from a tool call.

use std::path::PathBuf;

use greenlit_core::money::Usd;
use greenlit_core::secrets::key_shaped;
use greenlit_core::task::{Code, Param, Refusal, Shape};
use serde::Deserialize;
use serde_json::{Map, Value};

const LONGEST_TEXT: usize = 64 << 10;
const MOST_ITEMS: usize = 10_000;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Args {
    pub title: String,
    pub goal: String,
    pub message: String,
    pub criteria: Vec<String>,
    pub after: Vec<String>,
    pub scope: Vec<String>,
    pub files: Vec<String>,
    pub job: Option<PathBuf>,
    pub budget: Option<f64>,
    pub force: bool,
    pub approve: bool,
    pub diff: bool,
}

pub fn bad(message: impl Into<String>, remediate: impl Into<String>) -> Refusal {
    Refusal::new(Code::BadArguments, message, remediate)
}

impl Args {
    pub fn saying(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            ..Self::default()
        }
    }

    pub fn budget(&self) -> Option<Usd> {
        self.budget.and_then(Usd::from_dollars)
    }

    pub fn read(params: &[Param], mut given: Map<String, Value>) -> Result<Self, Refusal> {
        given.retain(|_, value| {
            !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty())
        });
        given.retain(|_, value| value.as_str().is_none_or(|text| !text.trim().is_empty()));
        let names: Vec<&str> = params.iter().map(|param| param.name).collect();
        let unknown = given
            .keys()
            .filter(|key| !names.contains(&key.as_str()))
            .take(5)
            .map(|key| {
                bad(
                    format!(
                        "`{}` is not an argument of this verb",
                        greenlit_core::text::clip(key, 40)
                    ),
                    format!("give only: {}", [&["task"], &names[..]].concat().join(", ")),
                )
            });
        let wrong = params
            .iter()
            .filter_map(|param| match given.get(param.name) {
                None => param.is_required.then(|| {
                    bad(
                        format!("`{}` is missing", param.name),
                        format!("give `{}`: {}", param.name, param.about),
                    )
                    .lacking([param.name])
                }),
                Some(value) => fault(param.shape, value)
                    .map(|needed| bad(format!("`{}` must be {needed}", param.name), "correct it")),
            });
        Refusal::all(wrong.chain(unknown))?;
        let mut args: Self = serde_json::from_value(given.into())
            .map_err(|error| bad(error.to_string(), "correct it"))?;
        for text in [&mut args.title, &mut args.goal, &mut args.message]
            .into_iter()
            .chain(&mut args.criteria)
        {
            *text = text
                .trim_start_matches('\u{feff}')
                .trim()
                .replace("\r\n", "\n");
        }
        args.criteria.retain(|criterion| !criterion.is_empty());
        Ok(args)
    }
}

/// What the value should have been.
fn fault(shape: Shape, value: &Value) -> Option<&'static str> {
    match (shape, value) {
        (Shape::Flag, Value::Bool(_)) => None,
        (Shape::Flag, _) => Some("true or false"),
        (Shape::Dollars, _) => value
            .as_f64()
            .and_then(Usd::from_dollars)
            .is_none_or(|usd| usd == Usd::ZERO)
            .then_some("an amount above zero"),
        (Shape::Text, Value::String(text)) if key_shaped(text.as_bytes()).next().is_some() => {
            Some("free of anything shaped like a secret key")
        }
        (Shape::Text, Value::String(text))
            if text.len() <= LONGEST_TEXT && !text.contains('\0') =>
        {
            None
        }
        (Shape::Text, _) => Some("text of up to 64 KiB"),
        (Shape::List, Value::Array(items)) if items.len() <= MOST_ITEMS => {
            items.iter().find_map(|item| fault(Shape::Text, item))
        }
        (Shape::List, _) => Some("a list of up to 10,000 texts"),
    }
}
