//! `channel` and `inbox`: where digests go, and what waits for the person.

use console::style;
use greenlit_core::text;
use greenlit_core::text::{quoted, visible, visible_name};
use greenlit_error::Result;
use greenlit_fs::At;
use greenlit_notify::Channel;
use greenlit_projects::inbox::{Kind, Urgency, Waiting};
use greenlit_runs::digests;
use greenlit_store::deliveries::Delivery;
use serde_json::json;

use super::config::read_secret;
use super::project_args::{ChannelCommand, InboxCommand, NewChannel};
use super::{Context, refused, view};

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
    // Nobody should paste an approval of what they have not seen.
    let command = match (waiting.kind, waiting.urgency) {
        (Kind::Run, Urgency::Doubted) => format!("greenlit show {}", waiting.id),
        (Kind::Task, Urgency::Doubted) => format!("greenlit task status {} --diff", waiting.id),
        _ => visible_name(&waiting.command).to_string(),
    };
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
        style(format!("{place}{command}")).cyan()
    )
}

pub async fn channel(context: &Context, command: Option<ChannelCommand>) -> Result<u8> {
    let channels = match command {
        None => digests::channels(&context.profile.home)?,
        Some(ChannelCommand::Add { kind, name }) => {
            let channel = ask_for(kind)?;
            let channels = digests::set_channel(
                context.profile.as_owner()?,
                name.as_deref().unwrap_or(channel.kind()),
                Some(channel),
            )?;
            context.out.say("Try it: greenlit channel test");
            channels
        }
        Some(ChannelCommand::Remove { name }) => {
            digests::set_channel(context.profile.as_owner()?, &name, None)?
        }
        Some(ChannelCommand::Test { name }) => {
            let results =
                digests::test_channels(context.profile.as_owner()?, name.as_deref()).await?;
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
            context
                .out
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
    context.out.result(
        if text.is_empty() {
            "There is no channel. Add one: greenlit channel add --help"
        } else {
            &text
        },
        &json,
    );
    Ok(0)
}

pub async fn inbox(context: &Context, command: Option<InboxCommand>) -> Result<u8> {
    let failed: Vec<Delivery> = match command {
        None => Vec::new(),
        Some(InboxCommand::Retry) => digests::deliver_again(context.profile.as_owner()?).await?,
        Some(InboxCommand::KeepDelivering) => {
            return digests::keep_delivering(context.profile.as_owner()?.profile())
                .await
                .map(|()| 0);
        }
        Some(InboxCommand::Dismiss { key }) => {
            digests::dismiss(context.profile.as_owner()?, &key).map(|()| Vec::new())?
        }
    };
    let all =
        greenlit_projects::inbox::inbox(context.profile.as_owner()?, &context.dir, context.quiet())
            .await?;
    let text = all.iter().map(entry).collect::<Vec<_>>().join("\n");
    context.out.result(
        if all.is_empty() {
            "Nothing waits for you."
        } else {
            &text
        },
        &all,
    );
    Ok(if failed.is_empty() { 0 } else { UNDELIVERED })
}

/// Tells of it, and sees that it is tried again after this command has ended.
pub fn undelivered(context: &Context, delivery: &Delivery) {
    context.out.say(&view::project::undelivered(delivery));
    if delivery.retry.is_some()
        && let Err(error) = greenlit_app::detached::keep_delivering(&context.profile)
    {
        context.out.say(&super::failure::describe(&error));
    }
}

/// A digest that cannot be sent does not change how a run has ended.
pub async fn send_digests(context: &Context) {
    match digests::deliver(&context.profile).await {
        Ok(failed) => failed
            .iter()
            .for_each(|delivery| undelivered(context, delivery)),
        Err(error) => context.out.say(&super::failure::describe(&error)),
    }
}
