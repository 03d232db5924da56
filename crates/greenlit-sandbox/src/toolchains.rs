//! Finding what the programs on `PATH` need to read, without opening the folders around them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::policy::{Policy, Variables};

/// A version manager: the variable that names its root, its default under home, and a program that
/// means it is in use.
const MANAGERS: &[(&str, &str, &str)] = &[
    ("RUSTUP_HOME", ".rustup", "rustup"),
    ("CARGO_HOME", ".cargo", "cargo"),
    ("PYENV_ROOT", ".pyenv", "pyenv"),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", "uv"),
    ("NVM_DIR", ".nvm", "nvm"),
    ("VOLTA_HOME", ".volta", "volta"),
    ("PNPM_HOME", ".local/share/pnpm", "pnpm"),
    ("ASDF_DATA_DIR", ".asdf", "asdf"),
    ("MISE_DATA_DIR", ".local/share/mise", "mise"),
    ("RBENV_ROOT", ".rbenv", "rbenv"),
    ("SDKMAN_DIR", ".sdkman", "sdk"),
];
const CREDENTIALS: &[&str] = &[
    "credentials",
    "credentials.toml",
    ".npmrc",
    "etc/npmrc",
    "pip.conf",
    ".condarc",
];
const CHOICES: &[&str] = &["RUSTUP_TOOLCHAIN", "PYENV_VERSION", "RBENV_VERSION"];
const ROOTS: &[&str] = &["JAVA_HOME", "GOROOT", "DEVELOPER_DIR"];
/// A `bin` folder's neighbours in an installation.
const BESIDE_BIN: &[&str] = &["lib", "lib64", "libexec", "include", "pyvenv.cfg"];
/// Files that mark a folder as holding an installation and nothing else: conda, Go, a JDK, Node.
const MARKS: &[&str] = &["conda-meta", "pkg/tool", "lib/modules", "include/node"];

pub fn grant(policy: &mut Policy, variables: &Variables, hidden: &[PathBuf]) {
    let home = variables.home().unwrap_or(Path::new("/"));
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let real_home = real(home);
    let tmp = real(Path::new("/tmp"));
    let hidden = hidden.iter().map(|path| real(path)).collect();
    let mut finder = Finder {
        home,
        real_home,
        tmp,
        hidden,
        found: BTreeSet::new(),
    };
    let path: Vec<PathBuf> = variables
        .path()
        .into_iter()
        .filter(|dir| finder.may_open(dir))
        .collect();
    for dir in &path {
        finder.programs(dir);
    }
    for (variable, default, program) in MANAGERS {
        let root = variables
            .get(variable)
            .map_or_else(|| home.join(default), PathBuf::from);
        let used = path
            .iter()
            .any(|dir| dir.starts_with(&root) || dir.join(program).exists());
        // pnpm needs its home only to keep its store there, and must use the private one for that.
        if used && finder.add(&root) && *variable != "PNPM_HOME" {
            policy.set(variable, &root);
        }
    }
    for (name, value) in CHOICES
        .iter()
        .chain(ROOTS)
        .filter_map(|name| Some((name, variables.get(name)?)))
    {
        policy.set(name, value);
        if ROOTS.contains(name) {
            finder.add(Path::new(value));
        }
    }
    if finder.found.contains(&home.join(".local/lib")) {
        policy.set("PYTHONUSERBASE", home.join(".local"));
    }
    policy.hide.extend(
        finder
            .found
            .iter()
            .flat_map(|root| CREDENTIALS.iter().map(|file| root.join(file))),
    );
    policy.read.extend(finder.found);
    policy.set("PATH", std::env::join_paths(path).unwrap_or_default());
}

struct Finder<'a> {
    home: &'a Path,
    /// These three have no symlinks in them.
    real_home: PathBuf,
    tmp: PathBuf,
    hidden: Vec<PathBuf>,
    found: BTreeSet<PathBuf>,
}

impl Finder<'_> {
    fn may_open(&self, path: &Path) -> bool {
        let Ok(path) = path.canonicalize() else {
            return false;
        };
        let too_wide = self.real_home.starts_with(&path) || path == self.tmp;
        !too_wide && !self.hidden.iter().any(|hidden| path.starts_with(hidden))
    }

    fn add(&mut self, path: &Path) -> bool {
        self.may_open(path) && {
            self.found.insert(path.to_owned());
            true
        }
    }

    /// A folder of programs, the installation it belongs to, and wherever its links lead.
    fn programs(&mut self, dir: &Path) {
        let is_system = ["/bin", "/sbin", "/usr/bin", "/usr/sbin"]
            .iter()
            .any(|system| dir == Path::new(system));
        if is_system || self.found.contains(dir) || !self.add(dir) {
            return;
        }
        if let Some(prefix) = dir
            .parent()
            .filter(|prefix| dir.ends_with("bin") && *prefix != self.home)
        {
            if MARKS.iter().any(|mark| prefix.join(mark).exists()) {
                self.add(prefix);
            }
            for neighbour in BESIDE_BIN {
                self.add(&prefix.join(neighbour));
            }
        }
        for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                self.follow(entry.path());
            }
        }
    }

    fn follow(&mut self, mut link: PathBuf) {
        const MOST_HOPS: usize = 16;
        for _ in 0..MOST_HOPS {
            let Ok(target) = fs::read_link(&link) else {
                return;
            };
            link.pop();
            if target.components().count() == 1 {
                link.push(target);
                continue;
            }
            link.push(target);
            let Some(real_dir) = link.parent().and_then(|dir| dir.canonicalize().ok()) else {
                return;
            };
            if let Some(packages) = real_dir
                .ancestors()
                .filter(|dir| dir.ends_with("node_modules"))
                .last()
            {
                self.add(packages);
            } else if real_dir.ends_with("bin") {
                self.programs(&real_dir);
            }
            if link.is_file() {
                self.add(&link);
            }
        }
    }
}
