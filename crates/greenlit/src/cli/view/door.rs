//! The door: what happened in a run, and the evidence.

use console::style;
use greenlit_core::door::{Status, Verb};
use greenlit_core::message;
use greenlit_core::money::Spend;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::{Candidate, Change, ChangeKind, Exclusion, LeftOut, Listed};
use greenlit_core::state::RunState;
use greenlit_core::text;
use greenlit_core::text::{indent, visible, visible_name};
use greenlit_core::words::{limits, whereabouts};
use greenlit_store::{Home, Run};

use super::stages::{self, Room, quote};
use super::{coloured, heading, next, plan, soft, workers};

const FILES_SHOWN: usize = 25;

/// `more` is what it says of the run's documents and its commit.
pub fn describe(run: &Run, home: &Home, more: &str, room: Room) -> String {
    let mut text = account(run, room) + more + "\n";
    if room != Room::Screen {
        for (label, path) in [
            ("Receipt", run.receipt(home)),
            ("Logs", home.logs(run.id())),
        ] {
            text.extend(
                path.exists()
                    .then(|| format!("{label}: {}\n", visible_name(&path.to_string_lossy()))),
            );
        }
        text += "\n";
    }
    text + &next::standing(run)
}

/// How it ended, and what it took.
pub fn headline(run: &Run) -> String {
    let state = &run.state;
    let request = &run.state.request;
    let word = state
        .outcome()
        .map_or(run.status.to_string(), |outcome| outcome.to_string());
    let attempts = text::count(state.attempts_started as usize, "attempt");
    let time = text::duration(state.elapsed);
    let mut text = format!(
        "{}  {}, run {}\n",
        coloured(state.outcome(), word).bold(),
        request.job.name,
        request.run
    );
    text.extend(state.ended.iter().map(|(_, reason)| visible(reason) + "\n"));
    text += &format!(
        "{attempts} in {time}; cost {}, with a budget of {}\n",
        state.spend(),
        request.job.budget
    );
    text
}

/// What happened, and the evidence.
pub fn account(run: &Run, room: Room) -> String {
    let state = &run.state;
    let request = &state.request;
    let mut text = headline(run);
    text.extend((room != Room::Screen).then(|| means(state) + &plan::describe(state)));
    text.extend(run.work().map(|work| changes(work, run, room)));
    text.extend(
        state
            .candidate
            .iter()
            .map(|newest| left_out(&newest.left_out, room != Room::Screen)),
    );
    if request.uncommitted_on.is_some() && run.verbs().contains(&Verb::Accept) {
        text += "  `accept` also commits what you had not committed when the run began. `diff` shows both.\n";
    }
    text += &checks(run, room);
    text += &(workers::shifts(run) + &workers::candidates(state));
    if !matches!(
        state.outcome(),
        Some(Outcome::Blocked | Outcome::ProviderRed | Outcome::PlanRed)
    ) || state.attempts.len() > 1
    {
        text += &words(state, room);
    }
    let cautions = [
        state.notes.clone(),
        limits(state.enforcement.as_ref(), &request.job),
    ]
    .concat();
    text + &soft::calls(&state.calls) + &plan::wanted(state) + &good_to_know(&cautions)
}

/// Where it ran, and what it had and spent beside its worker.
fn means(state: &RunState) -> String {
    let request = &state.request;
    let mut text = String::new();
    text.extend(whereabouts(state).map(|places| places + "\n"));
    text.extend((state.judging != Spend::NOTHING).then(|| {
        let who = request
            .job
            .judge
            .as_ref()
            .map_or("second reader", |_| "judge");
        format!("Of that, the {who}: {}\n", state.judging)
    }));
    let given = request.deal.given.len();
    let withheld = request
        .deal
        .tossed
        .values()
        .filter(|is_given| !**is_given)
        .count();
    if given + withheld > 0 && state.attempts_started > 0 {
        let survey = if request.deal.survey().is_some() {
            "; the survey was not done again"
        } else {
            ""
        };
        text +=
            &format!("Of its playbook's entries, {given} given and {withheld} withheld{survey}\n");
    }
    text
}

fn checks(run: &Run, room: Room) -> String {
    let state = &run.state;
    if let Some((_, commit, judgement)) = state.landed() {
        return heading(&format!("Checks, on {} as it landed", commit.short()))
            + &stages::within(judgement, room)
            + &stages::for_review(judgement);
    }
    let Some(judgement) = state.judgement() else {
        return String::new();
    };
    let title = match (state.attempts.len(), &state.candidate) {
        (0, _) if state.prepared.is_some() => "Checks, after `prepare`".into(),
        (0, _) => "Checks, before any change".into(),
        (last, Some(newest)) if newest.tree != judgement.tree => {
            format!("Checks, on attempt {last}")
        }
        _ => "Checks".to_owned(),
    };
    let mut text = heading(&title) + &stages::within(judgement, room);
    text += &match room {
        Room::Screen => {
            stages::for_review_in_short(judgement, &format!("greenlit diff {} --review", run.id()))
        }
        _ => stages::for_review(judgement),
    };
    let refusal = state
        .unlanded
        .as_ref()
        .filter(|_| run.status != Status::Accepted);
    if let Some((onto, red)) =
        refusal.and_then(|refusal| Some((&refusal.onto, refusal.judgement.as_ref()?)))
    {
        text +=
            &(heading(&format!("Checks, on top of {}", onto.short())) + &stages::within(red, room));
    }
    text
}

/// What each attempt said. In a review, that is its reason where it gave one.
fn words(state: &RunState, room: Room) -> String {
    let mut all: Vec<(usize, String)> = Vec::new();
    let ended = state
        .attempts
        .iter()
        .map(|attempt| (attempt.reason.as_deref(), &*attempt.said));
    let unjudged = state
        .attempts
        .last()
        .is_none_or(|last| last.said != state.said)
        .then_some((None, &*state.said));
    for (number, (reason, said)) in (1..).zip(ended.chain(unjudged)) {
        // What it says for the playbook is shown there.
        let said = said
            .lines()
            .filter(|line| !line.starts_with("GREENLIT_RULE:"))
            .collect::<Vec<_>>()
            .join("\n");
        let words = match reason {
            Some(reason) if room == Room::Screen => reason.to_owned(),
            Some(reason) if !said.contains(reason) => format!("{said}\n{reason}"),
            _ => said,
        };
        if !words.trim().is_empty() && all.iter().all(|(_, earlier)| *earlier != words) {
            all.push((number, words));
        }
    }
    let cut = all.len().saturating_sub(room.lines(2, 5));
    let each = |(number, words): &(usize, String)| {
        format!("  attempt {number}\n{}", quote(words, room.lines(2, 4)))
    };
    match &all[cut..] {
        [] => String::new(),
        [(_, only)] => {
            heading("The worker's last words, which are not evidence")
                + &quote(only, room.lines(4, 8))
        }
        several => {
            let rest = (cut > 0).then(|| {
                format!(
                    "  for earlier ones: greenlit show {} --full\n",
                    state.request.run
                )
            });
            heading("The worker's words, which are not evidence")
                + &rest.unwrap_or_default()
                + &several.iter().map(each).collect::<String>()
        }
    }
}

/// The message that `accept` would use.
pub fn commit_message(run: &Run, text: &str, room: Room) -> String {
    let whose = if message::drafted(&run.state).is_some() {
        "the worker's"
    } else {
        "made from the goal"
    };
    let lines: Listed<_> = text.lines().collect();
    let lines = lines.lines(room.lines(12, 12), |line| format!("| {}", visible(line)));
    heading(&format!(
        "Its commit message, which is {whose}; accept -m or --edit changes it"
    )) + &indent(&lines.join("\n"), "    ")
}

pub fn good_to_know(cautions: &[String]) -> String {
    let lines: String = cautions
        .iter()
        .map(|caution| format!("  {}\n", visible_name(caution)))
        .collect();
    if lines.is_empty() {
        lines
    } else {
        heading("Good to know") + &lines
    }
}

fn changes(work: &Candidate, run: &Run, room: Room) -> String {
    let line = |change: &Change| {
        let kind = match change.kind {
            ChangeKind::Added => "added",
            ChangeKind::Modified => "changed",
            ChangeKind::Deleted => "deleted",
        };
        let lines = |(added, removed)| {
            format!(
                "{} {}",
                style(format!("+{added}")).green(),
                style(format!("-{removed}")).red()
            )
        };
        format!(
            "{kind:<8}{}  {}",
            visible_name(&change.path),
            change.lines.map_or("binary".into(), lines)
        )
    };
    let judged = if run.state.judgement_of(&work.tree).is_some() {
        ""
    } else {
        ", not judged"
    };
    let place = match run.status {
        _ if run.state.request.snapshot => String::new(),
        Status::Waiting
        | Status::Paused
        | Status::Outdone
        | Status::Running
        | Status::Interrupted => {
            format!(" on {}", run.state.branch)
        }
        _ => String::new(),
    };
    let title = format!(
        "{} in {}{place}{judged}",
        text::count(work.changes.total, "file"),
        run.state
            .landed()
            .map_or(&work.commit, |(_, commit, _)| commit)
            .short()
    );
    heading(&title)
        + &indent(
            &work
                .changes
                .lines(room.lines(4, FILES_SHOWN), line)
                .join("\n"),
            "  ",
        )
}

/// Build output is expected. `with_output` gives a few examples of it.
pub fn left_out(all: &Listed<LeftOut>, with_output: bool) -> String {
    // The surprising kinds sort first.
    let is_surprising =
        |left: &&LeftOut| !matches!(left.why, Exclusion::Ignored | Exclusion::SetupOutput);
    let surprising = all.first.iter().filter(is_surprising).count();
    let most = if with_output {
        FILES_SHOWN.min(3 + surprising)
    } else {
        surprising.min(3)
    };
    if all.total == 0 || most == 0 {
        return String::new();
    }
    let lines = all.lines(most, |left| {
        format!("{} ({})", visible_name(&left.path), left.why)
    });
    heading("Left out") + &indent(&lines.join("\n"), "  ")
}
