//! An interview as it is stored, from its first question until its job is signed or it is discarded.

use std::path::PathBuf;

use greenlit_author::interview::conversation::{Answers, News, Question};
use greenlit_core::cost::Cost;
use greenlit_core::ids::{JobName, RunId};
use greenlit_core::job::{Job, Stage};
use greenlit_core::record::StageRecord;
use greenlit_core::text;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MOST_MESSAGES: usize = 1000;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    #[default]
    Working,
    Asking,
    Ready,
    Signed,
    Failed,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MessageKind {
    Question,
    Answer,
    News,
    Refusal,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Message {
    kind: MessageKind,
    text: String,
    /// Commands or a rubric, to be shown exactly.
    code: Option<String>,
    /// What the person can do about a refusal.
    options: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct DraftStage {
    name: String,
    cmd: String,
    requirement: String,
    /// On the untouched files.
    measured: Option<StageRecord>,
}

/// The job that the answers have led to.
#[derive(Clone, Serialize, Deserialize)]
pub struct Drafted {
    /// TOML.
    pub text: String,
    pub notes: Vec<String>,
    pub cost: Option<Cost>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    pub id: String,
    /// How often it has changed.
    pub changes: u64,
    pub began: Timestamp,
    pub dir: PathBuf,
    /// Of the checkout that holds `dir`.
    pub root: PathBuf,
    /// It began with a goal, and its job is run as soon as it is signed.
    pub is_plain_goal: bool,
    pub phase: Phase,
    pub messages: Vec<Message>,
    pub question: Option<Question>,
    pub answers: Answers,
    /// Those that have been taken back.
    pub earlier: Answers,
    pub stages: Vec<DraftStage>,
    pub job: Option<JobName>,
    pub drafted: Option<Drafted>,
    /// It failed for want of a worker that answers.
    pub lacks_model: bool,
    pub run: Option<RunId>,
    pub was_fitted: bool,
}

impl Record {
    pub fn say(&mut self, kind: MessageKind, text: &str) {
        self.show(kind, text, None, &[]);
    }

    pub fn show(
        &mut self,
        kind: MessageKind,
        text: &str,
        code: Option<String>,
        options: &[String],
    ) {
        self.messages
            .drain(..self.messages.len().saturating_sub(MOST_MESSAGES));
        self.messages.push(Message {
            kind,
            text: text.into(),
            code,
            options: options.into(),
        });
    }

    pub fn draft(&mut self, job: &Job) {
        let stage = |stage: &Stage| DraftStage {
            name: stage.name.clone(),
            cmd: stage.cmd.clone(),
            requirement: stage.requirement(),
            measured: None,
        };
        self.job = Some(job.name.clone());
        self.stages = job.close.iter().map(stage).collect();
    }

    pub fn measured(&mut self, records: &[StageRecord]) {
        for (stage, record) in self.stages.iter_mut().zip(records) {
            stage.measured = Some(record.clone());
        }
    }

    pub fn hear(&mut self, news: News<'_>) {
        match news {
            News::Said(words) => self.say(MessageKind::News, words),
            News::Commands(lines) => {
                let lines = lines
                    .iter()
                    .map(|line| format!("$ {}\n", text::visible_name(line)));
                let words = "You did not give these commands. They would run in a sandbox:";
                self.show(MessageKind::News, words, Some(lines.collect()), &[]);
            }
            News::Answered(topic, answer) => {
                self.earlier.0.remove(&topic);
                self.answers.0.insert(topic, answer.into());
            }
            News::Drafted(job) => self.draft(job),
            News::Measured(judgement) => self.measured(&judgement.stages),
            News::Rubric(rubric) => self.show(
                MessageKind::News,
                "This is the rubric:",
                Some(rubric.into()),
                &[],
            ),
            News::Refused(refusal) => {
                self.answers.take_back(&refusal.topics, &mut self.earlier);
                self.show(MessageKind::Refusal, &refusal.what, None, &refusal.options);
            }
        }
    }
}
