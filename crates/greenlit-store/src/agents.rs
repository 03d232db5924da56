//! The agents that have tokens, and the log of refusals.

use greenlit_core::ids::{Digest, TaskId};
use greenlit_core::task::Role;
use greenlit_error::Result;
use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::database::Store;

const REFUSALS_KEPT: u32 = 10_000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Agent {
    pub name: String,
    pub role: Role,
    /// When it was issued, or last restored.
    pub since: Timestamp,
    pub cut_off: bool,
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

impl Store {
    pub fn agents(&self) -> Result<Vec<Agent>> {
        self.bodies("agents WHERE repo = ?1 ORDER BY name", [&self.repo])
    }

    /// The agent whose token has this hash.
    pub fn agent_with(&self, hash: &Digest) -> Result<Option<Agent>> {
        Ok(self
            .bodies(
                "agents WHERE repo = ?1 AND hash = ?2",
                [&self.repo, hash.as_str()],
            )?
            .pop())
    }

    pub fn token_hash_of(&self, name: &str) -> Result<Option<Digest>> {
        let hashes = "(SELECT json_quote(hash) AS body FROM agents WHERE repo = ?1 AND name = ?2)";
        Ok(self.bodies(hashes, [self.repo.as_str(), name])?.pop())
    }

    pub fn put_agent(&self, agent: &Agent, hash: &Digest) -> Result<()> {
        let values = params![
            self.repo,
            agent.name,
            hash.as_str(),
            json!(agent).to_string()
        ];
        self.execute(
            "INSERT OR REPLACE INTO agents VALUES (?1, ?2, ?3, ?4)",
            values,
        )
        .map(drop)
    }

    pub fn update_agent(&self, agent: &Agent) -> Result<()> {
        let values = [&self.repo, &agent.name, &json!(agent).to_string()];
        self.execute(
            "UPDATE agents SET body = ?3 WHERE repo = ?1 AND name = ?2",
            values,
        )
        .map(drop)
    }

    pub fn delete_agent(&self, name: &str) -> Result<()> {
        self.execute(
            "DELETE FROM agents WHERE repo = ?1 AND name = ?2",
            [&self.repo, name],
        )
        .map(drop)
    }

    /// The newest first.
    pub fn refusals(&self, most: u32) -> Result<Vec<Refused>> {
        self.bodies(
            "refusals WHERE repo = ?1 ORDER BY rowid DESC LIMIT ?2",
            params![self.repo, most],
        )
    }

    /// One caller's newest, first.
    pub fn refusals_of(&self, caller: &str) -> Result<Vec<Refused>> {
        self.bodies(
            "refusals WHERE repo = ?1 AND caller = ?2 ORDER BY rowid DESC LIMIT 200",
            [&self.repo, caller],
        )
    }

    pub fn add_refusal(&self, new: &Refused) -> Result<()> {
        self.execute(
            "INSERT INTO refusals VALUES (?1, ?2, ?3)",
            [&self.repo, &new.caller, &json!(new).to_string()],
        )?;
        self.execute(
            "DELETE FROM refusals WHERE rowid <= last_insert_rowid() - ?1",
            [REFUSALS_KEPT],
        )
        .map(drop)
    }
}
