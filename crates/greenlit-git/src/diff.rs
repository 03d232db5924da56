//! Reading files, and the differences between trees.

use std::path::PathBuf;

use greenlit_core::ids::ObjectId;
use greenlit_core::record::{Change, ChangeKind};

use crate::Result;
use crate::call::{Git, path_of, records};

impl Git {
    pub async fn blobs(&self, ids: &[&ObjectId]) -> Result<Vec<Vec<u8>>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let input: String = ids.iter().map(|id| format!("{id}\n")).collect();
        let output = self
            .bytes(&["cat-file", "--batch=%(objectsize)"], input.as_bytes())
            .await?;
        let mut rest = output.as_slice();
        let mut next = || {
            let (size, body) = rest.split_at(rest.iter().position(|byte| *byte == b'\n')?);
            let (blob, after) =
                body[1..].split_at_checked(str::from_utf8(size).ok()?.parse().ok()?)?;
            rest = after.get(1..)?;
            Some(blob.to_vec())
        };
        let missing = |id| crate::Error::Git {
            verb: "cat-file".into(),
            said: format!("{id} is missing"),
        };
        ids.iter()
            .map(|id| next().ok_or_else(|| missing(id)))
            .collect()
    }

    /// In bytes.
    pub async fn sizes(&self, ids: &[&ObjectId]) -> Result<Vec<usize>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let input: String = ids.iter().map(|id| format!("{id}\n")).collect();
        let output = self
            .bytes(
                &["cat-file", "--batch-check=%(objectsize)"],
                input.as_bytes(),
            )
            .await?;
        let size = |line: &str| {
            line.parse().map_err(|_| crate::Error::Git {
                verb: "cat-file".into(),
                said: line.to_owned(),
            })
        };
        String::from_utf8_lossy(&output).lines().map(size).collect()
    }

    /// Each change beside its exact path, which `Change` holds only as text.
    pub async fn changes(&self, from: &ObjectId, to: &ObjectId) -> Result<Vec<(PathBuf, Change)>> {
        let args = [
            "diff-tree",
            "-r",
            "-z",
            "--no-renames",
            "--raw",
            "--numstat",
            from.as_str(),
            to.as_str(),
        ];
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
            changes.push((
                path.clone(),
                Change {
                    path: path.to_string_lossy().into(),
                    kind,
                    lines: None,
                },
            ));
        }
        for ((_, change), numbers) in changes.iter_mut().zip(records) {
            let numbers = String::from_utf8_lossy(numbers);
            let mut numbers = numbers.split('\t').map(|number| number.parse().ok());
            change.lines = numbers.next().flatten().zip(numbers.next().flatten());
        }
        Ok(changes)
    }
}
