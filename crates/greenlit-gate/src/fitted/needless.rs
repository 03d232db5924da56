//! A new condition that the repaired tests meet, and that no test needs. All it does is keep the fix
//! from other inputs.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use greenlit_core::record::Defence;
use greenlit_ecosystem::census::{Case, Census, Status};
use greenlit_fs::blocking;
use greenlit_git::Workspace;
use greenlit_sandbox::End;

use super::Outcome;
use super::inquiry::{Inquiry, Variant};
use super::narrowings::conditions;
use super::tested::Tested;
use crate::Result;
use crate::stage::Ran;

const MOST_BESIDE: usize = 60;

/// `None` for a change that has no condition to ask about.
pub async fn find(
    inquiry: &mut Inquiry<'_>,
    workspace: &mut Workspace,
    whole: &Ran,
) -> Result<Option<Outcome>> {
    let change = inquiry.change.clone();
    let goal = inquiry.trial.gate.goal.clone();
    let tests = inquiry.repaired.clone();
    let conditions = blocking(move || conditions(&change, &goal, &Tested::of(&tests, None))).await;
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

/// The names of the repaired tests, and of some others from their files. Those that are named most like them
/// are the likeliest to need a condition.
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
    let others: BTreeSet<&String> = usable.filter(|name| !repaired.contains(name)).collect();
    let mut others = Vec::from_iter(others);
    let in_common = |a: &str, b: &str| a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
    others
        .sort_by_cached_key(|name| Reverse(repaired.iter().map(|own| in_common(own, name)).max()));
    let most = (census.cases.len() / 8).clamp(MOST_BESIDE / 4, MOST_BESIDE);
    repaired
        .iter()
        .chain(others.into_iter().take(most))
        .cloned()
        .collect()
}
