//! `skill`: what lets the agent in a chat hand a job to an unattended run.

use clap::{Args, Subcommand};
use greenlit_app::hook::agents::{self, Agent};
use greenlit_app::hook::skill;
use greenlit_core::text::visible_name;
use greenlit_error::Result;
use serde_json::json;

use super::{Context, hook, refused};

#[derive(Subcommand)]
pub enum SkillCommand {
    /// Add a skill and an MCP server to your agents, for every repository
    Install(Agents),
    /// Take them out again
    Remove(Agents),
}

#[derive(Args)]
pub struct Agents {
    /// Which [default: each that is on PATH]
    #[arg(value_name = "AGENT", value_parser = hook::agent(), ignore_case = true)]
    agents: Vec<&'static Agent>,
}

pub async fn skill(context: &Context, command: SkillCommand) -> Result<u8> {
    let owner = context.profile.as_owner()?;
    let (SkillCommand::Install(named) | SkillCommand::Remove(named)) = &command;
    let is_installed = |agent: &&Agent| context.profile.variables.which(agent.name).is_some();
    let chosen = match named.agents.is_empty() {
        true => agents::ALL.iter().filter(is_installed).collect(),
        false => named.agents.clone(),
    };
    if chosen.is_empty() {
        return refused(
            "none of Claude Code, Codex and Gemini CLI is on PATH",
            "have any other agent run `greenlit mcp chat` as an MCP server",
        );
    }
    let mut done = Vec::new();
    for agent in chosen {
        let (file, words) = match command {
            SkillCommand::Install(_) => (
                Some(skill::install(owner, agent).await?),
                "has the MCP server `greenlit`, and the skill in",
            ),
            SkillCommand::Remove(_) => (
                skill::remove(owner, agent).await?,
                "no longer has the MCP server, or",
            ),
        };
        let file = file.map(|file| file.to_string_lossy().into_owned());
        let words = file.as_ref().map_or("did not have them".into(), |file| {
            format!("{words} {}", visible_name(file))
        });
        context.out.text(&format!("{} {words}\n", agent.title));
        done.push(json!({ "agent": agent.name, "skill": file }));
    }
    context.out.json(&done);
    Ok(0)
}
