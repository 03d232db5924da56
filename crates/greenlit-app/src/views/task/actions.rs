//! What a task's owner can do about it now.

use greenlit_core::money::Usd;
use greenlit_core::task::{Status, Task, Verb};
use greenlit_tasks::{TaskService, Team, View, Way};

use crate::views::action::Consequence::{Deletes, Grants, Lands, Spends};
use crate::views::action::{Action, Field, FieldKind, Rank};
use crate::views::repository::declaring_no_ci;

const fn label(verb: Verb) -> &'static str {
    match verb {
        Verb::Claim => "Take it yourself",
        Verb::Unclaim => "Give it back",
        Verb::Delegate => "Add a subtask",
        Verb::Note => "Add a note",
        Verb::Status => "Look again",
        Verb::Commit => "Commit files",
        Verb::SyncBranch => "Bring in its base",
        Verb::Verify => "Run the gate",
        Verb::OpenPr | Verb::SubmitUp | Verb::SubmitRoot => "Open its pull request",
        Verb::Pass => "It meets the criteria",
        Verb::Documented => "The docs are done",
        Verb::PrPass => "Pass the review",
        Verb::Fail | Verb::PrFail | Verb::Reject => "Send it back",
        Verb::Complete => "Complete it",
        Verb::Approve => "Merge",
        Verb::Block => "Block it",
        Verb::Unblock => "Let it go on",
        Verb::Cancel => "Cancel it",
    }
}

fn of_verb(task: &Task, verb: Verb) -> Action {
    let row = verb.row();
    let base = &task.base;
    // Allowing a review is an action of its own.
    let params = row.params.iter().filter(|param| param.name != "approve");
    let action = Action::new(verb, label(verb)).asking(params.map(Field::of));
    let merges =
        format!("What you have read is judged again on top of `{base}`, and merged into it.");
    match verb {
        Verb::Approve => action.that(Lands, merges).after_the_diff(),
        Verb::Complete if task.status() != Status::AwaitingPmReview => {
            action.about("It ends as completed, if its branch has no change.")
        }
        Verb::Complete if task.parent().is_some() => action.that(Lands, merges).after_the_diff(),
        Verb::Complete => action
            .about("It is handed to you, to be merged.")
            .after_the_diff(),
        Verb::Pass | Verb::PrPass => action
            .about("You vouch for the change that is shown.")
            .after_the_diff(),
        Verb::Fail | Verb::PrFail | Verb::Reject => action.that(
            Spends,
            "It goes back to be worked on. A worker that takes it up spends from its budget.",
        ),
        Verb::Unblock => action.that(
            Spends,
            "It goes on from where it was. A worker that takes it up spends from its budget.",
        ),
        Verb::Cancel => action.that(Deletes, format!("{}.", row.does)),
        _ => action.about(format!("{}.", row.does)),
    }
}

fn run(view: &View) -> Action {
    let about = "It goes as far as it can without you. Each run may spend what its job allows";
    let field = Field::new("budget", "Its budget, in dollars", FieldKind::Number)
        .hinting("For all runs of the task and its subtasks, with those so far.");
    match view.task.budget.zip(view.money_left) {
        Some((budget, Usd::ZERO)) => Action::new("run", "Raise the budget, and run")
            .that(
                Spends,
                format!("Its budget of {budget} is spent. {about}, within the new one."),
            )
            .asking([field.needed()]),
        Some((budget, left)) => Action::new("run", "Run")
            .that(
                Spends,
                format!("{about}, within the {left} that is left of its budget."),
            )
            .asking([field.holding(budget.dollars())]),
        None => Action::new("run", "Run").that(Spends, format!("{about}.")),
    }
}

fn allow() -> Action {
    Action::new(Verb::Unblock, "Allow these changes")
        .that(Grants, "The changes that are shown for review are allowed, and you are not asked about them again. Nothing is merged into your main line.")
        .with("approve", true)
        .after_the_diff()
}

pub(super) fn of(service: &TaskService<'_>, view: &View, is_busy: bool) -> Vec<Action> {
    let task = &view.task;
    if is_busy {
        let about = task.parent().map(|_| {
            "Its run is halted, and with it the work on the task that it is part of.".into()
        });
        return vec![Action {
            about,
            ..Action::halt()
        }];
    }
    let can_start = greenlit_tasks::check_project(&service.inputs.store, task).is_ok();
    let on = view.ways.iter().filter_map(|way| {
        let action = match way {
            Way::Run => can_start.then(|| run(view))?,
            Way::Read => return None,
            Way::Allow => allow(),
            Way::Verb(verb) => of_verb(task, *verb),
        };
        Some(Action {
            command: Some(way.command(&task.id)),
            ..action
        })
    });
    let mut all: Vec<Action> = on.collect();
    if let Some(first) = all.first_mut() {
        first.rank = Rank::Main;
    }
    let is_aside = |verb: &&Verb| match verb {
        Verb::Status | Verb::Approve => false,
        verb => !view.ways.contains(&Way::Verb(**verb)),
    };
    let aside = view.verbs.iter().filter(is_aside);
    all.extend(aside.map(|verb| of_verb(task, *verb).ranked(Rank::Aside)));
    all
}

/// For a pull request that is held for a CI which has never reported on it.
pub(crate) fn about_ci(team: &Team, task: &Task) -> Option<Action> {
    let is_held = task.status() == Status::AwaitingPrReview
        || (task.status() == Status::AwaitingOwner && task.has_page());
    (is_held && team.has_ci() && !task.has_had_ci).then(declaring_no_ci)
}
