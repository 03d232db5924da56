//! `channel` and `inbox`: where digests go, and what waits for the person.

use console::style;
use greenlit_core::text::{self, visible, visible_name};
use greenlit_engine::Result;
use greenlit_engine::digests::{Channel, Delivery};
use greenlit_engine::inbox::Waiting;
use greenlit_git::At;
use serde_json::json;

use super::config::read_secret;
use super::project_args::{ChannelCommand, InboxCommand, NewChannel};
use super::{Context, quoted, refused, view};

/// The surroundings failed.
const UNDELIVERED: u8 = 3;

fn ask_for(new: NewChannel) -> Result<Channel> {
    let secret = |what: &str| {
        read_secret(what)
            .map(|secret| secret.trim().to_owned())
            .at("stdin")
    };
    Ok(match new {
        NewChannel::Slack => match secret("The webhook's address")?.parse() {
            Ok(url) => Channel::Slack { url },
            Err(_) => {
                return refused(
                    "that is not a web address",
                    "give the incoming webhook's address on stdin",
                );
            }
        },
        NewChannel::Telegram { chat, api } => Channel::Telegram {
            token: secret("The bot's token")?,
            chat,
            api,
        },
        NewChannel::Email {
            server,
            from,
            to,
            user,
        } => Channel::Email {
            password: user.as_ref().map(|_| secret("Password")).transpose()?,
            server,
            user,
            from,
            to,
        },
        NewChannel::Webhook { url } => Channel::Webhook {
            url,
            secret: secret("Secret")?,
        },
        NewChannel::Command { argv } => Channel::Command { argv },
    })
}

fn entry(waiting: &Waiting) -> String {
    let place = waiting
        .repo
        .as_ref()
        .map_or(String::new(), |repo| format!("cd {} && ", quoted(repo)));
    let said = waiting.digest.as_ref().map_or(String::new(), |digest| {
        text::indent(&visible(&digest.text()), "  | ")
    });
    format!(
        "{} {}\n  {}\n{said}  {}\n",
        style(format!(
            "{} {}",
            json!(waiting.kind).as_str().unwrap_or_default(),
            waiting.id
        ))
        .bold(),
        visible_name(&waiting.title),
        text::one_line(&waiting.what, 400),
        style(format!("{place}{}", visible_name(&waiting.command))).cyan()
    )
}

impl Context {
    pub async fn channel(&self, command: Option<ChannelCommand>) -> Result<u8> {
        let channels = match command {
            None => self.engine.channels()?,
            Some(ChannelCommand::Add { kind, name }) => {
                let channel = ask_for(kind)?;
                let channels = self
                    .engine
                    .set_channel(name.as_deref().unwrap_or(channel.kind()), Some(channel))?;
                self.out.say("Try it: greenlit channel test");
                channels
            }
            Some(ChannelCommand::Remove { name }) => self.engine.set_channel(&name, None)?,
            Some(ChannelCommand::Test { name }) => {
                let results = self.engine.test_channels(name.as_deref()).await?;
                let line = |(name, failure): &(String, Option<String>)| {
                    format!(
                        "{name:<12} {}\n",
                        visible_name(failure.as_deref().unwrap_or("delivered"))
                    )
                };
                let json: Vec<_> = results
                    .iter()
                    .map(|(name, failure)| json!({ "name": name, "delivered": failure.is_none(), "failure": failure }))
                    .collect();
                self.out
                    .result(&results.iter().map(line).collect::<String>(), &json);
                return Ok(if results.iter().all(|(_, failure)| failure.is_none()) {
                    0
                } else {
                    UNDELIVERED
                });
            }
        };
        let text: String = channels
            .iter()
            .map(|(name, channel)| format!("{name:<12} {}\n", visible_name(&channel.describe())))
            .collect();
        let json: Vec<_> = channels
            .iter()
            .map(|(name, channel)| json!({ "name": name, "kind": channel.kind(), "to": channel.describe() }))
            .collect();
        self.out.result(
            if text.is_empty() {
                "There is no channel. Add one: greenlit channel add --help"
            } else {
                &text
            },
            &json,
        );
        Ok(0)
    }

    pub async fn inbox(&self, command: Option<InboxCommand>) -> Result<u8> {
        let failed: Vec<Delivery> = match command {
            None => Vec::new(),
            Some(InboxCommand::Retry) => self.engine.deliver_again().await?,
            Some(InboxCommand::Dismiss { key }) => {
                self.engine.dismiss(&key).map(|()| Vec::new())?
            }
        };
        let all = self.engine.inbox(&self.dir, self.quiet()).await?;
        let text = all.iter().map(entry).collect::<Vec<_>>().join("\n");
        self.out.result(
            if all.is_empty() {
                "Nothing waits for you."
            } else {
                &text
            },
            &all,
        );
        Ok(if failed.is_empty() { 0 } else { UNDELIVERED })
    }

    /// A digest that cannot be sent does not change how a run has ended.
    pub async fn send_digests(&self) {
        match self.engine.deliver().await {
            Ok(failed) => failed
                .iter()
                .for_each(|delivery| self.out.say(&view::project::undelivered(delivery))),
            Err(error) => self.out.say(&super::failure::describe(&error)),
        }
    }
}
