//! Drift: the main line has moved under a plan that was signed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use greenlit_core::project::{ProjectProgress, Stop, StopCause, path_words};
use greenlit_core::text;
use greenlit_core::text::quoted;
use greenlit_error::{Error, Result};
use greenlit_tasks::TaskService;

const MOST_PATHS: usize = 200;
const LONGEST_PATCH: usize = 20_000;

/// How the files that the plan names have changed on the main line since it was signed.
pub struct Drift {
    pub paths: Vec<PathBuf>,
    pub commits: Vec<String>,
    pub patch: String,
}

/// A word such as `parser` is only a word. With a slash or an extension, it names a folder or a
/// file anywhere.
fn is_named(path: &Path, words: &BTreeSet<&str>) -> bool {
    let names_it = |word: &&str| match word.contains('/') {
        true => path.ancestors().any(|above| above.ends_with(word)),
        false => path == Path::new(word) || (word.contains('.') && path.ends_with(word)),
    };
    words.iter().any(names_it)
}

impl Drift {
    pub(super) fn stop(&self, plan: &Path) -> Stop {
        Stop {
            by: None,
            what: StopCause::Other(format!(
                "Files that the plan names have changed since it was signed: {}.",
                text::some_paths(&self.paths).unwrap_or_default()
            )),
            remedy: "Look at the changes, correct the plan if it needs that, and sign it again."
                .into(),
            command: format!("greenlit project sign {}", quoted(plan)),
            evidence: self.commits.clone(),
        }
    }
}

/// Only the work that is still to do counts, and the project's own merges are no drift.
pub async fn drift(tasks: &TaskService<'_>, progress: &ProjectProgress) -> Result<Option<Drift>> {
    let signed = &progress.project.signed;
    let repo = &tasks.inputs.repo;
    let tip = tasks.forge.tip(&tasks.forge.main_line().await?).await?;
    let Some(then) = signed.main_line.as_ref().filter(|then| **then != tip) else {
        return Ok(None);
    };
    if repo.resolve(then.as_str()).await?.is_none() {
        let why = "the main line has been rewritten since the plan was signed".into();
        return Err(Error::UnapprovedPlan {
            why,
            file: signed.file.clone(),
        });
    }
    let mut texts = vec![&*signed.plan.notes];
    for (round, written) in progress.rounds.iter().zip(&signed.plan.rounds) {
        for left in round.items.iter().filter(|one| one.state.is_unfinished()) {
            texts.extend(left.item.texts().chain([&*written.notes]));
        }
    }
    let words: BTreeSet<&str> = texts.into_iter().flat_map(path_words).collect();
    let mut paths = repo.changed_paths(then, &tip).await?;
    paths.retain(|path| {
        is_named(path, &words)
            && ![&signed.file, &signed.job_file].contains(&&repo.root().join(path))
    });
    let names: Vec<_> = paths
        .iter()
        .take(MOST_PATHS)
        .map(|path| path.to_string_lossy())
        .collect();
    let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
    if names.is_empty() {
        return Ok(None);
    }
    let own: Vec<_> = tasks
        .inputs
        .store
        .tasks_of(progress.project.id())?
        .into_iter()
        .filter_map(|task| task.progress.landed)
        .collect();
    let mut commits = repo.lineage().line_between(then, &tip, &names).await?;
    let was_rewound = commits.is_empty();
    commits.retain(|(commit, _)| own.iter().all(|landed| landed.commit != *commit));
    if commits.is_empty() && !was_rewound {
        return Ok(None);
    }
    let commits = commits
        .iter()
        .take(50)
        .map(|(id, subject)| format!("{} {}", id.short(), text::one_line(subject, 200)))
        .collect();
    let patch = text::clip(&repo.patch(then, &tip, &names).await?, LONGEST_PATCH);
    Ok(Some(Drift {
        commits,
        patch,
        paths,
    }))
}
