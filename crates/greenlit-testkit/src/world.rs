//! A user of greenlit, in a temporary folder: their home, their repository, their job, and nothing
//! of this machine's.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::{Done, Running};

/// `PATH` holds links to these and to what a test adds, so that no agent of this machine's can be
/// found.
#[rustfmt::skip]
const PROGRAMS: &[&str] = &[
    "sh", "bash", "git", "cat", "chmod", "cp", "cut", "date", "dirname", "env", "find", "grep", "head", "id", "ln",
    "ls", "mkdir", "mkfifo", "mv", "readlink", "rm", "sed", "seq", "sleep", "sort", "tail", "touch", "tr",
    "uname", "wc", "yes", "basename",
];
const PROGRAMS_OF_LINUX: &[&str] = &["bwrap", "setsid"];
/// The tests' own lines use GNU's options of these. On macOS, Homebrew has them with a `g` in front.
const GNU_PROGRAMS: &[&str] = &["date", "find", "head", "sed", "stat", "touch", "wc"];
const NOBODY: u32 = 65534;

/// A path under `.tools`, which `scripts/install-tools` fills.
#[track_caller]
pub fn installed(path: &str) -> PathBuf {
    let tools = Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .unwrap()
        .join(".tools");
    assert!(
        tools.join(path).exists(),
        ".tools/{path} is missing; run scripts/install-tools"
    );
    tools.canonicalize().unwrap().join(path)
}

/// With `KEEP_WORLDS`, it is made in that folder, and stays there for `tests/formats/gather.py`.
fn folder() -> tempfile::TempDir {
    match std::env::var_os("KEEP_WORLDS") {
        Some(kept) => tempfile::Builder::new()
            .prefix("")
            .disable_cleanup(true)
            .tempdir_in(kept)
            .unwrap(),
        None => tempfile::tempdir().unwrap(),
    }
}

pub struct World {
    _guard: tempfile::TempDir,
    binary: PathBuf,
    user: Option<u32>,
    pub root: PathBuf,
    pub repo: PathBuf,
    pub home: PathBuf,
    pub state: PathBuf,
    pub job: PathBuf,
    pub env: BTreeMap<String, String>,
}

impl World {
    /// The repository starts with one commit of `files`. Every path has a space and a letter
    /// outside ASCII in it.
    pub fn new(binary: &str, files: &[(&str, &str)]) -> Self {
        let guard = folder();
        let root = guard.path().canonicalize().unwrap().join("a wörld");
        let [repo, home, state, bin, job] =
            ["repo", "home", "state", "bin", "job/job.json"].map(|name| root.join(name));
        [&repo, &home, &bin, &root.join("job")]
            .iter()
            .for_each(|dir| fs::create_dir_all(dir).unwrap());
        let paths = [("HOME", &home), ("GREENLIT_HOME", &state), ("PATH", &bin)];
        let env = paths
            .map(|(name, path)| (name.to_owned(), path.to_str().unwrap().to_owned()))
            .into();
        let mut world = Self {
            _guard: guard,
            binary: binary.into(),
            user: None,
            root,
            repo,
            home,
            state,
            job,
            env,
        };
        world
            .set("LANG", "C.UTF-8")
            .set("TZ", "UTC")
            .set("GIT_CONFIG_NOSYSTEM", "1")
            .tools(PROGRAMS);
        if cfg!(target_os = "linux") {
            world.tools(PROGRAMS_OF_LINUX);
        }
        fs::write(
            world.home.join(".gitconfig"),
            "[user]\nname = A User\nemail = user@example.test\n",
        )
        .unwrap();
        world.sh("git init -q -b main");
        world.commit(files);
        world
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<Path>) -> &mut Self {
        self.env
            .insert(name.to_owned(), value.as_ref().to_str().unwrap().to_owned());
        self
    }

    /// Puts programs of this machine on the world's `PATH`.
    #[track_caller]
    pub fn tools(&self, programs: &[&str]) -> &Self {
        let path = std::env::var_os("PATH").unwrap();
        for program in programs {
            let (name, remedy) = if cfg!(target_os = "macos") && GNU_PROGRAMS.contains(program) {
                (format!("g{program}"), "scripts/prepare-runner")
            } else {
                ((*program).to_owned(), "scripts/install-tools")
            };
            let found = std::env::split_paths(&path)
                .map(|dir| dir.join(&name))
                .find(|file| file.is_file());
            self.link(
                program,
                &found.unwrap_or_else(|| panic!("`{name}` is missing; run {remedy}")),
            );
        }
        self
    }

    pub fn link(&self, name: &str, target: &Path) {
        symlink(target, self.root.join("bin").join(name)).unwrap();
    }

    /// Adds a folder to the end of `PATH`.
    pub fn on_path(&mut self, dir: &Path) -> &mut Self {
        self.set("PATH", format!("{}:{}", self.env["PATH"], dir.display()))
    }

    /// Adds the Rust toolchain that built the tests, and a linker.
    pub fn with_rust(&mut self) -> &mut Self {
        self.tools(&["cc", "ld", "as"]);
        self.on_path(Path::new(env!("CARGO")).parent().unwrap())
    }

    /// From here on, commands run as someone who is not root.
    pub fn as_ordinary_user(&mut self) {
        if rustix::process::geteuid().is_root() {
            let copy = self.root.join("greenlit");
            assert!(
                Command::new("cp")
                    .arg(&self.binary)
                    .arg(&copy)
                    .status()
                    .unwrap()
                    .success()
            );
            fs::set_permissions(self._guard.path(), fs::Permissions::from_mode(0o755)).unwrap();
            let owner = format!("{NOBODY}:{NOBODY}");
            assert!(
                Command::new("chown")
                    .args(["-hR", &owner])
                    .arg(&self.root)
                    .status()
                    .unwrap()
                    .success()
            );
            self.binary = copy;
            self.user = Some(NOBODY);
        }
    }

    /// A program that starts in the repository, with only the world's variables.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.repo).env_clear().envs(&self.env);
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    #[track_caller]
    pub fn try_sh(&self, line: &str) -> Done {
        Running::start(self.command("/bin/sh").args(["-ec", line])).wait()
    }

    /// A shell line that must succeed. Gives its trimmed output.
    #[track_caller]
    pub fn sh(&self, line: &str) -> String {
        self.try_sh(line).exits(0).stdout.trim().to_owned()
    }

    pub fn write(&self, path: impl AsRef<Path>, text: &str) {
        let path = self.repo.join(path);
        fs::create_dir_all(path.parent().unwrap())
            .and_then(|()| fs::write(path, text))
            .unwrap();
    }

    pub fn commit(&self, files: &[(&str, &str)]) {
        files.iter().for_each(|(path, text)| self.write(path, text));
        self.sh("git add -A && git -c maintenance.auto=false commit -q --allow-empty -m change");
    }

    pub fn binary(&self) -> Command {
        self.command(&self.binary)
    }

    pub fn start(&self, args: &[&str]) -> Running {
        Running::start(self.binary().args(args))
    }

    #[track_caller]
    pub fn greenlit(&self, args: &[&str]) -> Done {
        self.start(args).wait()
    }

    /// Gives a file from which each reader takes the next of these bytes, for a flaky test whose
    /// luck is scripted. The job must `read` it, and it lasts as long as the guard.
    pub fn coin(&self, tosses: &str) -> (PathBuf, fs::File) {
        self.sh("mkfifo ../coin");
        let mut pipe = fs::File::options()
            .read(true)
            .write(true)
            .open(self.root.join("coin"))
            .unwrap();
        std::io::Write::write_all(&mut pipe, tosses.as_bytes()).unwrap();
        (self.root.join("coin"), pipe)
    }

    /// As `greenlit`, with this text on stdin.
    #[track_caller]
    pub fn greenlit_given(&self, input: &str, args: &[&str]) -> Done {
        let line = "printf %s \"$INPUT\" | env -u INPUT \"$0\" \"$@\"";
        Running::start(
            self.command("/bin/sh")
                .env("INPUT", input)
                .args(["-c", line])
                .arg(&self.binary)
                .args(args),
        )
        .wait()
    }

    pub fn job_path(&self) -> &str {
        self.job.to_str().unwrap()
    }

    /// Writes the job file: these keys, over the least that a job needs. A null takes a key out.
    pub fn write_job(&self, keys: Value) {
        let least = json!({ "schema": "job-v1", "job": "fix", "goal": "Make the check pass.", "budgetUsd": 1 });
        let mut job = least.as_object().unwrap().clone();
        job.extend(keys.as_object().unwrap().clone());
        job.retain(|_, value| !value.is_null());
        fs::write(&self.job, serde_json::to_string_pretty(&job).unwrap()).unwrap();
    }

    #[track_caller]
    pub fn sign_job(&self, keys: Value) -> Done {
        self.write_job(keys);
        self.greenlit(&["sign", self.job_path(), "--yes"]).exits(0)
    }

    pub fn start_run(&self) -> Running {
        self.start(&["run", self.job_path(), "--json"])
    }

    #[track_caller]
    pub fn run(&self) -> Done {
        self.start_run().wait()
    }

    pub fn start_under(&self, sandbox: &str) -> Running {
        self.start(&["run", self.job_path(), "--json", "--sandbox", sandbox])
    }

    #[track_caller]
    pub fn run_under(&self, sandbox: &str) -> Done {
        self.start_under(sandbox).wait()
    }

    /// The whole entries of the newest run's journal; none if there is no run yet.
    pub fn journal(&self) -> Vec<Value> {
        let runs = fs::read_dir(self.state.join("runs"))
            .into_iter()
            .flatten()
            .flatten();
        let texts =
            runs.filter_map(|run| fs::read_to_string(run.path().join("journal.jsonl")).ok());
        let entries = |text: String| {
            text.lines()
                .filter_map(|line| serde_json::from_str(line).ok())
                .collect::<Vec<Value>>()
        };
        let started = |entries: &Vec<Value>| {
            entries
                .first()
                .and_then(|entry| entry["at"].as_str().map(str::to_owned))
        };
        texts.map(entries).max_by_key(started).unwrap_or_default()
    }

    /// The newest run's entries of one type.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.journal()
            .into_iter()
            .filter(|entry| entry["type"] == kind)
            .collect()
    }

    /// A file from a run's log folder.
    #[track_caller]
    pub fn log(&self, run: &Value, name: &str) -> String {
        fs::read_to_string(Path::new(run["logs"].as_str().unwrap()).join(name)).unwrap()
    }

    /// The records (journals, logs, the index, grants) that hold this text.
    pub fn records_holding(&self, text: &str) -> String {
        let grep = [
            "-rlF",
            "--exclude-dir=slots",
            "-e",
            text,
            self.state.to_str().unwrap(),
        ];
        Running::start(self.command("grep").args(grep))
            .wait()
            .stdout
    }
}
