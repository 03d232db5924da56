//! The `cursor` provider: Cursor's CLI, over the Agent Client Protocol. It is written from its docs, and is untried.

use greenlit_core::job::Job;
use greenlit_sandbox::Variables;

use crate::acp::{self, Plain};
use crate::cli::{Cli, Installer, Started};
use crate::credential::Source;
use crate::own_files;
use crate::setup::Setup;

pub static CLI: Cli = Cli {
    program: "cursor-agent",
    source: Installer::Page("https://cursor.com/docs/cli"),
    key: "CURSOR_API_KEY",
    is_tried: false,
    how_to_log_in: "run `cursor-agent login`, or set CURSOR_API_KEY",
    starter: start,
    ..acp::ANY
};

const TOKEN: &str = "CURSOR_AUTH_TOKEN";

fn start(job: &Job, variables: &Variables) -> Started {
    let login = own_files::json(
        &own_files::folder(variables, "XDG_CONFIG_HOME", ".config").join("cursor/auth.json"),
    )?;
    let config = own_files::json(
        &own_files::folder(variables, "CURSOR_CONFIG_DIR", ".cursor").join("cli-config.json"),
    )?;
    let stored = login["accessToken"]
        .as_str()
        .filter(|_| job.base_url.is_none())
        .map(str::to_owned);
    let sources = vec![
        Source::variable(CLI.key, variables),
        Source::variable(TOKEN, variables),
        Source::Variable {
            name: TOKEN.into(),
            value: stored,
        },
    ];
    let mut setup = Setup {
        sources,
        ..Setup::default()
    };
    setup.reach(job, None, &["https://api2.cursor.sh"]);
    let model = setup
        .model(job, config["model"]["modelId"].as_str())
        .map(|model| format!("--model={model}"));
    let server = job
        .base_url
        .iter()
        .flat_map(|url| ["-e".into(), url.clone()]);
    let arguments = model
        .into_iter()
        .chain(server)
        .chain(["acp".into()])
        .collect();
    Ok((
        setup,
        Box::new(Plain {
            arguments,
            folder_variable: Some("CURSOR_CONFIG_DIR"),
            model: None,
        }),
    ))
}
