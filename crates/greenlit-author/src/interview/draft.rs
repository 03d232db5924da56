//! A close as a template or a composer declares it, and the commented job that it becomes.

use greenlit_core::interview::{Fault, Topic};
use greenlit_core::job::{Job, Kind};
use greenlit_core::record::{Judgement, StageStatus};
use greenlit_core::scope::Globs;
use greenlit_core::text;
use greenlit_error::Result;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::interview::conversation::refuse;
use crate::interview::state::Interview;

/// In one name.
const MOST_COMMAS: usize = 5;

/// It has no key for who works, what is spent, or what of this machine a run may reach.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Draft {
    pub job: Option<String>,
    pub workdir: Option<String>,
    pub setup: Option<String>,
    #[serde(default)]
    pub write_scope: Vec<String>,
    pub close: Vec<Declared>,
    #[serde(skip)]
    pub notes: Vec<String>,
    /// Added to the goal.
    #[serde(skip)]
    pub done_when: String,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Declared {
    /// The words of the goal that ask for what this stage judges.
    pub goal_says: Option<String>,
    #[serde(default)]
    pub why: String,
    #[serde(flatten)]
    pub keys: Map<String, Value>,
}

impl Declared {
    pub fn new(why: &str, keys: Value) -> Self {
        Self {
            goal_says: None,
            why: why.into(),
            keys: keys.as_object().cloned().unwrap_or_default(),
        }
    }
}

/// The items of a list that was typed on one line, or given one to a line. A glob's `{a,b}` stays
/// whole, and so does a name with commas in it, where it `is_there`.
fn items(answer: &str, is_there: impl Fn(&str) -> bool) -> Vec<String> {
    let bare = |item: &str| item.trim().trim_matches(['`', '"', '\'']).to_owned();
    let mut all = Vec::new();
    for line in answer.lines() {
        let mut depth = 0;
        let parts = line.split(|c: char| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            c == ',' && depth <= 0
        });
        let mut parts = &parts.collect::<Vec<_>>()[..];
        while !parts.is_empty() {
            let first = |count: usize| bare(&parts[..count].join(","));
            let mut counts = (2..=parts.len().min(MOST_COMMAS + 1)).rev();
            let count = counts.find(|count| is_there(&first(*count))).unwrap_or(1);
            all.push(first(count));
            parts = &parts[count..];
        }
    }
    all.retain(|item| !item.is_empty());
    all
}

/// What stands between pairs of a mark.
pub(crate) fn between(answer: &str, mark: char) -> Vec<String> {
    let answer = answer.replace(['“', '”'], "\"");
    let parts: Vec<&str> = answer.split(mark).collect();
    let inner = parts[..parts.len() - 1].iter().skip(1).step_by(2);
    inner
        .map(|part| part.trim().to_owned())
        .filter(|part| !part.is_empty())
        .collect()
}

fn comment(words: &str) -> String {
    let mut text = String::new();
    let mut line = String::from("#");
    for word in text::one_line(words, 1000).split_whitespace() {
        if line.len() + word.len() > 108 && line.len() > 1 {
            text += &(std::mem::replace(&mut line, "#".into()) + "\n");
        }
        line += &format!(" {word}");
    }
    if line.len() > 1 {
        text + &line + "\n"
    } else {
        text
    }
}

/// A value that TOML cannot hold, such as null, is left out, and the job's own rules then say what
/// is missing.
fn assignments<'a>(table: impl IntoIterator<Item = (&'a String, &'a Value)>) -> String {
    let is_filled = |(_, value): &(&String, &Value)| **value != json!("") && **value != json!([]);
    let line = |(key, value): (&String, &Value)| {
        let is_bare = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric());
        Some(format!(
            "{} = {}\n",
            if is_bare {
                key.clone()
            } else {
                json!(key).to_string()
            },
            toml::Value::try_from(value).ok()?
        ))
    };
    table
        .into_iter()
        .filter(is_filled)
        .filter_map(line)
        .collect()
}

fn section(about: &str, keys: Value) -> String {
    match assignments(keys.as_object().into_iter().flatten()) {
        lines if lines.is_empty() => lines,
        lines => format!("\n{}{lines}", comment(about)),
    }
}

fn stage(declared: &Declared, measured: &str) -> String {
    let tables = |value: &'_ Value| {
        value
            .as_array()
            .is_some_and(|items| !items.is_empty() && items.iter().all(Value::is_object))
    };
    let (nested, own): (Vec<_>, Vec<_>) = declared.keys.iter().partition(|(key, value)| {
        ["criteria", "examples"].contains(&key.as_str()) && tables(value)
    });
    let mut text = format!(
        "\n{}{}[[close]]\n{}",
        comment(&declared.why),
        comment(measured),
        assignments(own)
    );
    for (key, items) in nested {
        for item in items
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_object)
        {
            text += &format!("\n[[close.{key}]]\n{}", assignments(item));
        }
    }
    text
}

impl Interview<'_> {
    /// With the person's other words that the worker should have.
    pub fn goal(&self) -> String {
        let told = [
            ("It must have", Topic::Good),
            ("This must not change", Topic::MustNotChange),
            ("This would be worse", Topic::Worse),
        ];
        let told = told
            .into_iter()
            .map(|(words, topic)| (words, self.answers.of(topic).replace('\n', "; ")));
        let told = told
            .filter(|(_, answer)| !answer.is_empty())
            .map(|(words, answer)| format!("\n{words}: {answer}"));
        self.answers.of(Topic::Goal).to_owned() + &told.collect::<String>()
    }

    /// Empty for an answer that sets no limit.
    pub fn listed(&self, topic: Topic) -> Vec<String> {
        let answer = self.answers.of(topic);
        let is_all = ["anything", "everything", "all", "any file"]
            .contains(&answer.to_lowercase().trim_end_matches('.'));
        if is_all && topic == Topic::MayChange {
            Vec::new()
        } else {
            items(answer, |name| self.has(name))
        }
    }

    pub fn has(&self, glob: &str) -> bool {
        Globs::new([glob]).is_ok_and(|globs| self.files.iter().any(|file| globs.matches(file)))
    }

    /// Adds what the person's answers settle, whoever made the draft. Answers that are not paths
    /// are a composer's to read.
    pub fn settle(&self, mut draft: Draft) -> Draft {
        let paths = |topic| {
            Some(self.listed(topic)).filter(|items| {
                !items.is_empty()
                    && (self.template().is_some() || items.iter().all(|item| self.has(item)))
            })
        };
        draft.write_scope = paths(Topic::MayChange).unwrap_or(draft.write_scope);
        if let Some(paths) = paths(Topic::MustNotChange) {
            draft.close.retain(|stage| {
                stage
                    .keys
                    .get("name")
                    .is_none_or(|name| name != "left-alone")
            });
            let stage = json!({ "name": "left-alone", "kind": "diff", "unchanged": paths });
            draft
                .close
                .insert(0, Declared::new("What you said must not change.", stage));
        }
        draft.setup = self.preset.wishes.setup.clone().or(draft.setup);
        draft
    }

    pub(crate) fn job_of(
        &self,
        draft: &Draft,
        at_seed: Option<&Judgement>,
    ) -> Result<(String, Job)> {
        let answers = &self.answers;
        let wishes = &self.preset.wishes;
        let goal = self.goal() + &draft.done_when;
        let words = draft.job.as_deref().unwrap_or(answers.of(Topic::Goal));
        let name = crate::naming::free(&self.profile.home, self.repo, words, &goal);
        let has_rubric = draft
            .close
            .iter()
            .any(|stage| stage.keys.get("kind").is_some_and(|kind| kind == "rubric"));
        let unit = [("hourly", "hour"), ("daily", "day"), ("weekly", "week")]
            .into_iter()
            .find(|(word, _)| *word == answers.of(Topic::Cadence));
        let is_document =
            |path: &String| greenlit_document::Format::of(path) != greenlit_document::Format::Text;
        let documents: Vec<String> = [Topic::Document, Topic::Sources]
            .into_iter()
            .flat_map(|topic| self.listed(topic))
            .filter(is_document)
            .collect();
        let provider = self.usual_judge().0;
        let model = answers.of(Topic::Judge);
        let worker = json!(wishes.worker(self.provider()));
        let shared = |key: &str, is_shared: bool| {
            worker
                .get(key)
                .filter(|_| is_shared && provider == self.provider())
        };
        let mut judge = json!({ "provider": provider, "model": model, "baseUrl": shared("baseUrl", true), "price": shared("price", worker.get("model").is_none_or(|own| own == model)) });
        judge
            .as_object_mut()
            .into_iter()
            .for_each(|judge| judge.retain(|_, value| !value.is_null()));
        let mut text = comment(
            "A greenlit job. Read it, change what you like, and then sign it with `greenlit sign`.",
        );
        text += &section("", json!({ "schema": "job-v1", "job": name }));
        text += &section("What the worker is told.", json!({ "goal": goal }));
        if let Some(intent) = self.intent() {
            text += &section(
                &format!("The kind of work: {}.", intent.about()),
                json!({ "intent": intent.to_string() }),
            );
        }
        text += &section("Who works.", worker.clone());
        text += &section("What it has of this machine.", json!(wishes.reach.keys()));
        text += &section(
            "The folder that the commands start in.",
            json!({ "workdir": draft.workdir }),
        );
        text += &section(
            "Runs first, in a sandbox, with the network.",
            json!({ "setup": draft.setup, "carry": wishes.carry }),
        );
        text += &section(
            "Only changes here are kept.",
            json!({ "writeScope": draft.write_scope }),
        );
        text += &section(
            "The worker is given these as text.",
            json!({ "documents": documents }),
        );
        text += &section(
            "The most that one run may spend.",
            json!({ "budgetUsd": answers.of(Topic::BudgetUsd).parse::<f64>().ok() }),
        );
        text += &section(
            "How often it is meant to run.",
            json!({ "cadence": unit.map(|(_, unit)| json!({ "unit": unit, "every": 1 })) }),
        );
        if has_rubric {
            let about = "The judge only quotes, and the rubric's rules decide. Signing tries it on the examples.";
            text += &section(about, json!({ "verdictType": "softgreen", "judge": judge }));
        }
        for (index, declared) in draft.close.iter().enumerate() {
            let measured = at_seed
                .and_then(|judgement| judgement.stages.get(index))
                .map(|record| {
                    let word = if record.status == StageStatus::Green {
                        "passes"
                    } else {
                        "does not pass"
                    };
                    format!("Before any change it {word}: {}.", record.summary)
                });
            text += &stage(declared, &measured.unwrap_or_default());
        }
        let invalid = |why: String| {
            let options = ["answer again, in other words", "choose a template"];
            refuse(
                Fault::Invalid,
                format!("the draft is not a valid job: {why}"),
                &options,
                &[Topic::Template],
            )
        };
        match Job::parse(text.as_bytes()) {
            Ok(job) if job.close.iter().any(|stage| stage.is_hidden()) => {
                invalid("`holdout` and `cases` are for a person to add".into())
            }
            Ok(job)
                if job
                    .close
                    .iter()
                    .any(|stage| matches!(stage.kind, Kind::Rubric(_)))
                    != self.is_judged() =>
            {
                invalid(format!(
                    "done is decided by {}, and a `rubric` stage goes with judgement alone",
                    answers.of(Topic::DecidedBy)
                ))
            }
            Ok(job) => Ok((text, job)),
            Err(problems) => invalid(
                problems
                    .problems
                    .iter()
                    .take(20)
                    .map(|problem| &*problem.message)
                    .collect::<Vec<_>>()
                    .join("; "),
            ),
        }
    }
}
