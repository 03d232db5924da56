//! The workers that a job lists: the first at its top level, and the others under `fallback`.

use super::Provider;
use super::reader::{Field, Table};
use super::validate::{argv, base_url, context_tokens, price};
use crate::money::Price;

pub(super) const KEYS: &[&str] = &[
    "provider",
    "model",
    "baseUrl",
    "price",
    "contextTokens",
    "command",
    "agentHooks",
    "agentMcp",
];
const MOST_FALLBACKS: usize = 7;

/// One worker, as a job names it.
#[derive(Clone, Debug)]
pub struct NamedWorker {
    pub provider: Provider,
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub price: Option<Price>,
    pub context_tokens: Option<u64>,
    pub command: Vec<String>,
    pub extras: Extras,
}

/// What an agent CLI gets of its user's settings only where the job names it.
#[derive(Clone, Debug, Default)]
pub struct Extras {
    /// The events whose hooks run.
    pub hooks: Vec<String>,
    pub mcp_servers: Vec<String>,
}

impl NamedWorker {
    /// What its figures are kept under: the provider and the model, or a command's program and its first word.
    pub fn name(&self) -> String {
        let word = |at: usize| {
            self.command
                .get(at)
                .and_then(|path| path.rsplit('/').next())
        };
        let script = word(1).filter(|word| {
            word.len() <= 30 && !word.starts_with('-') && !word.contains(char::is_whitespace)
        });
        let parts = [
            Some(self.provider.name()),
            word(0),
            script,
            self.model.as_deref(),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}

/// A job that is only for the gate need not name one.
pub(super) fn read(table: &Table<'_>, is_required: bool) -> NamedWorker {
    let needed = |key| {
        if is_required {
            table.required(key)
        } else {
            table.get(key)
        }
    };
    let provider = needed("provider").and_then(|provider| provider.one_of(&Provider::names()));
    let command = match (provider, table.get("command")) {
        (Some(Provider::Command | Provider::Acp), _) => needed("command").and_then(argv),
        (Some(other), Some(field)) => field.refuse(format!(
            "only provider `command` or `acp` takes one, not `{other}`"
        )),
        _ => None,
    };
    let extra = |key| match (table.get(key), provider) {
        (Some(field), Some(provider)) if !matches!(provider, Provider::Agent(cli) if cli.has_adapter) => {
            field
                .refuse(format!(
                    "only `claude-code` and `codex` take this, not `{provider}`"
                ))
                .unwrap_or_default()
        }
        _ => table.list(key, Field::text),
    };
    NamedWorker {
        extras: Extras {
            hooks: extra("agentHooks"),
            mcp_servers: extra("agentMcp"),
        },
        provider: provider.unwrap_or(Provider::Command),
        model: table.get("model").and_then(Field::text),
        base_url: table.get("baseUrl").and_then(|url| url.parsed(base_url)),
        price: table.get("price").and_then(|field| price(field, provider)),
        context_tokens: table.get("contextTokens").and_then(context_tokens),
        command: command.unwrap_or_default(),
    }
}

pub(super) fn fallbacks(field: Field<'_>) -> Option<Vec<NamedWorker>> {
    match field.list(|one| Some(read(&one.table(KEYS)?, true)))? {
        all if all.len() > MOST_FALLBACKS => {
            field.refuse(format!("at most {MOST_FALLBACKS} workers"))
        }
        all => Some(all),
    }
}
