//! Merging lines that two sides have only added at the same place, as to a changelog. git calls that a conflict.

use std::path::{Path, PathBuf};

use greenlit_core::ids::ObjectId;
use greenlit_fs::At;

use crate::call::{path_of, records};
use crate::{Merged, Repo, Result, has_conflict_markers};

/// Longer than any that a file has of its own, or that git's default would leave in one.
const MARKER: usize = 97;

type Lines<'a> = Vec<&'a [u8]>;

/// In prose, a heading that both start with is kept once. In code a first line that both have, such as `#[test]`, belongs to each.
fn side_by_side<'a>(ours: &[&'a [u8]], theirs: &[&'a [u8]], is_prose: bool) -> Lines<'a> {
    let holds = |long: &[&[u8]], short: &[&[u8]]| {
        short.is_empty() || long.windows(short.len()).any(|part| part == short)
    };
    let shared = ours
        .iter()
        .zip(theirs)
        .take_while(|(one, other)| is_prose && one == other)
        .count();
    if holds(ours, theirs) {
        ours.to_vec()
    } else if holds(theirs, ours) {
        theirs.to_vec()
    } else {
        let is_blank = |lines: &[&[u8]]| {
            lines
                .last()
                .is_some_and(|line| line.trim_ascii().is_empty())
        };
        let gap = usize::from(shared > 0 && is_blank(ours) && is_blank(theirs));
        [&ours[..ours.len() - gap], &theirs[shared..]].concat()
    }
}

/// `marked` is in the style `diff3`. `None` if any conflict is about a line that was there before.
fn settled(marked: &[u8], is_prose: bool) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    let mut parts: Vec<Lines<'_>> = Vec::new();
    for line in marked.split_inclusive(|byte| *byte == b'\n') {
        let marker = line
            .get(..MARKER)
            .filter(|start| start.iter().all(|byte| *byte == line[0]));
        match (marker.map(|marker| marker[0]), &mut parts[..]) {
            (Some(b'<'), []) | (Some(b'|'), [_]) | (Some(b'='), [_, _]) => parts.push(Vec::new()),
            (Some(b'>'), [ours, base, theirs]) if base.is_empty() => {
                text.extend(side_by_side(ours, theirs, is_prose).concat());
                parts.clear();
            }
            (Some(b'>'), [_, ..]) => return None,
            (_, [.., part]) => part.push(line),
            (_, []) => text.extend(line),
        }
    }
    parts.is_empty().then_some(text)
}

/// `versions` are the base's, ours and theirs.
async fn blob_of(repo: &Repo, versions: &[Vec<u8>], is_prose: bool) -> Result<Option<ObjectId>> {
    let scratch = tempfile::tempdir().at("a temporary folder")?;
    let files = ["base", "ours", "theirs"].map(|name| scratch.path().join(name));
    for (file, bytes) in files.iter().zip(versions) {
        std::fs::write(file, bytes).at(file)?;
    }
    let [base, ours, theirs] = files.each_ref().map(|file| file.to_string_lossy());
    let size = format!("--marker-size={MARKER}");
    let output = repo
        .git
        .output(
            &["merge-file", "-p", "--diff3", &size, &ours, &base, &theirs],
            b"",
        )
        .await?;
    // Its status is the number of conflicts.
    match settled(&output.stdout, is_prose)
        .filter(|_| matches!(output.status.code(), Some(1..=127)))
    {
        Some(text) => repo
            .git
            .id(&["hash-object", "-w", "--stdin"], &text)
            .await
            .map(Some),
        None => Ok(None),
    }
}

/// As [`Repo::merge`], but a file in which both sides only added lines gets both. One that the repository's attributes
/// keep from being merged as text does not.
pub async fn merge_with_additions(
    repo: &Repo,
    ours: &ObjectId,
    theirs: &ObjectId,
    is_prose: fn(&Path) -> bool,
) -> Result<Merged> {
    let Merged { tree, conflicts } = repo.merge(ours, theirs).await?;
    if conflicts.is_empty() {
        return Ok(Merged { tree, conflicts });
    }
    let args = [
        "merge-tree",
        "--write-tree",
        "--no-messages",
        "-z",
        ours.as_str(),
        theirs.as_str(),
    ];
    let listed = repo.git.output(&args, b"").await?.stdout;
    let stage = |record: &[u8]| {
        let tab = record.iter().position(|byte| *byte == b'\t')?;
        let (mode, rest) = std::str::from_utf8(&record[..tab]).ok()?.split_once(' ')?;
        Some((
            path_of(&record[tab + 1..]),
            mode.to_owned(),
            rest.split(' ').next()?.parse::<ObjectId>().ok()?,
        ))
    };
    let stages: Vec<(PathBuf, String, ObjectId)> =
        records(&listed).skip(1).filter_map(stage).collect();
    let marked = repo.lineage().files_at(&tree, &conflicts).await?;
    let mut entries = Vec::new();
    let mut left = Vec::new();
    for (path, marked) in conflicts.into_iter().zip(marked) {
        let own: Vec<_> = stages.iter().filter(|(at, ..)| *at == path).collect();
        let is_text = own.len() == 3
            && own
                .iter()
                .all(|(_, mode, _)| *mode == own[0].1 && mode.starts_with("100"))
            && has_conflict_markers(&marked);
        let ids: Vec<&ObjectId> = own.iter().map(|(.., id)| id).collect();
        if is_text
            && let Some(blob) = blob_of(repo, &repo.git.blobs(&ids).await?, is_prose(&path)).await?
        {
            entries.extend(format!("{} {blob}\t", own[0].1).bytes());
            entries.extend(path.as_os_str().as_encoded_bytes().iter().chain(b"\0"));
        } else {
            left.push(path);
        }
    }
    if entries.is_empty() {
        return Ok(Merged {
            tree,
            conflicts: left,
        });
    }
    let (git, _scratch) = repo.git.with_own_index()?;
    git.text(&["read-tree", tree.as_str()]).await?;
    git.bytes(&["update-index", "-z", "--index-info"], &entries)
        .await?;
    Ok(Merged {
        tree: git.id(&["write-tree"], b"").await?,
        conflicts: left,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn both(ours: &str, base: &str, theirs: &str, is_prose: bool) -> Option<String> {
        let [open, middle, between, close] = ["<", "|", "=", ">"].map(|mark| mark.repeat(MARKER));
        let marked = format!(
            "top\n=======\n{open} a\n{ours}{middle} b\n{base}{between}\n{theirs}{close} c\nend\n"
        );
        let text = String::from_utf8(settled(marked.as_bytes(), is_prose)?).unwrap();
        Some(
            text.strip_prefix("top\n=======\n")?
                .strip_suffix("end\n")?
                .to_owned(),
        )
    }

    #[test]
    fn only_additions_are_joined_and_no_line_of_code_is_shared() {
        assert_eq!(both("a\r\n", "", "b\r\n", false).unwrap(), "a\r\nb\r\n");
        assert_eq!(
            both("#[test]\na\n", "", "#[test]\nb\n", false).unwrap(),
            "#[test]\na\n#[test]\nb\n"
        );
        assert_eq!(
            both("# New\n- a\n\n", "", "# New\n- b\n\n", true).unwrap(),
            "# New\n- a\n- b\n\n"
        );
        assert_eq!(both("a\n", "", "b\na\n", false).unwrap(), "b\na\n");
        assert_eq!(both("a\n", "old\n", "b\n", true), None);
    }
}
