//! All the files of a tree. One tree's are read in full, and another's are those with the
//! difference laid over them.

use std::cmp::Ordering;
use std::ops::Index;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use greenlit_core::ids::ObjectId;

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
        [
            "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
            "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
        ]
        .contains(&self.id.as_str())
    }

    /// Its record for `update-index -z --index-info`. A mode of 0 removes the path.
    pub(crate) fn index_info(&self, path: &std::path::Path) -> Vec<u8> {
        [
            format!("{:o} {}\t", self.mode, self.id).as_bytes(),
            path.as_os_str().as_encoded_bytes(),
            b"\0",
        ]
        .concat()
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == 0o160_000
    }
}

type File = Arc<(PathBuf, TreeEntry)>;

/// In the order of their paths. It is cheap to clone.
#[derive(Clone, Default)]
pub struct Listing(Arc<[File]>);

/// The order of `Path`, for paths as git writes them, without taking them apart.
fn order(one: &Path, other: &Path) -> Ordering {
    let [one, other] = [one, other].map(|path| path.as_os_str().as_encoded_bytes());
    let same = one
        .iter()
        .zip(other)
        .take_while(|(one, other)| one == other)
        .count();
    let next = |path: &[u8]| {
        path.get(same)
            .map(|byte| if *byte == b'/' { 0 } else { *byte })
    };
    next(one).cmp(&next(other))
}

impl FromIterator<(PathBuf, TreeEntry)> for Listing {
    fn from_iter<I: IntoIterator<Item = (PathBuf, TreeEntry)>>(files: I) -> Self {
        let mut files: Vec<File> = files.into_iter().map(Arc::new).collect();
        files.sort_by(|one, other| order(&one.0, &other.0));
        Self(files.into())
    }
}

impl<P: AsRef<Path>> Index<P> for Listing {
    type Output = TreeEntry;

    fn index(&self, path: P) -> &TreeEntry {
        self.get(path).expect("a path of the listing")
    }
}

impl Listing {
    fn place_of(&self, path: &Path) -> usize {
        self.0.partition_point(|file| file.0.as_path() < path)
    }

    pub fn get(&self, path: impl AsRef<Path>) -> Option<&TreeEntry> {
        self.0
            .get(self.place_of(path.as_ref()))
            .filter(|file| file.0 == path.as_ref())
            .map(|file| &file.1)
    }

    pub fn contains_key(&self, path: impl AsRef<Path>) -> bool {
        self.get(path).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&PathBuf, &TreeEntry)> {
        self.0.iter().map(|file| (&file.0, &file.1))
    }

    pub fn keys(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter().map(|file| &file.0)
    }

    /// The file at this path, or those in the folder there.
    pub fn under<'a>(&'a self, path: &Path) -> impl Iterator<Item = &'a PathBuf> + use<'a> {
        let rest = &self.0[self.place_of(path)..];
        rest[..rest.partition_point(|file| file.0.starts_with(path))]
            .iter()
            .map(|file| &file.0)
    }

    /// Each folder that leads to a file, the root too.
    pub fn folders(&self) -> std::collections::BTreeSet<&Path> {
        let mut parents: Vec<&Path> = self.keys().filter_map(|path| path.parent()).collect();
        parents.dedup_by_key(|parent| parent.as_os_str());
        parents.into_iter().flat_map(Path::ancestors).collect()
    }

    /// The paths that only one of the two has, or that differ, in order.
    pub fn changed_from<'a>(&'a self, other: &'a Self) -> Vec<&'a Path> {
        let mut ours = &self.0[..];
        let mut theirs = &other.0[..];
        let mut changed = Vec::new();
        while let ([one, ..], [two, ..]) = (ours, theirs) {
            let is_shared = Arc::ptr_eq(one, two);
            let order = if is_shared {
                Ordering::Equal
            } else {
                order(&one.0, &two.0)
            };
            if !is_shared && one != two {
                changed.push(if order.is_le() { one } else { two }.0.as_path());
            }
            ours = &ours[usize::from(order.is_le())..];
            theirs = &theirs[usize::from(order.is_ge())..];
        }
        changed.extend(ours.iter().chain(theirs).map(|file| file.0.as_path()));
        changed
    }

    /// An entry with a mode of 0 takes its path out.
    fn with(&self, changes: &Self) -> Self {
        let mut files = Vec::with_capacity(self.0.len());
        let mut from = 0;
        for change in changes.0.iter() {
            let at = self.place_of(&change.0);
            files.extend(
                self.0[from..at]
                    .iter()
                    .chain((change.1.mode != 0).then_some(change))
                    .cloned(),
            );
            from = at + usize::from(self.0.get(at).is_some_and(|file| file.0 == change.0));
        }
        files.extend_from_slice(&self.0[from..]);
        Self(files.into())
    }
}

fn entry(mode: &[u8], id: &[u8]) -> Result<TreeEntry> {
    let mode = u32::from_str_radix(&String::from_utf8_lossy(mode), 8).unwrap_or(0);
    Ok(TreeEntry {
        mode,
        id: parse_id("ls-tree", id)?,
    })
}

fn parse(output: &[u8]) -> Result<Listing> {
    let file = |record: &[u8]| {
        let (head, path) =
            record.split_at(record.iter().position(|byte| *byte == b'\t').unwrap_or(0));
        let field = |at| head.split(|byte| *byte == b' ').nth(at).unwrap_or_default();
        Ok((path_of(&path[1..]), entry(field(0), field(2))?))
    };
    records(output).map(file).collect()
}

impl Git {
    pub async fn list(&self, tree: &ObjectId) -> Result<Listing> {
        parse(
            &self
                .bytes(&["ls-tree", "-r", "-z", "--full-tree", tree.as_str()], b"")
                .await?,
        )
    }

    /// The same, given the files of another tree that this repository has.
    pub async fn list_from(
        &self,
        (known, files): &(ObjectId, Listing),
        tree: &ObjectId,
    ) -> Result<Listing> {
        let args = [
            "diff-tree",
            "-r",
            "-z",
            "--no-renames",
            "--ignore-submodules=none",
            known.as_str(),
            tree.as_str(),
        ];
        let output = self.bytes(&args, b"").await?;
        let change = |[raw, path]: &[&[u8]; 2]| {
            let field = |at| raw.split(|byte| *byte == b' ').nth(at).unwrap_or_default();
            Ok((path_of(path), entry(field(1), field(3))?))
        };
        Ok(files.with(
            &records(&output)
                .collect::<Vec<_>>()
                .as_chunks()
                .0
                .iter()
                .map(change)
                .collect::<Result<_>>()?,
        ))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;

    #[test]
    fn it_agrees_with_a_map_of_paths() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut files = |modes: &[u32]| -> BTreeMap<PathBuf, TreeEntry> {
            let names = ["a", "a.b", "a-b", "a0", "é", " "];
            let file = |_| {
                let path = (0..random.usize(1..4))
                    .map(|_| names[random.usize(..names.len())])
                    .collect();
                (
                    path,
                    TreeEntry {
                        mode: modes[random.usize(..modes.len())],
                        id: "0".repeat(40).parse().unwrap(),
                    },
                )
            };
            (0..30).map(file).collect()
        };
        for _ in 0..200 {
            let old = files(&[1, 2]);
            let changes = files(&[0, 1, 2]);
            let mut new: BTreeMap<_, _> = old.clone().into_iter().chain(changes.clone()).collect();
            new.retain(|_, entry| entry.mode != 0);
            let before: Listing = old.clone().into_iter().rev().collect();
            let after = before.with(&changes.into_iter().collect());
            assert!(after.iter().eq(&new));
            let differing: BTreeSet<_> = old
                .keys()
                .chain(new.keys())
                .filter(|path| old.get(*path) != new.get(*path))
                .collect();
            assert!(after.changed_from(&before).into_iter().eq(differing));
            assert!(old.keys().all(|path| after.get(path) == new.get(path)));
            assert!(
                after
                    .under("a".as_ref())
                    .eq(new.keys().filter(|path| path.starts_with("a")))
            );
        }
    }
}
