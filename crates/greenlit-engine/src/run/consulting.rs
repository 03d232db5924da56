//! The judge within a run, whose turns are paid from the run's budget.

use async_trait::async_trait;
use greenlit_core::event::{Event, Step, TurnEnd};
use greenlit_core::ids::Digest;
use greenlit_core::money::Spend;
use greenlit_core::outcome::Outcome;
use greenlit_core::state::RunState;
use greenlit_gate::Error::Unjudged;
use greenlit_gate::rubric::Judge;

use super::{Runner, Stop};
use crate::judge::{Seat, reply_of};

const NO_JUDGE: &str = "The job has a rubric, and its judge is only called for a job that is signed here, or with --grant.";

/// Outside a run nothing else would end the waiting.
const MOST_WAITS: u32 = 8;

#[async_trait]
impl Judge for Runner<'_> {
    fn id(&self) -> Digest {
        self.host.judge.as_ref().map_or(Digest::of(""), Seat::id)
    }

    async fn ask(&self, prompt: String, label: &str) -> greenlit_gate::Result<String> {
        let seat = self
            .host
            .judge
            .as_ref()
            .ok_or(Unjudged(Outcome::CloseRed, NO_JUDGE.into()))?;
        let (log, mut throttled) = (self.host.logs.join(format!("{label}-judge")), 0);
        let spent = |spend| self.recorder.record(Event::Spent { spend });
        loop {
            let budget = self.recorder.read(RunState::unspent);
            let report = seat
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

impl Runner<'_> {
    /// Signing has done this, unless the judge's server is another now, or the job was approved in another way.
    pub(super) async fn calibrate(&self) -> Result<(), Stop> {
        match &self.host.judge {
            _ if self.request.question().is_some() || self.host.recorded.is_some() => Ok(()),
            Some(seat) if seat.is_untried() => {
                self.step(Step::Calibration);
                let misgraded = |wrong| {
                    Stop::Red(
                        Outcome::CloseRed,
                        format!("The judge misgrades the rubric's examples.\n{wrong}"),
                    )
                };
                seat.try_out(self).await?.map_err(misgraded)
            }
            None if self.request.job.rubrics().next().is_some() => {
                Err(Stop::Red(Outcome::CloseRed, NO_JUDGE.into()))
            }
            _ => Ok(()),
        }
    }
}
