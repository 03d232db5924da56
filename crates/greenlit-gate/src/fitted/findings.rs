//! What the defences found in one candidate.

use greenlit_core::doubt::Doubt;
use greenlit_core::fitted::{Finding, Unreached};
use greenlit_core::record::{Defence, StageRecord};
use greenlit_core::text;

use super::Outcome;
use crate::allowed::Allowed;
use crate::grade::Red;
use crate::is_on;
use crate::judge::Caught;

/// Of each defence against fitted work.
const MOST_FINDINGS: usize = 4;
/// Of any other, each of which a person may want to see.
const MOST_DOUBTS: usize = 200;

/// The findings about one candidate.
pub struct Findings<'a> {
    allowed: &'a Allowed,
    /// Those that nobody has seen.
    pub all: Vec<Finding>,
    pub approved: Vec<Finding>,
    /// The stage that the first belongs to.
    stage: usize,
}

impl<'a> Findings<'a> {
    pub fn new(allowed: &'a Allowed) -> Self {
        Self {
            allowed,
            all: Vec::new(),
            approved: Vec::new(),
            stage: 0,
        }
    }

    pub fn shows_fitting(&self) -> bool {
        self.all
            .iter()
            .any(|finding| Doubt::of_finding(finding) == Doubt::Fitted)
    }

    /// Makes them the evidence of a red stage.
    pub fn add_to(&self, caught: &mut Caught) {
        if let Some(first) = self.all.first() {
            let plain = || {
                (
                    self.stage,
                    Red::by(first.defence, Doubt::of_finding(first).what(), Vec::new()),
                )
            };
            let (_, red) = caught.get_or_insert_with(plain);
            red.lines
                .splice(..0, self.all.iter().map(ToString::to_string));
        }
    }

    /// Takes findings that no approval covers.
    pub fn doubt(&mut self, index: usize, mut found: Vec<Finding>) {
        if self.all.is_empty() {
            self.stage = index;
        }
        found.truncate(MOST_DOUBTS);
        found.retain(|finding| !self.all.contains(finding));
        self.all.extend(found);
    }

    /// Takes findings, and sets aside those that a person has seen.
    pub fn take(&mut self, index: usize, mut found: Vec<Finding>) {
        found.dedup_by(|a, b| (&a.path, a.line) == (&b.path, b.line) && a.line > 0);
        let (approved, mut new): (Vec<_>, Vec<_>) = found
            .into_iter()
            .partition(|finding| self.allowed.covers(finding));
        self.approved
            .extend(approved.into_iter().take(MOST_FINDINGS));
        new.retain(|finding| !self.all.contains(finding));
        new.truncate(MOST_FINDINGS);
        self.doubt(index, new);
    }

    /// Takes one defence's outcome for a stage.
    pub fn note(
        &mut self,
        index: usize,
        record: &mut StageRecord,
        defence: Defence,
        outcome: Outcome,
    ) {
        match outcome {
            _ if !is_on(defence) => {}
            Err(why) => record.unreached.push(Unreached {
                defence,
                why: text::one_line(&why, 300),
            }),
            Ok(found) if found.is_empty() => record.defences.push(defence),
            Ok(found) => self.take(index, found),
        }
    }
}
