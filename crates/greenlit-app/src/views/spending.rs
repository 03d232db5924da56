//! What this machine has spent, against its caps.

use greenlit_core::cost::Cost;
use greenlit_core::money::Usd;
use greenlit_error::Result;
use greenlit_store::{Home, caps};
use schemars::JsonSchema;
use serde::Serialize;

use super::action::{Action, Field, FieldKind};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spent {
    cost: Cost,
    cap_usd: Option<f64>,
    /// What counts against the caps, as `greenlit budget` has it: a run counts as its whole budget
    /// while it goes on, and where its cost is unknown. Null where there is no cap.
    used_usd: Option<f64>,
}

/// Today, and this month.
pub fn spent(home: &Home) -> Result<[Spent; 2]> {
    let mut periods = caps::standing(home)?.into_iter();
    Ok(caps::spent(home)?.map(|(spend, cap)| Spent {
        cost: spend.into(),
        cap_usd: cap.map(Usd::dollars),
        used_usd: periods.next().map(|period| period.used.dollars()),
    }))
}

pub fn setting_caps(today: &Spent, month: &Spent) -> Action {
    let field = |name, label, spent: &Spent| {
        let cap = spent.cap_usd.map(|usd| usd.to_string());
        Field::new(name, label, FieldKind::Number).holding(cap.unwrap_or_default())
    };
    Action::new("caps", "Set caps")
        .about("A run starts only if its whole budget fits under both. Leave one empty to have no such cap.")
        .asking([
            field("dailyUsd", "Dollars in a day", today),
            field("monthlyUsd", "Dollars in a month", month),
        ])
}
