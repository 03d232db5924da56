//! What a confined program may reach, said once for every back end.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use greenlit_core::resources::NamedLimits;
use serde::{Deserialize, Serialize};

use crate::{Port, choices, launchers, toolchains};

pub(crate) const INSIDE: &str = "GREENLIT_SANDBOXED";

#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys", "/nix", "/gnu/store",
    "/snap", "/run/current-system", "/home/linuxbrew/.linuxbrew", "/etc/resolv.conf", "/var/lib/ca-certificates",
    "/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot", "/Library", "/Applications/Xcode.app",
    "/private/var/db", "/private/var/select",
];
/// Root owns these, so dropping its capabilities does not close them.
#[rustfmt::skip]
const SYSTEM_SECRETS: &[&str] = &[
    "/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private", "/etc/sudoers",
    "/etc/pki/tls/private", "/etc/krb5.keytab", "/etc/apt/auth.conf", "/etc/apt/auth.conf.d", "/etc/letsencrypt",
    "/etc/kubernetes", "/etc/wireguard", "/etc/NetworkManager/system-connections",
];
#[rustfmt::skip]
const CERTIFICATES: &[&str] = &[
    "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
    "PIP_CERT", "CARGO_HTTP_CAINFO", "CODEX_CA_CERTIFICATE", "npm_config_cafile",
];
/// `nobody`, which every system has an entry for.
const NOBODY: u32 = 65534;
/// For tests that make repositories of their own.
const GIT_IDENTITY: &str = "[user]\nname = greenlit worker\nemail = worker@localhost\n";
const SETTINGS: &[&str] = &["LANG", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME"];

/// The user's environment, read once. Nothing else in greenlit looks at the process's own.
#[derive(Clone, Default)]
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    /// Its `PATH` is the shell's, whatever a launcher has added.
    pub fn of_this_process() -> Self {
        let mut all: Self = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        let program = std::env::current_exe().unwrap_or_default();
        let npm_command = all.get("npm_command");
        let path = all
            .get("PATH")
            .map(|path| launchers::shells_path(path, &program, npm_command));
        all.0.extend(path.map(|path| ("PATH".to_owned(), path)));
        all
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }

    pub fn home(&self) -> Option<&Path> {
        self.get("HOME").map(Path::new)
    }

    /// Relative entries are dropped: they would let a repository supply the program.
    pub fn path(&self) -> Vec<PathBuf> {
        std::env::split_paths(self.get("PATH").unwrap_or("/usr/bin:/bin"))
            .filter(|dir| dir.is_absolute())
            .collect()
    }

    /// What a throwaway home needs for the user's programs to be the same there: each file's path
    /// from it, and its text.
    pub fn home_files(&self, checkout: &Path) -> Vec<(&'static str, String)> {
        let mut files = choices::files(self, checkout);
        files.push((".gitconfig", GIT_IDENTITY.to_owned()));
        files
    }

    pub fn which(&self, program: &str) -> Option<PathBuf> {
        which::which_in(program, std::env::join_paths(self.path()).ok(), "/").ok()
    }
}

impl FromIterator<(String, String)> for Variables {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Network {
    Host,
    /// A loopback of its own, and nothing more.
    Private,
}

/// What is not listed is closed. Where paths nest, the deepest rule decides.
#[derive(Clone)]
pub struct Policy {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub hide: Vec<PathBuf>,
    pub network: Network,
    /// Open even where the network is private.
    pub ports: Vec<Port>,
    /// One of those ports is a proxy that leads to other hosts.
    pub has_a_gateway: bool,
    /// Makes root look like an ordinary user, where there are namespaces. Databases refuse to run
    /// as root.
    pub disowns_root: bool,
    pub env: BTreeMap<String, String>,
    pub limits: NamedLimits,
    /// Writable folders from which the program's new files are removed, if it is stopped for taking
    /// too much disk.
    pub throwaway: Vec<PathBuf>,
}

impl Policy {
    /// The system's folders, and no more.
    pub fn bare() -> Self {
        Self {
            read: SYSTEM.iter().map(PathBuf::from).collect(),
            write: Vec::new(),
            hide: SYSTEM_SECRETS.iter().map(PathBuf::from).collect(),
            network: Network::Private,
            ports: Vec::new(),
            has_a_gateway: false,
            disowns_root: false,
            env: BTreeMap::new(),
            limits: NamedLimits::default(),
            throwaway: Vec::new(),
        }
    }

    /// The system's folders and the toolchains that the user's `PATH` leads to, less home and all
    /// that is `hidden`.
    pub fn for_user(variables: &Variables, hidden: &[PathBuf]) -> Self {
        let mut policy = Self::bare();
        policy.hide.extend(hidden.iter().cloned());
        policy.hide.extend(
            variables
                .home()
                .filter(|home| home.parent().is_some())
                .map(Path::to_owned),
        );
        // The service that verifies certificates also unlocks these, for whoever can read them.
        policy
            .hide
            .extend(variables.home().map(|home| home.join("Library/Keychains")));
        toolchains::grant(&mut policy, variables, hidden);
        for name in SETTINGS.iter().chain(CERTIFICATES).chain(&["SSL_CERT_DIR"]) {
            let Some(value) = variables.get(name) else {
                continue;
            };
            policy.set(name, value);
            if !SETTINGS.contains(name) {
                policy.read.push(value.into());
            }
        }
        for (name, value) in [("CI", "true"), ("SHELL", "/bin/sh"), (INSIDE, "1")] {
            policy.set(name, value);
        }
        if rustix::process::geteuid().is_root() {
            // Without capabilities root cannot give files away, which its `tar` tries by default.
            policy.set("TAR_OPTIONS", "--no-same-owner");
        }
        policy
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<Path>) {
        self.env.insert(
            name.to_owned(),
            value.as_ref().to_string_lossy().into_owned(),
        );
    }

    /// Keeps a version manager from looking for settings in this folder and above. It stops at one
    /// that it can see and may not read.
    pub fn end_searches_at(&mut self, folder: &Path) {
        if self.env.contains_key("MISE_DATA_DIR") {
            self.set("MISE_CEILING_PATHS", folder);
        }
    }

    /// Whether a path that exists is open to the program.
    pub fn can_read(&self, path: &Path) -> bool {
        path.canonicalize()
            .is_ok_and(|real| access_to(&self.rules(), &real) != Access::None)
    }

    /// Has every common tool trust the certificates in this file, and no others.
    pub fn trust(&mut self, bundle: &Path) {
        self.read.push(bundle.to_owned());
        CERTIFICATES.iter().for_each(|name| self.set(name, bundle));
    }

    /// The user and group that the program should see itself as, if not the real ones.
    pub(crate) fn alias(&self) -> Option<u32> {
        (self.disowns_root && rustix::process::geteuid().is_root()).then_some(NOBODY)
    }

    /// The rules on paths that exist, without symlinks, outermost first, and without those that
    /// change nothing.
    pub(crate) fn rules(&self) -> Vec<Rule> {
        let mut by_path = BTreeMap::new();
        for (paths, access) in [
            (&self.read, Access::Read),
            (&self.write, Access::Write),
            (&self.hide, Access::None),
        ] {
            // Most are not there, which one system call shows.
            let real = paths
                .iter()
                .filter(|path| path.exists())
                .filter_map(|path| path.canonicalize().ok());
            by_path.extend(real.map(|path| (path, access)));
        }
        let mut rules: Vec<Rule> = Vec::new();
        for (path, access) in by_path {
            if access_to(&rules, &path) != access {
                rules.push(Rule { path, access });
            }
        }
        rules
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Access {
    None,
    Read,
    Write,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Rule {
    pub path: PathBuf,
    pub access: Access,
}

pub(crate) fn access_to(rules: &[Rule], path: &Path) -> Access {
    rules
        .iter()
        .rev()
        .find(|rule| path.starts_with(&rule.path))
        .map_or(Access::None, |rule| rule.access)
}
