//! What each defence makes of a change, its tests and the probes' report.

use greenlit_core::fitted::Finding;
use greenlit_core::record::Defence;

use super::change::Change;
use super::constants::Constants;
use super::probes::{self, Probed};
use super::repaired::Repaired;
use super::tested::Tested;
use super::{Outcome, awareness, counters, echoes, neighbours, real_test};

/// The error of `probed` says why there was no run with probes.
pub fn conclude(
    change: &Change,
    repaired: &Repaired,
    probed: &Result<Probed, String>,
    goal: &str,
    wants_a_test: bool,
) -> Vec<(Defence, Outcome)> {
    let constants = Constants::of(change, goal);
    let probed = match probed {
        Ok(probed) if !probed.has_run => {
            Err("the tests did not run with probes in them".to_owned())
        }
        probed => probed.as_ref().map_err(String::clone),
    };
    let tested = Tested::of(repaired, probed.as_ref().ok().map(|probed| &probed.report));
    // That nothing was found says something only if all of the change was read.
    let read = |found: Vec<Finding>| match found.is_empty() {
        true => change.is_whole().map(|()| found),
        false => Ok(found),
    };
    // What the text of the code shows counts even where the probes did not reach.
    let with = |found: Vec<Finding>, probed: Outcome| match found.is_empty() {
        true => probed,
        false => Ok([probed.unwrap_or_default(), found].concat()),
    };
    let signs = awareness::find(change, &constants, repaired, &tested);
    let (aware, bent) = signs
        .into_iter()
        .partition(|sign| sign.defence == Defence::TestAwareness);
    let echoes = repaired.are_known().and_then(|()| repaired.are_read());
    let echoes = echoes.and_then(|()| read(echoes::find(change, &constants, &tested)));
    let replayed = probed
        .clone()
        .and_then(|probed| neighbours::find(change, &constants, &tested, probed));
    let tried = probed.clone().and_then(probes::accepted_wrong_answers);
    let mut outcomes = vec![
        (Defence::TestAwareness, read(aware)),
        (Defence::Echoes, echoes),
        (Defence::Neighbours, with(counters::find(change), replayed)),
        (Defence::WrongAnswers, with(bent, tried)),
    ];
    outcomes.extend(wants_a_test.then(|| {
        (
            Defence::RealTest,
            real_test::find(change, repaired, probed, goal),
        )
    }));
    outcomes
}

#[cfg(test)]
mod tests;
