//! Who is calling: agents and their tokens, the log of refusals, and cutting off an agent that repeats one.

use std::fs::File;
use std::path::PathBuf;

use greenlit_core::ids::{Digest, JobName, TaskId};
use greenlit_core::secrets::Secrets;
use greenlit_core::task::{Caller, Claim, Code, Refusal, Role};
use greenlit_core::text;
use greenlit_git::files;
use jiff::{SignedDuration, Timestamp};
use rusqlite::params;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Desk, envelope};
use crate::{Engine, Error, Result};

/// The variable that holds an agent's token. Whoever does not set it is the owner.
pub const TOKEN: &str = "GREENLIT_TOKEN";
/// Ends the name of a caller who has a token.
const AGENT: &str = " (agent)";
const REPEATS: usize = 5;
const REPEATS_WITHIN: SignedDuration = SignedDuration::from_mins(10);
const REFUSALS_KEPT: u32 = 10_000;
/// For an agent that has no process of its own to watch.
const CLAIM_LASTS: SignedDuration = SignedDuration::from_hours(4);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Agent {
    pub name: String,
    pub role: Role,
    /// When it was issued, or last restored.
    pub since: Timestamp,
    pub cut_off: bool,
}

impl Agent {
    fn caller(&self) -> String {
        format!("{}{AGENT}", self.name)
    }
}

pub fn is_agent(caller: &Caller) -> bool {
    caller.role != Role::Owner && caller.name.ends_with(AGENT)
}

#[derive(Serialize, Deserialize)]
pub struct Refused {
    pub at: Timestamp,
    pub caller: String,
    pub verb: String,
    pub task: Option<TaskId>,
    pub error: String,
    pub message: String,
    /// Towards a cut-off.
    pub counts: bool,
}

/// Shows that a process is alive, for as long as it is held.
pub struct Presence {
    pub(super) name: String,
    path: PathBuf,
    _lock: File,
}

impl Presence {
    pub async fn new(engine: &Engine) -> Result<Self> {
        let name = Digest::of(crate::random::<16>()?).short().to_owned();
        let path = engine.home.presence(&name);
        Ok(Self {
            _lock: files::lock(&path).await?,
            name,
            path,
        })
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        _ = files::remove(&self.path);
    }
}

impl Desk<'_> {
    pub fn agents(&self) -> Result<Vec<Agent>> {
        self.store
            .bodies("agents WHERE repo = ?1 ORDER BY name", [&self.store.repo])
    }

    /// Gives the token, of which only a hash is kept. It replaces the agent's earlier one.
    pub fn issue(&self, name: &str, role: Role) -> Result<String> {
        self.engine.as_owner()?;
        let name: JobName =
            name.to_ascii_lowercase()
                .parse()
                .map_err(|error: greenlit_core::ids::BadId| {
                    Error::refused(error.to_string(), "choose another name")
                })?;
        let token = format!("greenlit_{}", Digest::of(crate::random::<32>()?));
        let agent = Agent {
            name: name.to_string(),
            role,
            since: Timestamp::now(),
            cut_off: false,
        };
        self.void_token_of(&agent.name)?;
        let values = params![
            self.store.repo,
            agent.name,
            Digest::of(&token).to_string(),
            json!(agent).to_string()
        ];
        self.store
            .execute(
                "INSERT OR REPLACE INTO agents VALUES (?1, ?2, ?3, ?4)",
                values,
            )
            .map(|_| token)
    }

    pub fn revoke(&self, name: &str) -> Result<()> {
        let name = self.named(name)?.name;
        self.void_token_of(&name)?;
        self.store
            .execute(
                "DELETE FROM agents WHERE repo = ?1 AND name = ?2",
                [&self.store.repo, &name],
            )
            .map(drop)
    }

    /// It is noted outside the database, so that no backup brings the token back.
    fn void_token_of(&self, name: &str) -> Result<()> {
        let hashes = "(SELECT json_quote(hash) AS body FROM agents WHERE repo = ?1 AND name = ?2)";
        for hash in self
            .store
            .bodies(hashes, [self.store.repo.as_str(), name])?
        {
            files::write_whole(&self.mark_of_void(&hash), b"")?;
        }
        Ok(())
    }

    fn mark_of_void(&self, hash: &Digest) -> PathBuf {
        self.dir.join("revoked").join(hash.as_str())
    }

    pub fn restore(&self, name: &str) -> Result<()> {
        self.update(&Agent {
            since: Timestamp::now(),
            cut_off: false,
            ..self.named(name)?
        })
    }

    fn named(&self, name: &str) -> Result<Agent> {
        self.engine.as_owner()?;
        let found = self
            .agents()?
            .into_iter()
            .find(|agent| agent.name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| {
            Error::refused(
                format!("there is no agent `{name}`"),
                "`greenlit team` lists them",
            )
        })
    }

    fn update(&self, agent: &Agent) -> Result<()> {
        let values = [&self.store.repo, &agent.name, &json!(agent).to_string()];
        self.store
            .execute(
                "UPDATE agents SET body = ?3 WHERE repo = ?1 AND name = ?2",
                values,
            )
            .map(drop)
    }

    fn agent(&self) -> Result<Option<Agent>> {
        let Some(token) = self.engine.variables.get(TOKEN) else {
            return Ok(None);
        };
        let hash = Digest::of(token.trim());
        let agent = self
            .store
            .bodies(
                "agents WHERE repo = ?1 AND hash = ?2",
                [&self.store.repo, hash.as_str()],
            )?
            .pop();
        Ok(agent.filter(|_| !self.mark_of_void(&hash).exists()))
    }

    pub fn caller(&self) -> Result<Caller> {
        let refusal = match self.agent()? {
            // An empty variable is a token that went missing, and not a person.
            None if !has_token(self.engine) => {
                return Ok(Caller {
                    name: self.person.clone(),
                    role: Role::Owner,
                    presence: None,
                });
            }
            None => Refusal::new(
                Code::BadToken,
                format!("{TOKEN} is not a token of this repository's"),
                "ask the owner for one: greenlit team token ROLE NAME",
            ),
            Some(Agent {
                cut_off: true,
                name,
                ..
            }) => Refusal::new(
                Code::CutOff,
                "you repeated a refused verb, and are cut off",
                format!("stop, and tell the owner, who can run `greenlit team restore {name}`"),
            ),
            Some(agent) => {
                return Ok(Caller {
                    name: agent.caller(),
                    role: agent.role,
                    presence: self.presence.map(|presence| presence.name.clone()),
                });
            }
        };
        Err(refusal.lacking(["token"]).into())
    }

    /// A person's claim never lapses.
    pub(super) fn has_lapsed(&self, Claim { by, seen }: &Claim) -> Result<bool> {
        if is_agent(by)
            && !self
                .agents()?
                .iter()
                .any(|agent| agent.caller() == by.name && !agent.cut_off)
        {
            return Ok(true);
        }
        let Some(lock) = by
            .presence
            .as_ref()
            .map(|name| self.engine.home.presence(name))
        else {
            return Ok(
                by.role != Role::Owner && Timestamp::now().duration_since(*seen) > CLAIM_LASTS
            );
        };
        Ok(!crate::journal::is_locked(&lock) && files::remove(&lock).is_ok())
    }

    /// The newest first.
    pub fn refusals(&self, most: u32) -> Result<Vec<Refused>> {
        self.engine.as_owner()?;
        self.store.bodies(
            "refusals WHERE repo = ?1 ORDER BY rowid DESC LIMIT ?2",
            params![self.store.repo, most],
        )
    }

    /// Every refusal comes through here.
    pub(super) fn log(&self, verb: &str, task: Option<&TaskId>, error: &Error) -> Result<()> {
        let (agent, store, at) = (self.agent()?, &self.store, Timestamp::now());
        let nameless = if has_token(self.engine) {
            "an unknown token"
        } else {
            &self.person
        };
        let [verb, message] = [(verb, 40), (&error.to_string(), 500)]
            .map(|(words, most)| text::one_line(&Secrets::default().redact(words), most));
        let counts = !matches!(error, Error::Verb(refusal) if refusal.code.passes());
        let caller = agent.as_ref().map_or(nameless.to_owned(), Agent::caller);
        let new = Refused {
            at,
            caller,
            verb,
            task: task.cloned(),
            error: envelope::code(error),
            message,
            counts,
        };
        store.execute(
            "INSERT INTO refusals VALUES (?1, ?2, ?3)",
            [&store.repo, &new.caller, &json!(new).to_string()],
        )?;
        store.execute(
            "DELETE FROM refusals WHERE rowid <= last_insert_rowid() - ?1",
            [REFUSALS_KEPT],
        )?;
        let Some(agent) = agent.filter(|agent| !agent.cut_off) else {
            return Ok(());
        };
        let recent: Vec<Refused> = store.bodies(
            "refusals WHERE repo = ?1 AND caller = ?2 ORDER BY rowid DESC LIMIT 200",
            [&store.repo, &new.caller],
        )?;
        let since = agent.since.max(at - REPEATS_WITHIN);
        let repeats = recent.iter().filter(|old| {
            old.counts && old.at >= since && (&old.verb, &old.task) == (&new.verb, &new.task)
        });
        if repeats.count() >= REPEATS {
            self.update(&Agent {
                cut_off: true,
                ..agent
            })
        } else {
            Ok(())
        }
    }
}

pub(crate) fn has_token(engine: &Engine) -> bool {
    engine.variables.iter().any(|(name, _)| name == TOKEN)
}
