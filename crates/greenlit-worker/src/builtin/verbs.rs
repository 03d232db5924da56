//! What each verb does to the workspace, but for `run`. These block, and several may go at once.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use greenlit_core::scope::Globs;
use greenlit_core::secrets::Secrets;
use greenlit_core::text;
use greenlit_core::verbs::Verb;
use regex::Regex;
use tokio_util::sync::CancellationToken;

use super::catalogue::Arguments;
use super::edit;
use super::memory::{self, Stash};
use crate::Brief;
use crate::folder::{Folder, LARGEST_FILE};
use crate::index::Index;

const LONGEST_LINE: usize = 2000;
const MOST_MATCHES: usize = 200;
const MOST_RECENT: usize = 30;

/// The error is for the model to read, as the answer is.
pub type Answer = Result<String, String>;

/// Carries out one turn's verbs on the workspace's files, its index, the stash and the notes.
pub struct FileVerbs {
    pub folder: Folder,
    pub brief: Brief,
    pub stash: Stash,
    pub secrets: Secrets,
    pub cancel: CancellationToken,
    /// Loaded by the first verb that needs it.
    pub index: Arc<RwLock<Option<Index>>>,
    /// Whether nothing has been written since the index was refreshed.
    pub is_indexed: AtomicBool,
}

fn about(path: &Path) -> impl Fn(std::io::Error) -> String {
    move |error| match error.kind() {
        ErrorKind::NotFound => format!("{} does not exist", path.display()),
        _ => format!("{}: {error}", path.display()),
    }
}

fn regex(pattern: &str) -> Result<Regex, String> {
    Regex::new(pattern).map_err(|error| error.to_string())
}

/// Numbered lines, as many as were asked for and fit into `room` bytes, and where to go on.
fn excerpt(text: &str, arguments: &Arguments, room: usize) -> Answer {
    let first = arguments.number("offset").unwrap_or(1);
    let limit = arguments.number("limit").unwrap_or(usize::MAX).max(1);
    let pattern = arguments.maybe("pattern").map(regex).transpose()?;
    let total = text.lines().count();
    let wanted = (1..).zip(text.lines()).filter(|(number, line)| {
        *number >= first
            && pattern
                .as_ref()
                .is_none_or(|pattern| pattern.is_match(line))
    });
    let mut shown = String::new();
    for (count, (number, line)) in wanted.enumerate() {
        let line = format!("{number}\t{}\n", text::clip(line, LONGEST_LINE));
        if count == limit || (count > 0 && shown.len() + line.len() + 80 > room) {
            return Ok(format!(
                "{shown}[of {total} lines; go on with offset {number}]"
            ));
        }
        shown += &line;
    }
    Ok(if shown.is_empty() {
        format!("[no such lines; there are {total} in all]")
    } else {
        shown
    })
}

impl FileVerbs {
    pub fn act(&self, verb: Verb, arguments: &Arguments, room: usize) -> Answer {
        let folder = &self.folder;
        let name = arguments.text("name");
        let path = self.folder.inner(arguments.text("path"))?;
        let with_index = |query: &dyn Fn(&Index) -> Answer| {
            self.index().as_ref().map_or(Ok(String::new()), query)
        };
        match verb {
            Verb::Read if folder.is_dir(&path) => excerpt(
                &folder.names(&path).map_err(about(&path))?.join("\n"),
                arguments,
                room,
            ),
            Verb::Read => excerpt(&self.text(&path)?, arguments, room),
            Verb::Grep => self.grep(&regex(arguments.text("pattern"))?, &path),
            Verb::Write => self.write(self.in_scope(path)?, arguments),
            Verb::Edit => self.edit(self.in_scope(path)?, arguments),
            Verb::Recall => with_index(&|index| Ok(index.recall(folder, arguments.text("query")))),
            Verb::Get => with_index(&|index| index.get(folder, arguments.text("symbol"), &path)),
            Verb::Impact => with_index(&|index| Ok(index.impact(folder, arguments.text("symbol")))),
            Verb::Related => with_index(&|index| index.related(folder, &path)),
            Verb::Compress => with_index(&|index| index.outline(&path)),
            Verb::Recent => Ok(self.recent(&path)),
            Verb::Stash => match (arguments.maybe("text"), arguments.maybe("path")) {
                (Some(text), None) => self.stash.park(name, &self.secrets.redact(text)),
                (None, Some(_)) => self
                    .stash
                    .park(name, &self.secrets.redact(&self.text(&path)?)),
                _ => Err("give either `text` or `path`".into()),
            },
            Verb::Peek => excerpt(&self.stash.text(name)?, arguments, room),
            Verb::Remember => memory::set_note(
                &self.brief.notes,
                name,
                Some(&self.secrets.redact(arguments.text("text"))),
            ),
            Verb::Forget => memory::set_note(&self.brief.notes, name, None),
            Verb::Run => Err("a shell line runs only in the sandbox".into()),
        }
    }

    /// Redacted before any cut, which could leave part of a secret unrecognised.
    fn text(&self, path: &Path) -> Answer {
        Ok(self
            .secrets
            .redact_values(&self.folder.text(path).map_err(about(path))?))
    }

    fn index(&self) -> RwLockReadGuard<'_, Option<Index>> {
        if !self.is_indexed.load(Ordering::Acquire) {
            let mut index = self.index.write().unwrap_or_else(PoisonError::into_inner);
            if !self.is_indexed.load(Ordering::Acquire) {
                let is_first = index.is_none();
                let index = index.get_or_insert_with(|| Index::load(&self.brief.index));
                index.refresh(&self.folder, &self.cancel);
                if is_first && !self.cancel.is_cancelled() {
                    index.save(&self.brief.index);
                }
                self.is_indexed.store(true, Ordering::Release);
            }
        }
        self.index.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn grep(&self, pattern: &Regex, under: &Path) -> Answer {
        // As in git, a glob without a folder means any folder.
        let anywhere = if under.iter().count() == 1 && under.to_string_lossy().contains('*') {
            "**"
        } else {
            "."
        };
        let globs =
            Globs::new([Path::new(anywhere).join(under).to_string_lossy()]).unwrap_or_default();
        let all = self.folder.walk().into_iter().map(|(path, _)| path);
        let mut paths: Vec<PathBuf> = all
            .filter(|path| path.starts_with(under) || globs.matches(path))
            .collect();
        // A file that is named is searched even if git ignores it.
        if paths.is_empty() {
            self.text(under)
                .map_err(|_| "no file that git does not ignore is there")?;
            paths.push(under.to_owned());
        }
        let mut found = Vec::new();
        for path in paths.iter().take_while(|_| !self.cancel.is_cancelled()) {
            let text = self.text(path).unwrap_or_default();
            let lines = (1..)
                .zip(text.lines())
                .filter(|(_, line)| pattern.is_match(line))
                .take(MOST_MATCHES + 1 - found.len());
            found.extend(lines.map(|(number, line)| {
                format!(
                    "{}:{number}: {}\n",
                    path.display(),
                    text::clip(line.trim(), 300)
                )
            }));
            if found.len() > MOST_MATCHES {
                found[MOST_MATCHES] = "[and more; narrow the search]".into();
                break;
            }
        }
        Ok(if found.is_empty() {
            "No line matches.".into()
        } else {
            found.concat()
        })
    }

    fn recent(&self, under: &Path) -> String {
        let line = |(path, count, subject): &(PathBuf, usize, String)| {
            format!(
                "{}  {}, the newest: {}\n",
                path.display(),
                text::count(*count, "commit"),
                text::one_line(subject, 100)
            )
        };
        let lines: String = self
            .brief
            .churn
            .iter()
            .filter(|(path, ..)| path.starts_with(under))
            .take(MOST_RECENT)
            .map(line)
            .collect();
        if lines.is_empty() {
            "No recent commit changed anything there.".into()
        } else {
            lines
        }
    }

    fn in_scope(&self, path: PathBuf) -> Result<PathBuf, String> {
        match self.brief.scope.matches(&path)
            && path.iter().all(|part| !part.eq_ignore_ascii_case(".git"))
        {
            true => Ok(path),
            false => Err(format!(
                "{} is outside what may be written now, which is `{}`",
                path.display(),
                self.brief.scope.written().join("`, `")
            )),
        }
    }

    fn write(&self, path: PathBuf, arguments: &Arguments) -> Answer {
        let content = match (arguments.maybe("content"), arguments.flag("delete")) {
            (Some(content), false) => content,
            (None | Some(""), true) => return self.store(&path, None).map(|()| "Deleted.".into()),
            _ => return Err("give either `content` or `delete: true`; nothing was done".into()),
        };
        let old = self.folder.bytes(&path, LARGEST_FILE).unwrap_or_default();
        self.store(
            &path,
            Some(&edit::in_the_manner_of(
                &String::from_utf8_lossy(&old),
                content,
            )),
        )?;
        Ok(format!(
            "Wrote {}.",
            text::count(content.lines().count(), "line")
        ))
    }

    fn edit(&self, path: PathBuf, arguments: &Arguments) -> Answer {
        let old = String::from_utf8(
            self.folder
                .bytes(&path, LARGEST_FILE)
                .map_err(about(&path))?,
        );
        let old = old.map_err(|_| "the file is not UTF-8, and an edit would damage it")?;
        let from = arguments.text("old");
        let to = arguments.text("new");
        if arguments.flag("all")
            && !from.is_empty()
            && old.matches(from).count().saturating_mul(to.len()) > LARGEST_FILE as usize
        {
            return Err("the file would grow past 16 MiB".into());
        }
        match edit::replace(&old, from, to, arguments.flag("all"))? {
            (new, _) if new == old => Err("that would change nothing".into()),
            (new, line) => self
                .store(&path, Some(&new))
                .map(|()| format!("Edited at line {line}.")),
        }
    }

    fn store(&self, path: &Path, text: Option<&str>) -> Result<(), String> {
        self.is_indexed.store(false, Ordering::Release);
        self.index
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .iter_mut()
            .for_each(|index| index.forget(path));
        text.map_or_else(
            || self.folder.remove(path),
            |text| self.folder.write(path, text.as_bytes()),
        )
        .map_err(about(path))
    }
}
