//! What OpenCode gets of its user's settings and logins: one model, and the one provider that has it.

use std::path::Path;
use std::sync::LazyLock;

use greenlit_core::job::Job;
use greenlit_sandbox::Variables;
use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::{CLI, OpenCode};
use crate::cli::Started;
use crate::credential::{Source, is_loopback};
use crate::login::{Format, Store};
use crate::setup::{Setup, other_server};
use crate::{Layout, Unavailable, clouds, own_files};

/// A provider's name, the variable with its key, and its servers.
#[rustfmt::skip]
const KNOWN: &[(&str, &str, &[&str])] = &[
    ("opencode", "OPENCODE_API_KEY", &["https://opencode.ai"]),
    ("anthropic", "ANTHROPIC_API_KEY", &["https://api.anthropic.com"]),
    ("openai", "OPENAI_API_KEY", &["https://api.openai.com", "https://chatgpt.com", "https://auth.openai.com"]),
    ("google", "GOOGLE_GENERATIVE_AI_API_KEY", &["https://generativelanguage.googleapis.com"]),
    ("openrouter", "OPENROUTER_API_KEY", &["https://openrouter.ai"]),
];

static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{(env|file):([^}]+)\}").expect("a valid pattern"));

/// Puts in what `{env:NAME}` and `{file:PATH}` stand for, since the agent will have neither.
fn fill_in(value: &mut Value, variables: &Variables, folder: &Path) {
    let found = |reference: &Captures<'_>| match (&reference[1], &reference[2]) {
        ("env", name) => variables.get(name).unwrap_or_default().to_owned(),
        (_, path) => {
            let in_home = path
                .strip_prefix("~/")
                .map(|rest| own_files::folder(variables, "HOME", "").join(rest));
            own_files::text(&in_home.unwrap_or(folder.join(path)))
                .unwrap_or_default()
                .trim()
                .to_owned()
        }
    };
    match value {
        Value::String(text) => *text = REFERENCE.replace_all(text, found).into_owned(),
        Value::Object(table) => table
            .values_mut()
            .for_each(|value| fill_in(value, variables, folder)),
        _ => {}
    }
}

fn merge(into: &mut Value, from: Value) {
    match (into, from) {
        (Value::Object(into), Value::Object(from)) => from
            .into_iter()
            .for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value)),
        (_, Value::Null) => {}
        (into, from) => *into = from,
    }
}

fn login_of(provider: &str) -> Format {
    let fields = |names: &[&str]| {
        names
            .iter()
            .map(|name| format!("/{}/{name}", provider.replace('~', "~0").replace('/', "~1")))
            .collect()
    };
    let succeeds = |old: &Value, new: &Value| {
        let mut logins = old.as_object().into_iter().flatten();
        logins.all(|(name, old)| {
            new[name]["expires"].as_f64() > old["expires"].as_f64()
                && new[name]["accountId"] == old["accountId"]
        })
    };
    Format {
        file: "auth.json",
        keys: vec![provider.into()],
        secrets: fields(&["key", "access", "refresh"]),
        renewed: fields(&["access", "refresh", "expires"]),
        succeeds,
    }
}

pub(super) fn read(job: &Job, variables: &Variables) -> Started {
    let own = |moved_by, usual| own_files::folder(variables, moved_by, usual).join("opencode");
    let folder = own("XDG_CONFIG_HOME", ".config");
    let files = ["config.json", "opencode.json", "opencode.jsonc"].map(|name| folder.join(name));
    let mut config = json!({});
    for file in files
        .into_iter()
        .chain(variables.get("OPENCODE_CONFIG").map(Into::into))
    {
        merge(&mut config, own_files::json(&file)?);
    }
    let mut config = json!({ "model": config["agent"]["build"].get("model").unwrap_or(&config["model"]), "provider": config["provider"] });
    fill_in(&mut config, variables, &folder);
    let store = own("XDG_DATA_HOME", ".local/share").join("auth.json");
    let logins = own_files::json(&store)?;
    let recent =
        &own_files::json(&own("XDG_STATE_HOME", ".local/state").join("model.json"))?["recent"][0];
    let recent = recent["providerID"]
        .as_str()
        .zip(recent["modelID"].as_str())
        .map(|(provider, model)| format!("{provider}/{model}"));

    let mut setup = Setup::default();
    let model = setup.model(job, config["model"].as_str().or(recent.as_deref()));
    let name = match &model {
        Some(model) => {
            let unclear = || {
                Unavailable::new(
                    format!("OpenCode cannot tell whose model `{model}` is"),
                    "name it as PROVIDER/MODEL",
                )
            };
            model.split_once('/').ok_or_else(unclear)?.0
        }
        None => {
            let named = [&config["provider"], &logins]
                .into_iter()
                .find_map(|all| all.as_object()?.keys().next());
            let keyed = KNOWN
                .iter()
                .find(|(_, key, _)| variables.get(key).is_some())
                .map(|(name, ..)| *name);
            named
                .map(String::as_str)
                .or(keyed)
                .ok_or_else(|| Unavailable::new("`opencode` is not logged in", CLI.how_to_log_in))?
        }
    };

    let mut provider = Some(config["provider"][name].clone())
        .filter(Value::is_object)
        .unwrap_or(json!({}));
    let catalogue = own("XDG_CACHE_HOME", ".cache").join("models.json");
    let known = KNOWN.iter().find(|(known, ..)| *known == name);
    let listed = known
        .is_none()
        .then(|| own_files::json(&catalogue).ok())
        .flatten()
        .unwrap_or_default()[name]
        .clone();
    let users_server = provider["options"]["baseURL"].as_str().map(str::to_owned);
    setup.reach(
        job,
        users_server.as_deref(),
        known.map_or(
            &[listed["api"].as_str().unwrap_or_default()],
            |(.., servers)| servers,
        ),
    );
    let elsewhere = other_server(job, users_server.as_deref());
    if let Some(server) = &elsewhere {
        if !is_loopback(server) {
            provider["options"] = json!({});
        }
        provider["options"]["baseURL"] = server.as_str().into();
    }
    setup.guard(&provider["options"]);

    let usual_key = format!("{}_API_KEY", name.to_uppercase().replace('-', "_"));
    let key = [&provider["env"][0], &listed["env"][0]]
        .into_iter()
        .find_map(Value::as_str);
    let key = key.or(known.map(|(_, key, _)| *key)).unwrap_or(&usual_key);
    // Anthropic's terms keep a Claude subscription's tokens to Claude Code.
    let is_lent =
        logins[name].is_object() && !(name == "anthropic" && logins[name]["type"] == "oauth");
    let has_its_key = provider["options"]["apiKey"]
        .as_str()
        .is_some_and(|key| !key.is_empty());
    // A server of the user's may need none, and OpenCode's own has free models.
    let may_need_none =
        users_server.is_some() && elsewhere.is_none() || name == "opencode" && model.is_some();
    match name {
        "amazon-bedrock" if !is_lent && elsewhere.is_none() => {
            let profile = provider
                .get_mut("options")
                .and_then(Value::as_object_mut)
                .and_then(|options| options.remove("profile"));
            clouds::bedrock(
                &mut setup,
                variables,
                profile.as_ref().and_then(Value::as_str),
            )?;
            let region = provider["options"]["region"]
                .as_str()
                .unwrap_or(clouds::aws_region(variables));
            setup
                .servers
                .push(format!("https://bedrock-runtime.{region}.amazonaws.com"));
        }
        _ if name.starts_with("google-vertex") && elsewhere.is_none() => {
            setup.pass(variables, &["GOOGLE_CLOUD_PROJECT", "VERTEX_LOCATION"]);
            clouds::vertex(&mut setup, variables)?;
            setup
                .servers
                .extend(clouds::vertex_servers(variables.get("VERTEX_LOCATION")));
        }
        _ if has_its_key || (may_need_none && !is_lent && variables.get(key).is_none()) => {}
        _ => {
            let stored = Source::Stored {
                format: login_of(name),
                stores: vec![Store::File(store)],
                server: elsewhere,
            };
            setup.sources.extend(is_lent.then_some(stored));
            setup.sources.push(Source::variable(key, variables));
        }
    }
    setup.layout = Some(Layout {
        names: &["AGENTS.md", "CLAUDE.md"],
        rules: &[],
        skills: &[".agents/skills", ".claude/skills", ".opencode/skills"],
        users: vec![folder.join("AGENTS.md")],
        home: own_files::folder(variables, "HOME", ""),
    });
    // With no login for its model, it would send the code to a provider of its own choice.
    let mut lent = json!({ "enabled_providers": [name], "provider": { name: provider } });
    model.iter().for_each(|model| lent["model"] = json!(model));
    Ok((
        setup,
        Box::new(OpenCode {
            lent,
            catalogue,
            has_the_web: job.worker_network.is_none(),
        }),
    ))
}
