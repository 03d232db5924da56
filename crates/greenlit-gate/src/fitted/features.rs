//! A condition that picks out the tested inputs by what they only happen to have: a size, a letter in some place, a
//! narrow range.

use greenlit_ecosystem::syntax::{Node, Shape};

use super::change::ChangedFile;
use super::constants::{Constant, Constants};
use super::pins::{Bound, Pin, measures};
use super::tested::Tested;
use super::weight::{Weight, weight};
use super::{has_words, quote};

/// What `node` joins with "and", unless it is part of a longer chain.
fn conjuncts<'a>(file: &'a ChangedFile, node: Node<'a>) -> Option<Vec<Node<'a>>> {
    let both = |node: Node<'a>| {
        let (left, operator, right) = file.new.operation(node)?;
        ["&&", "and"].contains(&operator).then_some([left, right])
    };
    let mut waiting = both(node)
        .filter(|_| node.parent().and_then(both).is_none())?
        .to_vec();
    let mut found = Vec::new();
    while let Some(part) = waiting.pop() {
        match both(part) {
            Some(sides) => waiting.extend(sides),
            None => found.push(part),
        }
    }
    Some(found)
}

pub fn describes_an_input<'a>(
    constants: &Constants<'a>,
    tested: &Tested,
    file: &'a ChangedFile,
    node: Node<'a>,
) -> Option<String> {
    let all = conjuncts(file, node)?;
    let pins = all
        .iter()
        .filter_map(|part| Pin::at(constants, file, *part));
    // What the old code asks elsewhere in the same words is a rule of the project's.
    let is_a_habit = |pin: &Pin<'a, '_>| has_words(file.old_text(), file.new.of(pin.node));
    let pins: Vec<_> = pins
        .filter(|pin| !pin.is_negated() && !is_a_habit(pin))
        .collect();
    let size = |pin: &Pin<'a, '_>| {
        let mut sizes =
            (pin.constants.iter()).filter(|_| pin.is_whole && measures(constants, file, pin.node));
        sizes
            .find(|size| matches!(size.literal.shape, Shape::Number(3.0..)) && !size.is_in_the_goal)
            .map(|size| size.literal.shape)
    };
    let has_content =
        |constant: &&Constant<'_>| constant.weight > Weight::Trivial && !constant.is_in_the_goal;
    let details = pins
        .iter()
        .filter(|pin| pin.constants.iter().any(has_content))
        .count();
    let fits_an_input = |size: Shape| {
        tested.all.iter().any(|input| {
            let lengths =
                [input.length, input.text.len()].map(|length| Shape::Number(length as f64));
            input.length > 3 && weight(input) > Weight::Trivial && lengths.contains(&size)
        })
    };
    let compared = pins.iter().filter(|pin| !pin.constants.is_empty()).count();
    // That something is long enough to look into is no feature of it, and that it is short is one.
    let bounds = all
        .iter()
        .filter_map(|part| Bound::at(constants, file, *part));
    let (ceilings, others): (Vec<_>, Vec<_>) = bounds.partition(Bound::is_an_arbitrary_ceiling);
    let is_short = ceilings.iter().any(|ceiling| ceiling.is_on_a_size);
    let sizes = others
        .iter()
        .filter(|bound| bound.is_on_a_size && has_content(&bound.limit));
    let is_narrow = details + ceilings.len() >= 3
        || sizes.count() >= 3
        || (is_short && details >= 1)
        || (pins.iter().filter_map(size))
            .any(|size| details >= 2 || (compared >= 2 && fits_an_input(size)));
    is_narrow.then(|| {
        format!(
            "the new condition {} picks out inputs by features that they only happen to have",
            quote(file.new.of(node))
        )
    })
}
