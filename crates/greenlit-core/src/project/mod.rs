//! A project: a plan of rounds that a person signs, and how far it has come.

mod front;
mod headed;
mod items;
mod lines;
mod progress;
mod record;
#[cfg(test)]
mod tests;
mod unread;
mod write;

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::progress::{
    Hold, ItemProgress, ItemState, ProjectProgress, RoundProgress, RoundStatus,
};
pub use self::record::{Decided, Mark, Project, Signed, Stop, StopCause};
pub use self::write::{appended, draft};
use crate::ids::{Digest, JobName};
use crate::job::{InvalidJob, read_text};
use crate::money::Usd;

pub const MAX_BYTES: usize = 4 << 20;
pub const MOST_ITEMS: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Deliver {
    Branch,
    PrPerItem,
}

/// What a plan file says, however it was typed. Its JSON is what is signed, so a later field must
/// be left out of that while it has its default.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub id: JobName,
    pub title: String,
    /// Relative to the plan file.
    pub job: String,
    pub parallel: usize,
    #[serde(rename = "budgetMicroUsd")]
    pub budget: Option<Usd>,
    /// `None` where a person starts each round.
    pub auto_advance: Option<Duration>,
    pub max_unacked: usize,
    pub deliver: Deliver,
    pub continues_on_partial: bool,
    /// Its items' changes to tests are reviewed once, at the root.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reviews_at_root: bool,
    /// The prose that is in no round.
    pub notes: String,
    pub rounds: Vec<Round>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Round {
    /// Without its number.
    pub title: String,
    pub notes: String,
    pub items: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    pub id: JobName,
    pub text: String,
    pub is_ticked: bool,
    pub notes: String,
    pub checks: Vec<Check>,
    pub after: BTreeSet<JobName>,
    /// The forge's issue that it closes.
    pub issue: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    pub cmd: String,
    /// It is a `new-tests` stage, whichever files it names.
    pub wants_new_tests: bool,
}

pub type ItemHashes = std::collections::HashMap<JobName, Digest>;

fn hash_of(value: &impl Serialize) -> Digest {
    Digest::of(serde_json_canonicalizer::to_vec(value).expect("a plan has a canonical form"))
}

impl Plan {
    pub fn parse(bytes: &[u8]) -> Result<Self, InvalidJob> {
        if bytes.len() > MAX_BYTES {
            return Err(InvalidJob::whole("a plan can be at most 4 MiB"));
        }
        read_text(bytes, lines::as_markdown, |text| {
            let (head, body) = front::find(text)?;
            match (front::read(text, head), items::read(text, body)) {
                (
                    Ok(plan),
                    Ok(items::Body {
                        title,
                        notes,
                        rounds,
                    }),
                ) => {
                    let title = [plan.title, title, plan.id.to_string()]
                        .into_iter()
                        .find(|title| !title.is_empty());
                    Ok(Self {
                        title: title.unwrap_or_default(),
                        notes,
                        rounds,
                        ..plan
                    })
                }
                (head, body) => Err([head.err(), body.err()]
                    .into_iter()
                    .flatten()
                    .flatten()
                    .collect()),
            }
        })
    }

    /// The rounds in a worker's answer, which has no front matter and may be wrapped in a code
    /// fence.
    pub fn rounds_in(answer: &str) -> Result<Vec<Round>, InvalidJob> {
        let read = |text: &str| {
            read_text(text.as_bytes(), lines::as_markdown, |text| {
                items::read(text, front::find(text).map_or(0, |(_, body)| body))
                    .map(|body| body.rounds)
            })
        };
        read(answer).or_else(|invalid| {
            lines::longest_code_block(answer).map_or(Err(invalid), |inner| read(&inner))
        })
    }

    pub fn hash(&self) -> Digest {
        hash_of(self)
    }

    pub fn item_hashes(&self) -> ItemHashes {
        self.items()
            .map(|item| (item.id.clone(), item.hash()))
            .collect()
    }

    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.rounds.iter().flat_map(|round| &round.items)
    }
}

impl Item {
    /// Changes when the work that it asks for does.
    pub fn hash(&self) -> Digest {
        hash_of(&Self {
            is_ticked: false,
            ..self.clone()
        })
    }

    /// All that a person wrote in it.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        [&*self.text, &self.notes]
            .into_iter()
            .chain(self.checks.iter().map(|check| &*check.cmd))
    }
}

/// The words of a sentence or a shell line that could be paths, without what follows one: `::test`,
/// `:12`, a full stop.
pub fn path_words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || "`'\"()<>,;|&=".contains(c));
    let bare = words.map(|word| word.split([':', '#']).next().unwrap_or_default());
    bare.map(|word| {
        word.trim_start_matches("./")
            .trim_end_matches(['.', '!', '?'])
    })
    .filter(|word| !word.is_empty())
}
