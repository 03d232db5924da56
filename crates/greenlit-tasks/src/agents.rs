//! Who is calling: agents and their tokens, whether a claim has lapsed, and cutting off an agent
//! that repeats a refusal.

use std::sync::Arc;

use greenlit_core::ids::{BadId, Digest, JobName, TaskId};
use greenlit_core::secrets::Secrets;
use greenlit_core::task::{Caller, CallerKind, Claim, Code, Refusal, Role, decide};
use greenlit_core::text;
use greenlit_error::{Error, Result};
use greenlit_fs::files;
use greenlit_store::agents::{Agent, Refused};
use greenlit_store::profile::TOKEN;
use greenlit_store::{Owner, Profile, Store};
use jiff::{SignedDuration, Timestamp};

use crate::failure;
use crate::folder::TeamFolder;
use crate::presence::Presence;
use crate::team::Player;

const REPEATS: usize = 5;
const REPEATS_WITHIN: SignedDuration = SignedDuration::from_mins(10);

pub struct Agents<'a> {
    pub(crate) profile: &'a Profile,
    pub(crate) store: Arc<Store>,
    pub(crate) folder: TeamFolder,
    /// The owner's name, as git has it.
    pub(crate) person: String,
    pub(crate) presence: Option<&'a Presence>,
}

fn name_as_caller(agent: &Agent) -> String {
    Caller::agent(&agent.name, agent.role, None).name
}

/// Whether an agent has had the refusal `new` too often. `recent` are its refusals, with that one.
fn is_repeating(agent: &Agent, new: &Refused, recent: &[Refused]) -> bool {
    let since = agent.since.max(new.at - REPEATS_WITHIN);
    let is_a_repeat = |old: &&Refused| {
        old.counts && old.at >= since && old.verb == new.verb && old.task == new.task
    };
    recent.iter().filter(is_a_repeat).count() >= REPEATS
}

impl<'a> Agents<'a> {
    pub fn all(&self) -> Result<Vec<Agent>> {
        self.store.agents()
    }

    /// Gives the token, of which only a hash is kept. It replaces the agent's earlier one.
    pub fn issue(&self, _: Owner<'_>, name: &str, role: Role) -> Result<String> {
        let bad_name = |error: BadId| Error::refused(error.to_string(), "choose another name");
        let name: JobName = name.to_ascii_lowercase().parse().map_err(bad_name)?;
        let token = format!("greenlit_{}", Digest::of(greenlit_fs::random::<32>()?));
        let agent = Agent {
            name: name.to_string(),
            role,
            since: Timestamp::now(),
            cut_off: false,
        };
        self.void_token_of(&agent.name)?;
        self.store.put_agent(&agent, &Digest::of(&token))?;
        Ok(token)
    }

    pub fn revoke(&self, _: Owner<'_>, name: &str) -> Result<()> {
        let name = self.named(name)?.name;
        self.void_token_of(&name)?;
        self.store.delete_agent(&name)
    }

    pub fn restore(&self, _: Owner<'_>, name: &str) -> Result<()> {
        self.store.update_agent(&Agent {
            since: Timestamp::now(),
            cut_off: false,
            ..self.named(name)?
        })
    }

    /// The newest first.
    pub fn refusals(&self, _: Owner<'_>, most: u32) -> Result<Vec<Refused>> {
        self.store.refusals(most)
    }

    fn void_token_of(&self, name: &str) -> Result<()> {
        if let Some(hash) = self.store.token_hash_of(name)? {
            files::write_whole(&self.folder.revoked(&hash), b"")?;
        }
        Ok(())
    }

    fn named(&self, name: &str) -> Result<Agent> {
        let found = self
            .all()?
            .into_iter()
            .find(|agent| agent.name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| {
            Error::refused(
                format!("there is no agent `{name}`"),
                "`greenlit team` lists them",
            )
        })
    }

    /// The one whose token is in the environment.
    fn calling(&self) -> Result<Option<Agent>> {
        let Some(token) = self.profile.variables.get(TOKEN) else {
            return Ok(None);
        };
        let hash = Digest::of(token.trim());
        Ok(self
            .store
            .agent_with(&hash)?
            .filter(|_| !self.folder.revoked(&hash).exists()))
    }

    fn presence_name(&self) -> Option<String> {
        self.presence.map(|presence| presence.name.clone())
    }

    /// The caller who has every role.
    pub fn person(&self, _: Owner<'_>) -> Caller {
        Caller::person(self.person.clone())
    }

    /// The rules or a worker, in one role.
    pub(crate) fn playing(&self, player: Player, role: Role) -> Caller {
        let player = if player == Player::Rules {
            "rules"
        } else {
            "worker"
        };
        Caller {
            name: format!("{player} ({role})"),
            role,
            presence: self.presence_name(),
        }
    }

    pub fn caller(&self) -> Result<Caller> {
        let refusal = match self.calling()? {
            // An empty variable is a token that went missing, and not a person.
            None if !self.profile.has_token() => return Ok(self.person(self.profile.as_owner()?)),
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
            Some(agent) => return Ok(Caller::agent(&agent.name, agent.role, self.presence_name())),
        };
        Err(refusal.lacking(["token"]).into())
    }

    /// The owner's token, or else the refusal that an envelope has for an agent.
    pub(crate) fn owner(&self, command: &str) -> Result<Owner<'a>> {
        if self.caller()?.role != Role::Owner {
            let message = format!("`{command}` is for the owner");
            return Err(Refusal::new(Code::WrongRole, message, "leave it to them")
                .lacking(["role"])
                .into());
        }
        self.profile.as_owner()
    }

    pub(crate) fn has_lapsed(&self, claim: &Claim) -> Result<bool> {
        let is_holder = |agent: &Agent| name_as_caller(agent) == claim.by.name && !agent.cut_off;
        if claim.by.kind() == CallerKind::Agent && !self.all()?.iter().any(is_holder) {
            return Ok(true);
        }
        let Some(name) = &claim.by.presence else {
            return Ok(decide::is_idle_too_long(claim, Timestamp::now()));
        };
        let lock = self.profile.home.presence(name);
        Ok(!files::is_locked(&lock) && files::remove(&lock).is_ok())
    }

    /// Every refusal comes through here.
    pub(crate) fn log_refusal(
        &self,
        verb: &str,
        task: Option<&TaskId>,
        error: &Error,
    ) -> Result<()> {
        let agent = self.calling()?;
        let nameless = if self.profile.has_token() {
            "an unknown token"
        } else {
            &self.person
        };
        let tidy = |words: &str, most| text::one_line(&Secrets::default().redact(words), most);
        let new = Refused {
            at: Timestamp::now(),
            caller: agent.as_ref().map_or(nameless.to_owned(), name_as_caller),
            verb: tidy(verb, 40),
            task: task.cloned(),
            error: failure::code(error),
            message: tidy(&error.to_string(), 500),
            counts: !matches!(error, Error::Verb(refusal) if refusal.code.passes()),
        };
        self.store.add_refusal(&new)?;
        match agent.filter(|agent| !agent.cut_off) {
            Some(agent) if is_repeating(&agent, &new, &self.store.refusals_of(&new.caller)?) => {
                self.store.update_agent(&Agent {
                    cut_off: true,
                    ..agent
                })
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(number: i64) -> Timestamp {
        Timestamp::UNIX_EPOCH + SignedDuration::from_mins(number)
    }

    fn refused(at: i64) -> Refused {
        let none = String::new;
        Refused {
            at: minute(at),
            caller: none(),
            verb: "claim".into(),
            task: None,
            error: none(),
            message: none(),
            counts: true,
        }
    }

    #[test]
    fn five_of_one_refusal_in_ten_minutes_since_the_last_restore_cut_an_agent_off() {
        let is_cut_off = |since, oldest| {
            let agent = Agent {
                name: "a".into(),
                role: Role::Dev,
                since: minute(since),
                cut_off: false,
            };
            is_repeating(
                &agent,
                &refused(20),
                &[refused(20), refused(19), refused(18), refused(17), oldest],
            )
        };
        assert!(is_cut_off(0, refused(10)));
        assert!(!is_cut_off(0, refused(9)));
        assert!(!is_cut_off(11, refused(10)));
        assert!(!is_cut_off(
            0,
            Refused {
                counts: false,
                ..refused(16)
            }
        ));
        assert!(!is_cut_off(
            0,
            Refused {
                verb: "note".into(),
                ..refused(16)
            }
        ));
    }
}
