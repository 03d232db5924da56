//! What can follow a run: one list, as commands and as buttons.

use greenlit_core::door::{Status, Verb};
use greenlit_core::outcome::Outcome;
use greenlit_core::state::RunState;
use greenlit_store::{Profile, Run};

use super::decision::Target;
use crate::door;
use crate::views::action::Consequence::{Deletes, Grants, Lands, Spends};
use crate::views::action::{Action, Destination, Field, Rank, may_spend};

/// With less than one of so many parts of its budget, a run is unlikely to get anywhere.
const LITTLE: u64 = 5;

pub struct Offer {
    verb: Verb,
    /// It accepts the run as a pull request.
    is_a_pull: bool,
    pub command: String,
    pub does: &'static str,
}

pub fn offers(run: &Run) -> Vec<Offer> {
    let id = run.id();
    let command = |verb| match verb {
        Verb::Accept if run.state.request.snapshot => (
            format!("greenlit accept {id}"),
            "write the files back, keeping the originals",
        ),
        Verb::Accept if run.state.request.job.issue.is_some() => (
            format!("greenlit accept {id} --pr"),
            "open a pull request that closes the issue",
        ),
        Verb::Accept => (format!("greenlit accept {id}"), "bring it onto your branch"),
        Verb::Approve if run.state.awaits_setup() => (
            format!("greenlit approve {id}"),
            "allow that, for this tree only",
        ),
        Verb::Approve => (
            format!("greenlit approve {id}"),
            "allow that; it merges nothing, and is not asked again",
        ),
        Verb::Quarantine => (
            format!("greenlit quarantine {id}"),
            "sign the job again, with the unstable tests set aside",
        ),
        Verb::Resume => (
            format!("greenlit resume {id}"),
            "go on from where it stopped",
        ),
        Verb::Rerun if run.state.unlanded.is_some() => (
            format!("greenlit rerun {id}"),
            "have the worker go on from your branch as it is now",
        ),
        Verb::Rerun if run.work().is_none() => (
            format!("greenlit rerun {id} -m TEXT"),
            "go again with feedback, and fresh money and time",
        ),
        Verb::Rerun => (
            format!("greenlit rerun {id} -m TEXT"),
            "go on from this work with feedback, and fresh money and time",
        ),
        Verb::Pause => (format!("greenlit pause {id}"), "decide later"),
        Verb::Reject if run.work().is_none() => {
            (format!("greenlit reject {id} -m TEXT"), "close it")
        }
        Verb::Reject => (format!("greenlit reject {id} -m TEXT"), "discard it"),
        Verb::Halt => (format!("greenlit halt {id}"), "stop it"),
    };
    let closes_an_issue = run.state.request.job.issue.is_some() && !run.state.request.snapshot;
    let mut all = Vec::new();
    for verb in run.verbs() {
        let (command, does) = command(verb);
        let accepts = verb == Verb::Accept;
        all.push(Offer {
            verb,
            is_a_pull: accepts && closes_an_issue,
            command,
            does,
        });
        all.extend(
            (accepts && run.can_be_proposed() && !closes_an_issue).then(|| Offer {
                verb,
                is_a_pull: true,
                command: format!("greenlit accept {id} --pr"),
                does: "open a pull request for it",
            }),
        );
    }
    all
}

/// Whether `resume` has a worker go on. Otherwise it only ends a pause.
fn goes_on(state: &RunState) -> bool {
    state.outcome().is_none_or(Outcome::can_resume)
}

fn is_nearly_spent(state: &RunState) -> bool {
    state.money_left() < state.request.job.budget.part(LITTLE)
}

/// A warning, for a run that could be resumed and has little to go on with.
pub fn about_money(run: &Run) -> Option<String> {
    let state = &run.state;
    if !(run.verbs().contains(&Verb::Resume) && goes_on(state) && is_nearly_spent(state)) {
        return None;
    }
    let unanswered = state.spend().reserved;
    let why = (!unanswered.is_zero())
        .then(|| format!(", because calls that were cut short count as {unanswered}"));
    Some(format!(
        "Only {} of its {} is left{}. It may stop again at once; a rerun has fresh money.",
        state.money_left(),
        state.request.job.budget,
        why.unwrap_or_default()
    ))
}

/// For a decision that asks the gate again.
fn about_the_judge(state: &RunState) -> String {
    let most = state.unspent();
    let words = |_| format!(" Its judge may be asked again, for up to {most}.");
    state.request.job.judge.iter().map(words).collect()
}

fn accept(state: &RunState, target: Option<&Target>, message: Option<Field>) -> Action {
    let judge = about_the_judge(state);
    let action = match target {
        Some(Target { branch, has_moved }) => {
            let how = match has_moved {
                true => ", which has moved, if it passes again on top of that",
                false => "",
            };
            let about =
                format!("The work is committed to `{branch}` in your checkout{how}.{judge}");
            Action::new("accept", format!("Accept onto {branch}"))
                .that(Lands, about)
                .asking(message)
        }
        None if state.request.snapshot => Action::new("accept", "Accept, and write the files")
            .that(
                Lands,
                format!("Your files are written over. The originals are kept.{judge}"),
            ),
        None => Action::new("accept", "Accept").that(
            Lands,
            format!("The work goes onto the branch that is checked out.{judge}"),
        ),
    };
    action.after_the_diff().leading_to(Destination::Door)
}

fn resume(run: &Run) -> Action {
    let state = &run.state;
    if !goes_on(state) {
        return Action::new("resume", "End the pause");
    }
    let left = state.money_left();
    let usual =
        || format!("It goes on from where it stopped, and may spend the {left} that is left.");
    Action::new("resume", "Resume")
        .that(Spends, about_money(run).unwrap_or_else(usual))
        .leading_to(Destination::Run)
}

fn rerun(run: &Run) -> Action {
    let state = &run.state;
    let money = may_spend(&state.request.job);
    let feedback = Field::message("What should be different?");
    let action = match state.unlanded.as_ref().and_then(|refusal| refusal.branch.as_ref()) {
        Some(branch) => Action::new("rerun", format!("Run again from {branch}"))
            .that(Spends, format!("A new run merges `{branch}` as it is now with this work, and has the worker make the two pass together. {money}"))
            .asking([feedback.hinting("You can leave this empty.")]),
        None => {
            let from = if run.work().is_some() { "goes on from this work" } else { "starts" };
            Action::new("rerun", "Rerun with feedback")
                .that(Spends, format!("A new run {from}, with fresh money and time. {money}"))
                .asking([feedback.needed()])
        }
    };
    action.leading_to(Destination::Run)
}

fn quarantine(state: &RunState) -> Action {
    let tests: String = state
        .unstable()
        .iter()
        .map(|test| format!("\n{test}"))
        .collect();
    let then = match state.awaits_quarantine() {
        true => format!(
            "The run then goes on, with the {} that is left. ",
            state.money_left()
        ),
        false => String::new(),
    };
    let about = format!(
        "{then}The job is signed again, and from now on the failures of these tests do not count:{tests}"
    );
    Action::new("quarantine", "Set unstable tests aside")
        .that(Grants, about)
        .leading_to(Destination::Run)
}

pub(super) async fn of(profile: &Profile, run: &Run, target: Option<&Target>) -> Vec<Action> {
    let state = &run.state;
    let draft = match target {
        Some(_) => door::commit_message(profile, run).await.ok(),
        None => None,
    };
    let message = draft.map(|text| {
        Field::message("Commit message")
            .holding(text.trim_end())
            .needed()
    });
    let action = |offer: Offer| {
        let action = match offer.verb {
            Verb::Accept if offer.is_a_pull => Action::new("open-pr", "Open a pull request")
                .that(Lands, "The work gets a branch and a pull request, on the repository's forge. Nothing is merged yet.")
                .asking(message.clone())
                .after_the_diff()
                .leading_to(Destination::Task),
            Verb::Accept => accept(state, target, message.clone()),
            Verb::Approve => Action::new("approve", "Allow these changes")
                .that(Grants, format!(
                    "The work is judged again, with what you were shown allowed. Nothing is merged, and you are not asked about the same again.{}",
                    about_the_judge(state)
                ))
                .after_the_diff()
                .leading_to(Destination::Door),
            Verb::Quarantine => quarantine(state),
            Verb::Resume => resume(run),
            Verb::Rerun => rerun(run),
            Verb::Pause if run.status == Status::Running => Action::new("pause", "Halt and pause"),
            Verb::Pause => Action::new("pause", "Pause"),
            Verb::Reject => Action::new("reject", "Reject")
                .that(Deletes, "Its branch is deleted, and it can no longer be accepted.")
                .asking([Field::message("Why?").needed()]),
            Verb::Halt => Action::halt(),
        };
        Action {
            command: Some(offer.command),
            ..action
        }
    };
    let mut all: Vec<Action> = offers(run).into_iter().map(action).collect();
    let needs_a_rerun = state.unlanded.is_some() || about_money(run).is_some();
    let rerun = all
        .iter()
        .position(|action| needs_a_rerun && action.verb == "rerun");
    if let Some(main) = rerun.or((run.status != Status::Running && !all.is_empty()).then_some(0)) {
        all[main].rank = Rank::Main;
        all[..=main].rotate_right(1);
    }
    all
}
