//! Giving a run or a question to the fleet, and following it there through its journal.

use std::path::Path;
use std::time::Duration;

use greenlit_core::event::{Entry, Event};
use greenlit_core::ids::RunId;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::Request;
use greenlit_core::state::RunState;
use greenlit_core::{text, words};
use greenlit_git::files;
use jiff::Timestamp;

use super::{Ending, Order, Proof, Question};
use crate::door::Held;
use crate::journal::{self, Journal};
use crate::run::Stop;
use crate::venue::{Alone, Asking, Site};
use crate::{Controls, Engine, Error, Reader, Result, Run, config};

/// A journal that has been quiet is looked at less often, down to this.
const LOOKS: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(20)..=Duration::from_millis(250);
const LONGEST_REASON: usize = 16_000;
const LONGEST_LEASE: Duration = Duration::from_mins(10);
pub(super) const HALTED: &str = "The run was halted.";

/// The lock of the process that waits for a question's answer.
pub(super) fn asker_of(journal: &Path) -> std::path::PathBuf {
    journal.with_file_name("asker.lock")
}

impl Engine {
    pub(crate) async fn run_on_the_fleet(
        &self,
        held: Held,
        proof: &Proof,
        controls: Controls<'_>,
    ) -> Result<Run> {
        let id = held.run.id().clone();
        let seen = self.hand_over(&id, held, (proof, None), controls)?;
        Ok(Run::of(
            self.follow(&id, &self.home.journal(&id), seen, controls)
                .await?,
            false,
        ))
    }

    pub(crate) async fn judge_on_the_fleet(
        &self,
        proof: &Proof,
        request: &Request,
        asking: Asking,
        controls: Controls<'_>,
    ) -> Result<Alone> {
        let (id, question) = (
            self.new_id()?,
            Question {
                asking,
                money: request.job.budget,
            },
        );
        let file = self.home.gate_journal(&id);
        let _waiting = files::lock_blocking(&asker_of(&file))?;
        let run = Run::of(RunState::new(request.clone(), Timestamp::now()), true);
        let mut held = Held {
            journal: Journal::create(&file)?,
            run,
            entries: 0,
        };
        // It shows no more of itself than a gate on this machine does.
        let observer = &|entry: &Entry, state: &RunState| {
            if matches!(
                entry.event,
                Event::Step { .. } | Event::Note { .. } | Event::HandedOver
            ) {
                (controls.observer)(entry, state);
            }
        };
        held.record(
            Event::Started {
                request: request.clone().into(),
            },
            observer,
        )?;
        let controls = Controls {
            observer,
            ..controls
        };
        let seen = self.hand_over(&id, held, (proof, Some(question)), controls)?;
        let state = self.follow(&id, &file, seen, controls).await?;
        files::remove(file.parent().unwrap_or(&file))?;
        let verdict = match (
            state
                .ended
                .clone()
                .unwrap_or((Outcome::Halted, HALTED.into())),
            &state.at_seed,
        ) {
            ((Outcome::Green | Outcome::Red, _), Some(judgement)) => Ok(judgement.clone()),
            ((Outcome::Halted, _), _) => Err(Stop::Cancelled.into()),
            ((outcome, reason), _) => Err(Error::Stopped { outcome, reason }),
        };
        Ok(Alone {
            verdict,
            spend: state.spend(),
            site: Site::of(&state),
            notes: state.notes,
        })
    }

    /// Lets go of the journal, and says how many entries it has.
    fn hand_over(
        &self,
        id: &RunId,
        mut held: Held,
        (proof, question): (&Proof, Option<Question>),
        controls: Controls<'_>,
    ) -> Result<u64> {
        let labels = held.run.state.request.job.labels.clone();
        if !self.has_a_machine_for(&labels) {
            let text = format!(
                "No machine with {} was there when it was queued.",
                words::labels(&labels)
            );
            held.record(Event::Note { text }, controls.observer)?;
        }
        let handover = held.entries + 1;
        let order = Order {
            handover,
            given: Timestamp::now(),
            labels,
            proof: proof.clone(),
            question,
            claim: None,
            claims: 0,
        };
        // The order comes first: one whose entry is missing is void, but an entry with no order would wait for ever.
        config::store(&self.home.order(id), order)?;
        held.record(Event::HandedOver, controls.observer)?;
        Ok(handover)
    }

    /// Whether the fleet still has a run that some earlier process gave it, and this one would give it runs too.
    pub(crate) fn can_rejoin(&self, run: &Run) -> bool {
        self.leaving.is_some() && run.state.handover.is_some() && self.has_order(run.id())
    }

    pub(crate) async fn rejoin(&self, id: &RunId, controls: Controls<'_>) -> Result<Run> {
        let mut reader = Reader::open(&self.home.journal(id))?;
        reader.skim(|_, _| {})?;
        Ok(Run::of(
            self.follow(id, &self.home.journal(id), reader.entries(), controls)
                .await?,
            false,
        ))
    }

    /// Halts a run if it is on the fleet, where it may have outlived the process that wanted it.
    pub(crate) async fn recall(&self, id: &RunId) -> Result<()> {
        match (self.has_order(id), self.has_a_fleet()) {
            (false, _) => Ok(()),
            (true, true) => self.ask_to_halt(id).await,
            (true, false) => self.end_unowned(id, &self.home.journal(id)).await,
        }
    }

    /// With no owner to pass a halt on, the machine stops by itself when its lease runs out.
    async fn end_unowned(&self, id: &RunId, file: &Path) -> Result<()> {
        match Journal::take(file, Duration::from_secs(1)).await? {
            Some((
                journal,
                Reader {
                    state: Some(state),
                    entries,
                    ..
                },
            )) if state.handover.is_some() => {
                self.end_order(
                    id,
                    Held {
                        journal,
                        run: Run::of(state, true),
                        entries,
                    },
                    Ending::halted(),
                )
                .await
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn end_order(&self, id: &RunId, mut held: Held, ending: Ending) -> Result<()> {
        let (outcome, reason) = (ending.outcome, text::clip(&ending.reason, LONGEST_REASON));
        held.run.state.elapsed = held
            .run
            .state
            .elapsed
            .max(Duration::from_millis(ending.elapsed_ms));
        held.record(Event::Ended { outcome, reason }, &|_, _| {})?;
        // A question has an id of its own.
        if held.run.id() == id
            && let Ok(repo) = self.repo(&held.run.state.request.repo).await
        {
            let notes = self.wind_up(&repo, &held.run.state).await;
            notes
                .into_iter()
                .try_for_each(|note| held.record(note, &|_, _| {}))?;
            self.keep_disk_bounded();
        }
        Ok(files::remove(&self.home.order(id))?)
    }

    /// Before a run is taken from a fleet that has no owner: its machine must have stopped, so that only one spends.
    pub(crate) async fn outwait_the_fleet(
        &self,
        held: &mut Held,
        controls: Controls<'_>,
    ) -> Result<()> {
        let Some(claim) = self.order(held.run.id())?.and_then(|order| order.claim) else {
            return Ok(());
        };
        let until = self
            .seen()?
            .into_iter()
            .filter(|seen| seen.key == claim.key)
            .map(|seen| seen.until)
            .max();
        if let Some(Ok(wait)) =
            until.map(|until| Duration::try_from(until.duration_since(Timestamp::now())))
        {
            let text = format!(
                "It waited until {} must have stopped work on it.",
                claim.machine
            );
            held.record(Event::Note { text }, controls.observer)?;
            let wait = tokio::time::sleep(wait.min(LONGEST_LEASE));
            controls
                .halt
                .run_until_cancelled(wait)
                .await
                .ok_or(Stop::Cancelled)?;
        }
        Ok(())
    }

    /// Until it has ended. An owner that has stopped is waited for, because the machine goes on meanwhile.
    async fn follow(
        &self,
        id: &RunId,
        file: &Path,
        seen: u64,
        controls: Controls<'_>,
    ) -> Result<RunState> {
        let (mut reader, mut nap, halt) = (
            Reader::open(file)?,
            *LOOKS.start(),
            file.with_file_name("halt"),
        );
        let mut was_over = false;
        loop {
            let (before, is_locked) = (reader.entries(), journal::is_locked(file));
            reader.catch_up(|entry, state| {
                if entry.seq > seen {
                    (controls.observer)(entry, state);
                }
            })?;
            let state = reader
                .state
                .as_ref()
                .ok_or_else(|| self.never_started(id))?;
            if std::mem::replace(&mut was_over, state.handover.is_none()) && !is_locked {
                files::remove(&halt)?;
                return Ok(state.clone());
            }
            if controls.halt.is_cancelled() && !was_over {
                if self
                    .leaving
                    .as_ref()
                    .is_some_and(|leaving| leaving.is_cancelled())
                {
                    let reason = format!("Run {id} goes on, on the fleet.");
                    return Err(Error::Stopped {
                        outcome: Outcome::Halted,
                        reason,
                    });
                }
                files::write_whole(&halt, b"")?;
                if !self.has_a_fleet() || !self.has_order(id) {
                    self.end_unowned(id, file).await?;
                }
            }
            nap = if reader.entries() > before {
                *LOOKS.start()
            } else {
                (nap + nap / 4).min(*LOOKS.end())
            };
            tokio::time::sleep(nap).await;
        }
    }
}
