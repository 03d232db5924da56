//! Looking for texts in all that a commit has.

use std::collections::BTreeSet;

use greenlit_core::ids::ObjectId;
use greenlit_core::secrets::Unseen;

use crate::call::{parse_id, records};
use crate::{Repo, Result};

const LARGEST_SEARCHED: usize = 4 << 20;
const READ_AT_ONCE: usize = 32 << 20;

/// Those of the values that the commit has neither in a path nor in a file of up to 4 MiB.
pub async fn absent_from(
    repo: &Repo,
    commit: &ObjectId,
    values: Vec<String>,
) -> Result<Vec<String>> {
    let mut unseen = Unseen::new(values);
    if unseen.is_empty() {
        return Ok(Vec::new());
    }
    let listing = repo
        .git
        .bytes(
            &["ls-tree", "-r", "-l", "-z", "--full-tree", commit.as_str()],
            b"",
        )
        .await?;
    let mut batches = vec![BTreeSet::new()];
    let mut room = READ_AT_ONCE;
    for record in records(&listing) {
        let (about, path) =
            record.split_at(record.iter().position(|byte| *byte == b'\t').unwrap_or(0));
        unseen.look_in(path);
        let about = String::from_utf8_lossy(about);
        let [_, "blob", id, size] = about.split_whitespace().collect::<Vec<_>>()[..] else {
            continue;
        };
        let Some(size) = size
            .parse::<usize>()
            .ok()
            .filter(|size| *size <= LARGEST_SEARCHED)
        else {
            continue;
        };
        if size > room {
            batches.push(BTreeSet::new());
            room = READ_AT_ONCE;
        }
        room -= size;
        let last = batches.len() - 1;
        batches[last].insert(parse_id("ls-tree", id.as_bytes())?);
    }
    for batch in batches {
        if !unseen.is_empty() {
            repo.git
                .blobs(&batch.iter().collect::<Vec<_>>())
                .await?
                .iter()
                .for_each(|blob| unseen.look_in(blob));
        }
    }
    Ok(unseen.into_values())
}
