//! The shortest interview: a goal, the kind of work, and a check only where none is found. Its job
//! is the one that `greenlit run "a goal"` proposes.

use std::path::Path;

use greenlit_core::interview::Topic;
use greenlit_core::job::Intent;
use greenlit_error::Result;
use greenlit_runs::Controls;
use greenlit_store::{Owner, repositories};
use greenlit_trust::JobFile;

use crate::goal;
use crate::interview::conversation::{Answers, News, Person, Question};
use crate::interview::flow;
use crate::interview::questions::{NOTHING, question};
use crate::interview::state::{Interview, Preset};
use crate::propose::{self, DEFAULT_BUDGET, Wishes};
use crate::usual::Usual;

/// Nothing of the repository's is run.
pub async fn conduct(
    owner: Owner<'_>,
    dir: &Path,
    preset: &Preset,
    person: &dyn Person,
    controls: Controls<'_>,
) -> Result<JobFile> {
    let profile = owner.profile();
    let repo = &repositories::open(profile, dir).await?;
    let mut interview = flow::begin(owner, (repo, dir), preset, person, controls).await?;
    let has_a_suite = !interview.recipes.is_empty() || Usual::find(repo, dir)?.is_some();
    while let Err(error) = ask_all(&mut interview, has_a_suite).await {
        flow::ask_again(&mut interview, error).await?;
    }
    let wishes = wishes(&interview.answers, preset.wishes.clone());
    propose::propose(profile, repo, dir, &wishes).await
}

/// What the answers add to the person's usual wishes.
pub fn wishes(answers: &Answers, usual: Wishes) -> Wishes {
    let checks = answers.of(Topic::Check).lines().map(str::trim);
    Wishes {
        goal: answers.of(Topic::Goal).into(),
        intent: Intent::named(answers.of(Topic::Template)),
        checks: checks
            .filter(|line| !line.is_empty())
            .map(Into::into)
            .collect(),
        budget: answers.of(Topic::BudgetUsd).parse().ok(),
        ..usual
    }
}

async fn ask_all(interview: &mut Interview<'_>, has_a_suite: bool) -> Result<()> {
    interview.ask(question(Topic::Goal, None)).await?;
    let goal = interview.answers.of(Topic::Goal).to_owned();
    let kinds = Intent::NAMES.map(|(name, intent)| (name.into(), intent.about().into()));
    let kind = Question {
        text: "What kind of work is it?".into(),
        choices: kinds.into(),
        ..question(
            Topic::Template,
            Some(&goal::likely_intent(&goal).to_string()),
        )
    };
    // A guess could choose a weaker proof.
    let is_plain = goal::is_about_checks(&goal);
    ask_or_assume(
        interview,
        kind,
        is_plain.then(|| Intent::Change.to_string()),
    )
    .await?;

    let needs_none = has_a_suite || interview.answers.of(Topic::Template) == "docs";
    let check = Question {
        hint: match has_a_suite {
            true => "The command that you would type, or `none` for the repository's own tests.",
            false => "No test suite was found here. Give the command that you would type.",
        }
        .into(),
        ..question(Topic::Check, needs_none.then_some(NOTHING))
    };
    ask_or_assume(interview, check, needs_none.then(String::new)).await?;

    let budget = interview
        .preset
        .wishes
        .budget
        .unwrap_or(DEFAULT_BUDGET)
        .to_string();
    ask_or_assume(
        interview,
        question(Topic::BudgetUsd, Some(&budget)),
        Some(budget.clone()),
    )
    .await
}

/// A question that has a `usual` answer is put only once the person has taken that back.
async fn ask_or_assume(
    interview: &mut Interview<'_>,
    question: Question,
    usual: Option<String>,
) -> Result<()> {
    let topic = question.topic;
    let is_new = [&interview.answers, &interview.earlier]
        .iter()
        .all(|known| !known.0.contains_key(&topic));
    match usual.filter(|_| is_new) {
        Some(usual) => {
            interview.person.hear(News::Answered(topic, &usual));
            interview.answers.0.insert(topic, usual);
            Ok(())
        }
        None => interview.ask(question).await,
    }
}
