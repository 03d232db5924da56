//! Finding what the programs on `PATH` need to read, without opening the folders around them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::choices;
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
    "conda-meta/state",
    "etc/conda/activate.d",
];
const ROOTS: &[&str] = &["JAVA_HOME", "GOROOT", "DEVELOPER_DIR", "DOTNET_ROOT"];
/// A `bin` folder's neighbours in an installation.
const BESIDE_BIN: &[&str] = &["lib", "lib64", "libexec", "include", "pyvenv.cfg"];
/// Files that mark a folder as holding an installation and nothing else: conda, Go, a JDK, Node.
const MARKS: &[&str] = &["conda-meta", "pkg/tool", "lib/modules", "include/node"];

/// Files that mark a virtualenv or a conda environment, which is often kept in the checkout.
const ENVIRONMENTS: &[&str] = &["pyvenv.cfg", "conda-meta"];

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
        environments: variables
            .path()
            .iter()
            .filter_map(|dir| environment_of(dir))
            .collect(),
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
    let conda = variables.get("CONDA_PREFIX").map(Path::new);
    for (name, value) in variables.iter().filter(|(_, value)| !value.is_empty()) {
        let is_root = ROOTS.contains(&&**name);
        // What its packages set when it was activated. With its own, installers would write into it.
        let leads_into_conda = conda
            .is_some_and(|root| finder.found.contains(root) && Path::new(value).starts_with(root))
            && !name.contains("CONDA")
            && !matches!(&**name, "_" | "OLDPWD");
        if is_root || leads_into_conda || choices::is_choice(name) {
            policy.set(name, value);
        }
        if is_root {
            finder.add(Path::new(value));
        }
    }
    if policy.env.contains_key("MISE_DATA_DIR") {
        // It would ask about the workspace, which is a new folder to it.
        policy.set("MISE_TRUSTED_CONFIG_PATHS", "/");
    }
    if policy.env.contains_key("ASDF_DATA_DIR") {
        // It comes upon this above the workspace, and stops at a file that it may not read.
        finder.add(&home.join(".tool-versions"));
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
    // People add their project's keys to these.
    let in_the_checkout = finder
        .environments
        .iter()
        .filter(|root| finder.hidden.iter().any(|hidden| root.starts_with(hidden)));
    policy.hide.extend(
        in_the_checkout
            .flat_map(|root| ["bin/activate", "bin/postactivate"].map(|file| root.join(file))),
    );
    policy.read.extend(finder.found);
    policy.set("PATH", std::env::join_paths(path).unwrap_or_default());
}

fn environment_of(programs: &Path) -> Option<PathBuf> {
    let root = programs.parent().filter(|_| programs.ends_with("bin"))?;
    let is_marked = ENVIRONMENTS.iter().any(|mark| root.join(mark).exists());
    root.canonicalize().ok().filter(|_| is_marked)
}

struct Finder<'a> {
    home: &'a Path,
    /// These three have no symlinks in them.
    real_home: PathBuf,
    tmp: PathBuf,
    hidden: Vec<PathBuf>,
    /// Those on `PATH`, which are open even inside a hidden folder.
    environments: Vec<PathBuf>,
    found: BTreeSet<PathBuf>,
}

impl Finder<'_> {
    fn may_open(&self, path: &Path) -> bool {
        let Ok(path) = path.canonicalize() else {
            return false;
        };
        let too_wide = self.real_home.starts_with(&path) || path == self.tmp;
        let environment = self.environments.iter().find(|root| path.starts_with(root));
        let is_closed_by = |hidden: &PathBuf| {
            path.starts_with(hidden) && environment.is_none_or(|root| hidden.starts_with(root))
        };
        !too_wide && !self.hidden.iter().any(is_closed_by)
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
            // A virtualenv that has a copy of its Python, and no link, still needs that one's library.
            let settings = fs::read_to_string(prefix.join("pyvenv.cfg")).unwrap_or_default();
            if let Some(base) = settings
                .lines()
                .find_map(|line| line.strip_prefix("home = "))
            {
                self.programs(Path::new(base));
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
