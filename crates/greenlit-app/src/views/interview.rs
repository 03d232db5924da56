//! An interview so far, and the job as it takes shape.

use std::collections::BTreeMap;

use greenlit_author::interview::conversation::Question;
use greenlit_author::naming;
use greenlit_core::cost::Cost;
use greenlit_core::ids::{JobName, RunId};
use greenlit_core::interview::Topic;
use greenlit_core::job::Job;
use greenlit_error::Result;
use greenlit_runs::workers;
use greenlit_store::{Profile, repositories};
use greenlit_trust::JobFile;
use schemars::JsonSchema;
use serde::Serialize;

use super::action::Consequence::{Deletes, Grants, Spends};
use super::action::{Action, Field, FieldKind, Rank, may_spend};
use super::job::about_signing;
use super::place::Place;
use super::terms::Terms;
use crate::interviews::record::{DraftStage, Message, Phase, Record};
use crate::interviews::{COMPOSERS_BUDGET, drafting_again};

#[derive(Serialize, JsonSchema)]
pub struct InterviewRow {
    id: String,
    place: Place,
    /// Empty until it has been given.
    goal: String,
    began: String,
}

pub fn row(record: Record) -> InterviewRow {
    let goal = record
        .answers
        .0
        .get(&Topic::Goal)
        .or(record.earlier.0.get(&Topic::Goal));
    InterviewRow {
        place: Place::of(&record.root),
        goal: goal.cloned().unwrap_or_default(),
        began: record.began.to_string(),
        id: record.id,
    }
}

#[derive(Serialize, JsonSchema)]
struct Answered {
    label: &'static str,
    answer: String,
    /// It has the question put again. Null once the job is signed.
    change: Option<Action>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Interview")]
pub struct Chat {
    id: String,
    version: String,
    place: Place,
    phase: Phase,
    doing: Option<String>,
    messages: Vec<Message>,
    question: Option<Question>,
    answers: BTreeMap<Topic, String>,
    /// The same, in their order and with their labels.
    answered: Vec<Answered>,
    /// The answer to the open question that was taken back, to be edited.
    earlier: Option<String>,
    stages: Vec<DraftStage>,
    job: Option<JobName>,
    /// Commented TOML.
    text: Option<String>,
    terms: Option<Terms>,
    notes: Vec<String>,
    /// Of drafting.
    cost: Option<Cost>,
    /// It can go no further until a model is connected, or another.
    needs_model: bool,
    /// Of a plain goal, once it is signed.
    run: Option<RunId>,
    /// Its job had to be changed to fit the untouched files, as its last messages say.
    was_fitted: bool,
    /// Null until the job is ready.
    sign: Option<Action>,
    actions: Vec<Action>,
}

fn label(topic: Topic, record: &Record) -> &'static str {
    match topic {
        Topic::Goal => "Goal",
        Topic::Template if record.is_plain_goal => "Kind of work",
        Topic::Template => "Checks from",
        Topic::Document => "Document",
        Topic::Sources => "Sources",
        Topic::MayChange => "May change",
        Topic::MustNotChange => "Must not change",
        Topic::Check if record.is_plain_goal => "Your own check",
        Topic::Check => "Checked by",
        Topic::Target => "Coverage",
        Topic::Worse => "Worse would be",
        Topic::DecidedBy => "Decided by",
        Topic::Good => "Good has",
        Topic::Passing => "This passes",
        Topic::Failing => "This fails",
        Topic::Judge => "Judge",
        Topic::Cadence => "How often",
        Topic::BudgetUsd => "Budget in $",
        Topic::Commands => "Commands",
        Topic::Rubric => "Rubric",
    }
}

fn signing(record: &Record, job: &Job, free_name: &str) -> Action {
    let name = Field::new("name", "Its name", FieldKind::Text)
        .holding(free_name)
        .needed();
    let action = match record.is_plain_goal {
        true => Action::new("sign", "Sign and run")
            .that(
                Spends,
                format!(
                    "{} A run then starts. {}",
                    about_signing(job),
                    may_spend(job)
                ),
            )
            .asking([name]),
        false => {
            let file = Field::new("file", "Save it as", FieldKind::Text).hinting(format!(
                "Such as `{free_name}.toml`. Leave it empty to keep it out of your folder."
            ));
            Action::new("sign", "Sign this job")
                .that(Grants, about_signing(job))
                .asking([name, file])
        }
    };
    action.ranked(Rank::Main)
}

fn actions(record: &Record, needs_model: bool) -> Vec<Action> {
    let again = match record.phase {
        Phase::Signed => return Vec::new(),
        Phase::Working | Phase::Asking => None,
        _ if needs_model => {
            Some(Action::new("again", "Go on with the connected model").ranked(Rank::Main))
        }
        Phase::Failed => Some(Action::new("again", "Try again").ranked(Rank::Main)),
        Phase::Ready => Some(Action::new("again", "Draft it again")),
    };
    let again = again.map(|action| match record.is_composed() {
        true => action.that(
            Spends,
            format!("A worker drafts the checks again, for up to ${COMPOSERS_BUDGET}."),
        ),
        false => action,
    });
    let discard = Action {
        takes_any_version: true,
        ..Action::new("end", "Discard").that(
            Deletes,
            "Your answers are deleted, and so is the job that was drafted from them.",
        )
    };
    again.into_iter().chain([discard]).collect()
}

pub async fn of(profile: &Profile, record: Record, doing: Option<String>) -> Result<Chat> {
    let is_open = record.phase != Phase::Signed;
    let mut needs_model = record.lacks_model;
    let mut terms = None;
    let mut sign = None;
    if let Some((job, _)) = record.drafted_job()? {
        let repo = &repositories::open(profile, &record.root).await?;
        if record.phase == Phase::Ready {
            needs_model = workers::check_worker(profile, &job).is_err();
            let name = naming::free(&profile.home, repo, job.name.as_str(), &job.goal);
            sign = (!needs_model).then(|| signing(&record, &job, &name));
        }
        let file = JobFile {
            path: record.root.clone(),
            job,
            hidden: Default::default(),
        };
        terms = Some(Terms::of(profile, repo, &file).await?);
    }
    let answered = |(topic, answer): (&Topic, &String)| Answered {
        label: label(*topic, &record),
        answer: answer.clone(),
        change: is_open.then(|| {
            let change = Action::new("change", "Change").with("topic", topic.key());
            match record.is_composed() && !record.stages.is_empty() {
                true => change.that(Spends, drafting_again()),
                false => change,
            }
        }),
    };
    let earlier = record.question.as_ref().and_then(|question| {
        record
            .earlier
            .0
            .get(&question.topic)
            .filter(|_| question.choices.is_empty())
    });
    let drafted = record.drafted.clone();
    Ok(Chat {
        version: record.changes.to_string(),
        place: Place::of(&record.root),
        answered: record.answers.0.iter().map(answered).collect(),
        earlier: earlier.cloned(),
        actions: actions(&record, needs_model),
        notes: drafted.iter().flat_map(|it| it.notes.clone()).collect(),
        cost: drafted.as_ref().and_then(|it| it.cost),
        text: drafted.map(|it| it.text),
        id: record.id,
        phase: record.phase,
        messages: record.messages,
        question: record.question,
        answers: record.answers.0,
        stages: record.stages,
        job: record.job,
        run: record.run,
        was_fitted: record.was_fitted,
        doing,
        terms,
        needs_model,
        sign,
    })
}
