//! Giving a run or a question to the fleet, and following it there through its journal.

use std::path::Path;
use std::time::Duration;

use greenlit_core::event::{Entry, Event};
use greenlit_core::ids::RunId;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::Request;
use greenlit_core::state::RunState;
use greenlit_core::{text, words};
use greenlit_error::{Error, Result};
use greenlit_fs::files;
use greenlit_runner::stop::Stop;
use greenlit_store::home::receipt_beside;
use greenlit_store::journal::{Journal, Reader};
use greenlit_store::{Home, LockedRun, Profile, Run, json_file, records, repositories};
use greenlit_trust::Green;
use greenlit_trust::claim::Site;
use greenlit_trust::job_signature::JobSignature;
use jiff::Timestamp;

use crate::controls::Controls;
use crate::orders::{Ending, HALTED, PaidQuery, WorkOrder, asker_of};
use crate::question::{GateAnswer, GateQuery};
use crate::{disk, fleet_status, halting, orders, wind_up};

/// A journal that has been quiet is looked at less often, down to this.
const LOOKS: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(20)..=Duration::from_millis(250);
const LONGEST_REASON: usize = 16_000;
const LONGEST_LEASE: Duration = Duration::from_mins(10);

pub(crate) async fn run_on_the_fleet(
    profile: &Profile,
    locked: LockedRun,
    proof: &JobSignature,
    controls: Controls<'_>,
) -> Result<Run> {
    let id = locked.run.id().clone();
    let seen = hand_over(&profile.home, &id, locked, (proof, None), controls)?;
    Ok(Run::of(
        follow(profile, &id, &profile.home.journal(&id), seen, controls).await?,
        false,
    ))
}

pub(crate) async fn judge_on_the_fleet(
    profile: &Profile,
    proof: &JobSignature,
    request: &Request,
    asking: GateQuery,
    controls: Controls<'_>,
) -> Result<GateAnswer> {
    let id = records::new_id(&profile.home)?;
    let question = PaidQuery {
        asking,
        money: request.job.budget,
    };
    let file = profile.home.gate_journal(&id);
    let _waiting = files::lock_blocking(&asker_of(&file))?;
    let run = Run::of(RunState::new(request.clone(), Timestamp::now()), true);
    let mut locked = LockedRun {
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
    locked.record(
        Event::Started {
            request: request.clone().into(),
        },
        observer,
    )?;
    let controls = Controls {
        observer,
        ..controls
    };
    let seen = hand_over(
        &profile.home,
        &id,
        locked,
        (proof, Some(question)),
        controls,
    )?;
    let state = follow(profile, &id, &file, seen, controls).await?;
    let receipt = std::fs::read(receipt_beside(&file)).ok();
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
    let green = receipt
        .map(|receipt| Green::of_receipt(&profile.home, &receipt))
        .transpose()?;
    Ok(GateAnswer {
        verdict,
        green,
        spend: state.spend(),
        site: Site::of(&state),
        notes: state.notes,
    })
}

/// Lets go of the journal, and says how many entries it has.
fn hand_over(
    home: &Home,
    id: &RunId,
    mut locked: LockedRun,
    (proof, question): (&JobSignature, Option<PaidQuery>),
    controls: Controls<'_>,
) -> Result<u64> {
    let labels = locked.run.state.request.job.labels.clone();
    if !fleet_status::has_a_machine_for(home, &labels) {
        let text = format!(
            "No machine with {} was there when it was queued.",
            words::labels(&labels)
        );
        locked.record(Event::Note { text }, controls.observer)?;
    }
    let handover = locked.entries + 1;
    let order = WorkOrder {
        handover,
        given: Timestamp::now(),
        labels,
        proof: proof.clone(),
        question,
        claim: None,
        claims: 0,
    };
    // The order comes first: one whose entry is missing is void, but an entry with no order would
    // wait for ever.
    json_file::store(&home.order(id), order)?;
    locked.record(Event::HandedOver, controls.observer)?;
    Ok(handover)
}

/// Whether the fleet still has a run that some earlier process gave it, and this one would give it
/// runs too.
pub fn can_rejoin(profile: &Profile, run: &Run) -> bool {
    profile.is_with_the_fleet()
        && run.state.handover.is_some()
        && orders::has_order(&profile.home, run.id())
}

pub async fn rejoin(profile: &Profile, id: &RunId, controls: Controls<'_>) -> Result<Run> {
    let mut reader = Reader::open(&profile.home.journal(id))?;
    reader.skim(|_, _| {})?;
    Ok(Run::of(
        follow(
            profile,
            id,
            &profile.home.journal(id),
            reader.entries(),
            controls,
        )
        .await?,
        false,
    ))
}

/// Halts a run if it is on the fleet, where it may have outlived the process that wanted it.
pub async fn recall(profile: &Profile, id: &RunId) -> Result<()> {
    match (
        orders::has_order(&profile.home, id),
        orders::has_a_fleet(&profile.home),
    ) {
        (false, _) => Ok(()),
        (true, true) => halting::ask_to_halt(&profile.home, id).await,
        (true, false) => end_unowned(profile, id, &profile.home.journal(id)).await,
    }
}

/// With no owner to pass a halt on, the machine stops by itself when its lease runs out.
async fn end_unowned(profile: &Profile, id: &RunId, file: &Path) -> Result<()> {
    match Journal::take(file, Duration::from_secs(1)).await? {
        Some((
            journal,
            Reader {
                state: Some(state),
                entries,
                ..
            },
        )) if state.handover.is_some() => {
            end_order(
                profile,
                id,
                LockedRun {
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

pub async fn end_order(
    profile: &Profile,
    id: &RunId,
    mut locked: LockedRun,
    ending: Ending,
) -> Result<()> {
    let outcome = ending.outcome;
    let reason = text::clip(&ending.reason, LONGEST_REASON);
    locked.run.state.elapsed = locked
        .run
        .state
        .elapsed
        .max(Duration::from_millis(ending.elapsed_ms));
    locked.record(Event::Ended { outcome, reason }, &|_, _| {})?;
    // A question has an id of its own.
    if locked.run.id() == id
        && let Ok(repo) = repositories::open(profile, &locked.run.state.request.repo).await
    {
        let notes = wind_up::wind_up(profile, &repo, &locked.run.state, None).await;
        notes
            .into_iter()
            .try_for_each(|note| locked.record(note, &|_, _| {}))?;
        disk::keep_disk_bounded(&profile.home).await;
    }
    Ok(files::remove(&profile.home.order(id))?)
}

/// Before a run is taken from a fleet that has no owner: its machine must have stopped, so that
/// only one spends.
pub(crate) async fn outwait_the_fleet(
    home: &Home,
    locked: &mut LockedRun,
    controls: Controls<'_>,
) -> Result<()> {
    let Some(claim) = orders::read(home, locked.run.id())?.and_then(|order| order.claim) else {
        return Ok(());
    };
    let until = fleet_status::seen(home)?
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
        locked.record(Event::Note { text }, controls.observer)?;
        let wait = tokio::time::sleep(wait.min(LONGEST_LEASE));
        controls
            .halt
            .run_until_cancelled(wait)
            .await
            .ok_or(Stop::Cancelled)?;
    }
    Ok(())
}

/// Until it has ended. An owner that has stopped is waited for, because the machine goes on
/// meanwhile.
async fn follow(
    profile: &Profile,
    id: &RunId,
    file: &Path,
    seen: u64,
    controls: Controls<'_>,
) -> Result<RunState> {
    let mut reader = Reader::open(file)?;
    let mut nap = *LOOKS.start();
    let halt = file.with_file_name("halt");
    let mut was_over = false;
    loop {
        let before = reader.entries();
        let is_locked = files::is_locked(file);
        reader.catch_up(|entry, state| {
            if entry.seq > seen {
                (controls.observer)(entry, state);
            }
        })?;
        let state = reader
            .state
            .as_ref()
            .ok_or_else(|| records::never_started(&profile.home, id))?;
        if std::mem::replace(&mut was_over, state.handover.is_none()) && !is_locked {
            files::remove(&halt)?;
            return Ok(state.clone());
        }
        if controls.halt.is_cancelled() && !was_over {
            if profile.is_leaving() {
                let reason = format!("Run {id} goes on, on the fleet.");
                return Err(Error::Stopped {
                    outcome: Outcome::Halted,
                    reason,
                });
            }
            files::write_whole(&halt, b"")?;
            if !orders::has_a_fleet(&profile.home) || !orders::has_order(&profile.home, id) {
                end_unowned(profile, id, file).await?;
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
