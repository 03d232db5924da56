//! Interviews that a page holds. Each is stored at every step, so a process only ever takes one up
//! from its answers.

pub mod conduct;
pub mod record;
pub mod signing;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use greenlit_author::interview::conversation::Answers;
use greenlit_core::ids::Digest;
use greenlit_core::interview::Topic;
use greenlit_core::secrets::Secrets;
use greenlit_core::{Logged, text};
use greenlit_error::{Error, Result};
use greenlit_fs::files;
use greenlit_runs::message::message;
use greenlit_store::{Home, json_file};
use jiff::Timestamp;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use self::record::{MessageKind, Phase, Record};

/// One more lets go of the oldest, whose answers stay.
const MOST_HELD: usize = 16;
const MOST_STORED: usize = 200;
pub const COMPOSERS_BUDGET: f64 = 1.0;

/// An interview that this process has taken up.
struct Held {
    id: String,
    halt: CancellationToken,
    /// While a question waits.
    answer: Option<oneshot::Sender<String>>,
    doing: Option<String>,
}

/// Leave to take an interview further, until it is cancelled.
pub struct Turn {
    pub id: String,
    halt: CancellationToken,
    /// The answer to its first question, where that was put by an earlier turn.
    typed: Mutex<Option<(Topic, String)>>,
}

pub struct Interviews {
    home: Home,
    halt: CancellationToken,
    /// Oldest first. Every change to a record is made under this lock.
    held: Mutex<Vec<Held>>,
}

impl Record {
    /// Whether a model drafts its checks, which costs money.
    pub fn is_composed(&self) -> bool {
        self.answers.of(Topic::Template) == "compose"
    }
}

/// What a change of an answer costs, once a model has drafted the checks.
pub fn drafting_again() -> String {
    format!(
        "The draft is dropped. After your answer, a worker drafts the checks again, for up to ${COMPOSERS_BUDGET}."
    )
}

fn gone() -> Error {
    Error::refused("that interview has been discarded", "begin another")
}

impl Interviews {
    pub fn new(home: Home, halt: CancellationToken) -> Self {
        let held = Mutex::default();
        Self { home, halt, held }
    }

    fn held(&self) -> MutexGuard<'_, Vec<Held>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn file(&self, id: &str) -> PathBuf {
        self.home.interviews().join(format!("{id}.json"))
    }

    fn load(&self, id: &str) -> Result<Option<Record>> {
        if id.len() > 64 || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(None);
        }
        let record: Record = json_file::load(self.file(id))?;
        Ok(Some(record).filter(|record| record.id == id && !id.is_empty()))
    }

    fn store(&self, record: &mut Record) -> Result<()> {
        record.changes += 1;
        json_file::store(&self.file(&record.id), &*record).map(|()| self.home.stir())
    }

    /// With what it is busy with. One that no process is working on any more has failed.
    pub fn named(&self, id: &str) -> Result<Option<(Record, Option<String>)>> {
        let held = self.held();
        let own = held.iter().find(|one| one.id == id);
        let Some(mut record) = self.load(id)? else {
            return Ok(None);
        };
        // A question about commands or a rubric is about a draft, which is gone.
        let can_wait = record
            .question
            .as_ref()
            .is_some_and(|it| Topic::OF_A_FILE.contains(&it.topic));
        if own.is_none() && matches!(record.phase, Phase::Working | Phase::Asking) && !can_wait {
            record.phase = Phase::Failed;
            record.question = None;
            record.say(
                MessageKind::Refusal,
                "The panel stopped in the middle of this. Your answers are kept.",
            );
        }
        let doing = own
            .and_then(|own| own.doing.clone())
            .filter(|_| record.phase == Phase::Working);
        Ok(Some((record, doing)))
    }

    /// Newest first. One that cannot be read does not hide the others.
    pub fn all(&self) -> Vec<Record> {
        let entries = std::fs::read_dir(self.home.interviews())
            .into_iter()
            .flatten()
            .flatten();
        let read = |entry: std::fs::DirEntry| {
            let id = entry.path().file_stem()?.to_str()?.to_owned();
            Some(self.named(&id).or_log("reading an interview")??.0)
        };
        let mut all: Vec<Record> = entries.filter_map(read).collect();
        all.sort_by_key(|record| std::cmp::Reverse(record.began));
        all
    }

    /// Stores the record as being worked on, and stops whatever had it.
    fn take_up(&self, held: &mut Vec<Held>, mut record: Record) -> Result<Turn> {
        record.phase = Phase::Working;
        record.question = None;
        record.lacks_model = false;
        self.store(&mut record)?;
        Self::let_go(held, &record.id);
        if held.len() >= MOST_HELD {
            held.remove(0).halt.cancel();
        }
        let halt = self.halt.child_token();
        held.push(Held {
            id: record.id.clone(),
            halt: halt.clone(),
            answer: None,
            doing: None,
        });
        Ok(Turn {
            id: record.id,
            halt,
            typed: Mutex::default(),
        })
    }

    fn let_go(held: &mut Vec<Held>, id: &str) {
        held.extract_if(.., |one| one.id == id)
            .for_each(|one| one.halt.cancel());
    }

    /// Does nothing once the turn is over.
    fn change(&self, turn: &Turn, change: impl FnOnce(&mut Record, &mut Held)) -> Result<()> {
        let mut held = self.held();
        let Some(own) = held
            .iter_mut()
            .find(|one| one.id == turn.id && !turn.halt.is_cancelled())
        else {
            return Ok(());
        };
        let mut record = self.load(&turn.id)?.ok_or_else(gone)?;
        change(&mut record, own);
        self.store(&mut record)
    }

    fn end(&self, turn: &Turn) {
        let mut held = self.held();
        if !turn.halt.is_cancelled() {
            held.retain(|one| one.id != turn.id);
        }
        self.home.stir();
    }

    /// With a `goal`, it asks as little as it can.
    pub fn begin(&self, dir: &Path, root: &Path, goal: Option<&str>) -> Result<Turn> {
        let goal = goal
            .map(|goal| message(&as_typed(goal), "the goal is empty"))
            .transpose()?;
        let (signed, open): (Vec<_>, Vec<_>) = self
            .all()
            .into_iter()
            .partition(|one| one.phase == Phase::Signed);
        if open.len() >= MOST_STORED {
            let what = format!("{MOST_STORED} jobs have been begun and not signed");
            return Err(Error::refused(what, "discard some"));
        }
        for old in signed.iter().skip(MOST_HELD) {
            files::remove(&self.file(&old.id))?;
        }
        let mut record = Record {
            id: Digest::of(greenlit_fs::random::<16>()?).short().to_owned(),
            began: Timestamp::now(),
            dir: dir.into(),
            root: root.into(),
            is_plain_goal: goal.is_some(),
            answers: Answers(
                goal.iter()
                    .map(|goal| (Topic::Goal, goal.clone()))
                    .collect(),
            ),
            ..Record::default()
        };
        goal.iter()
            .for_each(|goal| record.say(MessageKind::Answer, goal));
        self.take_up(&mut self.held(), record)
    }

    /// An empty `text` is the question's default. Gives a turn where no process was waiting for it.
    pub fn answer(&self, id: &str, text: &str) -> Result<Option<Turn>> {
        let mut held = self.held();
        let mut record = self.load(id)?.ok_or_else(gone)?;
        let none = || Error::refused("no question is open", "wait for the next one");
        let question = record.question.take().ok_or_else(none)?;
        let text = question
            .default
            .filter(|_| text.trim().is_empty())
            .unwrap_or(as_typed(text));
        record.say(
            MessageKind::Answer,
            &text::clip(&Secrets::default().redact(&text), 4000),
        );
        let waiting = held
            .iter_mut()
            .find(|one| one.id == id)
            .and_then(|one| one.answer.take());
        match waiting.filter(|waiting| !waiting.is_closed()) {
            Some(waiting) => {
                record.phase = Phase::Working;
                self.store(&mut record)?;
                _ = waiting.send(text);
                Ok(None)
            }
            None if Topic::OF_A_FILE.contains(&question.topic) => Ok(Some(Turn {
                typed: Some((question.topic, text)).into(),
                ..self.take_up(&mut held, record)?
            })),
            None => Err(none()),
        }
    }

    /// Goes on from the answers, less those to `topics`, which are asked again. `why` is said first.
    pub fn again(&self, id: &str, topics: &[Topic], why: Option<&str>) -> Result<Turn> {
        let mut held = self.held();
        let mut record = self.load(id)?.ok_or_else(gone)?;
        if record.phase == Phase::Signed {
            return Err(Error::refused(
                "its job is signed",
                "edit the job's file, or begin another",
            ));
        }
        why.iter()
            .for_each(|why| record.say(MessageKind::Refusal, why));
        // A plain goal's own check does not depend on the kind of work.
        let own_check = Some(record.answers.of(Topic::Check).to_owned()).filter(|check| {
            record.is_plain_goal && !check.is_empty() && !topics.contains(&Topic::Check)
        });
        record.answers.take_back(topics, &mut record.earlier);
        record
            .answers
            .0
            .extend(own_check.map(|check| (Topic::Check, check)));
        if record.is_composed() && why.is_some() {
            record.say(MessageKind::News, &drafting_again());
        }
        record.drafted = None;
        record.stages.clear();
        self.take_up(&mut held, record)
    }

    pub fn discard(&self, id: &str) -> Result<()> {
        let mut held = self.held();
        Self::let_go(&mut held, id);
        files::remove(&self.file(id))?;
        self.home.stir();
        Ok(())
    }
}

fn as_typed(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}
