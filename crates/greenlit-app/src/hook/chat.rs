//! What is remembered of one chat, and who hears of a verdict. There is no I/O here.

use std::collections::BTreeSet;
use std::path::PathBuf;

use greenlit_core::ids::{Digest, ObjectId};
use serde::{Deserialize, Serialize};

/// In one turn.
const MOST_SENT_BACK: u32 = 3;

/// A checkout at one moment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Files {
    pub head: ObjectId,
    pub commit: ObjectId,
    pub tree: ObjectId,
    /// In seconds since 1970.
    pub at: i64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Chat {
    /// Where it began, which chooses the checks wherever the agent has gone since.
    pub dir: PathBuf,
    pub baseline: Files,
    /// At the start of the turn, or when it was last judged.
    pub seen: Files,
    /// The agent has not been let go since the last prompt.
    pub is_open: bool,
    /// The gate began, and has not answered.
    pub is_judging: bool,
    pub sent_back: u32,
    /// What the agent has been told since the baseline.
    pub told: BTreeSet<Digest>,
    /// What the person is told if the agent stands by its work. `None` where nothing is against it.
    pub against: Option<String>,
    /// The files that this is about.
    pub doubted: BTreeSet<PathBuf>,
}

impl Chat {
    pub fn new(dir: PathBuf, files: Files) -> Self {
        Self {
            dir,
            baseline: files.clone(),
            seen: files,
            is_open: true,
            is_judging: false,
            sent_back: 0,
            told: BTreeSet::new(),
            against: None,
            doubted: BTreeSet::new(),
        }
    }

    /// A prompt takes a new baseline, unless that would pass work which no gate has passed and the person has not
    /// taken, by editing or committing it. They have `edited` some files since the last turn, and others are `unsaved`.
    pub fn prompted(self, now: Files, edited: &[PathBuf], unsaved: &[PathBuf]) -> Self {
        let has_it = |paths: &[PathBuf]| paths.iter().any(|path| self.doubted.contains(path));
        let is_taken = has_it(edited) || (now.head != self.seen.head && !has_it(unsaved));
        match self.is_open {
            true => Self {
                is_judging: false,
                ..self
            },
            false if self.against.is_some() && !is_taken => Self {
                seen: now,
                is_open: true,
                sent_back: 0,
                ..self
            },
            false => Self::new(self.dir, now),
        }
    }

    /// Whether the agent goes back to work for this fault. It hears of each only once.
    pub fn sends_back(&mut self, fault: Digest) -> bool {
        self.is_open = self.sent_back < MOST_SENT_BACK && self.told.insert(fault);
        self.sent_back += u32::from(self.is_open);
        self.is_open
    }
}
