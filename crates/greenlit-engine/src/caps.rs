//! What all of this machine's runs together may spend in a day and in a month.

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

/// Of today and of this month, in the machine's time zone.
fn starts() -> [Timestamp; 2] {
    let now = Timestamp::now().to_zoned_datetime(TimeZone::system());
    let days = [now.date(), now.date().first_of_month()];
    days.map(|day| day.to_zoned_datetime(TimeZone::system()).map_or(Timestamp::MIN, |start| start.timestamp()))
}

impl Store {
    fn enter_spending(&self, at: Timestamp, charge: &Charge, if_there: &str) -> Result<()> {
        let sql = format!("INSERT INTO spending VALUES (?1, ?2, ?3) ON CONFLICT (run) DO {if_there}");
        self.execute(&sql, params![charge.run.as_str(), at.as_second(), json!(charge).to_string()]).map(drop)
    }

    fn periods(&self, caps: Caps, but_for: &str) -> Result<Vec<Period>> {
        let period = |((name, cap), start): ((&'static str, Option<Usd>), Timestamp)| {
            let charges: Vec<Charge> =
                self.bodies("spending WHERE at >= ?1 AND run != ?2", params![start.as_second(), but_for])?;
            Ok(Period { name, cap, used: charges.iter().fold(Usd::ZERO, |used, charge| used + charge.counted()) })
        };
        [("daily", caps.daily_micro_usd), ("monthly", caps.monthly_micro_usd)]
            .into_iter()
            .zip(starts())
            .map(period)
            .collect()
    }

    fn check_caps(&self, caps: Caps, budget: Usd, but_for: &str) -> Result<()> {
        for Period { name, cap, used } in self.periods(caps, but_for)? {
            if let Some(cap) = cap.filter(|cap| used + budget > *cap) {
                let left = cap.saturating_sub(used);
                let reason = format!(
                    "The job may spend {budget}, and {left} is left of the {name} cap of {cap}. `greenlit budget set` changes that."
                );
                return Err(Error::Stopped { outcome: Outcome::CapHalt, reason });
            }
        }
        Ok(())
    }
}

fn charge(request: &Request, spend: Option<Spend>) -> Charge {
    let reserved = request.clone().narrowed().job.budget;
    Charge { run: request.run.clone(), tasks: Vec::new(), reserved, spend, project: None }
}

impl Engine {
    /// `None` where there is no cap, and so no account is kept.
    fn capped(&self) -> Result<Option<(Caps, Store)>> {
        let caps: Caps = config::load(self.home.caps())?;
        let is_capped = caps.daily_micro_usd.or(caps.monthly_micro_usd).is_some();
        let Some(store) = is_capped.then(|| Store::open(self.home.tasks(), String::new())).transpose()? else {
            return Ok(None);
        };
        // A new database must not make the month's money new too.
        if store.bodies::<Charge>("spending LIMIT 1", [])?.is_empty() {
            self.count_this_month(&store)?;
        }
        Ok(Some((caps, store)))
    }

    fn this_months_runs(&self) -> Result<Vec<Summary>> {
        let (mut all, start) = (Vec::<Summary>::new(), starts()[1]);
        loop {
            let (runs, before) = (self.runs_after(None, all.last().map(|last| &last.run), 200, |_| true)?, all.len());
            all.extend(runs.into_iter().take_while(|run| run.started >= start));
            if all.len() < before + 200 {
                return Ok(all);
            }
        }
    }

    fn count_this_month(&self, store: &Store) -> Result<()> {
        let runs = self.this_months_runs()?;
        store.together(|| {
            for summary in &runs {
                let run = self.show(&summary.run)?;
                let is_over = !matches!(run.status, Status::Running | Status::Interrupted);
                let charge = charge(&run.state.request, is_over.then(|| run.state.spend()));
                store.enter_spending(
                    summary.started,
                    &charge,
                    if is_over { "UPDATE SET body = ?3" } else { "NOTHING" },
                )?;
            }
            Ok(())
        })
    }

    /// Sets a run's whole budget aside, or refuses it. One that is resumed is moved to today.
    pub(crate) fn reserve(&self, request: &Request) -> Result<()> {
        let (Some((caps, store)), charge) = (self.capped()?, charge(request, None)) else { return Ok(()) };
        store.together(|| {
            store.check_caps(caps, charge.reserved, request.run.as_str())?;
            store.enter_spending(Timestamp::now(), &charge, "UPDATE SET at = ?2, body = ?3")
        })
    }

    pub(crate) fn has_room_for(&self, budget: Usd) -> Result<()> {
        self.capped()?.map_or(Ok(()), |(caps, store)| store.check_caps(caps, budget, ""))
    }

    pub(crate) fn settle(&self, state: &RunState) -> Result<()> {
        let Some((_, store)) = self.capped()? else { return Ok(()) };
        store.enter_spending(state.started, &charge(&state.request, Some(state.spend())), "UPDATE SET body = ?3")
    }

    /// What the runs that began today, and this month, have cost so far, each with its cap.
    pub fn spent(&self) -> Result<[(Spend, Option<Usd>); 2]> {
        let (caps, runs): (Caps, _) = (config::load(self.home.caps())?, self.this_months_runs()?);
        let since = |start| {
            runs.iter().filter(|run| run.started >= start).fold(Spend::NOTHING, |sum, run| sum + run.cost.into())
        };
        let [today, this_month] = starts().map(since);
        Ok([(today, caps.daily_micro_usd), (this_month, caps.monthly_micro_usd)])
    }

    /// Changes the caps, if asked to, and says how they stand. This month's runs from before a cap count against it.
    pub fn budget(&self, change: impl FnOnce(&mut Caps)) -> Result<Vec<Period>> {
        self.as_owner()?;
        let (store, mut caps) = (Store::open(self.home.tasks(), String::new())?, config::load(self.home.caps())?);
        change(&mut caps);
        config::store(&self.home.caps(), caps)?;
        self.count_this_month(&store)?;
        store.periods(caps, "")
    }
}
