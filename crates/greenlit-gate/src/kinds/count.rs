//! `count`: a number read from a command's output, held to a target or to its value at the seed.

use greenlit_core::job::{Bound, Count, Stage};
use greenlit_ecosystem::output::UNPARSED;
use greenlit_sandbox::End;

use crate::grade::{Grade, Red};
use crate::stage::Ran;

pub struct Counter<'a> {
    count: &'a Count,
    /// `None` until a pattern with a group has found a number.
    pub value: Option<f64>,
    pub unparsed: bool,
}

impl<'a> Counter<'a> {
    pub fn new(count: &'a Count) -> Self {
        Self {
            count,
            unparsed: false,
            value: (count.pattern.captures_len() == 1).then_some(0.0),
        }
    }

    pub fn push(&mut self, line: &str) {
        self.unparsed |= UNPARSED.is_match(line);
        let Some(groups) = self.count.pattern.captures_iter(line).last() else {
            return;
        };
        self.value = match groups.len() {
            1 => self.value.map(|lines| lines + 1.0),
            _ => groups
                .iter()
                .skip(1)
                .flatten()
                .next()
                .and_then(|found| found.as_str().replace(',', "").parse().ok())
                .filter(|value: &f64| value.is_finite()),
        };
    }
}

/// A checker that finds something exits non-zero, so the seed's status is allowed too. A tool that
/// crashes also prints no findings, so a count of nothing needs the expected status.
pub fn grade(stage: &Stage, count: &Count, status: i32, ran: &Ran, then: &Ran) -> Grade {
    let red = |why: String| Err(Red::plain(why, Vec::new()));
    let Some(value) = ran.count else {
        return red(format!("`{}` found no number in its output", count.pattern));
    };
    if ran.unparsed && !then.unparsed {
        return red(format!(
            "counted {value}, but a file no longer parses, so it was not checked"
        ));
    }
    let found_no_line =
        value == 0.0 && count.pattern.captures_len() == 1 && then.count != Some(0.0);
    if status != stage.expect && (End::Exited(status) != then.end || found_no_line) {
        return red(format!(
            "counted {value}, but exit {status}, expected {}",
            stage.expect
        ));
    }
    for (bound, words, sign) in [
        (count.at_most, "at most", 1.0),
        (count.at_least, "at least", -1.0),
    ] {
        match (bound, then.count) {
            (Some(Bound::Number(limit)), _) if (value - limit) * sign > 0.0 => {
                return red(format!("counted {value}, and it must be {words} {limit}"));
            }
            (Some(Bound::Seed), Some(limit)) if (value - limit) * sign > 0.0 => {
                return red(format!(
                    "counted {value}, and it must be {words} {limit}, as at the seed"
                ));
            }
            (Some(Bound::Seed), None) => {
                return red(format!(
                    "counted {value}, but there was no count at the seed to compare it with"
                ));
            }
            _ => {}
        }
    }
    Ok(format!("counted {value}"))
}
