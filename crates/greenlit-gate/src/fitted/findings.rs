//! What the defences found in one candidate, and how that reaches a person.

use std::path::Path;

use greenlit_core::fitted::{Finding, Unreached};
use greenlit_core::record::{Defence, StageRecord};
use greenlit_core::text;
use greenlit_ecosystem::entry::as_in;
use greenlit_git::Workspace;

use super::Outcome;
use crate::grade::Red;
use crate::judge::{Caught, LONGEST_REVIEW, Trial};
use crate::{Result, is_on};

/// Of each defence.
const MOST_FINDINGS: usize = 4;
const SUMMARY: &str = "passes, but the work may fit the tests without doing the job";

/// The findings about one candidate.
#[derive(Default)]
pub struct Findings {
    pub all: Vec<Finding>,
    /// The stage that the first belongs to.
    stage: usize,
}

impl Findings {
    /// Makes them part of what a person is asked about.
    pub async fn send_to_review(
        &self,
        trial: &Trial<'_>,
        workspace: &Workspace,
        caught: &mut Caught,
        review: &mut Option<String>,
    ) -> Result<()> {
        let Some(first) = self.all.first() else {
            return Ok(());
        };
        let plain = || (self.stage, Red::by(first.defence, SUMMARY, Vec::new()));
        let (_, red) = caught.get_or_insert_with(plain);
        red.lines
            .splice(..0, self.all.iter().map(ToString::to_string));

        let then = &trial.baseline.tree;
        let now = &trial.subject.tree;
        let named = self.all.iter().map(|finding| Path::new(&finding.path));
        let is_about_all = self.all.iter().any(|finding| {
            [
                Defence::WrongAnswers,
                Defence::RealTest,
                Defence::SecondReader,
            ]
            .contains(&finding.defence)
        });
        let mut without = then.commit.clone();
        if !is_about_all {
            let undo = |path: &Path| (path.to_owned(), as_in(&then.files, path));
            let mut edits = trial.subject.guard.restore.clone();
            edits.retain(|(path, _)| review.is_some() && !named.clone().any(|other| other == path));
            edits.extend(named.map(undo));
            without = workspace.edited(&now.commit, &edits).await?;
        }
        let patch = workspace.patch(&without, &now.commit).await?;
        *review = Some(text::clip(&patch, LONGEST_REVIEW));
        Ok(())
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
            Ok(mut found) => {
                self.stage = if self.all.is_empty() {
                    index
                } else {
                    self.stage
                };
                found.retain(|finding| !self.all.contains(finding));
                found.dedup_by(|a, b| (&a.path, a.line) == (&b.path, b.line) && a.line > 0);
                self.all.extend(found.into_iter().take(MOST_FINDINGS));
            }
        }
    }
}
