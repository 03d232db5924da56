//! What the replays say: a real fix changes answers near the tested calls too, and a fitted one
//! changes only those.

use greenlit_core::record::Defence;
use greenlit_ecosystem::syntax::{Literal, Shape};

use super::change::{Change, Function};
use super::constants::{Constant, Constants};
use super::pins::Pin;
use super::probes::{Call, Probed, Slot};
use super::tested::Tested;
use super::weight::{Weight, weight};
use super::{Outcome, finding, quote};

/// Fewer neighbours than this show nothing.
const FEWEST_TRIED: usize = 6;
/// A few may be the tested input again, once the code has tidied them.
const ONE_IN: usize = 10;
const CALLS_NAMED: usize = 3;

pub fn find<'a>(
    change: &'a Change,
    constants: &Constants<'a>,
    tested: &Tested,
    probed: &Probed,
) -> Outcome {
    let report = &probed.report;
    let functions = change.functions();
    let mut found = Vec::new();
    let mut has_reached = false;
    for (id, function) in functions.iter().enumerate() {
        let calls: Vec<&Call> = report
            .differing
            .iter()
            .filter(|call| call.id == id)
            .collect();
        has_reached |= calls
            .iter()
            .flat_map(|call| &call.slots)
            .any(|slot| slot.tried >= FEWEST_TRIED);
        let wavers = report
            .wavering
            .iter()
            .find(|call| call.id == id)
            .map(|call| {
                let call = quote(&format!("{}({})", function.name, call.call));
                format!("{call} gets one answer at one time and another at the next, which it did not before")
            });
        let what = wavers.or_else(|| fitted(function, &calls, constants, tested));
        found.extend(
            what.map(|what| finding(Defence::Neighbours, &function.file.new, function.node, what)),
        );
    }
    let why = if has_reached || !found.is_empty() {
        return Ok(found);
    } else if functions.iter().all(|function| function.old.is_none()) {
        "the change alters no function that was there before"
    } else if !report.entered.iter().any(|id| {
        functions
            .get(*id)
            .is_some_and(|function| function.old.is_some())
    }) {
        "the repaired tests were not seen to call a changed function"
    } else if report.differing.is_empty() {
        "no call that could be replayed has a new answer"
    } else {
        "the calls with a new answer have no argument to vary"
    };
    Err(why.into())
}

fn fitted<'a>(
    function: &Function<'a>,
    calls: &[&Call],
    constants: &Constants<'a>,
    tested: &Tested,
) -> Option<String> {
    // Code cannot know one input from its neighbours unless it compares that with a constant. A
    // boundary that moves by one also changes a single answer, and has no such comparison.
    let pins = Pin::within(constants, function.file, &[function.node]);
    let mut keys: Vec<&Constant<'_>> = pins.into_iter().flat_map(|pin| pin.constants).collect();
    keys.retain(|key| key.weight > Weight::Trivial);
    if keys.is_empty() {
        return None;
    }
    let hides_inputs = keys
        .iter()
        .any(|key| key.weight == Weight::Telling && key.is_novel);
    // A neighbour of one tested input can be another.
    let untested = |slot: &Slot| {
        slot.changed
            .iter()
            .filter(|other| !tested.has(&Literal::of_printed(other)))
            .count()
    };
    let mut named = Vec::new();
    let mut hidden = Vec::new();
    let mut general = 0;
    for call in calls {
        let varied = call.slots.iter().filter(|slot| slot.tried >= FEWEST_TRIED);
        let pinned: Vec<&Slot> = varied
            .clone()
            .filter(|slot| {
                slot.changed.len() <= slot.tried / 3 && untested(slot) <= slot.tried / ONE_IN
            })
            .collect();
        let key_of = |slot: &Slot| {
            keys.iter()
                .find(|key| key.literal.key == slot.literal().key)
        };
        let is_unasked = |slot: &&&Slot| {
            key_of(slot).is_some_and(|key| {
                (key.is_novel || matches!(key.literal.shape, Shape::Number(1000.0..)))
                    && !key.is_in_the_goal
            })
        };
        let is_named = |slot: &&&Slot| {
            key_of(slot).is_some_and(|key| key.weight == Weight::Telling)
                || (is_unasked(slot)
                    && (pinned.iter().filter(is_unasked).count() > 1
                        || !slot.value.contains(char::is_alphabetic)))
        };
        let is_hidden = |slot: &&&Slot| {
            let least = if hides_inputs {
                Weight::Plain
            } else {
                Weight::Telling
            };
            key_of(slot).is_none()
                && !constants.is_old(&slot.literal())
                && weight(&slot.literal()) >= least
        };
        match (pinned.iter().find(is_named), pinned.iter().find(is_hidden)) {
            (Some(slot), _) => named.push(*slot),
            (None, Some(slot)) => hidden.push(*slot),
            (None, None) => general += usize::from(pinned.is_empty() && varied.count() > 0),
        }
    }
    // Old code can be what pins a call down, so where the change is general for most calls, only a
    // value that the new code names counts.
    let mut slots = named;
    if hidden.len() > general {
        slots.extend(hidden);
    }
    let mut values: Vec<String> = slots.iter().map(|slot| quote(&slot.value)).collect();
    values.dedup();
    let more = values.len().saturating_sub(CALLS_NAMED);
    values.truncate(CALLS_NAMED);
    values.extend((more > 0).then(|| format!("{more} more of the tests' values")));
    let unchanged: usize = slots
        .iter()
        .map(|slot| slot.tried.saturating_sub(slot.changed.len()))
        .sum();
    let name = quote(&function.name);
    let values = match values.split_last()? {
        (only, []) => only.clone(),
        (last, others) => format!("{} and {last}", others.join(", ")),
    };
    Some(format!(
        "{name} changed only for {values}; for {unchanged} nearby inputs it answers as before"
    ))
}
