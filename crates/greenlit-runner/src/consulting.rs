//! The judge within a run, whose turns are paid from the run's budget.

use async_trait::async_trait;
use greenlit_core::event::{Event, Step, TurnEnd};
use greenlit_core::ids::Digest;
use greenlit_core::money::Spend;
use greenlit_core::outcome::Outcome;
use greenlit_core::state::RunState;
use greenlit_gate::Error::Unjudged;
use greenlit_gate::rubric::Judge;

use crate::judge::{JudgeModel, reply_of};
use crate::live_run::LiveRun;
use crate::stop::Stop;

const NO_JUDGE: &str = "The job has a rubric, and its judge is only called for a job that is signed here, or with --grant.";

/// Outside a run nothing else would end the waiting.
const MOST_WAITS: u32 = 8;

#[async_trait]
impl Judge for LiveRun<'_> {
    fn id(&self) -> Digest {
        self.host
            .judge
            .as_ref()
            .map_or(Digest::of(""), JudgeModel::id)
    }

    async fn ask(&self, prompt: String, label: &str) -> greenlit_gate::Result<String> {
        let model = self
            .host
            .judge
            .as_ref()
            .ok_or(Unjudged(Outcome::CloseRed, NO_JUDGE.into()))?;
        let log = self.host.logs.join(format!("{label}-judge"));
        let mut throttled = 0;
        let spent = |spend| self.recorder.record(Event::Spent { spend });
        loop {
            let budget = self.recorder.read(RunState::unspent);
            let report = model
                .turn(
                    self.host.surroundings.secrets.redact_values(&prompt),
                    (Some(&log), budget),
                    &self.cancel,
                    &spent,
                )
                .await;
            let spend = report
                .as_ref()
                .map_or(Spend::NOTHING, |report| report.spend);
            self.recorder.record(Event::Consulted { spend });
            let report = report.map_err(|error| Unjudged(Outcome::SetupRed, error.to_string()))?;
            if !matches!(report.end, TurnEnd::Throttled { .. }) || throttled == MOST_WAITS {
                return reply_of(report);
            }
            self.wait_out(&report.end, &mut throttled).await;
        }
    }
}

/// Signing has done this, unless the judge's server is another now, or the job was approved in
/// another way.
pub async fn calibrate(run: &LiveRun<'_>) -> Result<(), Stop> {
    match &run.host.judge {
        _ if run.request.question().is_some() || run.host.recorded.is_some() => Ok(()),
        Some(model) if model.is_untried() => {
            run.step(Step::Calibration);
            let misgraded = |wrong| {
                Stop::Red(
                    Outcome::CloseRed,
                    format!("The judge misgrades the rubric's examples.\n{wrong}"),
                )
            };
            model.try_out(run).await?.map_err(misgraded)
        }
        None if run.request.job.rubrics().next().is_some() => {
            Err(Stop::Red(Outcome::CloseRed, NO_JUDGE.into()))
        }
        _ => Ok(()),
    }
}
