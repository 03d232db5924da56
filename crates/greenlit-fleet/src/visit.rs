//! One attempt at a run on this machine: claim it, fetch what it needs, run it, and report each
//! step to the owner.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, SystemTime};

use greenlit_core::event::{Entry, Event};
use greenlit_core::ids::{Digest, ObjectId};
use greenlit_core::outcome::Outcome;
use greenlit_error::Error;
use greenlit_git::Part;
use greenlit_runs::orders::Ending;
use greenlit_trust::machines;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio_util::sync::CancellationToken;

use crate::guest::Guest;
use crate::link::{Fault, Heard, Link};
use crate::offer::Machine;
use crate::parcel::Parcel;
use crate::support::apart;
use crate::wire::{Asking, Claiming, News, Ticket};
use crate::{guest, link};

const LARGEST_BATCH: usize = 200;
/// The owner waits only a little for a machine that it has asked to halt, unless it keeps hearing
/// it.
const WAIT_WHILE_HALTING: Duration = Duration::from_secs(1);

/// An entry, and for one that must last, who waits until the owner has it.
type Post = (Entry, Option<SyncSender<()>>);

pub struct Visit<'a> {
    machine: &'a Machine,
    link: Link<'a>,
    /// Stops the run, for whatever reason.
    stop: CancellationToken,
    /// The reason is that the owner has asked.
    halt: CancellationToken,
}

/// What the owner has been sent.
#[derive(Default)]
struct Sent {
    commits: Vec<ObjectId>,
    parts: BTreeSet<Part>,
    logs: BTreeMap<String, (u64, Option<SystemTime>)>,
}

impl Visit<'_> {
    /// Gives a line about how the run ended. When `leave` fires, the run is stopped and handed
    /// back.
    ///
    /// Temporal gives the run to another machine no sooner than five sixths of `heartbeat` after
    /// this one was cut off. The lease is shorter than that, so two never spend at once.
    pub async fn make(
        machine: &Machine,
        ticket: Ticket,
        attempt: u32,
        heartbeat: Duration,
        leave: &CancellationToken,
    ) -> Heard<String> {
        let link = Link::new(&machine.line, ticket.run.clone(), heartbeat * 2 / 3)?;
        let claiming = Claiming {
            owner: machine.line.owner.clone(),
            ticket,
            attempt,
            pass: Digest::of(&link.pass),
        };
        let signed = machines::sign_request(&machine.profile.home, &claiming)?;
        let claim = link.persist(|| async {
            link::read(link::send(machine.line.post("claim", &signed)).await?).await
        });
        let parcel = leave
            .run_until_cancelled(claim)
            .await
            .ok_or_else(handed_back)?;

        let visit = Visit {
            machine,
            link,
            stop: leave.child_token(),
            halt: CancellationToken::new(),
        };
        let mut carried = std::pin::pin!(visit.carry_out(parcel));
        let (about, ending) = tokio::select! {
            carried = &mut carried => carried?,
            fault = visit.listen(heartbeat / 6) => {
                visit.stop.cancel();
                // The slot is not free until the run's processes have gone.
                _ = carried.await;
                return Err(fault);
            }
        };
        if ending.outcome == Outcome::Halted && !visit.halt.is_cancelled() {
            return visit
                .link
                .tell("release", &())
                .await
                .and(Err(handed_back()));
        }
        match visit.link.tell("end", &ending).await {
            // The answer to an earlier try can have been lost.
            Ok(()) | Err(Fault::Over) => {
                Ok(format!("{about}: {}. {}", ending.outcome, ending.reason)
                    .trim_end()
                    .into())
            }
            Err(fault) => Err(fault),
        }
    }

    /// Keeps the lease, and hears a halt. It returns when the run is no longer this attempt's.
    async fn listen(&self, wait: Duration) -> Fault {
        loop {
            let is_halting = self.halt.is_cancelled();
            let wait_ms = if is_halting {
                wait.min(WAIT_WHILE_HALTING)
            } else {
                wait
            }
            .as_millis() as u64;
            match self
                .link
                .ask(
                    "news",
                    &Asking {
                        wait_ms,
                        is_halting,
                    },
                )
                .await
            {
                Ok(News { halt: true }) => [&self.halt, &self.stop]
                    .into_iter()
                    .for_each(CancellationToken::cancel),
                Ok(News { halt: false }) => {}
                Err(fault) => return fault,
            }
        }
    }

    /// A fault that another attempt would meet too is an ending, so that a person sees it.
    async fn carry_out(&self, parcel: Heard<Parcel>) -> Heard<(String, Ending)> {
        let mut about = "A run".to_owned();
        let ending = async {
            let guest = Arc::new(guest::receive(&self.machine.profile, parcel?).await?);
            about = guest.title();
            (self.machine.tell)(&format!("{about} begins."));
            let Some(hidden) = self
                .stop
                .run_until_cancelled(self.fetch(&guest))
                .await
                .transpose()?
            else {
                return Ok(Ending::halted());
            };
            let ending = self.run(guest.clone(), hidden).await;
            guest.leave().await;
            ending
        };
        match ending.await {
            Err(Fault::Failed(error)) => Ok((about, Ending::of_fault(&error))),
            ending => Ok((about, ending?)),
        }
    }

    /// Gives the hidden files.
    async fn fetch(&self, guest: &Guest) -> Heard<Option<Vec<u8>>> {
        let repo = &guest.repo;
        let file = guest.room().join("received");
        self.link
            .download("seeds", &repo.transfer().seeds().await?, &file)
            .await?;
        repo.transfer().take_seeds(&file).await?;
        for part in &guest.parts {
            if !repo.transfer().has_part(part).await? {
                self.link.download("part", part, &file).await?;
                repo.transfer().take_part(part, &file).await?;
            }
        }
        greenlit_fs::files::remove(&file)?;
        Ok(if guest.needs_hidden_files() {
            Some(self.link.bytes("hidden").await?)
        } else {
            None
        })
    }

    /// The run has a thread of its own, which stands still until the owner has each entry that must
    /// last. So nothing is spent that the owner does not know to have begun.
    async fn run(&self, guest: Arc<Guest>, hidden: Option<Vec<u8>>) -> Heard<Ending> {
        let (post, posted) = unbounded_channel::<Post>();
        let runner = guest.clone();
        let stop = self.stop.clone();
        let backend = self.machine.offer.backend;
        let work = apart(0, async move || {
            let sink = |entry: &Entry| {
                let (done, is_done) = entry.event.must_last().then(|| sync_channel(1)).unzip();
                let is_taken = post.send((entry.clone(), done)).is_ok()
                    && is_done.is_none_or(|done| done.recv().is_ok());
                let unheard = || Error::Fleet {
                    what: "the owner was not told".into(),
                    remedy: String::new(),
                };
                is_taken.then_some(()).ok_or_else(unheard)
            };
            runner.work(hidden.as_deref(), backend, &sink, &stop).await
        });
        let report = async {
            self.report(&guest, posted)
                .await
                .inspect_err(|_| self.stop.cancel())
        };
        let (ending, reported) = tokio::join!(work, report);
        reported.and_then(|()| Ok(ending?))
    }

    /// Until the run has no more to say. What an entry names is sent before it.
    async fn report(&self, guest: &Guest, mut posted: UnboundedReceiver<Post>) -> Heard<()> {
        let mut sent = Sent {
            commits: guest.commits.clone(),
            parts: guest.parts.clone(),
            ..Sent::default()
        };
        let mut batch = Vec::new();
        while posted.recv_many(&mut batch, LARGEST_BATCH).await > 0 {
            let (entries, waiting): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
            for entry in &entries {
                match &entry.event {
                    Event::Frozen { candidate } => {
                        self.send_work(guest, &candidate.commit, &mut sent).await?
                    }
                    Event::SeedJudged { .. }
                    | Event::Prepared { .. }
                    | Event::TurnEnded { .. }
                    | Event::Checked { .. }
                    | Event::Judged { .. } => self.send_logs(guest, &mut sent).await?,
                    _ => {}
                }
            }
            self.link.tell("entries", &entries).await?;
            waiting
                .into_iter()
                .flatten()
                .for_each(|done| _ = done.send(()));
        }
        self.send_logs(guest, &mut sent).await
    }

    async fn send_work(&self, guest: &Guest, commit: &ObjectId, sent: &mut Sent) -> Heard<()> {
        if sent.commits.contains(commit) {
            return Ok(());
        }
        let repo = &guest.repo;
        let file = guest.room().join("made");
        for part in repo.transfer().parts(std::slice::from_ref(commit)).await? {
            if matches!(part, Part::LargeFile(_)) && sent.parts.insert(part.clone()) {
                self.link
                    .upload(
                        "work",
                        Some(&part),
                        &repo.transfer().file_of(&part, &file).await?,
                    )
                    .await?;
            }
        }
        repo.transfer()
            .write_work(commit, &guest.request().branch(), &sent.commits, &file)
            .await?;
        self.link.upload("work", None, &file).await?;
        sent.commits.push(commit.clone());
        Ok(())
    }

    async fn send_logs(&self, guest: &Guest, sent: &mut Sent) -> Heard<()> {
        for log in std::fs::read_dir(guest.logs())
            .into_iter()
            .flatten()
            .flatten()
        {
            let (Ok(meta), Ok(name)) = (log.metadata(), log.file_name().into_string()) else {
                continue;
            };
            let stamp = (meta.len(), meta.modified().ok());
            if meta.is_file() && sent.logs.insert(name.clone(), stamp) != Some(stamp) {
                // A log that the owner will not have is no reason to end the run.
                match self
                    .link
                    .upload(&format!("logs/{name}"), None, &log.path())
                    .await
                {
                    Err(Fault::Failed(error)) => {
                        (self.machine.tell)(&format!("{}: {name}: {error}", guest.title()))
                    }
                    uploaded => uploaded?,
                }
            }
        }
        Ok(())
    }
}

fn handed_back() -> Fault {
    Fault::Lost("it is handed back, for another machine to go on with".into())
}
