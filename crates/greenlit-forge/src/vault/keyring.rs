//! The system's keyring, through its own program. A key travels on stdin, because any user can read
//! arguments.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use greenlit_sandbox::Variables;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

const SERVICE: &str = "greenlit-vault";
/// Time for a person to unlock it.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Keyring<'a> {
    program: PathBuf,
    is_keychain: bool,
    variables: &'a Variables,
}

impl<'a> Keyring<'a> {
    pub(super) fn find(variables: &'a Variables) -> Option<Self> {
        let mut programs = [("secret-tool", false), ("security", true)];
        if cfg!(target_os = "macos") {
            programs.reverse();
        }
        let found = |(name, is_keychain)| {
            Some(Self {
                program: variables.which(name)?,
                is_keychain,
                variables,
            })
        };
        programs.into_iter().find_map(found)
    }

    /// `None` if it has no such key, is locked, or is not running.
    pub(super) async fn read(&self, account: &str) -> Option<String> {
        let args: &[&str] = if self.is_keychain {
            &["find-generic-password", "-w", "-s", SERVICE, "-a", account]
        } else {
            &["lookup", "service", SERVICE, "account", account]
        };
        self.run(args, "")
            .await
            .filter(|key| key.parse::<age::pq::Identity>().is_ok())
    }

    /// Whether it now holds the key. `security -i` reports success whatever its commands did.
    pub(super) async fn write(&self, account: &str, key: &str) -> bool {
        let written = if self.is_keychain {
            let command = format!(
                "add-generic-password -U -s {SERVICE} -a {account} -X {}\n",
                hex::encode(key)
            );
            self.run(&["-i"], &command).await
        } else {
            self.run(
                &[
                    "store",
                    "--label=greenlit forge token",
                    "service",
                    SERVICE,
                    "account",
                    account,
                ],
                key,
            )
            .await
        };
        written.is_some() && self.read(account).await.as_deref() == Some(key)
    }

    async fn run(&self, args: &[&str], input: &str) -> Option<String> {
        let mut command = Command::new(&self.program);
        command
            .args(args)
            .env_clear()
            .envs(self.variables.iter())
            .kill_on_drop(true);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .ok()?;
        child.stdin.take()?.write_all(input.as_bytes()).await.ok()?;
        let output = tokio::time::timeout(PATIENCE, child.wait_with_output())
            .await
            .ok()?
            .ok()?;
        output
            .status
            .success()
            .then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}
