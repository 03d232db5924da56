//! The ways to reach a person, and what holds for all of them.

use std::time::Instant;

use greenlit_core::secrets::Secrets;
use greenlit_core::text;
use greenlit_net::Route;
use greenlit_sandbox::Variables;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::retry::Patience;
use crate::{Digest, Undelivered, command, email, http, slack, telegram, tone, webhook};

const LONGEST_REASON: usize = 500;

/// It holds secrets, so it has no `Debug`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(
    tag = "kind",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
pub enum Channel {
    /// The address of an incoming webhook is a secret.
    Slack {
        url: Url,
    },
    Telegram {
        token: String,
        chat: String,
        api: Url,
    },
    /// `smtps://host:465`, or `smtp://host:587`, which must offer STARTTLS unless it is on the
    /// loopback.
    Email {
        server: Url,
        user: Option<String>,
        password: Option<String>,
        from: String,
        to: Vec<String>,
    },
    Webhook {
        url: Url,
        secret: String,
    },
    Command {
        argv: Vec<String>,
    },
}

impl Channel {
    /// Looks only at the settings. The message never repeats a secret.
    pub fn check(&self) -> Result<(), String> {
        match self {
            Self::Slack { url } => slack::check(url),
            Self::Telegram { token, chat, api } => telegram::check(token, chat, api),
            Self::Email {
                server,
                user,
                password,
                from,
                to,
            } => email::check(server, [user.as_deref(), password.as_deref()], from, to),
            Self::Webhook { url, secret } => webhook::check(url, secret),
            Self::Command { argv } => command::check(argv),
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Slack { .. } => "slack",
            Self::Telegram { .. } => "telegram",
            Self::Email { .. } => "email",
            Self::Webhook { .. } => "webhook",
            Self::Command { .. } => "command",
        }
    }

    /// Where it leads. Paths and arguments are left out, because people put tokens there.
    pub fn describe(&self) -> String {
        let place = match self {
            Self::Slack { url } => format!("an incoming webhook at {}", http::host(url)),
            Self::Telegram { chat, api, .. } => format!("chat {chat} through {}", http::host(api)),
            Self::Email { server, to, .. } => {
                format!("{} through {}", to.join(", "), http::host(server))
            }
            Self::Webhook { url, .. } => format!("{}://{}", url.scheme(), http::host(url)),
            Self::Command { argv } => match argv.split_first() {
                None => "no program".into(),
                Some((program, [])) => program.clone(),
                Some((program, rest)) => {
                    format!("{program} with {}", text::count(rest.len(), "argument"))
                }
            },
        };
        text::visible_name(&Secrets::default().with(self.secrets()).redact(&place))
    }

    /// Each secret, in every form in which it could turn up.
    pub fn secrets(&self) -> Vec<String> {
        let mut secrets = match self {
            Self::Slack { url } => slack::secrets(url),
            Self::Telegram { token, .. } => telegram::secrets(token),
            Self::Email {
                user,
                password: Some(password),
                ..
            } => email::secrets(user.as_deref().unwrap_or_default(), password),
            Self::Webhook { url, secret } => webhook::secrets(url, secret),
            Self::Email { .. } | Self::Command { .. } => Vec::new(),
        };
        secrets.retain(|secret| !secret.is_empty());
        secrets
    }

    /// Tries once, and again after 1, 2 and 4 seconds while another try could succeed.
    pub async fn deliver(
        &self,
        digest: &Digest,
        route: &Route,
        variables: &Variables,
    ) -> Result<(), Undelivered> {
        self.deliver_with(Patience::USUAL, digest, route, variables)
            .await
    }

    pub(crate) async fn deliver_with(
        &self,
        patience: Patience,
        digest: &Digest,
        route: &Route,
        variables: &Variables,
    ) -> Result<(), Undelivered> {
        let secrets = Secrets::default().with(self.secrets());
        let started = Instant::now();
        let sent = self
            .send(patience, &digest.masked(&secrets), route, variables)
            .await;
        let ms = started.elapsed().as_millis() as u64;
        tracing::debug!(
            kind = self.kind(),
            delivered = sent.is_ok(),
            ms,
            "channel delivery"
        );
        sent.map_err(|Undelivered { why, tries, wait }| {
            // `Secrets` lets a short password through, which a server's refusal may repeat.
            let hide = |why: String, secret: &String| why.replace(secret, "[redacted]");
            let why = self
                .secrets()
                .iter()
                .fold(tone::masked(&why, &secrets), hide);
            Undelivered {
                why: tone::title(&why, LONGEST_REASON, &secrets),
                tries,
                wait,
            }
        })
    }

    async fn send(
        &self,
        patience: Patience,
        digest: &Digest,
        route: &Route,
        variables: &Variables,
    ) -> Result<(), Undelivered> {
        let untried = |why| Undelivered {
            why,
            tries: 0,
            wait: None,
        };
        self.check().map_err(untried)?;
        let client = || route.client().map_err(|error| untried(error.to_string()));
        match self {
            Self::Slack { url } => {
                let client = client()?;
                let host = http::host(url);
                patience
                    .persist(|| patience.in_time(&host, slack::send(&client, url, digest)))
                    .await
            }
            Self::Telegram { token, chat, api } => {
                let client = client()?;
                let host = http::host(api);
                patience
                    .persist(|| {
                        patience.in_time(&host, telegram::send(&client, api, token, chat, digest))
                    })
                    .await
            }
            Self::Webhook { url, secret } => {
                let client = client()?;
                let host = http::host(url);
                patience
                    .persist(|| {
                        patience.in_time(&host, webhook::send(&client, url, secret, digest))
                    })
                    .await
            }
            Self::Email {
                server,
                user,
                password,
                from,
                to,
            } => {
                let host = http::host(server);
                let message = email::message(from, to, digest).map_err(untried)?;
                let login = user.as_deref().zip(password.as_deref());
                let server = email::Server::new(server, login, route).map_err(untried)?;
                patience
                    .persist(|| patience.in_time(&host, server.send(&message)))
                    .await
            }
            // The supervisor keeps this deadline, so that one try's processes are gone before the
            // next starts.
            Self::Command { argv } => {
                let program = command::Program::new(argv, digest, variables, patience.deadline)
                    .await
                    .map_err(untried)?;
                patience.persist(|| program.run()).await
            }
        }
    }
}
