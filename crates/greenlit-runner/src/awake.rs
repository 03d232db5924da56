//! Keeping the machine from going to sleep while a run lasts.

use std::process::Stdio;

use greenlit_sandbox::Variables;
use tokio::process::{Child, Command};

const INHIBITOR: (&str, &[&str]) = if cfg!(target_os = "macos") {
    ("caffeinate", &["-i"])
} else {
    (
        "systemd-inhibit",
        &[
            "--what=idle:sleep",
            "--who=greenlit",
            "--why=A run is going on",
        ],
    )
};

/// The inhibitor lasts as long as a `cat` of greenlit's pipe, so it ends with greenlit however that
/// ends.
pub struct Awake(Child);

impl Awake {
    /// `None` on a machine that has no such program, which is usually one that never sleeps.
    pub fn keep(variables: &Variables) -> Option<Self> {
        let mut command = Command::new(variables.which(INHIBITOR.0)?);
        let bus = variables
            .get("DBUS_SYSTEM_BUS_ADDRESS")
            .map(|address| ("DBUS_SYSTEM_BUS_ADDRESS", address));
        command
            .args(INHIBITOR.1)
            .arg(variables.which("cat")?)
            .env_clear()
            .envs(bus)
            .process_group(0);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .ok()
            .map(Self)
    }

    /// Says whether the machine had granted it.
    pub async fn release(mut self) -> bool {
        let ended = tokio::time::timeout(std::time::Duration::from_secs(2), self.0.wait()).await;
        _ = self.0.start_kill();
        ended.is_ok_and(|status| status.is_ok_and(|status| status.success()))
    }
}
