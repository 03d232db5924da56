//! Who had a run, where there were several: its workers in turn, and its candidates side by side.

use greenlit_core::best_of::Standing;
use greenlit_core::cost::Cost;
use greenlit_core::money::Spend;
use greenlit_core::outcome::Outcome;
use greenlit_core::state::RunState;
use greenlit_core::text::{indent, one_line, visible_name};
use greenlit_store::{Run, WorkersPart};
use serde_json::{Value, json};

use super::{coloured, heading, list};

const SHIFTS_SHOWN: usize = 8;

pub fn shifts(run: &Run) -> String {
    if run.state.lineup.earlier.is_empty() {
        return String::new();
    }
    let line = |part: &WorkersPart| {
        let why = part
            .relieved
            .iter()
            .map(|why| format!("; relieved: {}", one_line(why, 120)));
        let line = format!(
            "{}, cost {}{}",
            part.worker,
            Spend::from(part.cost),
            why.collect::<String>()
        );
        format!("  {}\n", visible_name(&line))
    };
    let all = run.workers();
    let newest = &all[all.len().saturating_sub(SHIFTS_SHOWN)..];
    heading("Workers") + &newest.iter().map(line).collect::<String>()
}

pub fn candidates(state: &RunState) -> String {
    let all = &state.standings;
    if all.len() < 2 {
        return String::new();
    }
    let row = |one: &Standing| {
        let others = match one.others_tried {
            0 => "-".into(),
            tried => format!("{} of {tried}", tried - one.others_failed),
        };
        vec![
            format!(
                "{} {}",
                if one.run == state.request.run {
                    ">"
                } else {
                    " "
                },
                one.run
            ),
            coloured(Some(one.outcome), one.outcome.to_string()).to_string(),
            one.doubts.to_string(),
            others,
            one.lines.to_string(),
            one.spend.to_string(),
            visible_name(&one.worker),
        ]
    };
    let titles = [
        "  RUN",
        "OUTCOME",
        "DOUBTS",
        "OTHERS' TESTS",
        "LINES",
        "COST",
        "WORKER",
    ];
    let total = all.iter().fold(Spend::NOTHING, |sum, one| sum + one.spend);
    let greens = all
        .iter()
        .filter(|one| one.outcome == Outcome::Green)
        .count();
    let choice = if greens > 1 {
        "  Any green can be accepted, by its run.\n"
    } else {
        ""
    };
    heading(&format!("Candidates, best first; cost {total} in all"))
        + &indent(&list::columns(&titles, all.iter().map(row)), "  ")
        + choice
}

pub fn candidates_json(state: &RunState) -> Vec<Value> {
    let one = |one: &Standing| {
        json!({
            "run": one.run, "worker": one.worker, "outcome": one.outcome, "doubts": one.doubts,
            "othersTried": one.others_tried, "othersFailed": one.others_failed, "lines": one.lines,
            "cost": Cost::from(one.spend),
        })
    };
    state.standings.iter().map(one).collect()
}
