//! `hook`: installing the gate in an agent's chat, and answering that agent.

use std::io::{Read, Write, stdin, stdout};
use std::time::Duration;

use clap::Subcommand;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use greenlit_app::hook::agents::{self, Agent};
use greenlit_app::hook::events;
use greenlit_app::hook::settings::{LIMIT, Settings};
use greenlit_app::own_program;
use greenlit_core::text::visible_name;
use greenlit_error::Result;
use serde_json::json;

use super::{Context, refused};

/// An event has the person's prompt in it.
const LONGEST_EVENT: u64 = 64 << 20;

#[derive(Subcommand)]
pub enum HookCommand {
    /// Add the hooks to your agents' settings, for every repository
    Install {
        /// Which [default: each that this machine has]
        #[arg(value_name = "AGENT", value_parser = agent(), ignore_case = true)]
        agents: Vec<&'static Agent>,
    },
    /// Take them out again
    Remove {
        /// Which [default: all]
        #[arg(value_name = "AGENT", value_parser = agent(), ignore_case = true)]
        agents: Vec<&'static Agent>,
    },
    /// What the agent runs. The event is on stdin
    Event {
        /// Whose it is
        #[arg(value_parser = agent())]
        agent: &'static Agent,
        /// After this long, say that there is no verdict
        #[arg(long, value_name = "SECONDS", default_value_t = LIMIT)]
        within: u64,
    },
}

pub fn agent() -> impl TypedValueParser<Value = &'static Agent> {
    PossibleValuesParser::new(agents::ALL.iter().map(|agent| agent.name))
        .try_map(|name| Agent::named(&name).ok_or("not an agent"))
}

pub async fn hook(context: &Context, command: Option<HookCommand>) -> Result<u8> {
    let variables = &context.profile.variables;
    let chosen: Vec<&Agent> = match &command {
        Some(HookCommand::Event { agent, within }) => {
            return event(context, agent, Duration::from_secs(*within)).await;
        }
        Some(HookCommand::Install { agents } | HookCommand::Remove { agents })
            if !agents.is_empty() =>
        {
            agents.clone()
        }
        _ => agents::ALL
            .iter()
            .filter(|agent| agent.is_here(variables))
            .collect(),
    };
    if chosen.is_empty() {
        return refused(
            "this machine has none of Claude Code, Codex and Gemini CLI",
            "install one, or name it: greenlit hook install claude",
        );
    }
    let owner = context.profile.as_owner()?;
    // All are read first, so that one which cannot be leaves the others as they are.
    let all: Vec<Settings<'_>> = chosen
        .iter()
        .map(|agent| {
            Settings::read(
                owner,
                agent,
                matches!(command, Some(HookCommand::Install { .. })),
            )
        })
        .collect::<Result<_>>()?;
    let (mut text, mut json) = (String::new(), Vec::new());
    for (agent, settings) in chosen.iter().zip(&all) {
        let (is_installed, word) = match command {
            Some(HookCommand::Install { .. }) => settings
                .install(&own_program::lasting_path(variables)?)
                .map(|()| (true, "installed in"))?,
            Some(HookCommand::Remove { .. }) if settings.remove()? => (false, "removed from"),
            None if settings.has_the_hooks() => (true, "installed in"),
            _ => (false, "not in"),
        };
        let file = settings.path.to_string_lossy();
        text += &format!("{}: {word} {}\n", agent.title, visible_name(&file));
        text.extend(
            (is_installed && !agent.then.is_empty()).then(|| format!("  {}\n", agent.then)),
        );
        json.push(json!({ "agent": agent.name, "file": file, "installed": is_installed }));
    }
    if matches!(command, Some(HookCommand::Install { .. })) {
        text += "\nIn each new chat, a turn that changes a repository's files is now judged, in the sandbox. Only the word green is a pass.";
    }
    context.out.result(&text, &json);
    Ok(0)
}

/// It exits with 0 whatever happens, since the agent gives other statuses meanings of its own.
async fn event(context: &Context, agent: &Agent, limit: Duration) -> Result<u8> {
    let answer = match serde_json::from_reader(std::io::BufReader::new(stdin().take(LONGEST_EVENT)))
    {
        Err(error) => events::to_the_person(&events::unjudged(&format!(
            "The agent's event cannot be read: {error}"
        ))),
        Ok(event) => {
            let quiet = context.quiet().observer;
            let answered = context.live(async |controls| {
                let controls = greenlit_runs::Controls {
                    observer: quiet,
                    ..controls
                };
                Ok(events::answer(&context.profile, agent, &event, limit, controls).await)
            });
            answered.await?
        }
    };
    _ = writeln!(stdout(), "{answer}");
    Ok(0)
}
