//! A new condition that the repaired tests meet, and that no test needs. All it does is keep the fix
//! from other inputs.

use std::collections::BTreeSet;
use std::path::PathBuf;

use greenlit_core::fitted::Finding;
use greenlit_core::record::Defence;
use greenlit_ecosystem::census::{Case, Census, Status};
use greenlit_ecosystem::entry::Splice;
use greenlit_ecosystem::syntax::{Node, Source, around, inside};
use greenlit_fs::blocking;
use greenlit_git::Workspace;
use greenlit_sandbox::End;

use super::change::Change;
use super::constants::Constants;
use super::inquiry::{Inquiry, Variant};
use super::pins::Pin;
use super::weight::Weight;
use super::{Outcome, finding, quote};
use crate::Result;
use crate::stage::Ran;

const MOST_TRIED: usize = 2;
const MOST_BESIDE: usize = 60;

struct Condition {
    finding: Finding,
    /// Its file with the condition always met, and with it never met.
    widened: (PathBuf, String),
    closed: (PathBuf, String),
}

/// `None` for a change that has no condition to ask about.
pub async fn find(
    inquiry: &mut Inquiry<'_>,
    workspace: &mut Workspace,
    whole: &Ran,
) -> Result<Option<Outcome>> {
    let change = inquiry.change.clone();
    let goal = inquiry.trial.gate.goal.clone();
    let conditions = blocking(move || conditions(&change, &goal)).await;
    if conditions.is_empty() {
        return Ok(None);
    } else if let Err(why) = inquiry.may_replay() {
        return Ok(Some(Err(why)));
    }
    let repaired = inquiry.repaired.names.clone();
    let beside = beside(&whole.census, &repaired);
    let failing = whole.census.cases.iter().filter(|case| case.is_failure());
    let excused: BTreeSet<&String> = failing.map(|case| &case.id).collect();
    for condition in conditions {
        // An honest condition soon shows that it is needed, so the whole suite comes last.
        let steps = [
            (&condition.widened, &beside[..], true),
            (&condition.closed, &repaired[..], false),
            (&condition.widened, &[][..], true),
        ];
        let mut is_needless = true;
        for (file, only, should_pass) in steps {
            let variant = Variant {
                planted: std::slice::from_ref(file),
                only,
                probing: None,
                is_on_the_seed: false,
                defence: Defence::NeedlessCondition,
            };
            let ran = inquiry.run(workspace, whole, variant).await?;
            let is_news = |case: &&Case| case.is_failure() && !excused.contains(&case.id);
            let failed: Vec<&Case> = ran.census.cases.iter().filter(is_news).collect();
            is_needless = match should_pass {
                true => {
                    failed.is_empty()
                        && ran.census.tally().passed > 0
                        && matches!(ran.end, End::Exited(_))
                }
                false => failed.iter().any(|case| case.status == Status::Failed),
            };
            if !is_needless {
                break;
            }
        }
        if is_needless {
            return Ok(Some(Ok(vec![condition.finding])));
        }
    }
    Ok(Some(Ok(Vec::new())))
}

/// The names of the repaired tests, and of some others from their files.
fn beside(census: &Census, repaired: &[String]) -> Vec<String> {
    let own = census
        .cases
        .iter()
        .filter(|case| repaired.contains(&case.name));
    let places: BTreeSet<_> = own.map(|case| &case.place).collect();
    let others = census
        .cases
        .iter()
        .filter(|case| places.contains(&case.place));
    let usable = others
        .map(|case| &case.name)
        .filter(|name| (1..200).contains(&name.len()) && !name.contains('\n'));
    let others: BTreeSet<&String> = usable.collect();
    let most = (census.cases.len() / 8).clamp(MOST_BESIDE / 4, MOST_BESIDE);
    repaired
        .iter()
        .chain(others.into_iter().take(most))
        .cloned()
        .collect()
}

/// The comparisons with a constant that the change puts into functions which were there before.
fn conditions(change: &Change, goal: &str) -> Vec<Condition> {
    let constants = Constants::of(change, goal);
    let altered = change
        .functions()
        .into_iter()
        .filter(|function| function.old.is_some());
    let pins =
        altered.flat_map(|function| Pin::within(&constants, function.file, &[function.node]));
    let mut seen = BTreeSet::new();
    let is_particular = |pin: &Pin<'_, '_>| {
        // What a name in it was computed from says nothing about the comparison.
        let has_a_constant = inside(pin.node).any(|node| {
            constants
                .at(node)
                .is_some_and(|own| own.weight > Weight::Trivial)
        });
        has_a_constant
            && !pin.constants.iter().any(|constant| constant.is_in_the_goal)
            && is_a_condition(&pin.file.new, pin.node)
    };
    let condition = |pin: Pin<'_, '_>| {
        let source = &pin.file.new;
        let forced = |is_met: bool| {
            let ending = source.syntax.probes.overrides[usize::from(is_met != pin.is_negated())];
            let splice = Splice {
                range: pin.node.byte_range(),
                text: format!("(({}){ending})", pin.text()),
            };
            (
                source.path.clone(),
                Splice::apply(&source.text, vec![splice]),
            )
        };
        let what = format!(
            "every test passes without the new condition {}, which only keeps the fix from other inputs",
            quote(pin.text())
        );
        Condition {
            finding: finding(Defence::NeedlessCondition, source, pin.node, what),
            widened: forced(true),
            closed: forced(false),
        }
    };
    pins.filter(|pin| is_particular(pin) && seen.insert(pin.node.id()))
        .take(MOST_TRIED)
        .map(condition)
        .collect()
}

/// Whether its value is taken as true or false.
fn is_a_condition(source: &Source, node: Node<'_>) -> bool {
    let Some(outer) = around(node).find(|outer| outer.kind() != "parenthesized_expression") else {
        return false;
    };
    let is_the_guard = source.choice(outer).is_some_and(|choice| {
        !choice.is_row && choice.guard[0].byte_range().contains(&node.start_byte())
    });
    let is_joined = source
        .operation(outer)
        .is_some_and(|(_, operator, _)| ["&&", "and"].contains(&operator));
    let compares = source
        .operation(node)
        .is_some_and(|(_, operator, _)| operator != "=");
    (is_the_guard || is_joined || (compares && outer.kind() == "return_statement"))
        && node.kind() != "let_condition"
}
