//! The one ledger: what this machine may spend in a day and in a month, and what its runs and its bills have taken.

use greenlit_core::door::Status;
use greenlit_core::money::{Spend, Usd};
use greenlit_core::outcome::Outcome;
use greenlit_core::record::Request;
use greenlit_core::state::RunState;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use rusqlite::params;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::bills::Bill;
use crate::task::store::{Charge, Store};
use crate::{Engine, Error, Result, Summary, config};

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
    pub(crate) fn left(&self) -> Option<(Usd, String)> {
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

impl Store {
    pub(crate) fn enter_spending(
        &self,
        at: Timestamp,
        charge: &Charge,
        if_there: &str,
    ) -> Result<()> {
        let sql =
            format!("INSERT INTO spending VALUES (?1, ?2, ?3) ON CONFLICT (run) DO {if_there}");
        self.execute(
            &sql,
            params![
                charge.run.as_str(),
                at.as_second(),
                json!(charge).to_string()
            ],
        )
        .map(drop)
    }

    pub(crate) fn periods(&self, caps: Caps, but_for: &str) -> Result<Vec<Period>> {
        let period = |((name, cap), start): ((&'static str, Option<Usd>), Timestamp)| {
            let charges: Vec<Charge> = self.bodies(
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

    fn check_caps(&self, caps: Caps, budget: Usd, but_for: &str) -> Result<()> {
        for period in self.periods(caps, but_for)? {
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

impl Engine {
    /// `None` where there is no cap, and so no account is kept.
    pub(crate) fn capped(&self) -> Result<Option<(Caps, Store)>> {
        let caps: Caps = config::load(self.home.caps())?;
        let is_capped = caps.daily_micro_usd.or(caps.monthly_micro_usd).is_some();
        let Some(store) = is_capped
            .then(|| Store::open(self.home.tasks(), String::new()))
            .transpose()?
        else {
            return Ok(None);
        };
        // A new database must not make the month's money new too.
        if store.bodies::<Charge>("spending LIMIT 1", [])?.is_empty() {
            self.count_this_month(&store)?;
        }
        self.settle_abandoned(&store)?;
        Ok(Some((caps, store)))
    }

    /// A run that crashed never settled. Once it has been rejected, or can go on no more, the rest of its money is free.
    fn settle_abandoned(&self, store: &Store) -> Result<()> {
        let open = "spending WHERE at >= ?1 AND body ->> '$.spend' IS NULL";
        for charge in store.bodies::<Charge>(open, [starts()[1].as_second()])? {
            if let Ok(run) = self.show(&charge.run)
                && matches!(
                    run.status,
                    Status::Rejected
                        | Status::Rerun
                        | Status::Delivered
                        | Status::Expired
                        | Status::Accepted
                )
            {
                store.enter_spending(
                    run.state.started,
                    &settlement(&run.state),
                    "UPDATE SET body = ?3",
                )?;
            }
        }
        Ok(())
    }

    pub(crate) fn runs_since(&self, start: Timestamp) -> Result<Vec<Summary>> {
        let mut all = Vec::<Summary>::new();
        loop {
            let (runs, before) = (
                self.runs_after(None, all.last().map(|last| &last.run), 200, |_| true)?,
                all.len(),
            );
            all.extend(runs.into_iter().take_while(|run| run.started >= start));
            if all.len() < before + 200 {
                return Ok(all);
            }
        }
    }

    /// Brings the ledger up to date with the journals and the bills.
    pub(crate) fn count_this_month(&self, store: &Store) -> Result<()> {
        let runs = self.runs_since(starts()[1])?;
        store.together(|| {
            for bill in Bill::all_since(&self.home, starts()[1])? {
                let if_there = if bill.spend.is_some() {
                    "UPDATE SET body = ?3"
                } else {
                    "NOTHING"
                };
                store.enter_spending(bill.at, &bill.charge(), if_there)?;
            }
            for summary in &runs {
                let run = self.show(&summary.run)?;
                let is_over = !matches!(run.status, Status::Running | Status::Interrupted);
                let charge = if is_over {
                    settlement(&run.state)
                } else {
                    reservation(&run.state.request)
                };
                store.enter_spending(
                    summary.started,
                    &charge,
                    if is_over {
                        "UPDATE SET body = ?3"
                    } else {
                        "NOTHING"
                    },
                )?;
            }
            Ok(())
        })
    }

    /// Sets a run's whole budget aside, or refuses it. One that is resumed is moved to today.
    pub(crate) fn reserve(&self, request: &Request) -> Result<()> {
        let (Some((caps, store)), charge) = (self.capped()?, reservation(request)) else {
            return Ok(());
        };
        store.together(|| {
            store.check_caps(caps, charge.reserved, request.run.as_str())?;
            store.enter_spending(Timestamp::now(), &charge, "UPDATE SET at = ?2, body = ?3")
        })
    }

    pub(crate) fn has_room_for(&self, budget: Usd) -> Result<()> {
        self.capped()?
            .map_or(Ok(()), |(caps, store)| store.check_caps(caps, budget, ""))
    }

    pub(crate) fn settle(&self, state: &RunState) -> Result<()> {
        let Some((_, store)) = self.capped()? else {
            return Ok(());
        };
        store.enter_spending(state.started, &settlement(state), "UPDATE SET body = ?3")
    }

    /// What the runs and bills that began today, and this month, have cost so far, each with its cap.
    pub fn spent(&self) -> Result<[(Spend, Option<Usd>); 2]> {
        let caps: Caps = config::load(self.home.caps())?;
        let runs = self
            .runs_since(starts()[1])?
            .into_iter()
            .map(|run| (run.started, Spend::from(run.cost)));
        let bills = Bill::all_since(&self.home, starts()[1])?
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

    /// Changes the caps, if asked to, and says how they stand. This month's runs from before a cap count against it.
    pub fn budget(&self, change: impl FnOnce(&mut Caps)) -> Result<Vec<Period>> {
        self.as_owner()?;
        let (store, mut caps) = (
            Store::open(self.home.tasks(), String::new())?,
            config::load(self.home.caps())?,
        );
        change(&mut caps);
        config::store(&self.home.caps(), caps)?;
        self.count_this_month(&store)?;
        self.settle_abandoned(&store)?;
        store.periods(caps, "")
    }
}
