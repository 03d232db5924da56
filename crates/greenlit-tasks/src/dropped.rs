//! Finding, in git alone, merged work that a branch has dropped.

use std::collections::BTreeSet;
use std::path::PathBuf;

use greenlit_core::ids::ObjectId;
use greenlit_core::task::survival;
use greenlit_core::task::survival::Versions;
use greenlit_core::text;
use greenlit_error::Result;
use greenlit_git::Repo;

const LONGEST_PATCH: usize = 6_000;
const MOST_PATHS_SHOWN: usize = 20;

/// Files in which one commit's change is gone.
pub struct Dropped {
    pub paths: Vec<PathBuf>,
    /// That change, in those files.
    pub patch: String,
}

/// Some files as each of four commits has them: the base, the side, the other and the result.
struct Contents([Vec<Vec<u8>>; 4]);

impl Contents {
    async fn read(repo: &Repo, commits: [&ObjectId; 4], paths: &[PathBuf]) -> Result<Self> {
        let mut contents: [Vec<Vec<u8>>; 4] = Default::default();
        for (at, commit) in commits.into_iter().enumerate() {
            contents[at] = repo.lineage().files_at(commit, paths).await?;
        }
        Ok(Self(contents))
    }

    fn versions(&self) -> Vec<Versions<'_>> {
        let [base, side, other, result] = &self.0;
        let file = |at: usize| Versions {
            base: &base[at],
            side: &side[at],
            other: &other[at],
            result: &result[at],
        };
        (0..base.len()).map(file).collect()
    }
}

async fn describe(
    repo: &Repo,
    base: &ObjectId,
    side: &ObjectId,
    paths: Vec<PathBuf>,
) -> Result<Option<Dropped>> {
    if paths.is_empty() {
        return Ok(None);
    }
    let shown: Vec<&str> = paths
        .iter()
        .filter_map(|path| path.to_str())
        .take(MOST_PATHS_SHOWN)
        .collect();
    let patch = text::clip(
        &text::plain(&repo.patch(base, side, &shown).await?),
        LONGEST_PATCH,
    );
    Ok(Some(Dropped { paths, patch }))
}

/// What `head` lacks of either side of a merge that somebody resolved. Work that was dropped there
/// and put back since is not counted, and nor is work that came through the merge and was edited
/// afterwards.
///
/// Where the branch's own side is all its author's, they may write it anew, and it counts only if
/// it was thrown away whole.
pub async fn in_a_merge(
    repo: &Repo,
    [merge, own, incoming]: &[ObjectId; 3],
    head: &ObjectId,
    has_others_work: bool,
) -> Result<Vec<Dropped>> {
    let automatic = repo.merge(own, incoming).await?;
    let mut touched: BTreeSet<PathBuf> = repo
        .changed_paths(&automatic.tree, &repo.tree_of(merge).await?)
        .await?
        .into_iter()
        .collect();
    touched.extend(automatic.conflicts);
    if touched.is_empty() {
        return Ok(Vec::new());
    }
    let Some(base) = repo.merge_base(own, incoming).await? else {
        return Ok(Vec::new());
    };
    let mut found = Vec::new();
    for (side, other, may_be_rewritten) in
        [(incoming, own, false), (own, incoming, !has_others_work)]
    {
        let mut paths = touched.clone();
        paths.extend(renames(repo, &base, side, other).await?);
        let paths = Vec::from_iter(paths);
        let mut contents = Contents::read(repo, [&base, side, other, merge], &paths).await?;
        let mut places = survival::dropped(&contents.versions());
        if places.is_empty() {
            continue;
        }
        let at_the_merge = contents.versions();
        places
            .retain(|at| !may_be_rewritten || at_the_merge[*at].result == at_the_merge[*at].other);
        contents.0[3] = repo.lineage().files_at(head, &paths).await?;
        let still = survival::dropped(&contents.versions());
        let lost = places
            .into_iter()
            .filter(|at| still.contains(at))
            .map(|at| paths[at].clone())
            .collect();
        found.extend(describe(repo, &base, side, lost).await?);
    }
    Ok(found)
}

/// Where `other` has taken away files that `side` changed: those, and all the files that it may
/// have moved them to.
async fn renames(
    repo: &Repo,
    base: &ObjectId,
    side: &ObjectId,
    other: &ObjectId,
) -> Result<Vec<PathBuf>> {
    let before = repo.listing(base).await?;
    let after = repo.listing(other).await?;
    let mut paths = repo.changed_paths(base, side).await?;
    paths.retain(|path| before.contains_key(path) && !after.contains_key(path));
    if !paths.is_empty() {
        paths.extend(
            repo.changed_paths(base, other)
                .await?
                .into_iter()
                .filter(|path| !before.contains_key(path)),
        );
    }
    Ok(paths)
}

/// What `commit` added, if `fork` had some of it and the work from there to `head` has written over
/// every line. That work changes each file that `commit` did.
pub async fn written_over(
    repo: &Repo,
    commit: &ObjectId,
    fork: &ObjectId,
    head: &ObjectId,
) -> Result<Option<Dropped>> {
    let Some(base) = repo.resolve(&format!("{commit}^")).await? else {
        return Ok(None);
    };
    let paths = repo.changed_paths(fork, head).await?;
    let contents = Contents::read(repo, [&base, commit, &base, head], &paths).await?;
    let files = contents.versions();
    let at_the_fork = repo.lineage().files_at(fork, &paths).await?;
    let was_there = files
        .iter()
        .zip(&at_the_fork)
        .any(|(file, content)| survival::has_a_line_of(file, content));
    if !was_there
        || files
            .iter()
            .any(|file| survival::has_a_line_of(file, file.result))
    {
        return Ok(None);
    }
    describe(
        repo,
        &base,
        commit,
        survival::dropped(&files)
            .into_iter()
            .map(|at| paths[at].clone())
            .collect(),
    )
    .await
}
