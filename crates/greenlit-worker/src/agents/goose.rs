//! The `goose` provider: Goose, over the Agent Client Protocol. It is written from its docs, and is untried.

use greenlit_core::job::Job;
use greenlit_sandbox::Variables;

use crate::acp::{self, Plain};
use crate::cli::{Cli, Installer, Started};
use crate::credential::Source;
use crate::setup::{Setup, other_server};
use crate::{Unavailable, own_files};

pub static CLI: Cli = Cli {
    program: "goose",
    source: Installer::Page("https://block.github.io/goose"),
    key: "OPENAI_API_KEY",
    is_tried: false,
    how_to_log_in: "set the key of its provider, such as OPENAI_API_KEY; one that it keeps in your keyring is not read",
    starter: start,
    ..acp::ANY
};

/// Providers that need a key, and their servers.
const KEYED: [(&str, &str); 4] = [
    ("openai", "https://api.openai.com"),
    ("anthropic", "https://api.anthropic.com"),
    ("google", "https://generativelanguage.googleapis.com"),
    ("openrouter", "https://openrouter.ai"),
];

fn start(job: &Job, shell: &Variables) -> Started {
    let usual = own_files::folder(shell, "XDG_CONFIG_HOME", ".config").join("goose");
    let folder = shell
        .get("GOOSE_PATH_ROOT")
        .map_or(usual, |root| std::path::Path::new(root).join("config"));
    let settings = own_files::layered(&[&own_files::yaml(&folder.join("config.yaml"))?, shell]);
    let keyed = KEYED.iter().map(|(name, _)| *name).find(|name| {
        shell
            .get(&format!("{}_API_KEY", name.to_uppercase()))
            .is_some()
    });
    let provider = settings
        .get("GOOSE_PROVIDER")
        .or(settings.get("active_provider"))
        .or(keyed);
    let provider = provider.ok_or_else(|| {
        Unavailable::new(
            "`goose` has no provider",
            format!("run `goose configure`, and {}", CLI.how_to_log_in),
        )
    })?;
    let prefix = provider.to_uppercase();
    let host = format!("{prefix}_HOST");

    let mut setup = Setup::default();
    let stored = match other_server(job, settings.get(&host)) {
        Some(_) => Variables::default(),
        None => own_files::yaml(&folder.join("secrets.yaml"))?,
    };
    let all = own_files::layered(&[&stored, &settings]);
    let server = KEYED
        .iter()
        .find(|(name, _)| *name == provider)
        .map(|(_, server)| *server);
    setup.reach(job, settings.get(&host), server.as_slice());
    setup.pass(
        &all,
        &[
            &format!("{prefix}_*"),
            "GOOSE_TEMPERATURE",
            "GOOSE_CONTEXT_LIMIT",
        ],
    );
    setup
        .sources
        .extend(server.map(|_| Source::variable(&format!("{prefix}_API_KEY"), &all)));
    job.base_url.iter().for_each(|url| setup.set(&host, url));
    setup
        .model(job, settings.get("GOOSE_MODEL"))
        .iter()
        .for_each(|model| setup.set("GOOSE_MODEL", model));
    for (name, value) in [
        ("PROVIDER", provider),
        ("MODE", "auto"),
        ("DISABLE_KEYRING", "1"),
        ("TELEMETRY_ENABLED", "false"),
    ] {
        setup.set(&format!("GOOSE_{name}"), value);
    }
    let arguments = ["acp", "--with-builtin", "developer"]
        .map(str::to_owned)
        .into();
    Ok((
        setup,
        Box::new(Plain {
            arguments,
            folder_variable: Some("GOOSE_PATH_ROOT"),
            model: None,
        }),
    ))
}
