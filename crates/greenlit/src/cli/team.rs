//! `team` and `forge`: what a person sets for a repository's tasks.

use std::io::{IsTerminal, stdin};

use console::style;
use greenlit_core::text::visible_name;
use greenlit_error::Result;
use greenlit_fs::At;
use greenlit_store::profile::TOKEN;
use greenlit_tasks::{SETTINGS, TaskService};
use serde_json::{Map, Value, json};

use super::config::read_secret;
use super::failure::in_words;
use super::task_args::{ForgeCommand, TeamCommand};
use super::{Context, tasks};

pub async fn team(context: &Context, command: Option<TeamCommand>) -> Result<u8> {
    tasks::with_tasks(context, async |mut service| {
        match command {
            None => {}
            Some(TeamCommand::Set { key, value }) => {
                service
                    .settings
                    .set(context.profile.as_owner()?, &key, Some(&value))
                    .await?
            }
            Some(TeamCommand::Unset { key }) => {
                service
                    .settings
                    .set(context.profile.as_owner()?, &key, None)
                    .await?
            }
            Some(TeamCommand::Revoke { name }) => {
                service.agents.revoke(context.profile.as_owner()?, &name)?
            }
            Some(TeamCommand::Restore { name }) => {
                service.agents.restore(context.profile.as_owner()?, &name)?
            }
            Some(TeamCommand::Token { role, name }) => {
                let name = name.unwrap_or(role.to_string());
                let token = service
                    .agents
                    .issue(context.profile.as_owner()?, &name, role)?;
                context.out.say(&format!(
                    "Give this to the agent as {TOKEN}. It is shown only now."
                ));
                context
                    .out
                    .json(&json!({ "name": name, "role": role, "token": token }));
                context.out.text(&token);
                return Ok(0);
            }
        }
        service.reload()?;
        let agents = service.agents.all()?;
        let mut text = String::new();
        for setting in &SETTINGS {
            text += &format!(
                "{:<14}{:<30} {}\n",
                setting.key,
                visible_name(service.inputs.team.get(setting.key)),
                style(setting.about).dim()
            );
        }
        for agent in &agents {
            text += &format!(
                "{:<14}{} as {}{}\n",
                "agent",
                agent.name,
                agent.role,
                if agent.cut_off { ", cut off" } else { "" }
            );
        }
        let settings: Map<String, Value> = SETTINGS
            .iter()
            .map(|setting| {
                (
                    setting.key.into(),
                    service.inputs.team.get(setting.key).into(),
                )
            })
            .collect();
        context
            .out
            .result(&text, &json!({ "settings": settings, "agents": agents }));
        Ok(0)
    })
    .await
}

pub async fn forge(context: &Context, command: Option<ForgeCommand>) -> Result<u8> {
    let mut service = tasks::quiet_tasks(context).await?;
    let is_check = command.is_none();
    match command {
        None => {}
        Some(ForgeCommand::Set {
            address,
            kind,
            api,
            token_env,
        }) => {
            service
                .settings
                .set_forge(
                    context.profile.as_owner()?,
                    &address,
                    kind,
                    api.as_deref(),
                    token_env,
                )
                .await?
        }
        Some(ForgeCommand::Login { app }) => log_in(context, &service, app.as_deref()).await?,
        Some(ForgeCommand::Logout) => {
            context
                .out
                .say(if service.settings.log_out(context.profile.as_owner()?)? {
                    "The token is deleted."
                } else {
                    "No token was stored."
                })
        }
    }
    service.reload()?;
    let status = show_forge(context, &service).await;
    Ok(if is_check { status } else { 0 })
}

async fn log_in(context: &Context, service: &TaskService<'_>, app: Option<&str>) -> Result<()> {
    let read = || match app {
        Some(_) if stdin().is_terminal() => super::refused(
            "an app's key has many lines",
            "give its file: greenlit forge login --app ID < KEY.pem",
        ),
        Some(id) => Ok(greenlit_forge::app_login(
            id,
            &read_secret("Key").at("stdin")?,
        )?),
        None => Ok(read_secret("Token").at("stdin")?),
    };
    let key = service
        .settings
        .log_in(context.profile.as_owner()?, read)
        .await?;
    let what = if app.is_some() { "app's key" } else { "token" };
    context.out.say(&visible_name(&format!(
        "The {what} is stored, encrypted with a key from {key}."
    )));
    Ok(())
}

/// Before `accept --pr` does anything: takes the forge from the remote, and at a terminal asks for its token.
pub async fn find_forge(context: &Context) -> Result<()> {
    let mut service = tasks::quiet_tasks(context).await?;
    let is_new = service
        .settings
        .find_forge(context.profile.as_owner()?)
        .await?;
    service.reload()?;
    let Some(hosting) = &service.inputs.team.forge else {
        return Ok(());
    };
    if is_new {
        context.out.say(&visible_name(&format!(
            "Pull requests go to {}, where `origin` is.",
            hosting.site.url
        )));
    }
    if stdin().is_terminal()
        && let Err(greenlit_error::Error::Verb(refusal)) = service.forge.access().await
    {
        context.out.say(&visible_name(&format!(
            "A token is needed, because {}.",
            refusal.message
        )));
        log_in(context, &service, None).await?;
    }
    Ok(())
}

/// Gives the exit status of the check.
async fn show_forge(context: &Context, service: &TaskService<'_>) -> u8 {
    let site = service
        .inputs
        .team
        .forge
        .as_ref()
        .map(|hosting| &hosting.site);
    let found = service.forge.access().await;
    let kind = site.map_or("local".into(), |site| site.kind.to_string());
    let place = site.map_or("plain git, in this repository".into(), |site| {
        site.url.to_string()
    });
    let access = found.as_ref().ok();
    let problem = found.as_ref().err().map(in_words);
    let ready = access.map(|access| {
        format!(
            "Ready, as {}. The default branch is {}.",
            access.user, access.default_branch
        )
    });
    let text = format!(
        "{kind}: {place}\n{}",
        ready.or(problem.clone()).unwrap_or_default()
    );
    let json = json!({
        "forge": kind,
        "url": site.map(|site| &site.url),
        "ready": access.is_some(),
        "user": access.map(|access| &access.user),
        "defaultBranch": access.map(|access| &access.default_branch),
        "problem": problem,
    });
    context
        .out
        .result(&greenlit_core::text::visible(&text), &json);
    found.err().map_or(0, |error| error.class().1)
}
