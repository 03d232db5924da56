//! What Claude Code gets of its user's settings and login.

use greenlit_core::job::Job;
use greenlit_sandbox::Variables;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::credential::{Printed, Source};
use crate::login::{Format, Store, in_place};
use crate::setup::{Setup, other_server};
use crate::{Layout, Unavailable, clouds, own_files};

const SERVER: &str = "ANTHROPIC_BASE_URL";
const KEYS: [&str; 3] = [
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_API_KEY",
    "CLAUDE_CODE_OAUTH_TOKEN",
];
const MODEL_SETTINGS: &[&str] = &[
    "model",
    "effortLevel",
    "modelSettings",
    "modelOverrides",
    "alwaysThinkingEnabled",
];
#[rustfmt::skip]
const MODEL_VARIABLES: &[&str] = &[
    "ANTHROPIC_MODEL", "ANTHROPIC_DEFAULT_*", "ANTHROPIC_SMALL_FAST_MODEL*", "CLAUDE_CODE_SUBAGENT_MODEL",
    "CLAUDE_CODE_EFFORT_LEVEL", "CLAUDE_CODE_MAX_OUTPUT_TOKENS", "MAX_THINKING_TOKENS",
];
#[rustfmt::skip]
const GATEWAY_VARIABLES: &[&str] = &[
    "ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_BETAS", "CLAUDE_CODE_EXTRA_BODY", "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS",
    "DISABLE_PROMPT_CACHING*", "API_TIMEOUT_MS",
];

/// With the settings and the MCP servers that it is given.
pub(super) fn read(job: &Job, shell: &Variables) -> Result<(Setup, Value, Value), Unavailable> {
    let folder = own_files::folder(shell, "CLAUDE_CONFIG_DIR", ".claude");
    let file = folder.join("settings.json");
    let settings = own_files::json(&file)?;
    let account = own_files::folder(shell, "CLAUDE_CONFIG_DIR", "").join(".claude.json");
    let word = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    let env = settings["env"].as_object().into_iter().flatten();
    let own: Variables = env
        .map(|(name, value)| (name.clone(), word(value)))
        .collect();
    // As in Claude Code itself, the settings count over the shell, and an empty value there takes the shell's away.
    let unblanked: Variables = shell
        .iter()
        .filter(|(name, _)| own.iter().all(|(known, _)| known != *name))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect();
    let both = own_files::layered(&[&unblanked, &own]);

    let mut setup = Setup::default();
    setup.pass(&both, MODEL_VARIABLES);
    setup.model(
        job,
        both.get("ANTHROPIC_MODEL").or(settings["model"].as_str()),
    );
    // What the settings keep for the user's own server does not go to another that the job names.
    let is_theirs = other_server(job, both.get(SERVER)).is_none();
    let gateway = if is_theirs { &both } else { shell };
    let elsewhere = other_server(job, gateway.get(SERVER));
    if elsewhere.is_none() {
        setup.pass(gateway, GATEWAY_VARIABLES);
    }
    if job.base_url.is_some() || !cloud(&mut setup, &both)? {
        setup.reach(
            job,
            gateway.get(SERVER),
            &["https://api.anthropic.com", "https://platform.claude.com"],
        );
        job.base_url
            .as_deref()
            .or(gateway.get(SERVER))
            .into_iter()
            .for_each(|url| setup.set(SERVER, url));
        setup.sources = KEYS.map(|name| Source::variable(name, gateway)).into();
        let is_helpers_server = elsewhere.is_none()
            && own
                .get(SERVER)
                .is_none_or(|url| gateway.get(SERVER) == Some(url));
        if let Some(line) = settings["apiKeyHelper"]
            .as_str()
            .filter(|_| is_helpers_server)
        {
            setup
                .sources
                .insert(2, Source::Printed(Printed::Key(line.into(), &KEYS[..2])));
        }
        setup.sources.extend([
            Source::InPlace {
                file: folder.join(in_place::FILE),
                server: elsewhere.clone(),
            },
            // The API key that logging in with a Console account stores.
            Source::Stored {
                format: Format::new(
                    ".claude.json",
                    [&["primaryApiKey"], &["/primaryApiKey"], &[]],
                    |_, _| false,
                ),
                stores: console_item(shell)
                    .into_iter()
                    .chain([Store::File(account.clone())])
                    .collect(),
                server: elsewhere,
            },
        ]);
    }
    setup.layout = Some(Layout {
        names: &["CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"],
        rules: &[".claude/rules"],
        skills: &[".claude/skills"],
        users: vec![folder.join("CLAUDE.md"), folder.join("rules")],
        home: own_files::folder(shell, "HOME", ""),
    });

    let mut lent = own_files::only(&settings, MODEL_SETTINGS);
    if !job.extras.hooks.is_empty() {
        let hooks = own_files::named(&settings["hooks"], &job.extras.hooks, "agentHooks", &file)?;
        lent["hooks"] = own_files::without_the_gate(hooks);
    }
    let mut servers = Value::Null;
    if !job.extras.mcp_servers.is_empty() {
        servers = own_files::named(
            &own_files::json(&account)?["mcpServers"],
            &job.extras.mcp_servers,
            "agentMcp",
            &account,
        )?;
        setup.guard(&servers);
    }
    setup.name_extras(job);
    Ok((setup, lent, servers))
}

/// Where macOS keeps a Console login's key. A subscription is in another item, which is not read.
fn console_item(shell: &Variables) -> Option<Store> {
    let of_folder = shell
        .get("CLAUDE_CONFIG_DIR")
        .map(|folder| format!("-{}", hex::encode(&Sha256::digest(folder)[..4])));
    Some(Store::KeychainKey {
        service: format!("Claude Code{}", of_folder.unwrap_or_default()),
        account: shell.get("USER")?.to_owned(),
        field: "primaryApiKey",
    })
}

/// Says whether the user has Claude Code work through Bedrock, Vertex or Foundry.
fn cloud(setup: &mut Setup, variables: &Variables) -> Result<bool, Unavailable> {
    let is_on = |name: &str| {
        variables
            .get(name)
            .is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()))
    };
    let Some(cloud) = ["BEDROCK", "VERTEX", "FOUNDRY"]
        .into_iter()
        .find(|cloud| is_on(&format!("CLAUDE_CODE_USE_{cloud}")))
    else {
        return Ok(false);
    };
    let skip = format!("CLAUDE_CODE_SKIP_{cloud}_AUTH");
    setup.pass(
        variables,
        &[
            &format!("CLAUDE_CODE_USE_{cloud}"),
            &skip,
            &format!("ANTHROPIC_{cloud}_*"),
        ],
    );
    setup.servers = match cloud {
        "BEDROCK" => {
            let region = clouds::aws_region(variables);
            setup.set("AWS_REGION", region);
            ["bedrock-runtime", "bedrock"]
                .map(|name| format!("https://{name}.{region}.amazonaws.com"))
                .into()
        }
        "VERTEX" => {
            setup.pass(
                variables,
                &["CLOUD_ML_REGION", "VERTEX_REGION_*", "GOOGLE_CLOUD_PROJECT"],
            );
            clouds::vertex_servers(variables.get("CLOUD_ML_REGION"))
        }
        _ => Vec::from_iter(
            variables
                .get("ANTHROPIC_FOUNDRY_RESOURCE")
                .map(|name| format!("https://{name}.services.ai.azure.com")),
        ),
    };
    setup.servers.extend(
        variables
            .get(&format!("ANTHROPIC_{cloud}_BASE_URL"))
            .map(str::to_owned),
    );
    match cloud {
        _ if is_on(&skip) => {
            setup.pass(variables, &KEYS[..1]);
            setup
                .words
                .push(format!("your gateway to {}", cloud.to_lowercase()));
        }
        "BEDROCK" => clouds::bedrock(setup, variables, None)?,
        "VERTEX" => clouds::vertex(setup, variables)?,
        _ => setup
            .words
            .push("Microsoft Foundry, with your key for it".into()),
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_folder_of_settings_has_its_own_item_in_the_keychain() {
        for (folder, wanted) in [("", "Claude Code"), ("abc", "Claude Code-ba7816bf")] {
            let shell = [("USER", "me"), ("CLAUDE_CONFIG_DIR", folder)]
                .map(|(name, value)| (name.to_owned(), value.to_owned()));
            let item = console_item(&Variables::from_iter(shell));
            let Some(Store::KeychainKey {
                service, account, ..
            }) = item
            else {
                panic!("{item:?}");
            };
            assert_eq!([service, account], [wanted, "me"]);
        }
    }
}
