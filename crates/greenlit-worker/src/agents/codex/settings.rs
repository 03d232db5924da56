//! What Codex gets of its user's settings and login.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use greenlit_core::job::Job;
use greenlit_sandbox::Variables;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::credential::{Printed, Source};
use crate::login::{Format, Store};
use crate::setup::{Setup, other_server};
use crate::{Layout, Unavailable, clouds, own_files};

const USUAL_SERVERS: &[&str] = &[
    "https://api.openai.com",
    "https://chatgpt.com",
    "https://auth.openai.com",
];
const MODEL_SETTINGS: &[&str] = &["model_reasoning_effort", "model_verbosity", "service_tier"];
const PRINTED_KEY: &str = "GREENLIT_MODEL_KEY";

/// With the part of `config.toml` that it is given.
pub(super) fn read(job: &Job, variables: &Variables) -> Result<(Setup, Value), Unavailable> {
    let folder = own_files::folder(variables, "CODEX_HOME", ".codex");
    let file = folder.join("config.toml");
    let mut config = own_files::toml(&file)?;
    // Older versions chose a profile here.
    let profile = config["profile"]
        .as_str()
        .and_then(|name| config["profiles"][name].as_object())
        .cloned();
    profile
        .into_iter()
        .flatten()
        .for_each(|(key, value)| config[key] = value);

    let mut setup = Setup::default();
    let mut lent = own_files::only(&config, MODEL_SETTINGS);
    setup
        .model(job, config["model"].as_str())
        .into_iter()
        .for_each(|model| lent["model"] = model.into());
    let name = config["model_provider"]
        .as_str()
        .filter(|name| *name != "openai");
    let is_theirs = |name: &&str| {
        other_server(job, config["model_providers"][name]["base_url"].as_str()).is_none()
    };
    if let Some(name) = name.filter(is_theirs) {
        let mut provider = config["model_providers"][name].clone();
        let both = own_files::layered(&[variables, &own_files::env(&folder.join(".env"))?]);
        own_provider(&mut setup, name, &mut provider, (job, &both), &folder)?;
        lent["model_provider"] = name.into();
        if provider.is_object() {
            lent["model_providers"][name] = provider;
        }
    } else {
        let users = variables
            .get("OPENAI_BASE_URL")
            .or(config["openai_base_url"].as_str());
        setup.reach(job, users, USUAL_SERVERS);
        let server = job.base_url.as_deref().or(users);
        let is_from_the_config = server.is_some() && server == config["openai_base_url"].as_str();
        setup.sources = sources(variables, &folder, server.filter(|_| !is_from_the_config));
        // Its built-in provider uses WebSockets and compression, which a compatible server may not have.
        if let Some(server) = server {
            lent["model_provider"] = json!("greenlit");
            lent["model_providers"]["greenlit"] = json!({"name": "greenlit", "base_url": server, "wire_api": "responses", "requires_openai_auth": true});
        }
    }
    let overriding = Some(folder.join("AGENTS.override.md")).filter(|file| file.is_file());
    setup.layout = Some(Layout {
        names: &["AGENTS.override.md", "AGENTS.md"],
        rules: &[],
        skills: &[".agents/skills", ".codex/skills"],
        users: vec![overriding.unwrap_or(folder.join("AGENTS.md"))],
        home: own_files::folder(variables, "HOME", ""),
    });

    if !job.extras.hooks.is_empty() {
        let hooks_file = folder.join("hooks.json");
        let mut all = own_files::json(&hooks_file)?["hooks"]
            .as_object()
            .cloned()
            .unwrap_or_default();
        all.extend(config["hooks"].as_object().cloned().unwrap_or_default());
        let hooks = own_files::named(&all.into(), &job.extras.hooks, "agentHooks", &hooks_file)?;
        lent["hooks"] = own_files::without_the_gate(hooks);
    }
    if !job.extras.mcp_servers.is_empty() {
        lent["mcp_servers"] = own_files::named(
            &config["mcp_servers"],
            &job.extras.mcp_servers,
            "agentMcp",
            &file,
        )?;
    }
    setup.guard(&lent);
    setup.name_extras(job);
    Ok((setup, lent))
}

/// A `model_provider` of the user's. One that is built in has no table.
fn own_provider(
    setup: &mut Setup,
    name: &str,
    provider: &mut Value,
    (job, variables): (&Job, &Variables),
    folder: &Path,
) -> Result<(), Unavailable> {
    let region = provider["aws"]["region"]
        .as_str()
        .unwrap_or(clouds::aws_region(variables));
    let usual = match name {
        "ollama" | "oss" => "http://localhost:11434".into(),
        "lmstudio" => "http://localhost:1234".into(),
        "amazon-bedrock" => format!("https://bedrock-mantle.{region}.api.aws"),
        _ => String::new(),
    };
    setup.reach(job, provider["base_url"].as_str(), &[&usual]);
    let in_headers = provider["env_http_headers"]
        .as_object()
        .into_iter()
        .flat_map(|headers| headers.values());
    setup.pass(
        variables,
        &in_headers.filter_map(Value::as_str).collect::<Vec<_>>(),
    );
    if name == "amazon-bedrock" {
        let profile = provider
            .get_mut("aws")
            .and_then(Value::as_object_mut)
            .and_then(|aws| aws.remove("profile"));
        clouds::bedrock(setup, variables, profile.as_ref().and_then(Value::as_str))?;
    } else if let Some(key) = provider["env_key"].as_str() {
        let missing = || {
            Unavailable::new(
                format!("`codex` is set up for `{name}`, whose key {key} is not set"),
                "set that variable",
            )
        };
        variables.get(key).ok_or_else(missing)?;
        setup.sources.push(Source::variable(key, variables));
    } else if let Some(auth) = provider
        .as_object_mut()
        .and_then(|table| table.remove("auth"))
    {
        let words = [&auth["command"]]
            .into_iter()
            .chain(auth["args"].as_array().into_iter().flatten());
        let line = shlex::try_join(words.filter_map(Value::as_str)).unwrap_or_default();
        setup
            .sources
            .push(Source::Printed(Printed::Key(line, &[PRINTED_KEY])));
        provider["env_key"] = PRINTED_KEY.into();
    } else if provider["requires_openai_auth"] == true {
        setup.sources = sources(variables, folder, None);
    }
    Ok(())
}

/// `server` is one that Codex's own settings do not name.
fn sources(variables: &Variables, folder: &Path, server: Option<&str>) -> Vec<Source> {
    let tokens = [
        "/tokens/id_token",
        "/tokens/access_token",
        "/tokens/refresh_token",
    ];
    let keys = [
        "auth_mode",
        "OPENAI_API_KEY",
        "tokens",
        "last_refresh",
        "personal_access_token",
    ];
    let secrets = [&tokens[..], &["/OPENAI_API_KEY", "/personal_access_token"]].concat();
    let format = Format::new(
        "auth.json",
        [&keys, &secrets, &[&tokens[..], &["/last_refresh"]].concat()],
        succeeds,
    );
    let real = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    let account = format!(
        "cli|{}",
        hex::encode(&Sha256::digest(real.to_string_lossy().as_bytes())[..8])
    );
    let stores = vec![
        Store::File(folder.join(format.file)),
        Store::Keychain {
            service: "Codex Auth".into(),
            account,
        },
    ];
    let stored = Source::Stored {
        format,
        stores,
        server: server.map(str::to_owned),
    };
    let own_key = Source::variable("CODEX_API_KEY", variables);
    let shared_key = Source::Variable {
        name: "CODEX_API_KEY".into(),
        value: variables.get("OPENAI_API_KEY").map(str::to_owned),
    };
    // OPENAI_API_KEY is often set for other programs, and must not quietly be billed in place
    // of a subscription.
    if server.is_some() {
        vec![own_key, shared_key, stored]
    } else {
        vec![own_key, stored, shared_key]
    }
}

fn succeeds(old: &Value, new: &Value) -> bool {
    let refreshed = |login: &Value| {
        login["last_refresh"]
            .as_str()?
            .parse::<jiff::Timestamp>()
            .ok()
    };
    let owners =
        |login: &Value| ["id_token", "access_token"].map(|token| owner(&login["tokens"][token]));
    refreshed(new) > refreshed(old)
        && old["tokens"]["account_id"] == new["tokens"]["account_id"]
        && owners(old) == owners(new)
}

/// The user and the workspace that a JSON Web Token names. Its signature is the provider's to
/// check.
fn owner(token: &Value) -> Option<[Value; 2]> {
    let claims = URL_SAFE_NO_PAD
        .decode(token.as_str()?.split('.').nth(1)?)
        .ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    Some([
        claims["sub"].clone(),
        claims["https://api.openai.com/auth"]["chatgpt_account_id"].clone(),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refresh_is_later_and_names_the_same_user_and_account() {
        let login = |user: &str, account: &str, day: u8| {
            let token = format!(
                "e30.{}.{day}",
                URL_SAFE_NO_PAD.encode(json!({"sub": user}).to_string())
            );
            let tokens = json!({"id_token": token, "access_token": token, "account_id": account});
            json!({"tokens": tokens, "last_refresh": format!("2026-01-0{day}T00:00:00Z")})
        };
        let old = login("ann", "home", 2);
        assert!(succeeds(&old, &login("ann", "home", 3)));
        assert!(!succeeds(&old, &login("ann", "home", 1)));
        assert!(!succeeds(&old, &login("bob", "home", 3)));
        assert!(!succeeds(&old, &login("ann", "work", 3)));
    }
}
