//! What this machine may spend in a day and in a month.

use greenlit_core::door::Status;
use greenlit_core::money::{Spend, Usd};
use greenlit_core::outcome::Outcome;
use greenlit_core::record::Request;
use greenlit_core::state::RunState;
use greenlit_error::{Error, Result};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::bills::Bill;
use crate::database::Store;
use crate::home::Home;
use crate::ledger::{Charge, IfThere};
use crate::profile::Owner;
use crate::{json_file, ledger, records};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Caps {
    pub daily_micro_usd: Option<Usd>,
    pub monthly_micro_usd: Option<Usd>,
}

pub struct Period {
    pub name: &'static str,
    pub cap: Option<Usd>,
    /// With all that runs which have not ended could still spend.
    pub used: Usd,
}

impl Period {
    /// What is left under its cap, and words that say so.
    pub fn left(&self) -> Option<(Usd, String)> {
        let cap = self.cap?;
        let left = cap.saturating_sub(self.used);
        Some((
            left,
            format!(
                "{left} is left of the {} cap of {cap}. `greenlit budget set` changes that.",
                self.name
            ),
        ))
    }
}

/// Of today and of this month, in the machine's time zone.
fn starts() -> [Timestamp; 2] {
    let now = Timestamp::now().to_zoned_datetime(TimeZone::system());
    let days = [now.date(), now.date().first_of_month()];
    days.map(|day| {
        day.to_zoned_datetime(TimeZone::system())
            .map_or(Timestamp::MIN, |start| start.timestamp())
    })
}

pub fn periods(store: &Store, caps: Caps, but_for: &str) -> Result<Vec<Period>> {
    let period = |((name, cap), start): ((&'static str, Option<Usd>), Timestamp)| {
        let charges: Vec<Charge> = store.bodies(
            "spending WHERE at >= ?1 AND run != ?2",
            params![start.as_second(), but_for],
        )?;
        Ok(Period {
            name,
            cap,
            used: charges
                .iter()
                .fold(Usd::ZERO, |used, charge| used + charge.counted()),
        })
    };
    [
        ("daily", caps.daily_micro_usd),
        ("monthly", caps.monthly_micro_usd),
    ]
    .into_iter()
    .zip(starts())
    .map(period)
    .collect()
}

fn check_caps(store: &Store, caps: Caps, budget: Usd, but_for: &str) -> Result<()> {
    for period in periods(store, caps, but_for)? {
        if let Some((_, words)) = period.left().filter(|(left, _)| budget > *left) {
            let reason = format!("The job may spend {budget}, and {words}");
            return Err(Error::Stopped {
                outcome: Outcome::CapHalt,
                reason,
            });
        }
    }
    Ok(())
}

fn reservation(request: &Request) -> Charge {
    let reserved = request.clone().narrowed().job.budget;
    Charge {
        run: request.run.clone(),
        tasks: Vec::new(),
        reserved,
        spend: None,
        project: None,
    }
}

/// What was spent at its door is left out: that has a bill, which counts on its own day.
fn settlement(state: &RunState) -> Charge {
    let door = state.at_the_door;
    let mut spend = state.spend();
    spend.at_least = spend.at_least.saturating_sub(door.at_least);
    spend.reserved = spend.reserved.saturating_sub(door.reserved);
    let reserved = match state.cost_at_most() {
        whole if whole == state.request.job.budget => whole,
        recorded => recorded.saturating_sub(door.charged()),
    };
    Charge {
        reserved,
        spend: Some(spend),
        ..reservation(&state.request)
    }
}

/// `None` where there is no cap, and so no account is kept.
pub fn capped(home: &Home) -> Result<Option<(Caps, Store)>> {
    let caps: Caps = json_file::load(home.caps())?;
    let is_capped = caps.daily_micro_usd.or(caps.monthly_micro_usd).is_some();
    let Some(store) = is_capped
        .then(|| Store::open(home.tasks(), String::new()))
        .transpose()?
    else {
        return Ok(None);
    };
    // A new database must not make the month's money new too.
    if store.bodies::<Charge>("spending LIMIT 1", [])?.is_empty() {
        count_this_month(home, &store)?;
    }
    settle_abandoned(home, &store)?;
    Ok(Some((caps, store)))
}

/// A run that crashed never settled. Once it has been rejected, or can go on no more, the rest of
/// its money is free.
fn settle_abandoned(home: &Home, store: &Store) -> Result<()> {
    let open = "spending WHERE at >= ?1 AND body ->> '$.spend' IS NULL";
    for charge in store.bodies::<Charge>(open, [starts()[1].as_second()])? {
        if let Ok(run) = records::show(home, &charge.run)
            && matches!(
                run.status,
                Status::Rejected
                    | Status::Rerun
                    | Status::Outdone
                    | Status::Delivered
                    | Status::Expired
                    | Status::Accepted
            )
        {
            ledger::enter_spending(
                store,
                run.state.started,
                &settlement(&run.state),
                IfThere::Replace,
            )?;
        }
    }
    Ok(())
}

/// Brings the ledger up to date with the journals and the bills.
pub(crate) fn count_this_month(home: &Home, store: &Store) -> Result<()> {
    let runs = records::runs_since(home, starts()[1])?;
    store.together(|| {
        for bill in Bill::all_since(home, starts()[1])? {
            let if_there = if bill.spend.is_some() {
                IfThere::Replace
            } else {
                IfThere::Keep
            };
            ledger::enter_spending(store, bill.at, &bill.charge(), if_there)?;
        }
        for summary in &runs {
            let run = records::show(home, &summary.run)?;
            let is_over = !matches!(run.status, Status::Running | Status::Interrupted);
            let charge = if is_over {
                settlement(&run.state)
            } else {
                reservation(&run.state.request)
            };
            ledger::enter_spending(
                store,
                summary.started,
                &charge,
                if is_over {
                    IfThere::Replace
                } else {
                    IfThere::Keep
                },
            )?;
        }
        Ok(())
    })
}

/// Sets a run's whole budget aside, or refuses it. One that is resumed is moved to today.
pub fn reserve(home: &Home, request: &Request) -> Result<()> {
    let (Some((caps, store)), charge) = (capped(home)?, reservation(request)) else {
        return Ok(());
    };
    store.together(|| {
        check_caps(&store, caps, charge.reserved, request.run.as_str())?;
        ledger::enter_spending(&store, Timestamp::now(), &charge, IfThere::ReplaceWithTime)
    })
}

pub fn has_room_for(home: &Home, budget: Usd) -> Result<()> {
    capped(home)?.map_or(Ok(()), |(caps, store)| check_caps(&store, caps, budget, ""))
}

pub fn settle(home: &Home, state: &RunState) -> Result<()> {
    let Some((_, store)) = capped(home)? else {
        return Ok(());
    };
    ledger::enter_spending(&store, state.started, &settlement(state), IfThere::Replace)
}

/// What the runs and bills that began today, and this month, have cost so far, each with its cap.
pub fn spent(home: &Home) -> Result<[(Spend, Option<Usd>); 2]> {
    let caps: Caps = json_file::load(home.caps())?;
    let runs = records::runs_since(home, starts()[1])?
        .into_iter()
        .map(|run| (run.started, Spend::from(run.cost)));
    let bills = Bill::all_since(home, starts()[1])?
        .into_iter()
        .filter(|bill| bill.run.is_none());
    let all: Vec<_> = runs
        .chain(bills.map(|bill| (bill.at, bill.spend.unwrap_or(Spend::UNKNOWN))))
        .collect();
    let since = |start| {
        all.iter()
            .filter(|(at, _)| *at >= start)
            .fold(Spend::NOTHING, |sum, (_, spend)| sum + *spend)
    };
    let [today, this_month] = starts().map(since);
    Ok([
        (today, caps.daily_micro_usd),
        (this_month, caps.monthly_micro_usd),
    ])
}

/// How the caps stand, or nothing where there is none.
pub fn standing(home: &Home) -> Result<Vec<Period>> {
    capped(home)?.map_or(Ok(Vec::new()), |(caps, store)| periods(&store, caps, ""))
}

/// Changes the caps, if asked to, and says how they stand. This month's runs from before a cap
/// count against it.
pub fn budget(owner: Owner<'_>, change: impl FnOnce(&mut Caps)) -> Result<Vec<Period>> {
    let profile = owner.profile();
    let store = Store::open(profile.home.tasks(), String::new())?;
    let mut caps = json_file::load(profile.home.caps())?;
    change(&mut caps);
    json_file::store(&profile.home.caps(), caps)?;
    count_this_month(&profile.home, &store)?;
    settle_abandoned(&profile.home, &store)?;
    periods(&store, caps, "")
}
