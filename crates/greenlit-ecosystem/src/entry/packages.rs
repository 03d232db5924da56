//! Manifests and installers, and the programs that run the shell lines in a project's files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use greenlit_git::Opened;

pub struct Packages {
    pub manifests: &'static [Manifest],
    /// The sources that a lock file may gain without a person's leave.
    pub registries: &'static [&'static str],
    /// The public hosts that packages come from, which `setup` may reach on a worker's files.
    pub hosts: &'static [&'static str],
    /// Whether a file is one in which a project names other such hosts.
    pub names_hosts: fn(&Path) -> bool,
    /// Patterns for how the name starts of a dependency that a runner loads by itself, or that is
    /// the runner.
    pub plugins: &'static [&'static str],
    /// Patterns for how a command starts that only installs what manifests name.
    pub installers: &'static [&'static str],
    /// Files that an installer runs, and that can do anything.
    pub build_hooks: &'static [&'static str],
    /// Whether an installer would link to a file as a package of its own. It is given the file, the
    /// folder that the installer listed, and all that it opened.
    pub links_to: fn(&Path, &Path, &Opened) -> bool,
}

impl Packages {
    pub const NONE: Self = Self {
        manifests: &[],
        registries: &[],
        hosts: &[],
        names_hosts: |_| false,
        plugins: &[],
        installers: &[],
        build_hooks: &[],
        links_to: |_, _, _| false,
    };
}

/// A file that is partly the worker's.
pub struct Manifest {
    /// Globs for it, in any folder. A package's are plain names.
    pub files: &'static [&'static str],
    pub format: Format,
    /// Whether it makes its folder a package, with a runner of its own.
    pub is_package: bool,
}

#[derive(Clone, Copy)]
pub enum Format {
    Json,
    Toml,
    Lock,
    Lines {
        /// Whether a line is the worker's to add, change or remove.
        is_owned: fn(&str) -> bool,
        /// Whether a new line that is not the worker's needs a person, whatever the tests say.
        is_forbidden: fn(&str) -> bool,
    },
    Text {
        /// Gives the text less the parts that are the worker's.
        fixed: fn(&str) -> String,
        /// A pattern for what needs a person if the fixed text gains it, whatever the tests say.
        forbidden: &'static str,
    },
}

/// A program that runs shell lines which the project's files hold.
pub struct Launcher {
    pub programs: &'static [&'static str],
    /// The names of the files that hold the lines.
    pub reads: &'static [&'static str],
    /// Takes each such file of a tree, with its text.
    pub parse: fn(BTreeMap<PathBuf, String>) -> Box<dyn Scripts>,
}

/// The shell lines that one tree holds for a [`Launcher`].
pub trait Scripts: Send {
    /// Each line that a call may run. One too many only protects one more script.
    fn behind(&self, call: &Call<'_>) -> Vec<Line>;
}

/// One command that names a [`Launcher`].
pub struct Call<'a> {
    pub program: &'a str,
    pub words: &'a [&'a str],
    /// The folder that it runs in.
    pub dir: &'a Path,
    /// The job's folder.
    pub workdir: &'a Path,
}

/// Shell lines, and where they run.
pub struct Line {
    pub text: String,
    pub dir: PathBuf,
    /// Another folder at which a path in them may start.
    pub beside: PathBuf,
}

/// A folder and a path from it, as one path from the root.
pub fn resolve(dir: &Path, word: &str) -> PathBuf {
    let mut path = dir.to_owned();
    // `$(dirname "$0")/x` and `$ROOT/x` leave a leading slash.
    for part in word
        .split('/')
        .filter(|part| !matches!(*part, "" | ".") && !part.starts_with('$'))
    {
        if part == ".." {
            path.pop();
        } else {
            path.push(part);
        }
    }
    path
}
