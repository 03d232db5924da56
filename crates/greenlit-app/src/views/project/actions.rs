//! What a person can do about a project now.

use greenlit_core::project::{Hold, ItemProgress, ItemState, RoundProgress, Stop};
use greenlit_projects::project::{NextStep, Report};
use jiff::Timestamp;

use crate::views::action::Consequence::{Deletes, Spends};
use crate::views::action::{Action, Field, Rank};

fn about_money(report: &Report) -> String {
    let project = &report.progress.project;
    let whole = project
        .budget()
        .map(|budget| format!(", and the project {budget} in all"));
    format!(
        "Each run may spend up to {}{}.",
        project.signed.job.budget,
        whole.unwrap_or_default()
    )
}

/// For a decision after which the project goes on by itself, unless it has been stopped.
fn freeing(report: &Report, action: Action, does: &str) -> Action {
    let progress = &report.progress;
    let has_work = action.verb == "retry" || progress.current().is_some();
    match has_work && !progress.project.stop.iter().any(Stop::needs_a_person) {
        true => action.that(
            Spends,
            format!(
                "{does} The project then goes on, if nothing else holds it. {}",
                about_money(report)
            ),
        ),
        false => action.about(does),
    }
}

fn reason() -> Field {
    Field::message("Why? This is kept.").needed()
}

pub(super) fn of_item(report: &Report, one: &ItemProgress) -> Vec<Action> {
    let project = &report.progress.project;
    let id = &one.item.id;
    let order = |verb, label, does| {
        let action = Action::new(verb, label)
            .with("item", id.as_str())
            .asking([Field::message("A note, if you like")]);
        let command = Some(format!("greenlit project {verb} {} {id}", project.id()));
        Action {
            command,
            ..freeing(report, action, does)
        }
    };
    let retry = order(
        "retry",
        "Retry",
        "It is done again, and its worker is given your note.",
    );
    match one.state {
        _ if project.is_abandoned => Vec::new(),
        ItemState::Failed | ItemState::Regressed => {
            vec![retry, order("skip", "Skip", "The project does without it.")]
        }
        ItemState::Skipped if one.mark.skipped.is_some() => vec![retry],
        _ => Vec::new(),
    }
}

/// Each does what its command does: only `--now` starts a round before its time.
fn starting(report: &Report) -> Vec<Action> {
    let progress = &report.progress;
    let project = &progress.project;
    let id = project.id();
    let money = about_money(report);
    let hold = progress.hold_once_resumed(Timestamp::now());
    let number = progress.current().map_or(0, |round| round.number);
    let does = |action: Action| match (hold, progress.current()) {
        (Some(Hold::Partial | Hold::Ack), _) => {
            action.about("No round starts until you have decided about the last.")
        }
        (Some(Hold::Until(_)), _) => action.that(
            Spends,
            format!("Round {number} waits until it is due, and then starts by itself. {money}"),
        ),
        (_, Some(round)) if round.has_begun() => {
            action.that(Spends, format!("Round {number} goes on. {money}"))
        }
        (_, Some(_)) => action.that(Spends, format!("Round {number} starts now. {money}")),
        (_, None) => action.that(
            Spends,
            format!("Its pull request is taken further, by a worker if it needs one. {money}"),
        ),
    };
    let with = |command: String, action: Action| Action {
        command: Some(command),
        ..action
    };
    match (&project.stop, hold) {
        (Some(stop), _) => vec![with(
            stop.command.clone(),
            does(Action::new("run", "Resume")),
        )],
        (None, Some(Hold::Until(_))) if !report.is_running => {
            let early = Action::new("run", format!("Start round {number} now"))
                .that(Spends, format!("It starts before it is due. {money}"))
                .with("now", true);
            vec![with(format!("greenlit project run {id} --now"), early)]
        }
        (None, Some(Hold::Partial | Hold::Ack)) => Vec::new(),
        _ if report.is_running => Vec::new(),
        _ if progress.current().is_some() || report.next.step == NextStep::RunRoot => {
            vec![with(
                format!("greenlit project run {id}"),
                does(Action::new("run", "Run")),
            )]
        }
        _ => Vec::new(),
    }
}

pub(super) fn of(report: &Report, is_signed: bool) -> Vec<Action> {
    let progress = &report.progress;
    let project = &progress.project;
    if project.is_abandoned {
        return Vec::new();
    }
    let id = project.id();
    let with = |words: &str, action: Action| Action {
        command: Some(format!("greenlit project {} {id}{words}", action.verb)),
        ..action
    };
    let ended = || {
        progress
            .rounds
            .iter()
            .filter(|round| round.status.has_ended())
    };
    let mut all = if is_signed {
        starting(report)
    } else {
        Vec::new()
    };
    if ended().any(|round| round.unaccepted().next().is_some()) {
        let action =
            Action::new("accept-partial", "Go on without what is missing").asking([reason()]);
        all.push(with(
            " -m REASON",
            freeing(report, action, "The round counts as it is."),
        ));
    }
    if ended().any(RoundProgress::is_unacked) {
        let action = Action::new("ack", "Acknowledge");
        all.push(with(
            "",
            freeing(report, action, "You have seen the rounds that have ended."),
        ));
    }
    if project.stop.is_none() && (report.is_running || progress.current().is_some()) {
        all.push(with("", Action::halt()));
    }
    if let Some(next) = all
        .iter_mut()
        .find(|action| action.command.as_ref() == Some(&report.next.command))
    {
        next.rank = Rank::Main;
    }
    all.push(
        Action {
            takes_any_version: true,
            ..Action::new("check", "Check against git")
        }
        .ranked(Rank::Aside),
    );
    if report.next.step != NextStep::Nothing {
        let abandon = Action::new("abandon", "Abandon")
            .that(Deletes, "Its runs are halted, its open tasks are cancelled, and nothing new starts. What has merged stays.")
            .asking([reason()]);
        all.push(
            Action {
                takes_any_version: true,
                ..abandon
            }
            .ranked(Rank::Aside),
        );
    }
    all
}
