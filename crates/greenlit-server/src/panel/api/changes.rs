//! A diff, by file and by line, so that a large one costs no more to open than a small one.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};

use greenlit_app::views::run::decision::{self, Span};
use greenlit_core::record::{Change, ChangeKind, Judgement};
use greenlit_error::Error;
use greenlit_git::Repo;
use greenlit_store::{Run, repositories};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Page, Paging, runs};
use crate::panel::call::Call;
use crate::panel::lock;
use crate::panel::problem::{Problem, Result};
use crate::panel::route::Route;

const PATCHES_KEPT: usize = 4;
const LONGEST_LINE: usize = 10_000;

type Patch = Arc<Vec<(Change, String)>>;
/// The newest that were asked for, by their two commits.
pub type Patches = Mutex<VecDeque<(Span, Patch)>>;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get(
            "/runs/{run}/changes",
            "The files that a run's work changes, as it landed if it has, protected ones first",
            files,
        ),
        Route::get(
            "/runs/{run}/changes/{index}",
            "The diff of one of those, by line",
            async |call: &Call, paging: Paging| {
                lines(call, &of_run(call, &runs::named(call)?).await?, paging)
            },
        ),
        Route::get(
            "/repos/{repo}/changes/{from}/{to}",
            "The files that differ between two commits, such as a task's `fork` and `head`",
            async |call: &Call, paging: Paging| paging.of(listed(&between(call).await?, None)),
        ),
        Route::get(
            "/repos/{repo}/changes/{from}/{to}/{index}",
            "The diff of one of those, by line",
            async |call: &Call, paging: Paging| lines(call, &between(call).await?, paging),
        ),
    ]
}

async fn of_run(call: &Call, run: &Run) -> Result<Patch> {
    match decision::span(run) {
        Some(span) => {
            patch(
                call,
                span,
                repositories::of_run(call.profile(), &run.state.request),
            )
            .await
        }
        None => Ok(Patch::default()),
    }
}

async fn between(call: &Call) -> Result<Patch> {
    let span = Span {
        from: call.param("from")?,
        to: call.param("to")?,
    };
    patch(
        call,
        span,
        repositories::open(call.profile(), &call.root()?),
    )
    .await
}

async fn patch(
    call: &Call,
    key: Span,
    repo: impl Future<Output = greenlit_error::Result<Repo>>,
) -> Result<Patch> {
    let kept = &call.app.patches;
    if let Some((_, patch)) = lock(kept).iter().find(|(known, _)| *known == key) {
        return Ok(patch.clone());
    }
    let hunks = async { Ok(repo.await?.hunks(&key.from, &key.to).await?) };
    let gone = |error: Error| {
        Problem::refused(
            format!("the diff cannot be read: {error}"),
            "its checkout or its commit may be gone",
        )
    };
    let patch = Arc::new(hunks.await.map_err(gone)?);
    let mut kept = lock(kept);
    kept.truncate(PATCHES_KEPT - 1);
    kept.push_front((key, patch.clone()));
    Ok(patch)
}

#[derive(Serialize, JsonSchema)]
struct ChangedFile {
    index: usize,
    #[serde(flatten)]
    change: Change,
    /// It is part of how the work is judged.
    protected: bool,
}

async fn files(call: &Call, paging: Paging) -> Result<Page<ChangedFile>> {
    let run = runs::named(call)?;
    paging.of(listed(
        &of_run(call, &run).await?,
        decision::judgement(&run.state),
    ))
}

fn listed(patch: &Patch, judgement: Option<&Judgement>) -> Vec<ChangedFile> {
    let protected: BTreeSet<&String> = judgement
        .iter()
        .flat_map(|judgement| &judgement.protected.first)
        .collect();
    let file = |(index, (change, _)): (usize, &(Change, String))| ChangedFile {
        index,
        protected: protected.contains(&change.path),
        change: change.clone(),
    };
    let mut files: Vec<ChangedFile> = patch.iter().enumerate().map(file).collect();
    // New files come last, so that a heap of them cannot bury the change of an old one.
    let is_list_cut =
        judgement.is_some_and(|judgement| judgement.protected.total > protected.len());
    files.sort_by_key(|file| {
        (
            !file.protected && !is_list_cut,
            file.change.kind == ChangeKind::Added,
        )
    });
    files
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum LineKind {
    Added,
    Removed,
    Same,
    /// A hunk's heading, or what git says of the file.
    About,
}

#[derive(Serialize, JsonSchema)]
struct DiffLine {
    kind: LineKind,
    old: Option<u64>,
    new: Option<u64>,
    text: String,
    /// The bytes of a very long line that are left out.
    cut: usize,
}

/// Each with its kind, and its numbers before and after.
fn numbered(hunks: &str) -> impl Iterator<Item = (LineKind, [Option<u64>; 2], &str)> {
    let mut next = None::<[u64; 2]>;
    hunks.split_terminator('\n').filter_map(move |line| {
        let (kind, sides) = match (line.as_bytes().first(), next) {
            (Some(b'+'), Some(_)) => (LineKind::Added, [false, true]),
            (Some(b'-'), Some(_)) => (LineKind::Removed, [true, false]),
            (Some(b' ') | None, Some(_)) => (LineKind::Same, [true, true]),
            _ => {
                let start = |sign| {
                    line.split(' ').find_map(|word: &str| {
                        word.strip_prefix(sign)?.split(',').next()?.parse().ok()
                    })
                };
                next = if line.starts_with("@@") {
                    start('-').zip(start('+')).map(Into::into)
                } else {
                    next.filter(|_| line.starts_with('\\'))
                };
                let is_noise = [
                    "index ",
                    "--- ",
                    "+++ ",
                    "diff --git ",
                    "new file mode 100644",
                ]
                .iter()
                .any(|start| line.starts_with(start));
                return (!is_noise).then_some((LineKind::About, [None; 2], line));
            }
        };
        let numbers = [0, 1].map(|side| next.filter(|_| sides[side]).map(|next| next[side]));
        next = next.map(|next| [0, 1].map(|side| next[side] + u64::from(sides[side])));
        Some((kind, numbers, line.get(1..).unwrap_or_default()))
    })
}

fn lines(call: &Call, patch: &Patch, paging: Paging) -> Result<Page<DiffLine>> {
    let (_, hunks) = patch
        .get(call.param::<usize>("index")?)
        .ok_or_else(|| Problem::missing("index"))?;
    let Page { items, next } = paging.of(numbered(hunks))?;
    let line = |(kind, [old, new], text): (_, [_; 2], &str)| {
        let shown = text.floor_char_boundary(LONGEST_LINE);
        DiffLine {
            kind,
            old,
            new,
            text: text[..shown].into(),
            cut: text.len() - shown,
        }
    };
    Ok(Page {
        items: items.into_iter().map(line).collect(),
        next,
    })
}

#[cfg(test)]
mod tests {
    use super::LineKind::{About, Added, Removed, Same};

    #[test]
    fn content_that_looks_like_a_heading_is_numbered_as_content() {
        let hunks = "index 1..2\n--- a/x\n+++ b/x\n@@ -4,2 +7,2 @@ f(-9 +9)\n same\n--- a/y\n\\ No newline\n+++ b/y\n";
        let expected = [
            (About, [None, None], "@@ -4,2 +7,2 @@ f(-9 +9)"),
            (Same, [Some(4), Some(7)], "same"),
            (Removed, [Some(5), None], "-- a/y"),
            (About, [None, None], "\\ No newline"),
            (Added, [None, Some(8)], "++ b/y"),
        ];
        assert_eq!(super::numbered(hunks).collect::<Vec<_>>(), expected);
    }
}
