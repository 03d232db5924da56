//! Something that a person can do now, with what it will do and what it asks them first.

use greenlit_core::job::{Job, Provider};
use greenlit_core::task::{Param, Shape};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Consequence {
    Spends,
    Deletes,
    /// It changes a branch or files of the person's, or reaches a forge.
    Lands,
    /// It allows or signs something.
    Grants,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Rank {
    Main,
    Usual,
    /// It is allowed, and is not the way forward.
    Aside,
}

/// The page to go to, by that field of the answer.
#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Destination {
    Run,
    Door,
    Task,
}

#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Action {
    /// It is a POST to this, below the route that offers it.
    pub verb: String,
    pub label: String,
    /// What it will do. A person is shown that first.
    pub about: Option<String>,
    pub consequence: Option<Consequence>,
    /// What is asked for, and sent beside `body`.
    pub fields: Vec<Field>,
    pub body: Map<String, Value>,
    pub rank: Rank,
    /// What does the same in a terminal, where that lists it as a next step.
    pub command: Option<String>,
    /// It is a yes to a diff, which must have been shown.
    pub needs_diff: bool,
    /// It is right whatever has changed since, as a halt is.
    pub takes_any_version: bool,
    pub leads_to: Option<Destination>,
}

impl Action {
    pub fn new(verb: impl ToString, label: impl Into<String>) -> Self {
        Self {
            verb: verb.to_string(),
            label: label.into(),
            about: None,
            consequence: None,
            fields: Vec::new(),
            body: Map::new(),
            rank: Rank::Usual,
            command: None,
            needs_diff: false,
            takes_any_version: false,
            leads_to: None,
        }
    }

    pub fn halt() -> Self {
        Self {
            takes_any_version: true,
            ..Self::new("halt", "Halt")
        }
    }

    pub fn about(self, words: impl Into<String>) -> Self {
        Self {
            about: Some(words.into()),
            ..self
        }
    }

    /// There is no consequence without words for it.
    pub fn that(self, consequence: Consequence, words: impl Into<String>) -> Self {
        Self {
            consequence: Some(consequence),
            ..self.about(words)
        }
    }

    pub fn asking(mut self, fields: impl IntoIterator<Item = Field>) -> Self {
        self.fields.extend(fields);
        self
    }

    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.body.insert(name.into(), value.into());
        self
    }

    pub fn ranked(self, rank: Rank) -> Self {
        Self { rank, ..self }
    }

    pub fn after_the_diff(self) -> Self {
        Self {
            needs_diff: true,
            ..self
        }
    }

    pub fn leading_to(self, page: Destination) -> Self {
        Self {
            leads_to: Some(page),
            ..self
        }
    }
}

/// What one run of a job may cost.
pub fn may_spend(job: &Job) -> String {
    let is_unread = job
        .with_each_worker()
        .any(|job| job.provider == Provider::Command);
    let but = match is_unread {
        true => ", though the cost of a command cannot be read, so only time and attempts stop it",
        false => "",
    };
    format!("It may spend up to {}{but}.", job.budget)
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FieldKind {
    Text,
    /// Of several lines.
    Area,
    /// A list, typed with an item to a line.
    Lines,
    Number,
    Check,
    /// It is not shown, or kept while it is typed.
    Password,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Field {
    pub name: String,
    pub label: String,
    pub kind: FieldKind,
    pub value: String,
    pub hint: String,
    pub required: bool,
    /// Each a value and its label.
    pub choices: Vec<(String, String)>,
}

impl Field {
    pub fn new(name: &str, label: &str, kind: FieldKind) -> Self {
        Self {
            name: name.into(),
            label: label.into(),
            kind,
            value: String::new(),
            hint: String::new(),
            required: false,
            choices: Vec::new(),
        }
    }

    pub fn message(label: &str) -> Self {
        Self::new("message", label, FieldKind::Area)
    }

    /// For an argument of a task's verb.
    pub fn of(param: &Param) -> Self {
        let kind = match param.shape {
            Shape::Text if matches!(param.name, "message" | "goal") => FieldKind::Area,
            Shape::Text => FieldKind::Text,
            Shape::List => FieldKind::Lines,
            Shape::Flag => FieldKind::Check,
            Shape::Dollars => FieldKind::Number,
        };
        Self {
            required: param.is_required,
            ..Self::new(param.name, param.about, kind)
        }
    }

    pub fn needed(self) -> Self {
        Self {
            required: true,
            ..self
        }
    }

    pub fn holding(self, value: impl ToString) -> Self {
        Self {
            value: value.to_string(),
            ..self
        }
    }

    pub fn hinting(self, hint: impl Into<String>) -> Self {
        Self {
            hint: hint.into(),
            ..self
        }
    }

    pub fn among<V: ToString, L: ToString>(
        self,
        choices: impl IntoIterator<Item = (V, L)>,
    ) -> Self {
        let pair = |(value, label): (V, L)| (value.to_string(), label.to_string());
        Self {
            choices: choices.into_iter().map(pair).collect(),
            ..self
        }
    }
}

/// The JSON Schema of a task verb's arguments.
pub fn arguments<'a>(params: impl Iterator<Item = &'a Param>) -> Map<String, Value> {
    let mut properties = Map::new();
    let mut required = Vec::new();
    for param in params {
        let mut schema = match param.shape {
            Shape::Text => json!({ "type": "string" }),
            Shape::List => json!({ "type": "array", "items": { "type": "string" } }),
            Shape::Flag => json!({ "type": "boolean" }),
            Shape::Dollars => json!({ "type": "number" }),
        };
        schema["description"] = param.about.into();
        properties.insert(param.name.into(), schema);
        required.extend(param.is_required.then_some(param.name));
    }
    Map::from_iter([
        ("type".into(), "object".into()),
        ("properties".into(), properties.into()),
        ("required".into(), required.into()),
    ])
}
