//! Money that several runs share: a task's, or a project's.

use greenlit_core::ids::RunId;
use greenlit_core::money::{Spend, Usd};
use greenlit_core::outcome::Outcome;
use greenlit_core::project::Project;
use greenlit_core::task::{Code, Refusal, Task};
use greenlit_error::{Error, Result};
use greenlit_store::ledger::Charge;
use greenlit_store::{Store, ledger};

pub struct Budget {
    /// As "task 1a2b3c4d".
    whose: String,
    amount: Usd,
    charges: Vec<Charge>,
    /// How to set a higher one.
    remedy: String,
}

fn spent(what: &str, budget: Option<&Budget>) -> Error {
    let reason = format!("{what} {}", budget.map_or("", |budget| &budget.remedy));
    Error::Stopped {
        outcome: Outcome::CapHalt,
        reason,
    }
}

impl Budget {
    pub fn of_project(store: &Store, project: &Project) -> Result<Option<Self>> {
        let whose = format!("project {}", project.id());
        let charges = ledger::charges_of_project(store, project.id().as_str())?;
        let remedy = "Raise `budgetUsd` in the plan, and sign it again.".into();
        Ok(project.budget().map(|amount| Self {
            whose,
            amount,
            charges,
            remedy,
        }))
    }

    /// All that a run of the task draws on.
    fn enclosing(store: &Store, task: &Task) -> Result<Vec<Self>> {
        let mut budgets = Vec::new();
        if let Some(part) = &task.part {
            budgets.extend(Self::of_project(store, &store.project(&part.project)?)?);
        }
        for id in task.above.iter().chain([&task.id]) {
            let task = store.task(id)?;
            if let Some(amount) = task.budget {
                let remedy = format!("`greenlit task run {id} --budget USD` sets a higher one.");
                budgets.push(Self {
                    whose: format!("task {id}"),
                    amount,
                    charges: ledger::charges(store, &task)?,
                    remedy,
                });
            }
        }
        Ok(budgets)
    }

    /// More than nothing, or else why there is not.
    pub fn left(&self) -> Result<Usd> {
        let left = Charge::left(self.amount, &self.charges);
        let whose = &self.whose;
        match self.charges.iter().find(|charge| charge.spend.is_none()) {
            _ if left > Usd::ZERO => Ok(left),
            Some(Charge { run, tasks, .. }) => {
                let message =
                    format!("what is left of the budget of {whose} is reserved for run {run}");
                let task = tasks.last().map_or("", |task| task.as_str());
                Err(Refusal::new(
                    Code::Busy,
                    message,
                    format!("let it finish: greenlit task run {task}"),
                )
                .into())
            }
            None => Err(spent(
                &format!("The budget of {whose}, {}, is spent.", self.amount),
                Some(self),
            )),
        }
    }
}

/// Takes up to `most` from every budget that encloses the task, in one transaction.
pub fn reserve(store: &Store, task: &Task, run: &RunId, most: Usd) -> Result<Usd> {
    charge_within(store, task, run, most, |_| None)
}

/// As `reserve`, for spending that has no journal to be settled from: a crash leaves all of it
/// charged.
pub fn prepay(store: &Store, task: &Task, run: &RunId, most: Usd) -> Result<Usd> {
    charge_within(store, task, run, most, |reserved| {
        Some(Spend {
            reserved,
            ..Spend::UNKNOWN
        })
    })
}

fn charge_within(
    store: &Store,
    task: &Task,
    run: &RunId,
    most: Usd,
    spend: fn(Usd) -> Option<Spend>,
) -> Result<Usd> {
    store.together(|| {
        let mut cap = most;
        for budget in Budget::enclosing(store, task)? {
            cap = cap.min(budget.left()?);
        }
        ledger::charge(store, task, run, cap, spend(cap))?;
        Ok(cap)
    })
}

/// The error for a run that ended because the tightest of the task's budgets did.
pub fn used_up(store: &Store, task: &Task, run: &RunId) -> Result<Error> {
    let budgets = Budget::enclosing(store, task)?;
    let tightest = budgets
        .iter()
        .min_by_key(|budget| Charge::left(budget.amount, &budget.charges));
    Ok(spent(
        &format!("Run {run} has spent what was left of the budget."),
        tightest,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dollars(amount: f64) -> Usd {
        Usd::from_dollars(amount).unwrap()
    }

    fn left_of_two_dollars(reserved: f64, spend: Option<Spend>) -> Result<Usd> {
        let run = RunId::from_random([0; 5]);
        let charge = Charge {
            run,
            tasks: Vec::new(),
            reserved: dollars(reserved),
            spend,
            project: None,
        };
        Budget {
            whose: "task".into(),
            amount: dollars(2.0),
            charges: vec![charge],
            remedy: String::new(),
        }
        .left()
    }

    #[test]
    fn money_that_is_reserved_is_waited_for_and_an_unknown_cost_is_spent() {
        assert_eq!(left_of_two_dollars(0.5, None).unwrap(), dollars(1.5));
        assert_eq!(
            left_of_two_dollars(2.0, Some(Spend::NOTHING)).unwrap(),
            dollars(2.0)
        );
        assert!(matches!(
            left_of_two_dollars(2.0, None),
            Err(Error::Verb(Refusal {
                code: Code::Busy,
                ..
            }))
        ));
        let unknown = left_of_two_dollars(2.0, Some(Spend::UNKNOWN));
        assert!(matches!(
            unknown,
            Err(Error::Stopped {
                outcome: Outcome::CapHalt,
                ..
            })
        ));
    }
}
