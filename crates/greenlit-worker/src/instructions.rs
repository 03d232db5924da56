//! What a user and their repository tell an agent. The repository's part is read from the baseline, so no attempt can
//! rewrite the next one's rules.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use greenlit_core::text;
use greenlit_git::{Listing, Result, Workspace};
use regex::Regex;

const DEEPEST: usize = 5;
const MOST_FILES: usize = 200;
const MOST_POINTED_TO: usize = 50;
const MOST_LINKS: usize = 8;
const LONGEST: usize = 256 << 10;

/// Code comes first, so that nothing in it is taken for an import.
static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)```.*?```|`[^`\n]*`|(?:^|\s)@([\w.~/][^\s`]*)").expect("a valid pattern")
});

/// Where an agent looks for its instructions, in each folder from the root down to the job's.
#[derive(Clone, Default)]
pub struct Layout {
    /// A folder gives the first of these that it has.
    pub(crate) names: &'static [&'static str],
    pub(crate) rules: &'static [&'static str],
    pub(crate) skills: &'static [&'static str],
    /// The user's own files and folders of rules, by their whole paths.
    pub(crate) users: Vec<PathBuf>,
    pub(crate) home: PathBuf,
}

/// A whole path is the user's, and any other the baseline's. Only a file of the user's leads to another of theirs.
struct Gathered<'a> {
    layout: &'a Layout,
    workspace: &'a Workspace,
    files: Listing,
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
            Component::RootDir => path = dir.is_absolute().then(|| "/".into())?,
            _ => {}
        }
    }
    Some(path)
}

fn is_markdown(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
}

impl Gathered<'_> {
    /// Through the baseline's symbolic links, as long as they stay inside it.
    async fn resolve(&self, path: &Path) -> Result<Option<PathBuf>> {
        let mut path = path.to_owned();
        for _ in 0..MOST_LINKS {
            let entry = path
                .ancestors()
                .find(|above| self.files.contains_key(above))
                .unwrap_or(&path);
            let Some(target) = self.workspace.read_link(&self.files, entry).await? else {
                return Ok(Some(path));
            };
            let Some(real) = joined(entry.parent().unwrap_or(entry), &target) else {
                return Ok(None);
            };
            path = real
                .join(path.strip_prefix(entry).unwrap_or(&path))
                .components()
                .collect();
        }
        Ok(None)
    }

    /// With its real path. Each file is read once.
    async fn read(&mut self, path: &Path) -> Result<Option<(PathBuf, String)>> {
        let has_room = self.seen.len() < MOST_FILES && self.text.len() < LONGEST;
        let real = self.resolve(path).await?;
        let Some(real) = real.filter(|real| has_room && !self.seen.contains(real)) else {
            return Ok(None);
        };
        let bytes = match real.is_absolute() {
            true => real.is_file().then(|| std::fs::read(&real).ok()).flatten(),
            false => self.workspace.read_one(&self.files, &real).await?,
        };
        self.seen.extend(bytes.is_some().then(|| real.clone()));
        let text = bytes.map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.into_owned());
        Ok(text
            .filter(|text| !text.contains('\0'))
            .map(|text| (real, text)))
    }

    /// With the files that it imports. Says whether it was there.
    async fn add(&mut self, path: &Path) -> Result<bool> {
        let before = self.text.len();
        let mut ahead = vec![(path.to_owned(), 0)];
        while let Some((path, depth)) = ahead.pop() {
            let Some((path, text)) = self.read(&path).await? else {
                continue;
            };
            let shown = path
                .strip_prefix(&self.layout.home)
                .ok()
                .filter(|_| path.is_absolute());
            let shown = shown.map_or(path.clone(), |rest| Path::new("~").join(rest));
            self.text += &format!("## {}\n\n{}\n\n", shown.display(), text.trim());
            let written = IMPORT
                .captures_iter(&text)
                .filter_map(|found| found.get(1))
                .filter(|_| depth < DEEPEST);
            let imports = written.filter_map(|name| {
                let name = name.as_str().trim_end_matches(['.', ',', ';', ':', ')']);
                match name.strip_prefix("~/") {
                    Some(rest) => path.is_absolute().then(|| self.layout.home.join(rest)),
                    None => joined(path.parent()?, name),
                }
            });
            let imports: Vec<_> = imports
                .take(MOST_FILES)
                .map(|file| (file, depth + 1))
                .collect();
            ahead.extend(imports.into_iter().rev());
        }
        Ok(self.text.len() > before)
    }

    async fn under(&self, dir: &Path) -> Result<Vec<PathBuf>> {
        let dir = self.resolve(dir).await?;
        Ok(dir
            .iter()
            .flat_map(|dir| self.files.under(dir))
            .cloned()
            .collect())
    }

    /// Only what each is for, which its front matter says.
    async fn add_skills(&mut self, dir: &Path) -> Result<()> {
        for path in self.under(dir).await? {
            // A skill's folder may be a link, which is listed without its files.
            let file = if path.ends_with("SKILL.md") {
                path
            } else {
                path.join("SKILL.md")
            };
            if let Some((file, text)) = self.read(&file).await?
                && let Some(about) = text.split("---").nth(1)
            {
                let about = text::clip(about.trim(), 2000);
                self.text += &format!(
                    "## A skill: read {} where it applies\n\n{about}\n\n",
                    file.display()
                );
            }
        }
        Ok(())
    }

    /// Those further down, which a plain agent reads when it gets there.
    fn point_to_the_rest(&mut self, workdir: &Path) {
        let is_named = |path: &&PathBuf| self.layout.names.iter().any(|name| path.ends_with(name));
        let is_below = |path: &&PathBuf| {
            path.parent()
                .is_some_and(|dir| dir != workdir && dir.starts_with(workdir))
        };
        let rest = self
            .files
            .keys()
            .filter(is_named)
            .filter(is_below)
            .filter(|path| !self.seen.contains(*path));
        let rest: String = rest
            .take(MOST_POINTED_TO)
            .map(|path| format!("- {}\n", path.display()))
            .collect();
        if !rest.is_empty() {
            self.text += &format!("## Read each of these before you change its folder\n\n{rest}");
        }
    }
}

impl Layout {
    /// The user's first, so that the repository's are nearer.
    pub async fn gather(&self, workspace: &Workspace, workdir: &Path) -> Result<String> {
        let files = workspace.list(workspace.baseline()).await?;
        let mut all = Gathered {
            layout: self,
            workspace,
            files,
            seen: BTreeSet::new(),
            text: String::new(),
        };
        for own in &self.users {
            let mut walk = ignore::WalkBuilder::new(own);
            walk.standard_filters(false)
                .follow_links(true)
                .max_depth(Some(DEEPEST))
                .sort_by_file_name(Ord::cmp);
            let found = walk
                .build()
                .flatten()
                .map(ignore::DirEntry::into_path)
                .filter(|path| is_markdown(path));
            for file in found.take(MOST_FILES).collect::<Vec<_>>() {
                all.add(&file).await?;
            }
        }
        for dir in workdir.ancestors().collect::<Vec<_>>().into_iter().rev() {
            for name in self.names {
                if all.add(&dir.join(name)).await? {
                    break;
                }
            }
            for rules in self.rules {
                for file in all
                    .under(&dir.join(rules))
                    .await?
                    .iter()
                    .filter(|file| is_markdown(file))
                {
                    all.add(file).await?;
                }
            }
            for skills in self.skills {
                all.add_skills(&dir.join(skills)).await?;
            }
        }
        all.point_to_the_rest(workdir);
        Ok(text::clip(all.text.trim_end(), LONGEST))
    }
}
