//! Giving a run or a question to the fleet, and following it there through its journal.

use std::path::Path;
use std::time::Duration;

use greenlit_core::event::{Entry, Event};
use greenlit_core::ids::RunId;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::Request;
use greenlit_core::state::RunState;
use greenlit_core::words;
use greenlit_git::files;
use jiff::Timestamp;

use super::{Order, Proof, Question};
use crate::door::Held;
use crate::journal::{self, Journal};
use crate::venue::{Alone, Asking, Site};
use crate::{Controls, Engine, Error, Reader, Result, Run, config};

/// A journal that has been quiet is looked at less often, down to this.
const LOOKS: std::ops::RangeInclusive<Duration> = Duration::from_millis(20)..=Duration::from_millis(250);
pub(super) const HALTED: &str = "The run was halted.";

/// The lock of the process that waits for a question's answer.
pub(super) fn asker_of(journal: &Path) -> std::path::PathBuf {
    journal.with_file_name("asker.lock")
}

impl Engine {
    pub(crate) async fn run_on_the_fleet(&self, mut held: Held, proof: &Proof, controls: Controls<'_>) -> Result<Run> {
        let (id, labels) = (held.run.id().clone(), &held.run.state.request.job.labels);
        if !self.has_a_machine_for(labels) {
            let text = format!("No machine with {} was there when it was queued.", words::labels(labels));
            held.record(Event::Note { text }, controls.observer)?;
        }
        let seen = self.hand_over(&id, held, (proof, None), controls)?;
        Ok(Run::of(self.follow(&id, &self.home.journal(&id), seen, controls).await?, false))
    }

    pub(crate) async fn judge_on_the_fleet(
        &self,
        proof: &Proof,
        request: &Request,
        asking: Asking,
        controls: Controls<'_>,
    ) -> Result<Alone> {
        let (id, question) = (self.new_id()?, Question { asking, money: request.job.budget });
        let file = self.home.gate_journal(&id);
        let _waiting = files::lock_blocking(&asker_of(&file))?;
        let run = Run::of(RunState::new(request.clone(), Timestamp::now()), true);
        let mut held = Held { journal: Journal::create(&file)?, run, entries: 0 };
        // It shows no more of itself than a gate on this machine does.
        let observer = &|entry: &Entry, state: &RunState| {
            if matches!(entry.event, Event::Step { .. } | Event::Note { .. }) {
                (controls.observer)(entry, state);
            }
        };
        held.record(Event::Started { request: request.clone().into() }, observer)?;
        let controls = Controls { observer, ..controls };
        let seen = self.hand_over(&id, held, (proof, Some(question)), controls)?;
        let state = self.follow(&id, &file, seen, controls).await?;
        files::remove(file.parent().unwrap_or(&file))?;
        let verdict = match (state.ended.clone().unwrap_or((Outcome::Halted, HALTED.into())), &state.at_seed) {
            ((Outcome::Green | Outcome::Red, _), Some(judgement)) => Ok(judgement.clone()),
            ((outcome, reason), _) => Err(Error::Stopped { outcome, reason }),
        };
        Ok(Alone { verdict, spend: state.spend(), site: Site::of(&state), notes: state.notes })
    }

    /// Lets go of the journal, and says how many entries it has.
    fn hand_over(
        &self,
        id: &RunId,
        mut held: Held,
        (proof, question): (&Proof, Option<Question>),
        controls: Controls<'_>,
    ) -> Result<u64> {
        let (handover, labels) = (held.entries + 1, held.run.state.request.job.labels.clone());
        let order =
            Order { handover, given: Timestamp::now(), labels, proof: proof.clone(), question, claim: None, claims: 0 };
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
        Ok(Run::of(self.follow(id, &self.home.journal(id), reader.entries(), controls).await?, false))
    }

    /// Halts a run if it is on the fleet, where it may have outlived the process that wanted it.
    pub(crate) async fn recall(&self, id: &RunId) -> Result<()> {
        if super::is_ordered(&self.home.journal(id)) { self.ask_to_halt(id).await } else { Ok(()) }
    }

    /// Until it has ended. An owner that has stopped is waited for, because the machine goes on meanwhile.
    async fn follow(&self, id: &RunId, file: &Path, seen: u64, controls: Controls<'_>) -> Result<RunState> {
        let (mut reader, mut nap, halt) = (Reader::open(file)?, *LOOKS.start(), file.with_file_name("halt"));
        let mut was_over = false;
        loop {
            let (before, is_locked) = (reader.entries(), journal::is_locked(file));
            reader.catch_up(|entry, state| {
                if entry.seq > seen {
                    (controls.observer)(entry, state);
                }
            })?;
            let state = reader.state.as_ref().ok_or_else(|| self.never_started(id))?;
            if std::mem::replace(&mut was_over, state.handover.is_none()) && !is_locked {
                files::remove(&halt)?;
                return Ok(state.clone());
            }
            if controls.halt.is_cancelled() && !was_over {
                if self.leaving.as_ref().is_some_and(|leaving| leaving.is_cancelled()) {
                    let reason = format!("Run {id} goes on, on the fleet.");
                    return Err(Error::Stopped { outcome: Outcome::Halted, reason });
                }
                files::write_whole(&halt, b"")?;
                if !self.has_a_fleet() || !self.has_order(id) {
                    end_unowned(file).await?;
                }
            }
            nap = if reader.entries() > before { *LOOKS.start() } else { (nap + nap / 4).min(*LOOKS.end()) };
            tokio::time::sleep(nap).await;
        }
    }
}

/// With no owner to pass a halt on, the machine stops by itself when its lease runs out.
async fn end_unowned(file: &Path) -> Result<()> {
    if let Some((journal, Reader { state: Some(state), entries, .. })) = Journal::take(file, Duration::ZERO).await?
        && state.handover.is_some()
    {
        let ended = Event::Ended { outcome: Outcome::Halted, reason: HALTED.into() };
        Held { journal, run: Run::of(state, true), entries }.record(ended, &|_, _| {})?;
    }
    Ok(())
}
