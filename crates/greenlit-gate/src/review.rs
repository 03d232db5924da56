//! What a person is shown of a candidate: only what is new since their last yes, and nothing of a sibling's.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use greenlit_core::approval::{Asked, WHOLE_TREE};
use greenlit_core::fitted::Finding;
use greenlit_core::record::{Defence, Judgement};
use greenlit_core::text;
use greenlit_ecosystem::entry::as_in;
use greenlit_git::{Edit, TreeEntry, Workspace};

use crate::{Baseline, Result, Subject};

const LONGEST_REVIEW: usize = 200_000;
/// Past these, an approval is of the one tree, or of any lost test.
const MOST_FILES: usize = 2000;
const MOST_LOST: usize = 5000;

/// Each file to show, and what it is shown beside.
type Before = BTreeMap<PathBuf, Edit>;

pub struct Review<'a> {
    pub subject: &'a Subject,
    pub baseline: &'a Baseline,
    pub workspace: &'a Workspace,
}

impl Review<'_> {
    /// Asks about the findings of a judgement, and about its protected changes if those are in doubt. `lost` are the
    /// ids of the tests that no longer run.
    pub async fn of_doubts(
        &self,
        judgement: &mut Judgement,
        of_protected: bool,
        lost: BTreeSet<&str>,
    ) -> Result<()> {
        let is_about_all = |finding: &Finding| {
            let of_all = [
                Defence::WrongAnswers,
                Defence::RealTest,
                Defence::SecondReader,
            ];
            finding.path.is_empty() || of_all.contains(&finding.defence)
        };
        let restored = &self.subject.guard.restore;
        let mut before: Before = restored.iter().filter(|_| of_protected).cloned().collect();
        before.extend(match judgement.findings.iter().any(is_about_all) {
            true => self.all(),
            false => self.whole_files(
                judgement
                    .findings
                    .iter()
                    .map(|finding| Path::new(&finding.path)),
            ),
        });
        let own = self.without_siblings(&before).await?;
        let before = if own.is_empty() { before } else { own };
        let is_shown = |path: &&PathBuf| before.contains_key(*path);
        let protected = restored.iter().map(|(path, _)| path).filter(is_shown);
        judgement.protected = protected
            .map(|path| path.to_string_lossy().into_owned())
            .collect();
        let lost = (lost.len() <= MOST_LOST).then(|| lost.into_iter().map(Asked::key_of).collect());
        self.show(judgement, before, lost).await
    }

    /// Asks about all the work, whoever wrote it. No test has run.
    pub async fn of_all(&self, judgement: &mut Judgement) -> Result<()> {
        self.show(judgement, self.all(), None).await
    }

    fn all(&self) -> Before {
        self.whole_files(
            self.subject
                .tree
                .changed_from(&self.subject.allowed.reference),
        )
    }

    fn whole_files<'p>(&self, paths: impl IntoIterator<Item = &'p Path>) -> Before {
        let seen = &self.subject.allowed.reference.files;
        paths
            .into_iter()
            .map(|path| (path.to_owned(), as_in(seen, path)))
            .collect()
    }

    async fn without_siblings(&self, before: &Before) -> Result<Before> {
        let allowed = &self.subject.allowed;
        let Some(siblings) = &allowed.siblings else {
            return Ok(before.clone());
        };
        let mut own = Before::new();
        for (path, edit) in before {
            let base = self.baseline.tree.files.get(path);
            let mut theirs = siblings.get(path).cloned();
            if theirs.as_ref() == base {
                own.insert(path.clone(), edit.clone());
                continue;
            }
            let seen = allowed.reference.files.get(path);
            if let Some(TreeEntry { id, .. }) = theirs.as_mut().filter(|_| seen != base) {
                let change = (base.map(|base| &base.id), &*id);
                let both = self
                    .workspace
                    .carry_over(seen.map(|seen| &seen.id), change)
                    .await?;
                *id = both.unwrap_or(id.clone());
            }
            if theirs.as_ref() != self.subject.tree.files.get(path) {
                own.insert(path.clone(), theirs.map_or(Edit::Remove, Edit::Entry));
            }
        }
        Ok(own)
    }

    async fn show(
        &self,
        judgement: &mut Judgement,
        before: Before,
        lost: Option<BTreeSet<String>>,
    ) -> Result<()> {
        let Subject { tree, allowed, .. } = self.subject;
        let mut asked = Asked {
            lost,
            ..Asked::default()
        };
        asked.files.insert(WHOLE_TREE.into(), Some(tree.id.clone()));
        asked
            .from
            .insert(WHOLE_TREE.into(), Some(self.baseline.tree.id.clone()));
        for (path, edit) in before.iter().take(MOST_FILES) {
            let from = match edit {
                Edit::Remove => None,
                Edit::Entry(entry) => Some(entry),
                Edit::Content(_) => allowed.reference.files.get(path),
            };
            let name = path.to_string_lossy().into_owned();
            asked
                .from
                .insert(name.clone(), from.map(|entry| entry.id.clone()));
            asked
                .files
                .insert(name, tree.files.get(path).map(|entry| entry.id.clone()));
        }
        let without = self
            .workspace
            .edited(&tree.commit, &Vec::from_iter(before))
            .await?;
        let patch = self.workspace.patch(&without, &tree.commit).await?;
        judgement.review = Some(text::clip(&patch, LONGEST_REVIEW));
        judgement.asked = Some(asked);
        judgement.approved_by = None;
        Ok(())
    }
}
