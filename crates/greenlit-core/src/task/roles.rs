//! Who acts on a task, and in which role.

use serde::{Deserialize, Serialize};

use super::status::shown_as_stored;

/// Ends the name of a caller who has a token. An agent's own name has neither spaces nor brackets.
const AGENT: &str = " (agent)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Dev,
    Qa,
    Documenter,
    Reviewer,
    Pm,
    /// Only ever a person.
    Owner,
}

impl Role {
    /// Those that a token can have.
    pub const CREW: [Self; 5] = [
        Self::Dev,
        Self::Qa,
        Self::Documenter,
        Self::Reviewer,
        Self::Pm,
    ];
}

shown_as_stored!(Role);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub name: String,
    pub role: Role,
    /// The name of a lock that is held for as long as the caller's process lives.
    pub presence: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallerKind {
    Person,
    /// It has a token.
    Agent,
    /// The rules, or a worker that greenlit runs.
    Greenlit,
}

impl Caller {
    pub fn person(name: String) -> Self {
        Self {
            name,
            role: Role::Owner,
            presence: None,
        }
    }

    pub fn agent(name: &str, role: Role, presence: Option<String>) -> Self {
        Self {
            name: format!("{name}{AGENT}"),
            role,
            presence,
        }
    }

    pub fn kind(&self) -> CallerKind {
        match self.role {
            Role::Owner => CallerKind::Person,
            _ if self.name.ends_with(AGENT) => CallerKind::Agent,
            _ => CallerKind::Greenlit,
        }
    }
}
