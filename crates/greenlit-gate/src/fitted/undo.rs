//! Undoing each part of a change in turn, to show which parts the tests do not notice. That is
//! never held against the work.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use greenlit_core::fitted::Undone;
use greenlit_core::record::Defence;
use greenlit_ecosystem::syntax::Source;
use greenlit_fs::blocking;
use greenlit_git::Workspace;

use super::change::{Change, ChangedFile, Hunk};
use super::inquiry::{Inquiry, Variant};
use crate::Result;
use crate::stage::Ran;

const MOST_TRIED: usize = 8;
/// With the probes, it may take a third as long as the stage did, or this long if that is more.
const LEAST_TIME: Duration = Duration::from_secs(4);

/// One hunk that changes code.
struct Part {
    /// As `path:line`.
    place: String,
    /// Its file, as that is without it.
    without: (PathBuf, String),
}

/// `None` for a change of one part, which the seed shows the absence of. `started` is when the
/// probes began.
pub async fn each_part(
    inquiry: &mut Inquiry<'_>,
    workspace: &mut Workspace,
    whole: &Ran,
    started: Instant,
) -> Result<Option<Undone>> {
    let allowed = (whole.elapsed / 3).max(LEAST_TIME);
    let mut longest = started.elapsed();
    let change = inquiry.change.clone();
    let (count, parts) = blocking(move || parts(&change)).await;
    if count < 2 {
        return Ok(None);
    }
    let mut undone = Undone {
        parts: count,
        tried: 0,
        unnoticed: Vec::new(),
    };
    let only = inquiry.repaired.names.clone();
    for part in parts {
        // A run can take longer than any before it, so a quarter of that is kept in hand.
        if started.elapsed() + longest + longest / 4 > allowed {
            break;
        }
        let began = Instant::now();
        let variant = Variant {
            planted: &[part.without],
            only: &only,
            probing: None,
            is_on_the_seed: false,
            defence: Defence::RealTest,
        };
        let ran = inquiry.run(workspace, whole, variant).await?;
        longest = longest.max(began.elapsed());
        let tally = ran.census.tally();
        undone.tried += 1;
        undone.unnoticed.extend(
            (tally.passed > 0 && tally.failed == 0 && ran.end == whole.end).then_some(part.place),
        );
    }
    Ok(Some(undone))
}

/// How many there are, and the first of them.
fn parts(change: &Change) -> (usize, Vec<Part>) {
    let mut all: Vec<(&ChangedFile, &Hunk)> = Vec::new();
    for file in change.files.iter().filter(|file| file.old.is_some()) {
        let codes = [
            file.old.as_ref().map(Source::code).unwrap_or_default(),
            file.new.code(),
        ];
        let [old, new] = codes
            .each_ref()
            .map(|code| code.lines().collect::<Vec<_>>());
        let squeezed = |lines: Option<&[&str]>| {
            lines
                .unwrap_or_default()
                .concat()
                .replace(char::is_whitespace, "")
        };
        let changes_code = |hunk: &&Hunk| {
            squeezed(old.get(hunk.old.clone())) != squeezed(new.get(hunk.new.clone()))
        };
        all.extend(
            file.hunks
                .iter()
                .filter(changes_code)
                .map(|hunk| (file, hunk)),
        );
    }
    let part = |(file, hunk): &(&ChangedFile, &Hunk)| {
        let old = file
            .old
            .as_ref()
            .map_or("", |old| &old.text)
            .split_inclusive('\n');
        let new = || file.new.text.split_inclusive('\n');
        let lines = new()
            .take(hunk.new.start)
            .chain(old.skip(hunk.old.start).take(hunk.old.len()))
            .chain(new().skip(hunk.new.end));
        Part {
            place: format!("{}:{}", file.new.path.display(), hunk.new.start + 1),
            without: (file.new.path.clone(), lines.collect()),
        }
    };
    (all.len(), all.iter().take(MOST_TRIED).map(part).collect())
}
