//! The owner's yes to protected files and to losses of merged work.

use std::collections::BTreeMap;
use std::path::Path;

use greenlit_core::ids::ObjectId;
use greenlit_core::record::Judgement;
use greenlit_core::task::{Approved, Task};
use greenlit_error::Result;
use greenlit_git::Repo;
use greenlit_store::Store;

/// The protected files of a judgement, as a commit has them.
pub async fn of(
    repo: &Repo,
    task: &Task,
    by: &str,
    judgement: &Judgement,
    commit: &ObjectId,
) -> Result<Approved> {
    let listing = repo.listing(commit).await?;
    let file = |path: &String| {
        (
            path.clone(),
            listing.get(Path::new(path)).map(|entry| entry.id.clone()),
        )
    };
    let mut files: BTreeMap<_, _> = judgement.protected.first.iter().map(file).collect();
    // Where there are too many to list, or a finding is about no file, the approval is for this
    // tree alone.
    let is_of_the_tree = judgement.protected.total > files.len()
        || judgement
            .findings
            .iter()
            .any(|finding| finding.path.is_empty());
    files.extend(is_of_the_tree.then(|| (".".to_owned(), Some(judgement.tree.clone()))));
    files.extend(judgement.findings.iter().map(|finding| file(&finding.path)));
    let losses = task.loss().map(|_| task.losses.clone()).unwrap_or_default();
    Ok(Approved {
        by: by.to_owned(),
        files,
        losses,
    })
}

/// Who has approved what a judgement asks about. An approval holds in the whole tree of tasks, for
/// files that are still as the owner saw them.
pub async fn approver(
    repo: &Repo,
    store: &Store,
    task: &Task,
    judgement: &Judgement,
    commit: &ObjectId,
) -> Result<Option<String>> {
    if judgement.review.is_none() {
        return Ok(None);
    }
    let needed = of(repo, task, "", judgement, commit).await?.files;
    let tree = store.tree(task.root())?;
    let given: Vec<&Approved> = tree
        .iter()
        .chain([task])
        .flat_map(|task| &task.approved)
        .collect();
    let by = needed.iter().map(|(path, id)| {
        given
            .iter()
            .find(|approved| approved.files.get(path) == Some(id))
    });
    Ok(by
        .collect::<Option<Vec<_>>>()
        .and_then(|all| all.last().map(|approved| approved.by.clone())))
}
