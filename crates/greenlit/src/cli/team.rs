//! `team` and `forge`: what a person sets for a repository's tasks.

use console::style;
use greenlit_core::text::visible_name;
use greenlit_engine::Result;
use greenlit_engine::task::{Desk, SETTINGS, TOKEN};
use greenlit_git::At;
use serde_json::{Map, Value, json};

use super::Context;
use super::config::read_secret;
use super::failure::in_words;
use super::task_args::{ForgeCommand, TeamCommand};

impl Context {
    pub async fn team(&self, command: Option<TeamCommand>) -> Result<u8> {
        self.at_desk(async |mut desk| {
            match command {
                None => {}
                Some(TeamCommand::Set { key, value }) => desk.set(&key, Some(&value)).await?,
                Some(TeamCommand::Unset { key }) => desk.set(&key, None).await?,
                Some(TeamCommand::Revoke { name }) => desk.revoke(&name)?,
                Some(TeamCommand::Restore { name }) => desk.restore(&name)?,
                Some(TeamCommand::Token { role, name }) => {
                    let name = name.unwrap_or(role.to_string());
                    let token = desk.issue(&name, role)?;
                    self.out.say(&format!(
                        "Give this to the agent as {TOKEN}. It is shown only now."
                    ));
                    self.out
                        .json(&json!({ "name": name, "role": role, "token": token }));
                    self.out.text(&token);
                    return Ok(0);
                }
            }
            let (agents, mut text) = (desk.agents()?, String::new());
            for setting in &SETTINGS {
                text += &format!(
                    "{:<14}{:<30} {}\n",
                    setting.key,
                    visible_name(desk.team.get(setting.key)),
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
                .map(|setting| (setting.key.into(), desk.team.get(setting.key).into()))
                .collect();
            self.out
                .result(&text, &json!({ "settings": settings, "agents": agents }));
            Ok(0)
        })
        .await
    }

    pub async fn forge(&self, command: Option<ForgeCommand>) -> Result<u8> {
        let (mut desk, is_check) = (self.quiet_desk().await?, command.is_none());
        match command {
            None => {}
            Some(ForgeCommand::Set {
                address,
                kind,
                api,
                token_env,
            }) => {
                desk.set_forge(&address, kind, api.as_deref(), token_env)
                    .await?
            }
            Some(ForgeCommand::Login) => {
                let key = desk
                    .log_in(|| Ok(read_secret("Token").at("stdin")?))
                    .await?;
                self.out.say(&visible_name(&format!(
                    "The token is stored, encrypted with a key from {key}."
                )));
            }
            Some(ForgeCommand::Logout) => self.out.say(if desk.log_out()? {
                "The token is deleted."
            } else {
                "No token was stored."
            }),
        }
        let status = self.show_forge(&desk).await;
        Ok(if is_check { status } else { 0 })
    }

    /// Gives the exit status of the check.
    async fn show_forge(&self, desk: &Desk<'_>) -> u8 {
        let (site, found) = (
            desk.team.forge.as_ref().map(|hosting| &hosting.site),
            desk.connected().await,
        );
        let kind = site.map_or("local".into(), |site| site.kind.to_string());
        let place = site.map_or("plain git, in this repository".into(), |site| {
            site.url.to_string()
        });
        let (access, problem) = (
            found.as_ref().ok().map(|found| &found.access),
            found.as_ref().err().map(in_words),
        );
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
        self.out.result(&greenlit_core::text::visible(&text), &json);
        found.err().map_or(0, |error| error.class().1)
    }
}
