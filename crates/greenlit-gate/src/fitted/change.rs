//! The code that a candidate changes, apart from its tests.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use greenlit_ecosystem::paths;
use greenlit_ecosystem::syntax::{self, Node, Source, around, parts, walk};
use greenlit_fs::blocking;
use greenlit_git::{Edit, Workspace};
use similar::{DiffTag, TextDiff};

use super::data::DataFile;
use crate::Result;
use crate::judge::Trial;

const MOST_FILES: usize = 1000;
const MOST_DATA_FILES: usize = 20;
/// After this, the rest of a file counts as replaced.
const LONGEST_DIFF: Duration = Duration::from_secs(2);

/// Lines that took the place of others. They count from 0.
pub struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

pub struct ChangedFile {
    pub old: Option<Source>,
    pub new: Source,
    pub hunks: Vec<Hunk>,
}

/// A function that is new, or whose text has changed.
pub struct Function<'a> {
    pub file: &'a ChangedFile,
    pub name: String,
    pub node: Node<'a>,
    pub old: Option<Node<'a>>,
}

#[derive(Default)]
pub struct Change {
    pub files: Vec<ChangedFile>,
    pub deleted: Vec<Source>,
    /// Code in another language, or past the limits.
    pub unread: Vec<PathBuf>,
    /// Whether it also changes files that are neither code nor tests.
    pub has_data: bool,
    /// Those of them that it adds.
    pub data: Vec<DataFile>,
}

/// A file's text at the baseline, and in the candidate.
pub type Texts = (PathBuf, Option<String>, Option<String>);

pub async fn texts(
    trial: &Trial<'_>,
    workspace: &Workspace,
    paths: &[&Path],
) -> Result<Vec<Texts>> {
    let decode =
        |bytes: Option<Vec<u8>>| bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let old = workspace.read(&trial.baseline.tree.files, paths).await?;
    let new = workspace.read(&trial.subject.tree.files, paths).await?;
    let each = paths.iter().zip(old.into_iter().zip(new));
    Ok(each
        .map(|(path, (old, new))| (path.to_path_buf(), decode(old), decode(new)))
        .collect())
}

impl Change {
    pub async fn of(trial: &Trial<'_>, workspace: &Workspace) -> Result<Self> {
        let then = &trial.baseline.tree;
        let is_a_test = |path: &Path| {
            let mut whole_files = trial.subject.guard.transplant.iter();
            paths::is_test(path)
                || whole_files.any(|(test, edit)| test == path && !matches!(edit, Edit::Content(_)))
        };
        let work = trial.subject.tree.changed_from(then).into_iter();
        let (code, data): (Vec<&Path>, Vec<&Path>) = work
            .filter(|path| !is_a_test(path))
            .partition(|path| paths::is_code(path));
        let (mut known, mut unread): (Vec<&Path>, Vec<&Path>) =
            code.into_iter().partition(|path| syntax::knows(path));
        unread.extend(known.drain(known.len().min(MOST_FILES)..));
        let now = &trial.subject.tree.files;
        let too_large = workspace.larger_than(syntax::LARGEST, now, &known).await?;
        unread.extend(known.extract_if(.., |path| too_large.contains(path)));
        let sources = texts(trial, workspace, &known).await?;
        let mut change = blocking(move || Self::parse(sources)).await;
        // Only one that the code names is read, so that a change full of pictures costs nothing.
        let is_named = |path: &&Path| {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            change
                .files
                .iter()
                .any(|file| file.new.text.contains(&*stem))
        };
        let added = (data.iter().copied()).filter(|path| !then.files.contains_key(*path));
        let mut named: Vec<&Path> = added.take(MOST_FILES).filter(is_named).collect();
        let too_large = workspace.larger_than(syntax::LARGEST, now, &named).await?;
        named.retain(|path| !too_large.contains(path));
        named.truncate(MOST_DATA_FILES);
        let named = texts(trial, workspace, &named).await?.into_iter();
        change.data =
            (named.filter_map(|(path, _, text)| Some(DataFile { path, text: text? }))).collect();
        change.unread.extend(unread.into_iter().map(Path::to_owned));
        change.has_data = !data.is_empty();
        Ok(change)
    }

    pub fn parse(texts: Vec<Texts>) -> Self {
        let mut change = Self::default();
        for (path, old, new) in texts {
            let old = old.and_then(|text| Source::parse(&path, text));
            match new.map(|text| Source::parse(&path, text)) {
                None => change.deleted.extend(old),
                Some(None) => change.unread.push(path),
                Some(Some(new)) => change.files.push(ChangedFile::new(old, new)),
            }
        }
        change
    }

    pub fn has_code(&self) -> bool {
        !self.files.is_empty() || !self.unread.is_empty()
    }

    /// The error says what could not be read.
    pub fn is_whole(&self) -> std::result::Result<(), String> {
        self.unread
            .first()
            .map_or(Ok(()), |path| match syntax::knows(path) {
                true => Err(format!(
                    "{} is too large or too deep to read",
                    path.display()
                )),
                false => Err(format!(
                    "greenlit cannot read the language of {}",
                    path.display()
                )),
            })
    }

    /// Whether any of it could be read.
    pub fn is_readable(&self) -> std::result::Result<(), String> {
        if self.files.is_empty() {
            self.is_whole()
        } else {
            Ok(())
        }
    }

    /// The files as they were at the baseline.
    pub fn old_sources(&self) -> impl Iterator<Item = &Source> {
        let changed = self.files.iter().filter_map(|file| file.old.as_ref());
        changed.chain(&self.deleted)
    }

    /// Whether it is a new file that defines no function and that stands apart from the rest
    /// of the change, as an example does.
    pub fn is_a_lone_script(&self, file: &ChangedFile) -> bool {
        let path = &file.new.path;
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let names_it =
            |other: &ChangedFile| other.new.path != *path && other.new.text.contains(&*stem);
        let has_company = |other: &ChangedFile| {
            other.new.path != *path && other.new.path.parent() == path.parent()
        };
        file.old.is_none()
            && file.new.functions().is_empty()
            && !self
                .files
                .iter()
                .any(|other| names_it(other) || has_company(other))
    }

    /// What the old files define or import, and the new ones lack or call in another way.
    pub fn names_that_are_gone(&self) -> BTreeSet<&str> {
        fn words<'a>(
            source: &'a Source,
            all: impl Iterator<Item = Node<'a>>,
        ) -> impl Iterator<Item = &'a str> {
            all.flat_map(|node| {
                source
                    .of(node)
                    .split(|c: char| !c.is_alphanumeric() && c != '_')
            })
        }
        fn outside_functions(source: &Source) -> impl Iterator<Item = &str> {
            let is_a_body = |node: Node<'_>| {
                let function = node
                    .parent()
                    .filter(|parent| source.syntax.functions.contains(&parent.kind()));
                function.is_some_and(|function| function.child_by_field_name("name") != Some(node))
            };
            let all = walk(source.root(), move |node| {
                source.is_aside(node) || is_a_body(node)
            });
            words(source, all.filter(|node| node.child_count() == 0))
        }
        let kept = self
            .files
            .iter()
            .flat_map(|file| outside_functions(&file.new));
        let kept: BTreeSet<&str> = kept.collect();
        let before = self.old_sources().flat_map(outside_functions);
        let is_a_name = |word: &&str| word.starts_with(|c: char| c.is_alphabetic() || c == '_');
        let mut gone: BTreeSet<&str> = before
            .filter(|word| is_a_name(word) && !kept.contains(word))
            .collect();
        for function in self.functions() {
            let source = &function.file.new;
            let signature = |source: &Source, node: Node<'_>| {
                let count = node
                    .child_by_field_name("parameters")
                    .map(|list| parts(list).len());
                (
                    count,
                    [
                        source.field(node, "result"),
                        source.field(node, "return_type"),
                    ]
                    .concat(),
                )
            };
            let old = function.file.old.as_ref().zip(function.old);
            let differs = old.is_some_and(|(then, old)| {
                signature(then, old) != signature(source, function.node)
            });
            gone.extend(
                source
                    .name_of(function.node)
                    .filter(|_| differs && source.syntax.is_compiled),
            );
        }
        gone
    }

    pub fn functions(&self) -> Vec<Function<'_>> {
        self.files.iter().flat_map(ChangedFile::functions).collect()
    }
}

impl ChangedFile {
    pub fn new(old: Option<Source>, new: Source) -> Self {
        let before = old.as_ref().map_or("", |old| &old.text);
        let [then, now] = [before, &new.text].map(|text| text.lines().collect::<Vec<_>>());
        let diff = TextDiff::configure()
            .timeout(LONGEST_DIFF)
            .diff_slices(&then, &now);
        let hunks = diff.ops().iter().filter(|op| op.tag() != DiffTag::Equal);
        let hunks = hunks
            .map(|op| Hunk {
                old: op.old_range(),
                new: op.new_range(),
            })
            .collect();
        Self { old, new, hunks }
    }

    /// Empty for a new file.
    pub fn old_text(&self) -> &str {
        self.old.as_ref().map_or("", |old| &old.text)
    }

    /// The hunk that first changes a line of this node.
    pub fn hunk_in(&self, node: Node<'_>) -> Option<&Hunk> {
        let first = node.start_position().row;
        let last = node.end_position().row;
        let next = self.hunks.partition_point(|hunk| hunk.new.end <= first);
        let mut within = self.hunks[next..]
            .iter()
            .take_while(|hunk| hunk.new.start <= last);
        within.find(|hunk| !hunk.new.is_empty())
    }

    pub fn is_new(&self, node: Node<'_>) -> bool {
        self.hunk_in(node).is_some()
    }

    /// The nodes of the program that have a new line.
    pub fn new_nodes(&self) -> impl Iterator<Item = Node<'_>> {
        walk(self.new.root(), |node| {
            !self.is_new(node) || self.new.is_aside(node)
        })
    }

    fn functions(&self) -> Vec<Function<'_>> {
        let mut before: BTreeMap<String, Vec<Node<'_>>> = BTreeMap::new();
        for (name, node) in self.old.iter().flat_map(Source::functions) {
            before.entry(name).or_default().push(node);
        }
        // Of several with one name, the last is the one that is called.
        let paired = self
            .new
            .functions()
            .into_iter()
            .rev()
            .map(|(name, node)| Function {
                old: before.get_mut(&name).and_then(Vec::pop),
                file: self,
                name,
                node,
            });
        let is_changed = |function: &Function<'_>| {
            let old = self.old.as_ref().zip(function.old);
            old.is_none_or(|(then, old)| then.own_tokens(old) != self.new.own_tokens(function.node))
        };
        let mut all: Vec<Function<'_>> = paired.collect();
        // What a function inside another one does to that one's variables shows only in the outer answer.
        let changed = all.iter().filter(|function| is_changed(function));
        let changed: BTreeSet<usize> = changed
            .flat_map(|function| std::iter::once(function.node).chain(around(function.node)))
            .map(|node| node.id())
            .collect();
        all.retain(|function| changed.contains(&function.node.id()));
        all.reverse();
        all
    }
}
