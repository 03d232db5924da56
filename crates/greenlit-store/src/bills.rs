//! What a judge was paid outside any run.
//!
//! A run's journal is the truth about its money, and a bill's file is the truth about this. The
//! ledger is built from both.

use std::fs;
use std::path::PathBuf;

use greenlit_core::ids::{RunId, TaskId};
use greenlit_core::money::{Spend, Usd};
use greenlit_error::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::home::Home;
use crate::json_file;
use crate::ledger::Charge;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bill {
    pub id: RunId,
    pub at: Timestamp,
    /// The run at whose door it was spent. That run's journal has the cost too.
    pub run: Option<RunId>,
    pub task: Option<TaskId>,
    #[serde(rename = "reservedMicroUsd")]
    pub reserved: Usd,
    /// `None` until it is settled, so that a crash leaves all of it charged.
    pub spend: Option<Spend>,
}

fn month_of(at: Timestamp) -> String {
    at.strftime("%Y-%m").to_string()
}

impl Bill {
    pub fn file(&self, home: &Home) -> PathBuf {
        home.bills()
            .join(month_of(self.at))
            .join(format!("{}.json", self.id))
    }

    pub fn charge(&self) -> Charge {
        Charge {
            run: self.id.clone(),
            tasks: Vec::new(),
            reserved: self.reserved,
            spend: self.spend,
            project: None,
        }
    }

    pub(crate) fn all_since(home: &Home, start: Timestamp) -> Result<Vec<Self>> {
        let months = fs::read_dir(home.bills()).into_iter().flatten().flatten();
        let months =
            months.filter(|month| *month.file_name().to_string_lossy() >= *month_of(start));
        let files =
            months.flat_map(|month| fs::read_dir(month.path()).into_iter().flatten().flatten());
        let mut bills = Vec::new();
        for file in files
            .map(|file| file.path())
            .filter(|file| file.extension().is_some_and(|end| end == "json"))
        {
            bills.extend(json_file::load::<Option<Self>>(file)?.filter(|bill| bill.at >= start));
        }
        Ok(bills)
    }
}
