//! One turn at an interview: from the answers that it has, to a job that is ready or a failure.

use std::sync::PoisonError;
use std::time::Duration;

use async_trait::async_trait;
use greenlit_author::connect;
use greenlit_author::interview::conversation::{News, Person, Question};
use greenlit_author::interview::state::Preset;
use greenlit_author::interview::{flow, plain_goal};
use greenlit_author::refit::COVERED;
use greenlit_author::usual::Usual;
use greenlit_core::event::Entry;
use greenlit_core::money::Usd;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::Backend;
use greenlit_core::state::RunState;
use greenlit_core::{Logged, words};
use greenlit_error::{Error, Result};
use greenlit_fs::At;
use greenlit_runs::{Controls, workers};
use greenlit_store::{Owner, repositories};
use tokio::sync::oneshot;

use super::record::{Drafted, MessageKind, Phase, Record};
use super::{COMPOSERS_BUDGET, Interviews, Turn, gone};
use crate::troubles;

/// After this the process lets go, and the question stays open.
const PATIENCE: Duration = Duration::from_hours(24);

/// The person at the page, for the length of a turn.
pub(super) struct Visitor<'a> {
    pub interviews: &'a Interviews,
    pub turn: &'a Turn,
}

impl Visitor<'_> {
    pub fn change(&self, change: impl FnOnce(&mut Record)) {
        self.interviews
            .change(self.turn, |record, _| change(record))
            .or_log("storing an interview");
    }

    pub fn see(&self, entry: &Entry, state: &RunState) {
        if let Some(doing) = words::doing(&entry.event, state) {
            let mut held = self.interviews.held();
            let own = held.iter_mut().filter(|one| one.id == self.turn.id);
            own.for_each(|one| one.doing = Some(doing.clone()));
            self.interviews.home.stir();
        }
    }

    /// A turn that fails leaves every answer as it is.
    pub fn leave(&self, ended: Result<()>) {
        if let Err(error) = ended {
            self.change(|record| {
                if record.phase == Phase::Working {
                    record.say(MessageKind::Refusal, &troubles::in_words(&error));
                    record.phase = Phase::Failed;
                    record.lacks_model = matches!(
                        error.outcome(),
                        Some(Outcome::ProviderRed | Outcome::PricingRed)
                    );
                }
            });
        }
        self.interviews.end(self.turn);
    }
}

#[async_trait]
impl Person for Visitor<'_> {
    fn is_present(&self) -> bool {
        true
    }

    async fn answer(&self, question: &Question) -> Option<String> {
        let early = self
            .turn
            .typed
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        if let Some((_, text)) = early.filter(|(topic, _)| *topic == question.topic) {
            return Some(text);
        }
        let (send, typed) = oneshot::channel();
        let asked = self.interviews.change(self.turn, |record, held| {
            held.answer = Some(send);
            held.doing = None;
            record.say(MessageKind::Question, &question.text);
            record.phase = Phase::Asking;
            record.question = Some(question.clone());
        });
        asked.or_log("storing an interview")?;
        let typed = tokio::time::timeout(PATIENCE, typed);
        self.turn.halt.run_until_cancelled(typed).await?.ok()?.ok()
    }

    fn hear(&self, news: News<'_>) {
        self.change(|record| record.hear(news));
    }
}

pub async fn conduct(
    interviews: &Interviews,
    owner: Owner<'_>,
    turn: Turn,
    backend: Option<Backend>,
) {
    let visitor = &Visitor {
        interviews,
        turn: &turn,
    };
    let controls = Controls {
        observer: &|entry, state| visitor.see(entry, state),
        halt: &turn.halt,
        backend,
    };
    visitor.leave(draft(visitor, owner, controls).await);
}

async fn draft(visitor: &Visitor<'_>, owner: Owner<'_>, controls: Controls<'_>) -> Result<()> {
    let profile = owner.profile();
    let Record {
        dir,
        is_plain_goal,
        answers,
        earlier,
        ..
    } = visitor
        .interviews
        .load(&visitor.turn.id)?
        .ok_or_else(gone)?;
    let preset = &Preset {
        answers,
        earlier,
        wishes: connect::wishes(profile, &workers::stored_model(&profile.home)?)?,
        budget: Usd::from_dollars(COMPOSERS_BUDGET).unwrap_or_default(),
        runs_any_command: false,
    };
    let (job, at_seed, drafted) = if is_plain_goal {
        if connect::ready_provider(profile)?.is_none() {
            let reason = "No model is connected yet. Connect one, and go on.".into();
            return Err(Error::Stopped {
                outcome: Outcome::ProviderRed,
                reason,
            });
        }
        let file = plain_goal::conduct(owner, &dir, preset, visitor, controls).await?;
        let usual = Usual::find(&repositories::open(profile, &dir).await?, &dir)?;
        let notes = usual.iter().map(|usual| usual.notice(&file.job));
        let drafted = Drafted {
            text: std::fs::read_to_string(&file.path).at(&file.path)?,
            notes: notes.chain([COVERED.replace('\n', " ")]).collect(),
            cost: None,
        };
        (file.job, Vec::new(), drafted)
    } else {
        let written = flow::conduct(owner, &dir, preset, visitor, controls).await?;
        let drafted = Drafted {
            text: written.text,
            notes: written.notes,
            cost: Some(written.spend.into()),
        };
        (written.job, written.at_seed.stages, drafted)
    };
    visitor.interviews.change(visitor.turn, |record, _| {
        record.draft(&job);
        record.measured(&at_seed);
        record.say(
            MessageKind::News,
            "The job is ready. Read it, and sign it if it is right.",
        );
        record.drafted = Some(drafted);
        record.phase = Phase::Ready;
    })
}
