//! What people have allowed of a candidate, and so what it is held against.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use greenlit_core::approval::{Approved, Asked, DEFERRED};
use greenlit_core::fitted::Finding;
use greenlit_core::ids::ObjectId;
use greenlit_ecosystem::paths;
use greenlit_git::{Edit, Listing, TreeEntry, Workspace};

use crate::{Result, Tree};

/// All that people have said yes to.
#[derive(Default)]
pub struct Leave<'a> {
    /// Who allows all of this one tree.
    pub whole: Option<String>,
    /// Oldest first.
    pub approved: &'a [Approved],
    /// The commit that has the work of a task's siblings. Nobody is asked about that here.
    pub siblings: Option<&'a ObjectId>,
}

pub struct Allowed {
    pub whole: Option<String>,
    /// Who gave the newest approval that bears on the candidate.
    pub by: Option<String>,
    /// The reference has a change that no person has seen yet.
    pub has_deferred: bool,
    /// The baseline with the approved changes, in the files that the candidate changes.
    pub reference: Tree,
    pub siblings: Option<Listing>,
    /// The tests that may go. `None` for any.
    lost: Option<BTreeSet<String>>,
    /// Each approved file's text, and the candidate's.
    texts: BTreeMap<PathBuf, [String; 2]>,
    /// Whether the candidate has any code of its own beyond the reference.
    has_more: bool,
}

fn id_in<'a>(files: &'a Listing, path: &Path) -> Option<&'a ObjectId> {
    files.get(path).map(|entry| &entry.id)
}

/// One file at the baseline, in the candidate and among the siblings.
struct Versions<'a> {
    base: Option<&'a ObjectId>,
    own: Option<&'a ObjectId>,
    has_siblings_work: bool,
}

impl Versions<'_> {
    /// What an approved change makes of the file. `None` if it does not apply to it.
    async fn after(
        &self,
        workspace: &Workspace,
        current: Option<&ObjectId>,
        (from, to): (Option<&ObjectId>, Option<&ObjectId>),
    ) -> Result<Option<Option<ObjectId>>> {
        let is_its_start = from == current || from == self.base;
        if to == current {
            return Ok(None);
        } else if is_its_start && (to == self.own || to.is_none()) {
            return Ok(Some(to.cloned()));
        }
        if let Some(to) = to
            && let merged @ Some(_) = workspace.carry_over(current, (from, to)).await?
        {
            return Ok(Some(merged));
        }
        // It cannot be parted from a sibling's change beside it.
        Ok((to == self.own && self.has_siblings_work).then(|| to.cloned()))
    }
}

impl Allowed {
    pub async fn of(
        workspace: &Workspace,
        baseline: &Tree,
        tree: &Tree,
        leave: Leave<'_>,
    ) -> Result<Self> {
        let for_this_tree = leave
            .approved
            .iter()
            .rfind(|approved| approved.is_for(&tree.id, &baseline.id));
        let mut allowed = Self {
            whole: leave
                .whole
                .or(for_this_tree.map(|approved| approved.by.clone())),
            by: None,
            has_deferred: false,
            reference: baseline.clone(),
            siblings: None,
            lost: Some(BTreeSet::new()),
            texts: BTreeMap::new(),
            has_more: true,
        };
        if allowed.whole.is_some() {
            return Ok(allowed);
        }
        if let Some(siblings) = leave.siblings {
            // A branch that was rebuilt need not have that commit.
            allowed.siblings = workspace.list(siblings).await.ok();
        }
        let edits = allowed
            .edits(workspace, baseline, tree, leave.approved)
            .await?;
        if edits.is_empty() {
            return Ok(allowed);
        }
        allowed.reference = Tree::of(
            workspace,
            &workspace.edited(&baseline.commit, &edits).await?,
        )
        .await?;
        let paths: Vec<&Path> = edits.iter().map(|(path, _)| &**path).collect();
        let seen = workspace.read(&allowed.reference.files, &paths).await?;
        let own = workspace.read(&tree.files, &paths).await?;
        let text = |bytes: Option<Vec<u8>>| {
            String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
        };
        for (path, (seen, own)) in paths.into_iter().zip(seen.into_iter().zip(own)) {
            allowed
                .texts
                .insert(path.to_owned(), [text(seen), text(own)]);
        }
        let is_a_siblings = |path: &Path| {
            allowed
                .siblings
                .as_ref()
                .is_some_and(|theirs| theirs.get(path) == tree.files.get(path))
        };
        let is_more = |path: &Path| !paths::is_prose(path) && !is_a_siblings(path);
        let has_more = tree
            .changed_from(&allowed.reference)
            .into_iter()
            .any(is_more);
        allowed.has_more = has_more;
        Ok(allowed)
    }

    /// What the approvals make of the baseline's files. It notes those that applied.
    async fn edits(
        &mut self,
        workspace: &Workspace,
        baseline: &Tree,
        tree: &Tree,
        all: &[Approved],
    ) -> Result<Vec<(PathBuf, Edit)>> {
        let mut edits = Vec::new();
        let mut applied = BTreeSet::new();
        for path in tree
            .changed_from(baseline)
            .into_iter()
            .filter(|_| !all.is_empty())
        {
            let name = path.to_string_lossy();
            let base = id_in(&baseline.files, path);
            let versions = Versions {
                base,
                own: id_in(&tree.files, path),
                has_siblings_work: self
                    .siblings
                    .as_ref()
                    .is_some_and(|theirs| id_in(theirs, path) != base),
            };
            let mut current = base.cloned();
            for (index, Approved { content, .. }) in all.iter().enumerate() {
                let Some(to) = content.files.get(&*name) else {
                    continue;
                };
                let from = content.from.get(&*name).map_or(base, Option::as_ref);
                if let Some(next) = versions
                    .after(workspace, current.as_ref(), (from, to.as_ref()))
                    .await?
                {
                    current = next;
                    applied.insert(index);
                }
            }
            let like = tree.files.get(path).or(baseline.files.get(path));
            let edit = match current.clone().zip(like) {
                Some((id, like)) => Edit::Entry(TreeEntry {
                    id,
                    mode: like.mode,
                }),
                None => Edit::Remove,
            };
            edits.extend((current.as_ref() != base).then(|| (path.to_owned(), edit)));
        }
        for approved in applied
            .into_iter()
            .map(|index| &all[index])
            .filter(|_| !edits.is_empty())
        {
            self.has_deferred |= approved.is_deferred();
            self.by = Some(
                if self.has_deferred {
                    DEFERRED
                } else {
                    &approved.by
                }
                .to_owned(),
            );
            self.lost = self
                .lost
                .as_ref()
                .zip(approved.content.lost.as_ref())
                .map(|(known, more)| known | more);
        }
        Ok(edits)
    }

    pub fn waives_any_test(&self) -> bool {
        self.lost.as_ref().is_none_or(|lost| !lost.is_empty())
    }

    /// Whether a test of the baseline's need not run.
    pub fn waives(&self, test: &str) -> bool {
        self.lost
            .as_ref()
            .is_none_or(|lost| lost.contains(&Asked::key_of(test)))
    }

    /// Whether a person has seen what a finding is about.
    pub fn covers(&self, finding: &Finding) -> bool {
        if finding.path.is_empty() {
            return !self.has_more;
        }
        self.texts
            .get(Path::new(&finding.path))
            .is_some_and(|[seen, own]| {
                let squeezed = |lines: &mut dyn Iterator<Item = &str>| -> String {
                    lines.map(|line| format!("\n{}\n", line.trim())).collect()
                };
                let about = squeezed(
                    &mut own
                        .lines()
                        .skip(finding.line.saturating_sub(1))
                        .take(finding.more + 1),
                );
                !about.is_empty() && squeezed(&mut seen.lines()).contains(&about)
            })
    }
}
