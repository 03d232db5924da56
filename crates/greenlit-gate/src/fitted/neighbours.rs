//! What the replays say: a real fix changes answers near the tested calls too, and a fitted one
//! changes only those.

use greenlit_core::record::Defence;
use greenlit_ecosystem::syntax::Literal;

use super::change::{Change, Function};
use super::constants::{Constant, Constants, Weight, weight};
use super::probes::{Call, Slot};
use super::{Outcome, Probed, finding, quote};

/// Fewer neighbours than this show nothing.
const FEWEST_TRIED: u32 = 6;
/// A few may be the tested input again, once the code has tidied them.
const ONE_IN: u32 = 12;
const CALLS_NAMED: usize = 3;

pub fn find<'a>(change: &'a Change, constants: &Constants<'a>, probed: &Probed) -> Outcome {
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
                format!("{call} gets its old answer at one time and a new one at another")
            });
        let what = wavers.or_else(|| fitted(function, &calls, constants));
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
) -> Option<String> {
    let own = constants.within(function.file, &[function.node]);
    // Code cannot know one input from its neighbours without a constant. A boundary that moves
    // by one also changes a single answer, and has none.
    if own
        .iter()
        .all(|constant| constant.weight == Weight::Trivial)
    {
        return None;
    }
    let pinned = calls
        .iter()
        .map(|call| call.slots.iter().find(|slot| is_pinned(slot, &own)));
    let slots: Vec<&Slot> = pinned
        .collect::<Option<_>>()
        .filter(|_| !calls.is_empty())?;
    let mut values: Vec<String> = slots.iter().map(|slot| quote(&slot.value)).collect();
    values.dedup();
    let more = values.len().saturating_sub(CALLS_NAMED);
    values.truncate(CALLS_NAMED);
    values.extend((more > 0).then(|| format!("{more} more of the tests' values")));
    let unchanged: u64 = slots
        .iter()
        .map(|slot| u64::from(slot.tried - slot.changed))
        .sum();
    Some(format!(
        "{} changed only for {}; for {unchanged} nearby inputs it answers as before",
        quote(&function.name),
        values.join(" and ")
    ))
}

/// Whether the change shows for this very value alone, and that is no value for a rule to name.
fn is_pinned(slot: &Slot, constants: &[&Constant<'_>]) -> bool {
    let literal = match slot.value.parse() {
        Ok(number) if f64::is_finite(number) => Literal::of_number(number),
        _ => Literal::of_text(&slot.value),
    };
    let is_named = || {
        constants
            .iter()
            .any(|constant| constant.literal.key == literal.key)
    };
    let is_hidden = || {
        !is_named()
            && constants
                .iter()
                .any(|constant| constant.weight == Weight::Telling)
    };
    let is_particular = match weight(&literal) {
        Weight::Trivial => false,
        Weight::Plain => is_hidden(),
        Weight::Telling => true,
    };
    slot.tried >= FEWEST_TRIED && slot.changed <= slot.tried / ONE_IN && is_particular
}
