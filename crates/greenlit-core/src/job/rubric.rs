//! A rubric: what separates a pass from a fail where no command can tell, and the model that reads
//! the work for it.

use std::fmt::{self, Display};

use jiff::civil::Date;
use regex::Regex;

use super::Provider;
use super::reader::{Field, Table};
use super::stage::{document_path, regex};
use super::validate::{base_url, context_tokens, price};
use crate::money::Price;

/// Of a text that a judge is given, in bytes.
pub const LONGEST_TEXT: usize = 200_000;
const MOST_CRITERIA: usize = 30;
const MOST_EXAMPLES: usize = 40;

pub(super) const JUDGE_KEYS: &[&str] = &["provider", "model", "baseUrl", "price", "contextTokens"];
pub(super) const CRITERION_KEYS: &[&str] = &["name", "ask", "rule", "pattern", "atLeast", "atMost"];
pub(super) const EXAMPLE_KEYS: &[&str] = &["verdict", "text"];
pub(super) const RULES: [&str; 6] = ["present", "absent", "matches", "count", "number", "date"];

#[derive(Clone, Debug)]
pub struct Judge {
    pub provider: Provider,
    pub model: String,
    pub base_url: Option<String>,
    pub price: Option<Price>,
    pub context_tokens: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Rubric {
    pub path: String,
    /// It is then read as it would be shown.
    pub is_markdown: bool,
    pub criteria: Vec<Criterion>,
    pub examples: Vec<Example>,
}

#[derive(Clone, Debug)]
pub struct Criterion {
    pub name: String,
    /// What the judge is to quote. Empty for [`Rule::Absent`], which it is never asked about.
    pub ask: String,
    pub rule: Rule,
}

/// The pattern of a number or a date says where in a quote it is: in its group, if it has one.
#[derive(Clone, Debug)]
pub enum Rule {
    Present,
    Absent(Regex),
    Matches(Regex),
    Count(usize, Option<Regex>),
    Number(Bounds<f64>, Option<Regex>),
    Date(Bounds<Date>, Option<Regex>),
}

#[derive(Clone, Copy, Debug)]
pub struct Bounds<T> {
    pub least: Option<T>,
    pub most: Option<T>,
}

#[derive(Clone, Debug)]
pub struct Example {
    pub passes: bool,
    pub text: String,
}

impl<T: PartialOrd> Bounds<T> {
    pub fn hold(&self, value: &T) -> bool {
        self.least.as_ref().is_none_or(|least| least <= value)
            && self.most.as_ref().is_none_or(|most| value <= most)
    }
}

impl<T: Display> Display for Bounds<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bounds = [("at least", &self.least), ("at most", &self.most)];
        let words = bounds
            .iter()
            .filter_map(|(words, bound)| Some(format!("{words} {}", bound.as_ref()?)));
        f.write_str(&words.collect::<Vec<_>>().join(" and "))
    }
}

impl Criterion {
    pub fn requirement(&self) -> String {
        let with = |words: &str, pattern: &Option<Regex>| {
            pattern
                .as_ref()
                .map_or(String::new(), |pattern| format!(", {words} `{pattern}`"))
        };
        let rule = match &self.rule {
            Rule::Absent(pattern) => return format!("nothing may match `{pattern}`"),
            Rule::Present => "it must be there".into(),
            Rule::Matches(pattern) => format!("it must be there, and match `{pattern}`"),
            Rule::Count(least, pattern) => format!(
                "there must be {least} or more{}",
                with("each matching", pattern)
            ),
            Rule::Number(bounds, pattern) => {
                format!("its number must be {bounds}{}", with("found by", pattern))
            }
            Rule::Date(bounds, pattern) => {
                format!("its date must be {bounds}{}", with("found by", pattern))
            }
        };
        format!("{} ({rule})", self.ask.trim().trim_end_matches('.'))
    }
}

impl Rubric {
    pub(super) fn requirement(&self) -> String {
        let each = self
            .criteria
            .iter()
            .map(|criterion| format!("\n- {}: {}", criterion.name, criterion.requirement()));
        format!(
            "has a judge quote from `{}`, and holds the quotes to these rules:{}",
            self.path,
            each.collect::<String>()
        )
    }
}

pub(super) fn judge(field: Field<'_>) -> Option<Judge> {
    let table = field.table(JUDGE_KEYS)?;
    let provider =
        table
            .required("provider")
            .and_then(|field| match field.one_of(&Provider::names())? {
                Provider::Command => {
                    field.refuse("a judge is a model, reached through an API or an agent CLI")
                }
                provider if !provider.can_judge() => field.refuse(format!(
                    "a judge has no tools, and `{provider}` cannot be started without"
                )),
                provider => Some(provider),
            });
    let model = table.required("model").and_then(|field| {
        let name = field.text()?;
        let is_alias = ["sonnet", "opus", "haiku", "fable", "default", "best"]
            .contains(&&*name.to_lowercase());
        match is_alias || name.ends_with("latest") {
            true => {
                field.refuse("this name moves from one model to the next; name one model in full")
            }
            false => Some(name),
        }
    });
    let base_url = table.get("baseUrl").and_then(|url| url.parsed(base_url));
    let price = table.get("price").and_then(|field| price(field, provider));
    let context_tokens = table.get("contextTokens").and_then(context_tokens);
    Some(Judge {
        provider: provider?,
        model: model?,
        base_url,
        price,
        context_tokens,
    })
}

pub(super) fn read(table: &Table<'_>) -> Option<Rubric> {
    let path = table
        .required("path")
        .and_then(|path| path.parsed(document_path));
    if let Some(offer) = table.get("offer").filter(|offer| offer.json() == true) {
        offer.refuse::<()>("a rubric is judged last, so a step cannot use it as a check");
    }
    let criteria = table.required("criteria").and_then(|field| {
        let mut names = Vec::new();
        match field.filled_list(|criterion| self::criterion(criterion, &mut names))? {
            all if all.len() > MOST_CRITERIA => {
                field.refuse(format!("at most {MOST_CRITERIA} criteria"))
            }
            all if all
                .iter()
                .all(|criterion| matches!(criterion.rule, Rule::Absent(_))) =>
            {
                field.refuse("an empty file would pass; add a criterion that asks for something")
            }
            all => Some(all),
        }
    });
    let examples = table
        .required("examples")
        .and_then(|field| match field.list(example)? {
            all if all.len() > MOST_EXAMPLES => {
                field.refuse(format!("at most {MOST_EXAMPLES} examples"))
            }
            all if all.iter().all(|example| example.passes)
                || all.iter().all(|example| !example.passes) =>
            {
                field.refuse("a rubric needs an example that passes and one that fails")
            }
            all => Some(all),
        });
    let is_markdown = path.as_ref().is_some_and(|path| {
        [".md", ".markdown"]
            .iter()
            .any(|end| path.to_lowercase().ends_with(end))
    });
    Some(Rubric {
        is_markdown,
        path: path?,
        criteria: criteria?,
        examples: examples?,
    })
}

fn example(field: Field<'_>) -> Option<Example> {
    let table = field.table(EXAMPLE_KEYS)?;
    let passes = table
        .required("verdict")
        .and_then(|verdict| verdict.one_of(&[("pass", true), ("fail", false)]));
    let text = table
        .required("text")
        .and_then(|field| match field.text()? {
            text if text.len() > LONGEST_TEXT => field.refuse("an example can be at most 200 KB"),
            text => Some(text),
        });
    Some(Example {
        passes: passes?,
        text: text?,
    })
}

fn criterion(field: Field<'_>, earlier: &mut Vec<String>) -> Option<Criterion> {
    let table = field.table(CRITERION_KEYS)?;
    let name = table
        .required("name")
        .and_then(|field| match field.text()? {
            name if earlier.contains(&name) => {
                field.refuse("an earlier criterion has the same name")
            }
            name if name.len() > 64 || name.contains(char::is_control) => {
                field.refuse("a name is one line of at most 64 bytes")
            }
            name => Some(name),
        });
    earlier.extend(name.clone());
    let word = table.required("rule")?.word(&RULES)?;
    let unused: &[&str] = match word {
        "present" => &["pattern", "atLeast", "atMost"],
        "absent" => &["ask", "atLeast", "atMost"],
        "matches" => &["atLeast", "atMost"],
        // A judge's silence must never pass anything.
        "count" => &["atMost"],
        _ => &[],
    };
    for field in unused.iter().filter_map(|key| table.get(key)) {
        field.refuse::<()>(format!("the rule `{word}` does not take this key"));
    }
    let ask = if word == "absent" {
        Some(String::new())
    } else {
        table.required("ask").and_then(Field::text)
    };
    let pattern = if matches!(word, "absent" | "matches") {
        table.required("pattern")
    } else {
        table.get("pattern")
    };
    let pattern = pattern.and_then(|pattern| pattern.parsed(regex));
    let date = |field: Field<'_>| {
        field.parsed(|text| {
            text.parse::<Date>()
                .or(Err("expected a date, such as 2027-03-31"))
        })
    };
    let rule = match word {
        "present" => Rule::Present,
        "absent" => Rule::Absent(pattern?),
        "matches" => Rule::Matches(pattern?),
        "count" => Rule::Count(table.required("atLeast")?.whole(1..=50)? as usize, pattern),
        "number" => Rule::Number(bounds(field, &table, Field::number)?, pattern),
        _ => Rule::Date(bounds(field, &table, date)?, pattern),
    };
    Some(Criterion {
        name: name?,
        ask: ask?,
        rule,
    })
}

fn bounds<'a, T: PartialOrd>(
    criterion: Field<'_>,
    table: &Table<'a>,
    read: impl Fn(Field<'a>) -> Option<T>,
) -> Option<Bounds<T>> {
    match ["atLeast", "atMost"].map(|key| table.get(key).map(&read)) {
        [None, None] => criterion.refuse("this rule needs `atLeast` or `atMost`"),
        [Some(Some(least)), Some(Some(most))] if most < least => {
            criterion.refuse("`atMost` is below `atLeast`")
        }
        [least, most] => Some(Bounds {
            least: least.flatten(),
            most: most.flatten(),
        }),
    }
}
