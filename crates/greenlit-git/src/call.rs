//! The builder behind every git call.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Instant;

use greenlit_core::ids::ObjectId;
use greenlit_core::text;
use greenlit_fs::At;
use greenlit_sandbox::Variables;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::{Error, Result};

/// Hooks stay off even in the user's repository: a hook folder can be tracked, and so hold a
/// worker's code.
const SETTINGS: [&str; 5] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
];
const PACK: [&str; 5] = [
    "pack-objects",
    "--revs",
    "--stdout",
    "--quiet",
    "--delta-base-offset",
];
/// Set when greenlit is started from a hook, and they would point git at something else.
const REDIRECTS: [&str; 6] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
    "GIT_NAMESPACE",
];
/// With no configuration but greenlit's, a tree's attributes have no filter or driver to name.
pub const ISOLATION: [(&str, &str); 3] = [
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_ATTR_NOSYSTEM", "1"),
];

/// A git program, a folder to run it in, and its whole environment.
#[derive(Clone)]
pub struct Git {
    program: PathBuf,
    dir: PathBuf,
    env: Vec<(OsString, OsString)>,
    /// Whether it may ask something at the terminal, such as a key's passphrase.
    pub(crate) is_attended: bool,
}

impl Git {
    /// As the user would run it, with their configuration.
    pub fn of_user(dir: &Path, variables: &Variables) -> Result<Self> {
        let env = variables
            .iter()
            .filter(|(name, _)| !REDIRECTS.contains(&name.as_str()));
        let env = env
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        Ok(Self {
            program: variables.which("git").ok_or(Error::NoGit)?,
            dir: dir.to_owned(),
            env,
            is_attended: false,
        })
    }

    /// For a git directory that greenlit made, and that nothing sandboxed can configure.
    pub fn isolated(&self, git_dir: &Path) -> Self {
        let env = self
            .env
            .iter()
            .filter(|(name, _)| name == "PATH" || name == "DEVELOPER_DIR")
            .cloned();
        let env = env
            .chain(ISOLATION.map(|(name, value)| (name.into(), value.into())))
            .collect();
        Self {
            program: self.program.clone(),
            dir: git_dir.to_owned(),
            env,
            is_attended: false,
        }
        .with("GIT_DIR", git_dir)
    }

    #[must_use]
    pub fn with(&self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut git = self.clone();
        git.env.push((name.into(), value.as_ref().to_owned()));
        git
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.env
            .iter()
            .rfind(|(known, _)| known == name)?
            .1
            .to_str()
    }

    #[must_use]
    pub fn in_dir(&self, dir: &Path) -> Self {
        Self {
            dir: dir.to_owned(),
            ..self.clone()
        }
    }

    /// With an empty index in a folder that lasts as long as the guard, so that the user's own is
    /// not touched.
    pub fn with_own_index(&self) -> Result<(Self, tempfile::TempDir)> {
        let scratch = tempfile::tempdir().at(std::env::temp_dir())?;
        Ok((
            self.with("GIT_INDEX_FILE", scratch.path().join("index")),
            scratch,
        ))
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command
            .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]))
            .args(args)
            .current_dir(&self.dir);
        command.env_clear().envs(self.env.iter().cloned());
        command.envs([
            ("LC_ALL", "C"),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_TERMINAL_PROMPT", "0"),
        ]);
        command.envs([
            ("GIT_NO_REPLACE_OBJECTS", "1"),
            ("GIT_LITERAL_PATHSPECS", "1"),
        ]);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        if !self.is_attended {
            // A group of its own, so that Ctrl-C halts the run instead of breaking a git call in the
            // middle.
            command.process_group(0);
        }
        command
    }

    pub(crate) fn trace(&self, args: &[&str]) -> Option<Traced> {
        let traced = || Traced {
            words: loggable(args),
            dir: self.dir.clone(),
            start: Instant::now(),
        };
        tracing::enabled!(tracing::Level::DEBUG).then(traced)
    }

    pub async fn output(&self, args: &[&str], input: &[u8]) -> Result<Output> {
        let _trace = self.trace(args);
        let mut child = self.command(args).spawn().at(&self.dir)?;
        let ((), output) = tokio::join!(feed(child.stdin.take(), input), child.wait_with_output());
        Ok(output.at(&self.program)?)
    }

    pub async fn bytes(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        succeeded(args, self.output(args, input).await?)
    }

    pub async fn text(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(args, b"").await?)
            .trim_end_matches('\n')
            .to_owned())
    }

    pub async fn id(&self, args: &[&str], input: &[u8]) -> Result<ObjectId> {
        parse_id(args[0], &self.bytes(args, input).await?)
    }

    /// For commands that say no with exit 1. Any other failure is not an answer.
    pub async fn ask(&self, args: &[&str]) -> Result<Option<String>> {
        let output = self.output(args, b"").await?;
        if output.status.code() == Some(1) {
            return Ok(None);
        }
        Ok(Some(
            String::from_utf8_lossy(&succeeded(args, output)?)
                .trim_end()
                .to_owned(),
        ))
    }

    /// For a command whose input is the rest of a file.
    pub async fn reading(&self, args: &[&str], file: File) -> Result<()> {
        let _trace = self.trace(args);
        succeeded(
            args,
            self.command(args)
                .stdin(file)
                .output()
                .await
                .at(&self.dir)?,
        )
        .map(drop)
    }

    /// Adds the objects that `revs` reach to a file, as a pack.
    pub async fn pack_into(&self, revs: &str, file: File) -> Result<()> {
        let _trace = self.trace(&PACK);
        let mut child = self
            .command(&PACK)
            .stdout(file)
            .kill_on_drop(true)
            .spawn()
            .at(&self.dir)?;
        let ((), output) = tokio::join!(
            feed(child.stdin.take(), revs.as_bytes()),
            child.wait_with_output()
        );
        succeeded(&PACK, output.at(&self.program)?).map(drop)
    }

    /// Sends the objects that `revs` reach (one a line; `^` excludes) to another repository's
    /// `receiver` command.
    pub async fn send(&self, revs: &str, to: &Git, receiver: &[&str]) -> Result<()> {
        let _traces = [self.trace(&PACK), to.trace(receiver)];
        let mut packing = self.command(&PACK).spawn().at(&self.dir)?;
        let pack: Stdio = packing
            .stdout
            .take()
            .expect("stdout is piped")
            .try_into()
            .at(&self.program)?;
        let receiving = to.command(receiver).stdin(pack).spawn().at(&to.dir)?;
        let ((), packed, received) = tokio::join!(
            feed(packing.stdin.take(), revs.as_bytes()),
            packing.wait_with_output(),
            receiving.wait_with_output()
        );
        let packed = packed.at(&self.program)?;
        // A sender that died of a closed pipe has no status; then the receiver knows the cause.
        if packed.status.code().is_some() {
            succeeded(&PACK, packed)?;
        }
        succeeded(receiver, received.at(&self.program)?).map(drop)
    }
}

/// A git call, which is logged with its time when this is dropped.
pub(crate) struct Traced {
    words: String,
    dir: PathBuf,
    start: Instant,
}

impl Drop for Traced {
    fn drop(&mut self) {
        tracing::debug!(ms = self.start.elapsed().as_millis(), dir = ?self.dir, "git {}", self.words);
    }
}

/// Verbs, flags, refs and ids. Any other word could hold a login, a header or a value that is
/// searched for.
fn loggable(args: &[&str]) -> String {
    let is_plain = |word: &str| {
        word.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_./^{}".contains(&byte))
    };
    let mut words = Vec::new();
    let mut is_value = false;
    for word in args.iter().take(12) {
        words.push(if is_plain(word) && !is_value {
            word
        } else {
            "…"
        });
        is_value = matches!(*word, "-c" | "-e" | "-m");
    }
    words.join(" ")
}

async fn feed(stdin: Option<tokio::process::ChildStdin>, input: &[u8]) {
    if let Some(mut stdin) = stdin {
        // A git that stops reading has failed, and its own message says more than a broken pipe.
        let _ = stdin.write_all(input).await;
    }
}

pub fn succeeded(args: &[&str], output: Output) -> Result<Vec<u8>> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    let verb = args
        .iter()
        .find(|arg| !arg.starts_with('-') && !arg.contains('='))
        .unwrap_or(&"");
    Err(Error::Git {
        verb: (*verb).to_owned(),
        said: text::clip(String::from_utf8_lossy(&output.stderr).trim(), 2000),
    })
}

pub fn parse_id(verb: &str, output: &[u8]) -> Result<ObjectId> {
    let id = String::from_utf8_lossy(output).trim().parse::<ObjectId>();
    id.map_err(|error| Error::Git {
        verb: verb.into(),
        said: error.to_string(),
    })
}

/// The records of `-z` output.
pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output
        .split(|byte| *byte == 0)
        .filter(|record| !record.is_empty())
}

pub fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

pub fn nul_separated<P: AsRef<Path>>(paths: impl IntoIterator<Item = P>) -> Vec<u8> {
    paths
        .into_iter()
        .flat_map(|path| [path.as_ref().as_os_str().as_bytes(), b"\0"].concat())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_has_no_login_header_or_message() {
        let args = [
            "-c",
            "http.extraHeader=Authorization: x",
            "push",
            "https://me:pw@host/r",
            "-m",
            "pw",
            "refs/heads/a",
        ];
        assert_eq!(loggable(&args), "-c … push … -m … refs/heads/a");
    }
}
