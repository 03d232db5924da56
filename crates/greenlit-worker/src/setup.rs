//! What an agent CLI gets of its user's set-up: its login and its model settings, and nothing else of their home.

use std::path::PathBuf;

use greenlit_core::job::Job;
use greenlit_core::secrets;
use greenlit_sandbox::Variables;
use serde_json::Value;

use crate::Layout;
use crate::credential::Source;

#[derive(Default)]
pub(crate) struct Setup {
    /// Where a credential may be, best first. With none, the agent needs no more than the rest of this.
    pub sources: Vec<Source>,
    pub variables: Vec<(String, String)>,
    pub secrets: Vec<String>,
    /// Files of the user's that it reads where they are.
    pub readable: Vec<PathBuf>,
    /// Where its model is, and where it renews its login.
    pub servers: Vec<String>,
    pub layout: Option<Layout>,
    /// What a person who signs is told of all this.
    pub words: Vec<String>,
}

fn is_secret(name: &str) -> bool {
    ["KEY", "KEY_ID", "TOKEN", "SECRET", "HEADERS"]
        .iter()
        .any(|end| name.ends_with(end))
}

impl Setup {
    pub fn set(&mut self, name: &str, value: &str) {
        if name.ends_with("HEADERS") {
            let headers = value.lines().filter_map(|line| line.split_once(':'));
            self.secrets
                .extend(headers.flat_map(|(name, value)| secrets::in_variable(name, value.trim())));
        } else if is_secret(name) {
            self.secrets.push(value.into());
        }
        self.variables.push((name.into(), value.into()));
    }

    /// Sets those of these variables that the user has. A name may end in `*`. Says whether there was any.
    pub fn pass(&mut self, from: &Variables, names: &[&str]) -> bool {
        let is_named = |name: &str| {
            names.iter().any(|one| {
                one.strip_suffix('*')
                    .map_or(*one == name, |start| name.starts_with(start))
            })
        };
        let before = self.variables.len();
        for (name, value) in from
            .iter()
            .filter(|(name, value)| is_named(name) && !value.is_empty())
        {
            self.set(name, value);
        }
        self.variables.len() > before
    }

    /// Keeps out of records whatever is a secret in a table of settings that the agent gets.
    pub fn guard(&mut self, table: &Value) {
        for (key, value) in table.as_object().into_iter().flatten() {
            let words = key.to_lowercase();
            let is_named_so = ["key", "token", "secret", "password", "authorization"]
                .iter()
                .any(|word| words.ends_with(word));
            match value.as_str() {
                Some(text) if is_named_so && words != "env_key" => {
                    self.secrets.extend(secrets::in_variable("KEY", text))
                }
                _ => self.guard(value),
            }
        }
    }

    /// `users` is the server that they have chosen themselves, which a job's `baseUrl` replaces.
    pub fn reach(&mut self, job: &Job, users: Option<&str>, usual: &[&str]) {
        let chosen = job.base_url.as_deref().or(users);
        self.servers = chosen
            .as_ref()
            .map_or(usual, std::slice::from_ref)
            .iter()
            .map(|url| (*url).to_owned())
            .collect();
        let host = users
            .filter(|_| job.base_url.is_none())
            .and_then(|url| url::Url::parse(url).ok());
        self.words
            .extend(host.map(|url| format!("your server, {}", url.origin().ascii_serialization())));
    }

    /// The job's model, or else the user's usual one.
    pub fn model(&mut self, job: &Job, users: Option<&str>) -> Option<String> {
        if let (None, Some(name)) = (&job.model, users) {
            let mut with_it = job.clone();
            with_it.model = Some(name.into());
            let is_unpriced = job.is_metered() && !with_it.is_metered();
            let caution = if is_unpriced {
                " (it has no known price, so the budget may not bound it)"
            } else {
                ""
            };
            self.words.push(format!("your model, {name}{caution}"));
        }
        job.model.as_deref().or(users).map(str::to_owned)
    }

    pub fn name_extras(&mut self, job: &Job) {
        for (what, names) in [
            ("hooks for", &job.extras.hooks),
            ("MCP servers", &job.extras.mcp_servers),
        ] {
            self.words
                .extend((!names.is_empty()).then(|| format!("your {what} {}", names.join(", "))));
        }
    }
}

/// The job's `baseUrl`, where that is not the server that the user has set. What they keep for their own server does
/// not go there.
pub(crate) fn other_server(job: &Job, users: Option<&str>) -> Option<String> {
    let is_theirs = |url: &String| {
        users.is_some_and(|own| own.trim_end_matches('/') == url.trim_end_matches('/'))
    };
    job.base_url.clone().filter(|url| !is_theirs(url))
}
