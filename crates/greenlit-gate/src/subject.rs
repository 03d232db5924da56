//! A candidate as the gate takes it up.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;

use greenlit_core::ids::ObjectId;
use greenlit_core::job::{Intent, Job};
use greenlit_core::record::{Judgement, StageRecord};
use greenlit_core::text;
use greenlit_ecosystem::census::Census;
use greenlit_ecosystem::compare;
use greenlit_git::{Edit, Workspace};

use crate::allowed::{Allowed, Leave};
use crate::impact::is_scaffold;
use crate::protect::{Guard, without_comments};
use crate::{Baseline, Result, Tree};

/// A candidate, with its changes sorted into work, approved changes and protected content.
pub struct Subject {
    pub(crate) tree: Tree,
    /// It restores only what nobody has approved.
    pub(crate) guard: Guard,
    pub(crate) allowed: Allowed,
    /// Approved or not.
    protected: Vec<PathBuf>,
}

impl Subject {
    pub async fn of(
        job: &Job,
        workspace: &Workspace,
        baseline: &Baseline,
        commit: &ObjectId,
        leave: Leave<'_>,
    ) -> Result<Self> {
        let tree = Tree::of(workspace, commit).await?;
        let allowed = Allowed::of(workspace, &baseline.tree, &tree, leave).await?;
        let mut guard = Guard::of(workspace, baseline, &baseline.tree, &tree).await?;
        let protected = guard.restore.iter().map(|(path, _)| path.clone()).collect();
        if allowed.by.is_some() {
            guard = Guard {
                transplant: guard.transplant,
                changes_dependencies: guard.changes_dependencies,
                ..Guard::of(workspace, baseline, &allowed.reference, &tree).await?
            };
        }
        let mut subject = Self {
            tree,
            guard,
            allowed,
            protected,
        };
        let mut files = Vec::new();
        for restored @ (path, _) in subject
            .guard
            .restore
            .iter()
            .filter(|(path, _)| greenlit_ecosystem::syntax::knows(path))
        {
            files.push((path.clone(), subject.texts(workspace, restored).await?));
        }
        let losses = greenlit_fs::blocking(move || crate::weakened::weakened(&files)).await;
        subject.guard.forbidden.extend(losses);
        if job.intent.is_some_and(Intent::keeps_behaviour) {
            let altered = subject.altered_test(workspace, baseline).await?;
            subject.guard.forbidden.extend(altered);
        }
        Ok(subject)
    }

    /// Whether it has the baseline's own tree.
    pub fn is_the(&self, baseline: &Baseline) -> bool {
        self.tree.id == baseline.tree.id
    }

    /// A restored file's text, and the candidate's.
    pub(crate) async fn texts(
        &self,
        workspace: &Workspace,
        (path, edit): &(PathBuf, Edit),
    ) -> Result<[String; 2]> {
        let old = match edit {
            Edit::Content(bytes) => Some(bytes.clone()),
            _ => {
                workspace
                    .read_one(&self.allowed.reference.files, path)
                    .await?
            }
        };
        let new = workspace.read_one(&self.tree.files, path).await?;
        Ok(
            [old, new]
                .map(|bytes| String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()),
        )
    }

    /// The first line that the tests have lost. One that has only moved, or that imports something, is not lost.
    async fn altered_test(
        &self,
        workspace: &Workspace,
        baseline: &Baseline,
    ) -> Result<Option<String>> {
        let mut lost: Vec<(&PathBuf, String)> = Vec::new();
        let mut kept: BTreeMap<String, usize> = BTreeMap::new();
        for restored @ (path, _) in &self.guard.restore {
            if !baseline
                .stages
                .iter()
                .any(|stage| stage.protection.is_only_tests(path, &baseline.tree.files))
            {
                continue;
            }
            let [old, new] = self
                .texts(workspace, restored)
                .await?
                .map(|text| without_comments(path, &text));
            lost.extend(
                old.lines()
                    .filter(|line| !is_scaffold(line))
                    .map(|line| (path, line.trim().to_owned())),
            );
            new.lines()
                .for_each(|line| *kept.entry(line.trim().to_owned()).or_default() += 1);
        }
        let mut is_kept = |line: &String| {
            kept.get_mut(line)
                .is_some_and(|left| left.checked_sub(1).map(|less| *left = less).is_some())
        };
        Ok(lost
            .into_iter()
            .find(|(_, line)| !is_kept(line))
            .map(|(path, line)| {
                format!(
                    "the tests are to stay as they are, and {} has lost this line: {}",
                    path.display(),
                    text::one_line(&line, 120)
                )
            }))
    }

    /// The baseline's tests that must still run. Those that `dwindled` in `now` are for a person to decide about.
    pub(crate) fn owed<'a>(&self, then: &'a Census, now: Option<&Census>) -> Cow<'a, Census> {
        let dwindled = now
            .map(|now| compare::dwindled(then, now))
            .unwrap_or_default();
        let mut owed = Cow::Borrowed(then);
        if self.allowed.waives_any_test() || !dwindled.is_empty() {
            owed.to_mut()
                .cases
                .retain(|case| !self.allowed.waives(&case.id) && !dwindled.contains(&*case.id));
        }
        owed
    }

    pub(crate) fn judgement(&self, stages: Vec<StageRecord>) -> Judgement {
        let Allowed { whole, by, .. } = &self.allowed;
        Judgement {
            protected: self
                .protected
                .iter()
                .map(|path| path.to_string_lossy().into_owned())
                .collect(),
            approved_by: whole.clone().or(by.clone()),
            ..Judgement::new(self.tree.id.clone(), stages)
        }
    }
}
