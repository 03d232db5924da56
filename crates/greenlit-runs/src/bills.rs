//! Paying a judge outside any run: at signing, in `gate`, at the door and for a task's branch.

use greenlit_core::money::{Spend, Usd};
use greenlit_core::outcome::Outcome;
use greenlit_core::record::Request;
use greenlit_error::{Error, Result};
use greenlit_fs::files;
use greenlit_store::bills::Bill;
use greenlit_store::ledger::IfThere;
use greenlit_store::{Profile, caps, json_file, ledger, records};
use jiff::Timestamp;

use crate::question::GateAnswer;

/// A bill whose money is set aside.
pub struct OpenBill<'a> {
    profile: &'a Profile,
    bill: Bill,
    /// Set where a cap left less than was asked for: what to say if that is too little.
    shortage: Option<String>,
}

impl<'a> OpenBill<'a> {
    /// Sets aside `most`, or what the caps have left if that is less. Even with nothing, stored
    /// quotes can pass.
    pub fn new(profile: &'a Profile, most: Usd, request: Option<&Request>) -> Result<Self> {
        let mut bill = Bill {
            id: records::new_id(&profile.home)?,
            at: Timestamp::now(),
            run: request
                .map(|request| request.run.clone())
                .filter(|run| profile.home.journal(run).exists()),
            task: request
                .and_then(|request| request.task.as_ref())
                .map(|terms| terms.task.clone()),
            reserved: most,
            spend: None,
        };
        let mut shortage = None;
        if let Some((caps, store)) = caps::capped(&profile.home)? {
            store.together(|| {
                for period in caps::periods(&store, caps, "")? {
                    if let Some((left, words)) =
                        period.left().filter(|(left, _)| *left < bill.reserved)
                    {
                        bill.reserved = left;
                        shortage = Some(format!("The judge cannot be paid: {words}"));
                    }
                }
                ledger::enter_spending(&store, bill.at, &bill.charge(), IfThere::Keep)
            })?;
        }
        json_file::store(&bill.file(&profile.home), &bill)?;
        Ok(Self {
            profile,
            bill,
            shortage,
        })
    }

    /// For a question to the gate. `None` where that can call no judge.
    pub(crate) fn for_the_gate(profile: &'a Profile, request: &Request) -> Result<Option<Self>> {
        let has_judge = request.job.judge.is_some() && request.job.rubrics().next().is_some();
        has_judge
            .then(|| {
                Self::new(
                    profile,
                    request.clone().narrowed().job.budget,
                    Some(request),
                )
            })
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

    /// Enters what the work cost, and gives its result back. If the money ran out because of a cap,
    /// that is named.
    pub fn settle<T>(mut self, spend: Spend, result: Result<T>) -> Result<T> {
        self.bill.spend = Some(spend);
        let file = self.bill.file(&self.profile.home);
        if spend == Spend::NOTHING {
            files::remove(&file)?;
        } else {
            json_file::store(&file, &self.bill)?;
        }
        if let Some((_, store)) = caps::capped(&self.profile.home)? {
            ledger::enter_spending(&store, self.bill.at, &self.bill.charge(), IfThere::Replace)?;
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

    pub(crate) fn settle_gate(bill: Option<Self>, answer: GateAnswer) -> GateAnswer {
        match bill {
            Some(bill) => GateAnswer {
                verdict: bill.settle(answer.spend, answer.verdict),
                ..answer
            },
            None => answer,
        }
    }
}
