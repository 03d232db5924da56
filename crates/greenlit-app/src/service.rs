//! The file that has systemd or launchd keep `greenlit serve` running. It holds no secret.

use std::path::{Path, PathBuf};

use greenlit_core::text::quoted;
use greenlit_error::{Error, Result};
use greenlit_fs::files;
use greenlit_store::Owner;
use quick_xml::escape::escape;

use crate::own_program;

const LABEL: &str = "dev.greenlit.serve";

#[derive(Clone, Copy)]
pub enum Manager {
    Systemd,
    Launchd,
}

pub struct Service {
    pub file: PathBuf,
    /// Where the variables that jobs need are to be put.
    pub variables: PathBuf,
    /// What starts it.
    pub commands: Vec<String>,
}

/// In systemd's quotes, where `%` starts a specifier.
fn unit_word(word: &str) -> String {
    format!(
        "\"{}\"",
        word.replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('%', "%%")
            .replace('\n', "\\n")
    )
}

/// Only the main process is told to stop: it halts its runs, which are resumed at the next start.
fn unit(argv: &[String], env: &[(&str, String)]) -> String {
    let env: String = env
        .iter()
        .map(|(name, value)| format!("Environment={}\n", unit_word(&format!("{name}={value}"))))
        .collect();
    let argv: Vec<String> = argv
        .iter()
        .map(|word| unit_word(word).replace('$', "$$"))
        .collect();
    format!(
        "[Unit]\nDescription=greenlit: scheduled jobs, projects and digests\n\n\
        [Service]\nExecStart={}\n{env}KillMode=mixed\nRestart=on-failure\nRestartSec=30\n\n\
        [Install]\nWantedBy=default.target\n",
        argv.join(" ")
    )
}

fn property_list(argv: &[String], env: &[(&str, String)], log: &Path) -> String {
    let string = |text: &str| format!("<string>{}</string>", escape(text));
    let argv: String = argv
        .iter()
        .map(|word| format!("    {}\n", string(word)))
        .collect();
    let log = string(&log.to_string_lossy());
    let env: String = env
        .iter()
        .map(|(name, value)| format!("    <key>{name}</key>{}\n", string(value)))
        .collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<plist version=\"1.0\">\n<dict>\n  <key>Label</key>{}\n  \
        <key>ProgramArguments</key>\n  <array>\n{argv}  </array>\n  <key>EnvironmentVariables</key>\n  <dict>\n{env}  </dict>\n  \
        <key>RunAtLoad</key><true/>\n  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>\n  \
        <key>StandardOutPath</key>{log}\n  <key>StandardErrorPath</key>{log}\n</dict>\n</plist>\n",
        string(LABEL)
    )
}

/// It starts nothing. The service gets this `PATH`, because toolchains and agents are found through
/// it.
pub fn install(owner: Owner<'_>, manager: Manager) -> Result<Service> {
    let profile = owner.profile();
    let home = profile
        .variables
        .home()
        .ok_or_else(|| Error::refused("HOME is not set", "set it"))?;
    let program = own_program::lasting_path(&profile.variables)?;
    let variables = profile.home.root().join("keys/service.env");
    if !variables.exists() {
        files::write_whole(
            &variables,
            b"# NAME=value for each variable that scheduled jobs need, as in a shell.\n",
        )?;
    }
    let text = |path: &Path| path.to_string_lossy().into_owned();
    // The link that `serve` prints holds the panel's token, which must stay out of the logs.
    let argv = [
        "/bin/sh".into(),
        "-ac".into(),
        ". \"$1\" && exec \"$0\" serve >/dev/null".into(),
        text(&program),
        text(&variables),
    ];
    let env = [
        (
            "PATH",
            profile.variables.get("PATH").unwrap_or_default().to_owned(),
        ),
        ("GREENLIT_HOME", text(profile.home.root())),
    ];
    let (file, content, commands) = match manager {
        Manager::Systemd => {
            let config = profile
                .variables
                .get("XDG_CONFIG_HOME")
                .map(PathBuf::from)
                .filter(|dir| dir.is_absolute());
            let commands = [
                "systemctl --user daemon-reload",
                "systemctl --user enable --now greenlit",
                "loginctl enable-linger",
            ];
            (
                config
                    .unwrap_or(home.join(".config"))
                    .join("systemd/user/greenlit.service"),
                unit(&argv, &env),
                commands.map(str::to_owned).into(),
            )
        }
        Manager::Launchd => {
            let file = home.join(format!("Library/LaunchAgents/{LABEL}.plist"));
            let command = format!("launchctl bootstrap gui/$(id -u) {}", quoted(&file));
            (
                file,
                property_list(&argv, &env, &profile.home.root().join("serve.log")),
                vec![command],
            )
        }
    };
    files::write_whole(&file, content.as_bytes())?;
    Ok(Service {
        file,
        variables,
        commands,
    })
}
