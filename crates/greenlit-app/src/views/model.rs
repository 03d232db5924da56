//! Who works on new jobs, and the ways to connect another.

use greenlit_author::connect::{self, TRIAL_BUDGET};
use greenlit_core::job;
use greenlit_error::Result;
use greenlit_runs::places;
use greenlit_runs::workers::{self, Model};
use greenlit_store::Profile;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::action::{Action, Consequence, Field, FieldKind};
use super::badge::{Badge, Tone};
use super::place::version;

const COMMAND: &str = "command";

#[derive(Serialize, JsonSchema)]
struct Provider {
    name: &'static str,
    /// Null where it can start with what the environment has. It has not been tried against its server.
    problem: Option<String>,
    remedy: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Choice {
    title: String,
    about: String,
    /// Of the one that new jobs name.
    badge: Option<Badge>,
    /// Null where it cannot be connected.
    action: Option<Action>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Workers {
    pub version: String,
    chosen: Model,
    has_key: bool,
    /// The provider of a new job, if its worker can start.
    ready: Option<String>,
    providers: Vec<Provider>,
    choices: Vec<Choice>,
}

fn title(provider: &str) -> &str {
    match provider {
        "claude-code" => "Claude Code",
        "codex" => "Codex",
        "gemini" => "Gemini CLI",
        "opencode" => "OpenCode",
        "copilot" => "Copilot CLI",
        "cursor" => "Cursor (untried)",
        "goose" => "Goose (untried)",
        "aider" => "Aider",
        "anthropic-api" => "The Anthropic API",
        "openai-api" => "OpenAI, or a compatible server",
        COMMAND => "Another agent, as a command",
        other => other,
    }
}

fn is_api(provider: &str) -> bool {
    job::Provider::named(provider).is_some_and(job::Provider::is_api)
}

/// `old` is what is stored, if that is for this provider.
fn fields(provider: &str, old: &Model) -> Vec<Field> {
    let text = |name, label, value: &Option<String>| {
        Field::new(name, label, FieldKind::Text).holding(value.as_deref().unwrap_or_default())
    };
    let model = text("model", "Model", &old.model).hinting("Leave it empty for the usual one.");
    let mut fields = match provider {
        COMMAND => vec![
            text("command", "Command", &old.command)
                .hinting("It starts in the workspace, and gets its prompt on stdin.")
                .needed(),
        ],
        _ if is_api(provider) => vec![
            Field::new("apiKey", "API key", FieldKind::Password).hinting(match old.api_key {
                Some(_) => "Leave it empty to keep the one that is stored. Another server needs its key typed, or `none`.",
                None => "It is stored in greenlit's state folder, and sent only to this server. If you leave it empty, the key of the panel's environment is sent; `none` sends no key.",
            }),
            model,
            text("baseUrl", "Server", &old.base_url)
                .hinting("Only for one that is not the provider's own, as in `http://localhost:8080/v1`."),
            text("price", "Price", &old.price.map(|(input, output)| format!("{input}, {output}")))
                .hinting("Dollars per million tokens in and out, as in `3, 15`. Needed where greenlit does not know the model."),
        ],
        _ => vec![model],
    };
    if !is_api(provider) {
        fields.extend([
            Field::new("read", "Folders that it may read", FieldKind::Lines)
                .holding(old.read.join("\n"))
                .hinting("Its sandbox hides your home, so name the folder of its script here."),
            Field::new("env", "Variables that it gets", FieldKind::Lines)
                .holding(old.env.join("\n"))
                .hinting("Their names. The values come from where the panel was started, and the checks get them too."),
        ]);
    }
    fields
}

fn connecting(provider: &str, label: &str, stored: &Model, folders: &[String]) -> Action {
    let is_stored = stored.provider.as_deref() == Some(provider);
    let old = if is_stored {
        stored.clone()
    } else {
        Model::default()
    };
    let loss = match stored.api_key.iter().any(|key| !key.is_empty()) && !is_stored {
        true => " If it answers, the key that is stored now is deleted.",
        false => "",
    };
    let cost = match provider {
        COMMAND => "greenlit cannot see what that costs, and stops it after two minutes".into(),
        _ => format!("That usually costs a few cents, and may spend up to ${TRIAL_BUDGET}"),
    };
    let about = format!("It is asked one short question first. {cost}.{loss}");
    let folder = Field::new("folder", "Try it in", FieldKind::Text)
        .among(folders.iter().map(|root| (root, root)));
    Action::new("try", label)
        .that(Consequence::Spends, about)
        .with("provider", provider)
        .asking(fields(provider, &old))
        .asking((provider == COMMAND && !folders.is_empty()).then_some(folder))
}

pub fn of(profile: &Profile) -> Result<Workers> {
    let mut chosen = workers::stored_model(&profile.home)?;
    let ready = connect::ready_provider(profile)?;
    let mut providers = Vec::new();
    for name in connect::offered(profile)
        .into_iter()
        .map(job::Provider::name)
    {
        let lack = connect::lack_of(profile, name)?;
        let (problem, remedy) = lack.map(|lack| (lack.problem, lack.remedy)).unzip();
        providers.push(Provider {
            name,
            problem,
            remedy,
        });
    }
    let roots = places::all(&profile.home)?;
    let folders: Vec<String> = roots
        .iter()
        .map(|root| root.to_string_lossy().into())
        .collect();
    let choice = |name: &str, lack: Option<String>| {
        let is_current = ready.as_deref() == Some(name);
        let badge = match chosen.has_answered {
            true => Badge::new("ready", "ready", Tone::Good),
            false => Badge::new("untried", "not tried", Tone::Warn),
        };
        let label = match (is_current, chosen.has_answered) {
            (true, true) => "Change",
            (true, false) => "Try it",
            _ => "Connect",
        };
        let own = chosen.command.as_ref().or(chosen.model.as_ref());
        let about = match &lack {
            _ if is_current => own.map_or("With its usual model.", String::as_str),
            None if name == COMMAND => "Any program that edits files.",
            None => "It is installed here.",
            Some(_) if is_api(name) => "It needs a key, or a server of your own.",
            Some(lack) => lack,
        };
        Choice {
            title: title(name).into(),
            about: about.into(),
            badge: is_current.then_some(badge),
            action: (is_api(name) || lack.is_none())
                .then(|| connecting(name, label, &chosen, &folders)),
        }
    };
    let lack = |one: &Provider| {
        Some(format!(
            "{}: {}.",
            one.problem.as_ref()?,
            one.remedy.as_ref()?
        ))
    };
    let choices = providers.iter().map(|one| choice(one.name, lack(one)));
    let choices = choices.chain([choice(COMMAND, None)]).collect();
    let has_key = chosen.api_key.take().is_some_and(|key| !key.is_empty());
    Ok(Workers {
        version: version(&json!([chosen, has_key])),
        chosen,
        has_key,
        ready,
        providers,
        choices,
    })
}
