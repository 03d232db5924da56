//! What a repository tells its agents, gathered as Claude Code gathers it. Nothing outside the repository is read.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use greenlit_core::text;
use regex::Regex;

use crate::Folder;

const DEEPEST: usize = 5;
const MOST_FILES: usize = 200;
const LONGEST: usize = 256 << 10;

/// Code comes first, so that nothing in it is taken for an import.
static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)```.*?```|`[^`\n]*`|(?:^|\s)@([\w.][^\s`]*)").expect("a valid pattern")
});

struct Gathered<'a> {
    folder: &'a Folder,
    seen: BTreeSet<PathBuf>,
    text: String,
}

/// `None` for one that leaves the repository.
fn joined(dir: &Path, written: &str) -> Option<PathBuf> {
    let mut path = dir.to_owned();
    for part in Path::new(written).components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::ParentDir if !path.pop() => return None,
            _ => {}
        }
    }
    Some(path)
}

impl Gathered<'_> {
    fn read(&mut self, path: &Path) -> Option<String> {
        let has_room = self.seen.len() < MOST_FILES && self.text.len() < LONGEST;
        self.folder
            .text(path)
            .ok()
            .filter(|_| has_room && self.seen.insert(path.to_owned()))
    }

    /// With the files that it imports. Says whether it was there.
    fn add(&mut self, path: &Path, depth: usize) -> bool {
        let Some(text) = self.read(path) else {
            return false;
        };
        self.text += &format!("## {}\n\n{}\n\n", path.display(), text.trim());
        let written = IMPORT
            .captures_iter(&text)
            .filter_map(|found| found.get(1))
            .filter(|_| depth < DEEPEST);
        for name in written.map(|name| name.as_str().trim_end_matches(['.', ',', ';', ':', ')'])) {
            if let Some(file) = joined(path.parent().unwrap_or(path), name) {
                self.add(&file, depth + 1);
            }
        }
        true
    }

    fn add_rules(&mut self, dir: &Path, depth: usize) {
        for name in self.folder.names(dir).unwrap_or_default() {
            if name.ends_with('/') && depth < DEEPEST {
                self.add_rules(&dir.join(name), depth + 1);
            } else if name.to_lowercase().ends_with(".md") {
                self.add(&dir.join(name), 0);
            }
        }
    }

    /// Only what each is for, which its front matter says.
    fn add_skills(&mut self, dir: &Path) {
        for file in self
            .folder
            .names(dir)
            .unwrap_or_default()
            .iter()
            .map(|name| dir.join(name).join("SKILL.md"))
        {
            if let Some(about) = self
                .read(&file)
                .as_deref()
                .and_then(|text| text.split("---").nth(1))
            {
                self.text += &format!(
                    "## A skill: read {} where it applies\n\n{}\n\n",
                    file.display(),
                    text::clip(about.trim(), 2000)
                );
            }
        }
    }
}

/// Those of each folder from the root down to `workdir`. Of `names`, a folder gives the first that it has.
pub fn gather(folder: &Folder, workdir: &Path, names: &[&str]) -> String {
    let mut gathered = Gathered {
        folder,
        seen: BTreeSet::new(),
        text: String::new(),
    };
    for dir in workdir.ancestors().collect::<Vec<_>>().into_iter().rev() {
        _ = names.iter().any(|name| gathered.add(&dir.join(name), 0));
        gathered.add_rules(&dir.join(".claude/rules"), 0);
        gathered.add_skills(&dir.join(".claude/skills"));
    }
    text::clip(gathered.text.trim_end(), LONGEST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn imports_are_followed_once_and_never_out_of_the_repository_or_from_code() {
        let outer = tempfile::tempdir().unwrap();
        let root = outer.path().join("repo");
        let files = [
            ("../secret", "SECRET"),
            (
                "CLAUDE.md",
                "\u{feff}@docs/a.md\r\nSee @../secret, @link, `@code.md` and me@code.md.\r\n```\r\n@code.md\r\n```",
            ),
            ("docs/a.md", "FIRST, and @../b.md."),
            ("b.md", "SECOND @CLAUDE.md @docs/a.md"),
            ("code.md", "CODE"),
            ("app/AGENTS.md", "NEAREST"),
        ];
        for (path, text) in files {
            std::fs::create_dir_all(
                root.join(path)
                    .parent()
                    .unwrap()
                    .components()
                    .take_while(|part| *part != Component::ParentDir)
                    .collect::<PathBuf>(),
            )
            .unwrap();
            std::fs::write(root.join(path), text).unwrap();
        }
        std::os::unix::fs::symlink("../secret", root.join("link")).unwrap();
        let text = gather(
            &Folder::open(&root).unwrap(),
            "app".as_ref(),
            &["CLAUDE.md", "AGENTS.md"],
        );
        assert_eq!(
            ["FIRST", "SECOND", "NEAREST", "SECRET", "CODE"].map(|word| text.matches(word).count()),
            [1, 1, 1, 0, 0]
        );
    }
}
