//! What a judge is paid outside any run: at signing, in `gate`, at the door and for a task's branch.
//!
//! A run's journal is the truth about its money, and a bill's file is the truth about this. The ledger is built from both.

use std::fs;
use std::path::PathBuf;

use greenlit_core::ids::{RunId, TaskId};
use greenlit_core::money::{Spend, Usd};
use greenlit_core::outcome::Outcome;
use greenlit_core::record::Request;
use greenlit_git::files;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::task::store::Charge;
use crate::venue::Alone;
use crate::{Engine, Error, Home, Result, config};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Bill {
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

/// A bill whose money is set aside.
pub(crate) struct OpenBill<'a> {
    engine: &'a Engine,
    bill: Bill,
    /// Set where a cap left less than was asked for: what to say if that is too little.
    shortage: Option<String>,
}

fn month_of(at: Timestamp) -> String {
    at.strftime("%Y-%m").to_string()
}

impl Bill {
    fn file(&self, home: &Home) -> PathBuf {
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

    pub fn all_since(home: &Home, start: Timestamp) -> Result<Vec<Self>> {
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
            bills.extend(config::load::<Option<Self>>(file)?.filter(|bill| bill.at >= start));
        }
        Ok(bills)
    }
}

impl<'a> OpenBill<'a> {
    /// Sets aside `most`, or what the caps have left if that is less. Even with nothing, stored quotes can pass.
    pub fn new(engine: &'a Engine, most: Usd, request: Option<&Request>) -> Result<Self> {
        let mut bill = Bill {
            id: engine.new_id()?,
            at: Timestamp::now(),
            run: request
                .map(|request| request.run.clone())
                .filter(|run| engine.home.journal(run).exists()),
            task: request
                .and_then(|request| request.task.as_ref())
                .map(|terms| terms.task.clone()),
            reserved: most,
            spend: None,
        };
        let mut shortage = None;
        if let Some((caps, store)) = engine.capped()? {
            store.together(|| {
                for period in store.periods(caps, "")? {
                    if let Some((left, words)) =
                        period.left().filter(|(left, _)| *left < bill.reserved)
                    {
                        bill.reserved = left;
                        shortage = Some(format!("The judge cannot be paid: {words}"));
                    }
                }
                store.enter_spending(bill.at, &bill.charge(), "NOTHING")
            })?;
        }
        config::store(&bill.file(&engine.home), &bill)?;
        Ok(Self {
            engine,
            bill,
            shortage,
        })
    }

    /// For a question to the gate. `None` where that can call no judge.
    pub fn for_the_gate(engine: &'a Engine, request: &Request) -> Result<Option<Self>> {
        let has_judge = request.job.judge.is_some() && request.job.rubrics().next().is_some();
        has_judge
            .then(|| Self::new(engine, request.clone().narrowed().job.budget, Some(request)))
            .transpose()
    }

    pub fn allowed(&self) -> Usd {
        self.bill.reserved
    }

    /// The request, with no more money than the bill allows.
    pub fn limit(bill: Option<&Self>, request: &Request) -> Request {
        let mut request = request.clone();
        request.job.budget = bill.map_or(request.job.budget, Self::allowed);
        request
    }

    /// Enters what the work cost, and gives its result back. If the money ran out because of a cap, that is named.
    pub fn settle<T>(mut self, spend: Spend, result: Result<T>) -> Result<T> {
        self.bill.spend = Some(spend);
        let file = self.bill.file(&self.engine.home);
        if spend == Spend::NOTHING {
            files::remove(&file)?;
        } else {
            config::store(&file, &self.bill)?;
        }
        if let Some((_, store)) = self.engine.capped()? {
            store.enter_spending(self.bill.at, &self.bill.charge(), "UPDATE SET body = ?3")?;
        }
        match (result, self.shortage) {
            (
                Err(Error::Stopped {
                    outcome: outcome @ Outcome::CapHalt,
                    ..
                }),
                Some(reason),
            ) => Err(Error::Stopped { outcome, reason }),
            (result, _) => result,
        }
    }

    pub fn settle_gate(bill: Option<Self>, alone: Alone) -> Alone {
        match bill {
            Some(bill) => Alone {
                verdict: bill.settle(alone.spend, alone.verdict),
                ..alone
            },
            None => alone,
        }
    }
}
