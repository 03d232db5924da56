//! The job's own model as the second reader, paid from a share of the run's budget.

use async_trait::async_trait;
use greenlit_core::event::{Event, TurnEnd};
use greenlit_core::models::Model;
use greenlit_core::money::Spend;
use greenlit_core::state::RunState;
use greenlit_gate::{Error, Reader};

use crate::judge::JudgeModel;
use crate::live_run::LiveRun;

/// It may have one of so many parts of the budget, over all attempts.
const SHARES: u64 = 10;
/// What an agent CLI adds to a prompt, and a reply that reports something, in tokens.
const OVERHEAD: u64 = 4000;
const REPLY: u64 = 1000;
const TOO_DEAR: &str = "what is left of a tenth of the budget does not pay for it";

pub struct SecondReader<'a> {
    run: &'a LiveRun<'a>,
    model: &'a JudgeModel<'a>,
}

impl<'a> SecondReader<'a> {
    pub fn of(run: &'a LiveRun<'a>) -> Option<Self> {
        let place = run.recorder.read(|state| state.lineup.now.worker);
        let model = run.host.readers.get(place)?.as_ref()?;
        Some(Self { run, model })
    }
}

#[async_trait]
impl Reader for SecondReader<'_> {
    async fn read(
        &self,
        prompt: String,
        label: &str,
    ) -> greenlit_gate::Result<Result<String, String>> {
        let Self { run, model } = self;
        let share = run.request.job.budget.part(SHARES);
        let left = |state: &RunState| {
            share
                .saturating_sub(state.judging.charged())
                .min(state.unspent())
        };
        let budget = run.recorder.read(left);
        // An agent CLI would make its first call whatever it costs.
        let price = Model::of(&model.job).price;
        let tokens = prompt.len() as u64 / 3 + OVERHEAD;
        if price.is_some_and(|price| price.at_worst(tokens, REPLY) > budget) {
            return Ok(Err(TOO_DEAR.into()));
        }
        let log = run.host.logs.join(format!("{label}-reader"));
        let prompt = run.host.surroundings.secrets.redact_values(&prompt);
        let spent = |spend| run.recorder.record(Event::Spent { spend });
        let report = model
            .turn(prompt, (Some(&log), budget), &run.cancel, &spent)
            .await;
        let spend = report
            .as_ref()
            .map_or(Spend::NOTHING, |report| report.spend);
        run.recorder.record(Event::Consulted { spend });
        let report = match report {
            Ok(report) => report,
            Err(error) => return Ok(Err(format!("it could not be started: {error}"))),
        };
        Ok(match report.end {
            TurnEnd::Cancelled => return Err(Error::Cancelled),
            TurnEnd::OutOfMoney => Err(TOO_DEAR.into()),
            TurnEnd::Failed { reason } | TurnEnd::Throttled { reason, .. } => {
                Err(format!("its model gave no reply: {reason}"))
            }
            TurnEnd::Silent | TurnEnd::OutOfTime => Err("its model took too long".into()),
            _ => Ok(report.said),
        })
    }
}
