//! Giving an agent the skill and the MCP server with which it hands a job to an unattended run.

use std::path::PathBuf;
use std::process::Stdio;

use greenlit_core::text;
use greenlit_error::{Error, Result};
use greenlit_fs::{At, files};
use greenlit_store::Owner;

use super::agents::Agent;
use crate::own_program;

const SKILL: &str = include_str!("SKILL.md");
/// `greenlit` is the name that people give the server for tasks.
const SERVER: &str = "greenlit-chat";
const MARK: &str = "`greenlit skill install` wrote this";

fn file(owner: Owner<'_>, agent: &Agent) -> Result<PathBuf> {
    let settings = agent.settings(&owner.profile().variables);
    let settings = settings.ok_or_else(|| Error::refused("there is no home folder", "set HOME"))?;
    Ok(settings.with_file_name("skills").join("greenlit/SKILL.md"))
}

/// The agent keeps its list of servers itself. Says why it would not, if so.
async fn ask(owner: Owner<'_>, agent: &Agent, verb: &str, rest: &[&str]) -> Result<Option<String>> {
    let variables = &owner.profile().variables;
    let Some(program) = variables.which(agent.name) else {
        return Ok(Some(format!("`{}` is not on PATH", agent.name)));
    };
    let mut command = tokio::process::Command::new(&program);
    command
        .args(["mcp", verb])
        .args(agent.user_scope)
        .arg(SERVER)
        .args(rest);
    command
        .env_clear()
        .envs(variables.iter())
        .current_dir("/")
        .stdin(Stdio::null());
    let output = command.output().await.at(&program)?;
    Ok((!output.status.success())
        .then(|| text::one_line(&String::from_utf8_lossy(&output.stderr), 300)))
}

/// Gives the skill's file.
pub async fn install(owner: Owner<'_>, agent: &Agent) -> Result<PathBuf> {
    let own = own_program::lasting_path(&owner.profile().variables)?;
    let file = file(owner, agent)?;
    if std::fs::read_to_string(&file).is_ok_and(|text| !text.contains(MARK)) {
        return Err(Error::refused(
            format!("{} is a skill of your own", file.display()),
            "rename its folder",
        ));
    } else if file.exists() {
        ask(owner, agent, "remove", &[]).await?;
    }
    let own = own.to_string_lossy();
    // Codex gives a server few of the user's variables.
    let state = format!("GREENLIT_HOME={}", owner.profile().home.root().display());
    let is_moved = ["GREENLIT_HOME", "XDG_STATE_HOME"]
        .iter()
        .any(|name| owner.profile().variables.get(name).is_some());
    let words = ["/usr/bin/env", &state, &own, "mcp", "chat"];
    if let Some(why) = ask(owner, agent, "add", &words[if is_moved { 0 } else { 2 }..]).await? {
        return Err(Error::refused(
            format!("{} did not take the MCP server: {why}", agent.title),
            "mend that, or name the other agents",
        ));
    }
    files::write_whole(&file, SKILL.as_bytes())?;
    Ok(file)
}

/// Gives the skill's file, if it was there.
pub async fn remove(owner: Owner<'_>, agent: &Agent) -> Result<Option<PathBuf>> {
    let file = file(owner, agent)?;
    if !std::fs::read_to_string(&file).is_ok_and(|text| text.contains(MARK)) {
        return Ok(None);
    }
    // The person may have taken the server out already.
    ask(owner, agent, "remove", &[]).await?;
    files::remove(&file)?;
    // Only where nothing else has been put there.
    _ = file.parent().map(std::fs::remove_dir);
    Ok(Some(file))
}
