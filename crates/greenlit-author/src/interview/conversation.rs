//! What passes between the interview and a person. Nothing here knows of a terminal, so a page can
//! hold it as well.

use std::collections::BTreeMap;
use std::path::Path;

use async_trait::async_trait;
use greenlit_core::interview::{Fault, Refusal, Topic};
use greenlit_core::job::{Job, MAX_BYTES};
use greenlit_core::record::Judgement;
use greenlit_error::{Error, Result};
use greenlit_fs::files;
use greenlit_runs::message;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Question {
    pub topic: Topic,
    pub text: String,
    pub hint: String,
    /// Each a word, and what it means.
    pub choices: Vec<(String, String)>,
    /// What an empty answer stands for. Without one, an answer is needed.
    pub default: Option<String>,
}

/// What the person is told along the way.
#[derive(Serialize)]
#[serde(tag = "kind", content = "content", rename_all = "kebab-case")]
pub enum News<'a> {
    Said(&'a str),
    /// Commands that the person did not give, and that are about to be run.
    Commands(&'a [String]),
    /// An answer, in its usual spelling.
    Answered(Topic, &'a str),
    /// A job that is about to be looked over and measured.
    Drafted(&'a Job),
    Measured(&'a Judgement),
    /// The criteria and examples of a drafted rubric.
    Rubric(&'a str),
    Refused(&'a Refusal),
}

#[async_trait]
pub trait Person: Sync {
    /// Whether anyone is there to be asked.
    fn is_present(&self) -> bool;
    /// `None` if they have left.
    async fn answer(&self, question: &Question) -> Option<String>;
    fn hear(&self, news: News<'_>);
}

pub(crate) fn refuse<T>(
    kind: Fault,
    what: impl Into<String>,
    options: &[&str],
    topics: &[Topic],
) -> Result<T> {
    let what = what.into();
    let options = options.iter().map(|option| (*option).to_owned()).collect();
    Err(Error::Interview(Refusal {
        kind,
        what,
        options,
        topics: topics.to_vec(),
    }))
}

/// As they were typed. A list has an item to a line.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Answers(pub BTreeMap<Topic, String>);

impl Answers {
    /// From TOML or JSON.
    pub fn load(file: &Path) -> Result<Self> {
        let keys = Topic::OF_A_FILE.map(Topic::key).join(", ");
        let bad = |why: String| {
            Error::refused(
                format!("{}: {why}", file.display()),
                format!("its keys are {keys}"),
            )
        };
        let bytes = files::read_at_most(file, MAX_BYTES + 1)
            .map_err(|error| Error::refused(error.to_string(), "name a file of answers"))?;
        if bytes.len() > MAX_BYTES {
            return Err(bad("a file of answers can be at most 1 MiB".into()));
        }
        let text = greenlit_document::text(greenlit_document::Format::Text, &bytes)
            .map_err(|why| bad(why.to_string()))?;
        let text = message::message(&text, "the file of answers is empty")
            .map(|_| text)
            .map_err(|error| bad(error.to_string()))?;
        let table: serde_json::Map<String, Value> = match text.trim_start().starts_with('{') {
            true => serde_json::from_str(&text).map_err(|error| bad(error.to_string()))?,
            false => toml::from_str(&text).map_err(|error| bad(error.to_string()))?,
        };
        let mut answers = BTreeMap::new();
        for (key, value) in table {
            let topic = Topic::OF_A_FILE.into_iter().find(|topic| {
                topic
                    .key()
                    .eq_ignore_ascii_case(&key.replace(['_', '-'], ""))
            });
            let topic = topic.ok_or_else(|| bad(format!("`{key}` is not a question")))?;
            let line = |value: &Value| {
                value
                    .as_str()
                    .map(str::to_owned)
                    .or(value.as_number().map(ToString::to_string))
            };
            let lines: Option<Vec<String>> = value
                .as_array()
                .map_or(std::slice::from_ref(&value), Vec::as_slice)
                .iter()
                .map(line)
                .collect();
            let lines = lines.ok_or_else(|| {
                bad(format!(
                    "`{key}` must be text, a number, or a list of those"
                ))
            })?;
            if answers
                .insert(topic, lines.join("\n").trim().to_owned())
                .is_some()
            {
                return Err(bad(format!("`{key}` is given twice")));
            }
        }
        Ok(Self(answers))
    }

    /// So that those questions are put again.
    pub fn take_back(&mut self, topics: &[Topic], earlier: &mut Self) {
        for topic in topics {
            earlier.0.extend(self.0.remove_entry(topic));
        }
        // Another template has another check.
        if topics.contains(&Topic::Template) {
            self.0.remove(&Topic::Check);
        }
    }

    /// Empty where it was not asked.
    pub fn of(&self, topic: Topic) -> &str {
        self.0.get(&topic).map_or("", String::as_str)
    }
}
