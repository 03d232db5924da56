//! A run while the fleet has it, on the owner's side: the journal's lock, the fence, and the check
//! of a green.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use greenlit_core::event::{Entry, Event};
use greenlit_core::ids::{Digest, Labels, MachineName, ObjectId, RunId};
use greenlit_core::outcome::Outcome;
use greenlit_core::record::{Candidate, Request};
use greenlit_core::state::{Next, RunState};
use greenlit_error::{Error, Result};
use greenlit_fs::{At, files};
use greenlit_git::{Part, Repo};
use greenlit_runs::orders::{Claim, Ending, HALTED, NOTES, WorkOrder, asker_of};
use greenlit_runs::{handover, orders};
use greenlit_store::home::receipt_beside;
use greenlit_store::journal::{Journal, Reader};
use greenlit_store::{LockedRun, Profile, Run, json_file, repositories};
use greenlit_trust::machines::Key;
use greenlit_trust::{job_file, machines};
use tokio::sync::{Mutex, MutexGuard, OnceCell, watch};

use crate::parcel;
use crate::parcel::Parcel;

/// A run that has lost this many machines is likelier to be the cause than they are.
const MOST_CLAIMS: u32 = 10;

/// Why a machine is not heard.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the run is no longer the fleet's")]
    Over,
    #[error("another attempt has the run")]
    Fenced,
    #[error("the owner does not trust the key {0}")]
    Untrusted(Key),
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Failed(#[from] Error),
}

impl From<greenlit_git::Error> for Refusal {
    fn from(error: greenlit_git::Error) -> Self {
        Self::Failed(error.into())
    }
}

type Heard<T> = std::result::Result<T, Refusal>;

fn invalid<T>(why: &str) -> Heard<T> {
    Err(Refusal::Invalid(why.into()))
}

pub struct Custody {
    pub id: RunId,
    pub handover: u64,
    pub labels: Labels,
    pub is_question: bool,
    profile: Profile,
    request: Request,
    file: PathBuf,
    repo: OnceCell<Repo>,
    books: Mutex<Option<Books>>,
    /// Fires at each claim, and at the end.
    pub changes: watch::Sender<()>,
}

struct Books {
    locked: LockedRun,
    order: WorkOrder,
    /// What the claim's machine may ask for, once that has been worked out.
    parts: Option<BTreeSet<Part>>,
}

/// `None` where the order is void, and now gone, or the process that gave it has not let go yet.
pub async fn take_custody(profile: &Profile, id: &RunId) -> Result<Option<Custody>> {
    let Some(file) = orders::read(&profile.home, id)?.map(|order| order.journal(&profile.home, id))
    else {
        return Ok(None);
    };
    if !file.exists() {
        return Ok(files::remove(&profile.home.order(id)).map(|()| None)?);
    }
    let Some((journal, Reader { state, entries, .. })) =
        Journal::take(&file, Duration::ZERO).await?
    else {
        return Ok(None);
    };
    // Read again, now that nobody else can change it.
    let (Some(order), Some(state)) = (orders::read(&profile.home, id)?, state) else {
        return Ok(None);
    };
    if state.handover != Some(order.handover) {
        return Ok(files::remove(&profile.home.order(id)).map(|()| None)?);
    }
    Ok(Some(Custody {
        id: id.clone(),
        handover: order.handover,
        labels: order.labels.clone(),
        is_question: order.question.is_some(),
        profile: profile.clone(),
        request: state.request.clone(),
        file,
        repo: OnceCell::new(),
        books: Some(Books {
            locked: LockedRun {
                journal,
                run: Run::of(state, true),
                entries,
            },
            order,
            parts: None,
        })
        .into(),
        changes: watch::Sender::default(),
    }))
}

fn needed(state: &RunState) -> Vec<ObjectId> {
    let request = &state.request;
    let newest = state.candidate.iter().map(|candidate| &candidate.commit);
    let others: BTreeSet<&ObjectId> = [&request.seed, state.checkpoint()]
        .into_iter()
        .chain(newest)
        .collect();
    [&request.baseline]
        .into_iter()
        .chain(others.into_iter().filter(|id| **id != request.baseline))
        .cloned()
        .collect()
}

impl Custody {
    async fn repo(&self) -> Result<&Repo> {
        self.repo
            .get_or_try_init(|| repositories::open(&self.profile, &self.request.repo))
            .await
    }

    /// The books, for the attempt that has the run and for no other.
    async fn books(&self, pass: &str) -> Heard<tokio::sync::MappedMutexGuard<'_, Books>> {
        let books = MutexGuard::try_map(self.books.lock().await, Option::as_mut)
            .map_err(|_| Refusal::Over)?;
        let is_theirs = books
            .order
            .claim
            .as_ref()
            .is_some_and(|claim| claim.pass == Digest::of(pass));
        if is_theirs {
            Ok(books)
        } else {
            Err(Refusal::Fenced)
        }
    }

    /// Whether the attempt still has the run. With `in_full`, its key must still be trusted too.
    pub async fn hears(&self, pass: &str, in_full: bool) -> Heard<()> {
        let key = self
            .books(pass)
            .await?
            .order
            .claim
            .clone()
            .map(|claim| claim.key);
        key.filter(|_| in_full)
            .map_or(Ok(()), |key| self.name_of(&key).map(drop))
    }

    fn name_of(&self, key: &Key) -> Heard<MachineName> {
        machines::machine_with(&self.profile.home, key.as_str())?
            .ok_or_else(|| Refusal::Untrusted(key.clone()))
    }

    pub async fn is_over(&self) -> bool {
        self.books.lock().await.is_none()
    }

    pub async fn is_claimed(&self) -> bool {
        self.books
            .lock()
            .await
            .as_ref()
            .is_some_and(|books| books.order.claim.is_some())
    }

    /// A question whose asker has gone is of no more use.
    pub fn is_asked_to_halt(&self) -> bool {
        self.file.with_file_name("halt").exists()
            || (self.is_question && !files::is_locked(&asker_of(&self.file)))
    }

    /// Gives the run to an attempt, and so takes it from every earlier one. `pass` is the hash of
    /// its secret. With `is_heard`, the machine that has it is still at work, and keeps it: it is
    /// only Temporal that has lost sight of it.
    pub async fn claim(
        &self,
        attempt: u32,
        key: Key,
        pass: Digest,
        is_heard: bool,
    ) -> Heard<Parcel> {
        let machine = self.name_of(&key)?;
        let mut guard = self.books.lock().await;
        let books = guard.as_mut().ok_or(Refusal::Over)?;
        let is_repeated = match &books.order.claim {
            Some(claim) if claim.pass == pass && claim.key == key => true,
            Some(claim) if claim.attempt >= attempt || is_heard => return Err(Refusal::Fenced),
            _ => false,
        };
        let packed = async {
            if !is_repeated {
                if books.order.claims >= MOST_CLAIMS {
                    let reason =
                        format!("{MOST_CLAIMS} machines in a row were lost while they had it.");
                    return Err(Error::Stopped {
                        outcome: Outcome::SetupRed,
                        reason,
                    });
                }
                books.order.claims += 1;
                books.order.claim = Some(Claim {
                    attempt,
                    machine: machine.clone(),
                    key,
                    pass,
                });
                json_file::store(&self.profile.home.order(&self.id), &books.order)?;
                books
                    .locked
                    .record(Event::Claimed { machine, attempt }, &|_, _| {})?;
                self.changes.send_replace(());
            }
            self.pack(books).await
        };
        match packed.await {
            Ok(parcel) => Ok(parcel),
            Err(error) => {
                self.close(guard, Ending::new(Outcome::SetupRed, error.to_string()))
                    .await?;
                Err(Refusal::Over)
            }
        }
    }

    async fn pack(&self, books: &mut Books) -> Result<Parcel> {
        let repo = self.repo().await?;
        let commits = self.commits(books).await?;
        let mut entries = Vec::new();
        Reader::open(&self.file)?.skim(|entry, _| entries.push(entry.clone()))?;
        let notes = std::fs::read_to_string(self.profile.home.runs_notes(&self.id)).ok();
        Ok(Parcel {
            original: repo.transfer().as_original(&self.request.baseline).await,
            parts: books
                .parts
                .insert(repo.transfer().parts(&commits).await?)
                .clone(),
            proof: books.order.proof.clone(),
            question: books.order.question.clone(),
            entries,
            commits,
            notes,
        })
    }

    async fn commits(&self, books: &Books) -> Result<Vec<ObjectId>> {
        let mut commits = needed(&books.locked.run.state);
        if let Some(mended) = self
            .request
            .mended
            .as_ref()
            .filter(|mended| !commits.contains(&mended.green))
        {
            commits.extend(self.repo().await?.resolve(mended.green.as_str()).await?);
        }
        Ok(commits)
    }

    /// A bundle of what the run needs, less the commits that the machine has.
    pub async fn write_seeds(&self, pass: &str, theirs: &[ObjectId], file: &Path) -> Heard<()> {
        let commits = self.commits(&*self.books(pass).await?).await?;
        Ok(self
            .repo()
            .await?
            .transfer()
            .write_seeds(&commits, theirs, file)
            .await?)
    }

    pub async fn file_of(&self, pass: &str, part: &Part, spare: &Path) -> Heard<PathBuf> {
        let repo = self.repo().await?;
        let mut books = self.books(pass).await?;
        if books.parts.is_none() {
            books.parts = Some(repo.transfer().parts(&self.commits(&books).await?).await?);
        }
        if !books
            .parts
            .as_ref()
            .is_some_and(|parts| parts.contains(part))
        {
            return invalid("that is no part of this run");
        }
        drop(books);
        Ok(repo.transfer().file_of(part, spare).await?)
    }

    pub async fn hidden(&self, pass: &str) -> Heard<Vec<u8>> {
        self.hears(pass, true).await?;
        Ok(parcel::pack(&job_file::hidden_of(&self.request)?)?)
    }

    /// A bundle, or else the large file of `part`.
    pub async fn take_work(&self, pass: &str, part: Option<&Part>, file: &Path) -> Heard<()> {
        self.hears(pass, false).await?;
        match part {
            None => Ok(self.repo().await?.transfer().take_work(file).await?),
            Some(part @ Part::LargeFile(_)) => {
                Ok(self.repo().await?.transfer().take_part(part, file).await?)
            }
            Some(Part::Submodule { .. }) => invalid("a run cannot change a submodule"),
        }
    }

    /// `file` is moved, so it must be in the state folder.
    pub async fn take_log(&self, pass: &str, name: &str, file: &Path) -> Heard<()> {
        if name.starts_with('.')
            || !name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        {
            return invalid("that is not the name of a log");
        }
        let _books = self.books(pass).await?;
        let home = &self.profile.home;
        let place = match name {
            NOTES if !self.is_question => home.runs_notes(&self.id),
            _ => home.made(home.logs(&self.request.run))?.join(name),
        };
        Ok(std::fs::rename(file, place).at(file)?)
    }

    /// Entries that it has already are passed over, so a machine can send them again.
    pub async fn append(&self, pass: &str, entries: &[Entry]) -> Heard<()> {
        let mut books = self.books(pass).await?;
        let known = books.locked.entries;
        for entry in entries.iter().filter(|entry| entry.seq > known) {
            match &entry.event {
                _ if entry.seq != books.locked.entries + 1 => {
                    return invalid("entries are missing before these");
                }
                Event::Started { .. }
                | Event::Resumed
                | Event::HandedOver
                | Event::Claimed { .. }
                | Event::Approved { .. }
                | Event::Unlanded { .. }
                | Event::Quarantined { .. }
                | Event::Ended { .. }
                | Event::Decided { .. } => return invalid("that entry is not a machine's to make"),
                Event::Frozen { candidate } => {
                    self.deliver(&books.locked.run.state, candidate).await?
                }
                _ => {}
            }
            books.locked.append(entry)?;
        }
        Ok(())
    }

    /// Puts a candidate on the run's branch, as its freeze would have on this machine.
    async fn deliver(&self, state: &RunState, candidate: &Candidate) -> Heard<()> {
        let repo = self.repo().await?;
        let baseline = &self.request.baseline;
        if self.is_question
            || repo.tree_of(&candidate.commit).await.ok().as_ref() != Some(&candidate.tree)
        {
            return invalid("the owner was not sent that commit with that tree");
        }
        if [candidate]
            .into_iter()
            .chain(&state.candidate)
            .any(|candidate| candidate.commit != *baseline)
        {
            let last = state.candidate.as_ref().map(|last| last.commit.clone());
            repo.work()
                .put_work(&self.request.branch(), &candidate.commit, last.as_slice())
                .await?;
        }
        Ok(())
    }

    /// A machine's last word. A green that it cannot prove ends the run too, as a fault of that
    /// machine.
    pub async fn end(&self, pass: &str, mut ending: Ending) -> Heard<()> {
        self.hears(pass, true).await?;
        let guard = self.books.lock().await;
        let books = guard.as_ref().ok_or(Refusal::Over)?;
        let claim = books
            .order
            .claim
            .as_ref()
            .filter(|claim| claim.pass == Digest::of(pass))
            .ok_or(Refusal::Fenced)?;
        if let Err(why) = self
            .admit(&books.locked.run.state, &claim.key, &ending)
            .await?
        {
            let reason = format!(
                "{} said `{}`, and was not believed: {why}.",
                claim.machine, ending.outcome
            );
            ending = Ending {
                elapsed_ms: ending.elapsed_ms,
                ..Ending::new(Outcome::SetupRed, reason)
            };
        }
        Ok(self.close(guard, ending).await?)
    }

    /// Keeps the receipt of a green that holds. The inner error says why one does not.
    async fn admit(
        &self,
        state: &RunState,
        key: &Key,
        ending: &Ending,
    ) -> Result<std::result::Result<(), String>> {
        let (is_owed, commit, judgement) = match (self.is_question, &state.at_seed) {
            (true, at_seed) => {
                let found = at_seed.as_ref().map(|found| {
                    if found.is_green() {
                        Outcome::Green
                    } else {
                        Outcome::Red
                    }
                });
                (
                    found == Some(ending.outcome),
                    &self.request.seed,
                    at_seed.as_ref(),
                )
            }
            (false, _) => (
                matches!(state.next(), Next::End(outcome, _) if outcome == ending.outcome),
                state.checkpoint(),
                state.last_judged().map(|last| &last.judgement),
            ),
        };
        match ending.outcome {
            outcome if outcome.exit_code() != 0 && outcome != Outcome::Red => return Ok(Ok(())),
            _ if !is_owed => return Ok(Err("the journal does not bear that out".into())),
            Outcome::Green => {}
            _ => return Ok(Ok(())),
        }
        let repo = self.repo().await?;
        let text = ending.receipt.as_deref().unwrap_or_default().as_bytes();
        let (about, claim, signer) = match greenlit_trust::envelope::open(text) {
            Ok(opened) => opened,
            Err(why) => return Ok(Err(format!("its receipt is not valid ({why})"))),
        };
        let request = &self.request;
        let ours = (
            &request.run,
            request.job.hash(),
            &request.hidden,
            &request.seed,
            &request.baseline,
        );
        let faults = [
            (*key != *signer, "is signed by another key"),
            (
                (
                    &claim.run,
                    &claim.spec_hash,
                    &claim.hidden,
                    &claim.seed,
                    &claim.baseline,
                ) != ours,
                "is for another run",
            ),
            (
                about != *commit || Some(&claim.judgement) != judgement,
                "is not for what the journal says was judged",
            ),
            (
                repo.tree_of(commit).await.ok() != Some(claim.judgement.tree),
                "is not for the tree that was received",
            ),
        ];
        if let Some((_, fault)) = faults.iter().find(|(is_so, _)| *is_so) {
            return Ok(Err(format!("its receipt {fault}")));
        }
        if !self.is_question {
            repo.notes()
                .set_note(commit, text, &self.profile.home.notes_lock())
                .await?;
        }
        files::write_whole(&receipt_beside(&self.file), text)?;
        Ok(Ok(()))
    }

    /// For a machine that is being stopped, and has said all that it knows. That is no machine
    /// lost.
    pub async fn release(&self, pass: &str) -> Heard<()> {
        let order = &mut self.books(pass).await?.order;
        order.claim = None;
        order.claims = order.claims.saturating_sub(1);
        Ok(json_file::store(
            &self.profile.home.order(&self.id),
            &*order,
        )?)
    }

    /// Ends the run on the owner's own word. Its machine, if it has one, is not heard again.
    pub async fn give_up(&self, outcome: Outcome, reason: Option<&str>) -> Result<()> {
        self.close(
            self.books.lock().await,
            Ending::new(outcome, reason.unwrap_or(HALTED)),
        )
        .await
    }

    /// The journal is let go of whatever fails. An order that is left is taken up again.
    async fn close(&self, mut guard: MutexGuard<'_, Option<Books>>, ending: Ending) -> Result<()> {
        let Some(Books { locked, .. }) = guard.take() else {
            return Ok(());
        };
        self.changes.send_replace(());
        handover::end_order(&self.profile, &self.id, locked, ending).await?;
        if self.is_question && !files::is_locked(&asker_of(&self.file)) {
            files::remove(self.file.parent().unwrap_or(&self.file))?;
        }
        Ok(())
    }
}

impl From<greenlit_fs::Error> for Refusal {
    fn from(error: greenlit_fs::Error) -> Self {
        Self::Failed(error.into())
    }
}
