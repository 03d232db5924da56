//! `config`: the proxy, the certificates and the registries that this machine uses.

use std::io::{IsTerminal, Read, stdin};

use greenlit_core::text::visible_name;
use greenlit_error::Result;
use greenlit_fs::At;
use greenlit_store::config;
use greenlit_store::config::LONGEST_SECRET;
use serde_json::json;

use super::Context;
use super::args::ConfigCommand;

const NOTHING: &str = "Nothing is set. `greenlit config set --help` lists what can be.";

pub fn config(context: &Context, command: Option<ConfigCommand>) -> Result<u8> {
    let config = match command {
        None => config::read(&context.profile.home)?,
        Some(ConfigCommand::Set { key, value }) => {
            config::set(context.profile.as_owner()?, &key, Some(&value))?
        }
        Some(ConfigCommand::Unset { key }) => config::set(context.profile.as_owner()?, &key, None)?,
        Some(ConfigCommand::Login { address, user }) => {
            let secret =
                read_secret(if user.is_some() { "Password" } else { "Token" }).at("stdin")?;
            config::log_in(context.profile.as_owner()?, &address, user, &secret)?
        }
        Some(ConfigCommand::Logout { address }) => {
            config::log_out(context.profile.as_owner()?, &address)?
        }
    };
    let settings = config
        .settings
        .iter()
        .map(|(key, value)| format!("{key:<16} {value}"));
    let logins = config.logins.iter().map(|login| {
        format!(
            "{:<16} {} ({})",
            "login",
            login.url,
            login
                .user
                .as_ref()
                .map_or("a token".into(), |user| format!("as {user}"))
        )
    });
    let text: String = settings
        .chain(logins)
        .map(|line| visible_name(&line) + "\n")
        .collect();
    let logins: Vec<_> = config
        .logins
        .iter()
        .map(|login| json!({ "url": login.url, "user": login.user }))
        .collect();
    context.out.result(
        if text.is_empty() { NOTHING } else { &text },
        &json!({ "settings": config.settings, "logins": logins }),
    );
    Ok(0)
}

pub fn read_secret(what: &str) -> std::io::Result<String> {
    if stdin().is_terminal() {
        let terminal = console::Term::stderr();
        return terminal
            .write_str(&format!("{what}: "))
            .and_then(|()| terminal.read_secure_line());
    }
    let mut bytes = Vec::new();
    stdin()
        .take(4 * LONGEST_SECRET as u64)
        .read_to_end(&mut bytes)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
