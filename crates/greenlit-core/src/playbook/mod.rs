//! What a job's green runs taught. An entry is only ever words in a prompt, so it can grant
//! nothing.

mod evidence;
mod lesson;
#[cfg(test)]
mod simulation;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::evidence::{Arm, Evidence, Ledger, Observation, Standing};
pub use self::lesson::{Lesson, MOST_RULES_OF_A_RUN, RULE, Tip, rules_in};
use crate::ids::{Digest, ObjectId, RunId};

/// Of entries that can still be given. The others are kept so that they are not learned again.
const MOST_LIVE: usize = 30;
const MOST_DEAD: usize = 200;
const MOST_TEACHERS: usize = 10;
const CONSISTENT: usize = 3;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "EntryKind")]
pub enum Kind {
    Survey,
    Plan,
    Places,
    Rule,
}

/// Each cited file, with the versions of it that the entry is true of.
pub type Cites = BTreeMap<String, BTreeSet<Option<ObjectId>>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub id: String,
    #[serde(flatten)]
    pub tip: Tip,
    /// The green that minted it, and then others that taught the same.
    pub taught_by: Vec<RunId>,
    pub minted: Timestamp,
    /// The job or the bundle that it came from, if it was not learned here.
    pub from: Option<String>,
    pub mark: Option<Mark>,
}

/// A person's word, which overrules the evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "EntryMark")]
pub enum Mark {
    Pinned,
    Dropped,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Playbook {
    pub entries: Vec<Entry>,
    /// The lessons of the newest softgreens in a row that nobody has accepted.
    pub waiting: Vec<Lesson>,
    /// With the count of deals, it decides each toss. No worker can read it.
    pub salt: String,
    pub deals: u64,
}

/// What one run is given of its playbook.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Deal {
    pub given: Vec<Advice>,
    /// The entries for which a coin was tossed, each with whether it was given.
    pub tossed: BTreeMap<String, bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Advice {
    pub id: String,
    pub kind: Kind,
    pub text: String,
}

impl Deal {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn survey(&self) -> Option<&str> {
        self.given
            .iter()
            .find(|advice| advice.kind == Kind::Survey)
            .map(|advice| &*advice.text)
    }
}

/// The version of a file in some tree.
pub type Versions<'a> = &'a dyn Fn(&str) -> Option<ObjectId>;

impl Entry {
    /// The cited files that have changed.
    pub fn outdated_by(&self, now: Versions<'_>) -> Vec<&str> {
        self.tip
            .cites
            .iter()
            .filter(|(path, known)| !known.contains(&now(path)))
            .map(|(path, _)| &**path)
            .collect()
    }

    pub fn is_dead(&self, ledger: &Ledger) -> bool {
        self.mark
            .map_or(ledger.standing(&self.id) == Standing::Retired, |mark| {
                mark == Mark::Dropped
            })
    }

    fn is_usable(&self, ledger: &Ledger, now: Versions<'_>) -> bool {
        !self.is_dead(ledger)
            && (self.mark == Some(Mark::Pinned) || self.outdated_by(now).is_empty())
    }
}

impl Playbook {
    /// With `tests`, each unproven entry is withheld on a toss of its own.
    pub fn deal(
        &mut self,
        kinds: &[Kind],
        tests: bool,
        ledger: &Ledger,
        now: Versions<'_>,
    ) -> Deal {
        self.deals += 1;
        let mut deal = Deal::default();
        let mut kinds = kinds.to_vec();
        for entry in self
            .entries
            .iter()
            .filter(|entry| entry.is_usable(ledger, now))
        {
            let Tip { kind, text, .. } = &entry.tip;
            if !kinds.contains(kind) {
                continue;
            }
            kinds.retain(|other| other != kind || *kind == Kind::Rule);
            if tests && entry.mark.is_none() && ledger.standing(&entry.id) == Standing::Unproven {
                let toss = Digest::of(format!("{} {} {}", self.salt, self.deals, entry.id));
                deal.tossed.insert(entry.id.clone(), toss.as_str() < "8");
            }
            if deal.tossed.get(&entry.id) != Some(&false) {
                deal.given.push(Advice {
                    id: entry.id.clone(),
                    kind: *kind,
                    text: text.clone(),
                });
            }
        }
        deal
    }

    /// `seed` is the tree that the lesson's run started from. A survey, a plan or a list of places that still held there
    /// is not replaced, or no evidence could ever gather for one.
    pub fn learn(&mut self, lesson: Lesson, ledger: &Ledger, seed: Versions<'_>) {
        self.waiting.retain(|other| other.run != lesson.run);
        for tip in lesson.tips {
            let id = tip.id();
            let is_held = |old: &Entry| {
                old.tip.kind == tip.kind && tip.kind != Kind::Rule && old.is_usable(ledger, seed)
            };
            let is_spare = self.entries.iter().any(is_held);
            match self.entries.iter_mut().find(|entry| entry.id == id) {
                Some(entry) if entry.taught_by.contains(&lesson.run) => {}
                Some(entry) => {
                    entry.tip.cites = tip.cites;
                    entry.taught_by.extend(
                        (entry.taught_by.len() < MOST_TEACHERS).then(|| lesson.run.clone()),
                    );
                }
                None if is_spare => {}
                None => self.entries.push(Entry {
                    id,
                    tip,
                    taught_by: vec![lesson.run.clone()],
                    minted: lesson.at,
                    from: None,
                    mark: None,
                }),
            }
        }
        self.trim(ledger, seed);
    }

    /// Keeps a softgreen's lesson, and gives back all that are ready: three in a row, under one and the same job.
    pub fn await_acceptance(&mut self, lesson: Lesson) -> Vec<Lesson> {
        self.waiting
            .retain(|other| other.spec == lesson.spec && other.run != lesson.run);
        self.waiting.push(lesson);
        if self.waiting.len() >= CONSISTENT {
            std::mem::take(&mut self.waiting)
        } else {
            Vec::new()
        }
    }

    /// What only this run taught goes, unless a person has marked it.
    pub fn withdraw(&mut self, run: &RunId) {
        self.waiting.retain(|lesson| lesson.run != *run);
        self.entries
            .retain(|entry| entry.mark.is_some() || entry.taught_by != std::slice::from_ref(run));
        for entry in self
            .entries
            .iter_mut()
            .filter(|entry| entry.taught_by.len() > 1)
        {
            entry.taught_by.retain(|other| other != run);
        }
    }

    /// They start unproven, because their evidence was about another job or another place.
    pub fn borrow(
        &mut self,
        entries: impl IntoIterator<Item = Entry>,
        from: &str,
        ledger: &Ledger,
    ) {
        for entry in entries {
            let has_room = self
                .entries
                .iter()
                .filter(|own| !own.is_dead(ledger))
                .count()
                < MOST_LIVE;
            if has_room
                && entry.tip.fits()
                && self.entries.iter().all(|own| own.id != entry.tip.id())
            {
                self.entries.push(Entry {
                    id: entry.tip.id(),
                    from: Some(from.into()),
                    mark: None,
                    ..entry
                });
            }
        }
    }

    /// The stale go first, then the unproven with the least evidence, the oldest of those first. The pinned stay.
    fn trim(&mut self, ledger: &Ledger, now: Versions<'_>) {
        for (is_dead, most) in [(false, MOST_LIVE), (true, MOST_DEAD)] {
            let mut all: Vec<&Entry> = self
                .entries
                .iter()
                .filter(|entry| entry.is_dead(ledger) == is_dead)
                .collect();
            let surplus = all.len().saturating_sub(most);
            all.retain(|entry| entry.mark != Some(Mark::Pinned) && surplus > 0);
            all.sort_by_key(|entry| {
                (
                    entry.is_usable(ledger, now),
                    ledger.standing(&entry.id) == Standing::Supported,
                    ledger.runs(&entry.id),
                )
            });
            let going: Vec<String> = all
                .iter()
                .take(surplus)
                .map(|entry| entry.id.clone())
                .collect();
            self.entries.retain(|entry| !going.contains(&entry.id));
        }
    }
}
