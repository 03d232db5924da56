//! Reading trees, and the differences between them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use greenlit_core::ids::ObjectId;
use greenlit_core::record::{Change, ChangeKind};

use crate::Result;
use crate::call::{Git, parse_id, path_of, records};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TreeEntry {
    pub mode: u32,
    pub id: ObjectId,
}

impl TreeEntry {
    pub fn is_file(&self) -> bool {
        self.mode & 0o170_000 == 0o100_000
    }

    /// By the id of the empty file, in a SHA-1 or a SHA-256 repository.
    pub fn is_empty(&self) -> bool {
        ["e69de29bb2d1d6434b8b29ae775ad8c2e48c5391", "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813"]
            .contains(&self.id.as_str())
    }

    /// Its record for `update-index -z --index-info`. A mode of 0 removes the path.
    pub(crate) fn index_info(&self, path: &std::path::Path) -> Vec<u8> {
        [format!("{:o} {}\t", self.mode, self.id).as_bytes(), path.as_os_str().as_encoded_bytes(), b"\0"].concat()
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == 0o160_000
    }
}

pub type Listing = BTreeMap<PathBuf, TreeEntry>;

impl Git {
    pub async fn tree_of(&self, commit: &ObjectId) -> Result<ObjectId> {
        self.id(&["rev-parse", "--verify", &format!("{commit}^{{tree}}")], b"").await
    }

    pub async fn list(&self, tree: &ObjectId) -> Result<Listing> {
        let output = self.bytes(&["ls-tree", "-r", "-z", "--full-tree", tree.as_str()], b"").await?;
        let entry = |record: &[u8]| {
            let (head, path) = record.split_at(record.iter().position(|byte| *byte == b'\t').unwrap_or(0));
            let mode = u32::from_str_radix(&String::from_utf8_lossy(&head[..6.min(head.len())]), 8).unwrap_or(0);
            let id = parse_id("ls-tree", head.rsplit(|byte| *byte == b' ').next().unwrap_or_default())?;
            Ok((path_of(&path[1..]), TreeEntry { mode, id }))
        };
        records(&output).map(entry).collect()
    }

    pub async fn blobs(&self, ids: &[&ObjectId]) -> Result<Vec<Vec<u8>>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let input: String = ids.iter().map(|id| format!("{id}\n")).collect();
        let output = self.bytes(&["cat-file", "--batch=%(objectsize)"], input.as_bytes()).await?;
        let mut rest = output.as_slice();
        let mut next = || {
            let (size, body) = rest.split_at(rest.iter().position(|byte| *byte == b'\n')?);
            let (blob, after) = body[1..].split_at_checked(str::from_utf8(size).ok()?.parse().ok()?)?;
            rest = after.get(1..)?;
            Some(blob.to_vec())
        };
        let missing = |id| crate::Error::Git { verb: "cat-file".into(), said: format!("{id} is missing") };
        ids.iter().map(|id| next().ok_or_else(|| missing(id))).collect()
    }

    /// Each change beside its exact path, which `Change` holds only as text.
    pub async fn changes(&self, from: &ObjectId, to: &ObjectId) -> Result<Vec<(PathBuf, Change)>> {
        let args = ["diff-tree", "-r", "-z", "--no-renames", "--raw", "--numstat", from.as_str(), to.as_str()];
        let output = self.bytes(&args, b"").await?;
        let mut records = records(&output).peekable();
        let mut changes = Vec::new();
        while let Some(raw) = records.next_if(|record| record.starts_with(b":")) {
            let kind = match raw.last() {
                Some(b'A') => ChangeKind::Added,
                Some(b'D') => ChangeKind::Deleted,
                _ => ChangeKind::Modified,
            };
            let path = path_of(records.next().unwrap_or_default());
            changes.push((path.clone(), Change { path: path.to_string_lossy().into(), kind, lines: None }));
        }
        for ((_, change), numbers) in changes.iter_mut().zip(records) {
            let numbers = String::from_utf8_lossy(numbers);
            let mut numbers = numbers.split('\t').map(|number| number.parse().ok());
            change.lines = numbers.next().flatten().zip(numbers.next().flatten());
        }
        Ok(changes)
    }
}
