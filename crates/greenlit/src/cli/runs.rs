//! The commands that take a run: following it, and deciding about it.

use std::path::Path;
use std::time::Duration;

use greenlit_core::door::Status;
use greenlit_core::ids::RunId;
use greenlit_core::outcome::Outcome;
use greenlit_core::state::RunState;
use greenlit_core::text;
use greenlit_engine::{Controls, Reader, Result, Run, repositories};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::args::{RunName, Signing};
use super::view::live::Live;
use super::view::{door, list, soft};
use super::{Context, failure};

impl Context {
    /// Shows a run as it goes, and then its door. The exit status is its outcome's.
    pub async fn attend(&self, run: impl AsyncFnOnce(Controls<'_>) -> Result<Run>) -> Result<u8> {
        Ok(self.arrive(&self.live(run).await?).await)
    }

    /// Prints the door of a run that has just ended, and sends its digest.
    pub async fn arrive(&self, run: &Run) -> u8 {
        let status = self.door(run).await;
        self.send_digests().await;
        status
    }

    pub async fn live<T>(&self, work: impl AsyncFnOnce(Controls<'_>) -> Result<T>) -> Result<T> {
        self.live_as(&Live::new(self.out), work).await
    }

    /// Ctrl-C, a closed terminal and SIGTERM halt the work. A second one leaves at once, as a crash would.
    pub async fn live_as<T>(
        &self,
        live: &Live,
        work: impl AsyncFnOnce(Controls<'_>) -> Result<T>,
    ) -> Result<T> {
        let halt = CancellationToken::new();
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter();
        // Under `nohup` the hang-up is ignored, and listening for it would undo that.
        for mut signals in kinds
            .chain(self.out.can_ask().then(SignalKind::hangup))
            .filter_map(|kind| signal(kind).ok())
        {
            let halt = halt.clone();
            tokio::spawn(async move {
                signals.recv().await;
                halt.cancel();
                signals.recv().await;
                std::process::exit(Outcome::Halted.exit_code().into());
            });
        }
        let (asking, asked) = tokio::sync::watch::channel(None);
        let observer = |entry: &_, state: &RunState| {
            live.see(entry, state);
            let now = state
                .asking()
                .map(|call| (state.request.run.clone(), call.clone()));
            asking.send_if_modified(|then| std::mem::replace(then, now.clone()) != now);
        };
        tokio::select! {
            done = work(Controls { observer: &observer, halt: &halt, backend: self.backend }) => done,
            () = self.ask_about_calls(asked) => unreachable!("it never returns"),
        }
    }

    /// Prints the door, and gives the outcome's exit status.
    pub async fn door(&self, run: &Run) -> u8 {
        let (texts, mut json) = (
            self.engine.texts(run).await.unwrap_or_default(),
            door::to_json(run, &self.engine.home),
        );
        json["documents"] = json!(texts);
        self.out.result(
            &door::describe(run, &self.engine.home, &soft::texts(&texts, Some(run.id()))),
            &json,
        );
        let outcome = run
            .state
            .outcome()
            .filter(|_| run.status != Status::Running);
        outcome.unwrap_or(Outcome::Halted).exit_code()
    }

    /// One line on where the run stands now, and what can follow.
    fn decided(&self, run: &Run) -> Result<u8> {
        self.out
            .result(&door::standing(run), &door::to_json(run, &self.engine.home));
        Ok(0)
    }

    async fn find(&self, run: &RunName) -> Result<RunId> {
        self.engine.find(&run.name, &self.dir).await
    }

    pub async fn runs(&self, all: bool, limit: u32) -> Result<u8> {
        let repo = if all {
            None
        } else {
            Some(self.engine.repo(&self.dir).await?)
        };
        let found = self.engine.runs(repo.as_ref(), limit)?;
        if found.len() == limit as usize {
            self.out.say(&format!(
                "These are the newest {limit}; --limit lists more."
            ));
        }
        let readable = found.into_iter().filter_map(|run| {
            run.inspect_err(|error| self.out.say(&failure::describe(error)))
                .ok()
        });
        let runs: Vec<_> = readable.collect();
        self.out.result(&list::table(&runs, all), &runs);
        Ok(0)
    }

    pub async fn show(&self, run: &RunName, diff: bool) -> Result<u8> {
        let run = self.engine.show(&self.find(run).await?)?;
        let (home, request) = (&self.engine.home, &run.state.request);
        let (texts, mut json) = (
            self.engine.texts(&run).await.unwrap_or_default(),
            door::to_json(&run, home),
        );
        let mut text = door::describe(
            &run,
            home,
            &soft::texts(&texts, Some(run.id()).filter(|_| !diff)),
        );
        json["documents"] = json!(texts);
        if let (true, Some(work)) = (diff, run.work()) {
            let patch = repositories::of_run(&self.engine, request)
                .await?
                .patch(&request.baseline, &work.commit, &[])
                .await?;
            text += &format!("\n{}", door::patch(&patch));
            json["diff"] = patch.into();
        }
        self.out.result(&text, &json);
        Ok(0)
    }

    pub async fn watch(&self, run: &RunName) -> Result<u8> {
        let id = self.find(run).await?;
        let (mut reader, live) = (
            Reader::open(&self.engine.home.journal(&id))?,
            Live::new(self.out),
        );
        loop {
            let owned = reader.is_owned();
            reader.catch_up(|entry, state| live.see(entry, state))?;
            if !owned {
                break;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        drop(live);
        Ok(self.door(&self.engine.show(&id)?).await)
    }

    pub async fn resume(&self, run: &RunName) -> Result<u8> {
        let id = self.find(run).await?;
        self.attend(async |controls| self.engine.resume(&id, controls).await)
            .await
    }

    pub async fn rerun(&self, run: &RunName, feedback: &str) -> Result<u8> {
        let id = self.find(run).await?;
        self.attend(async |controls| self.engine.rerun(&id, feedback, controls).await)
            .await
    }

    pub async fn accept(&self, run: &RunName) -> Result<u8> {
        let id = self.find(run).await?;
        self.decided(
            &self
                .live(async |controls| self.engine.accept(&id, Some(&self.dir), controls).await)
                .await?,
        )
    }

    pub async fn approve(&self, run: &RunName) -> Result<u8> {
        let id = self.find(run).await?;
        self.attend(async |controls| self.engine.approve(&id, controls).await)
            .await
    }

    pub async fn quarantine(&self, run: &RunName, signing: &Signing) -> Result<u8> {
        let id = self.find(run).await?;
        let run = self
            .engine
            .quarantine(&id, async |repo, file| {
                self.ask_and_sign(repo, file, signing).await
            })
            .await?;
        if run.state.outcome().is_none() {
            return self
                .attend(async |controls| self.engine.resume(&id, controls).await)
                .await;
        }
        let text = "Signed. Later runs of the job, and a rerun of this one, do not count those tests' failures.";
        self.out
            .result(text, &door::to_json(&run, &self.engine.home));
        Ok(0)
    }

    pub async fn halt(&self, run: &RunName) -> Result<u8> {
        self.decided(&self.engine.halt(&self.find(run).await?).await?)
    }

    pub async fn pause(&self, run: &RunName) -> Result<u8> {
        self.decided(&self.engine.pause(&self.find(run).await?).await?)
    }

    pub async fn reject(&self, run: &RunName, reason: &str) -> Result<u8> {
        self.decided(&self.engine.reject(&self.find(run).await?, reason).await?)
    }

    pub async fn moved(&self, from: &Path) -> Result<u8> {
        let root = repositories::moved(&self.engine, &self.dir, from).await?;
        let root = root.to_string_lossy();
        let text = format!(
            "Its signatures, runs, tasks and schedule are now those of {}.",
            text::visible_name(&root)
        );
        self.out.result(&text, &json!({ "repo": root }));
        Ok(0)
    }

    pub async fn gc(&self) -> Result<u8> {
        let freed = self.engine.gc().await?;
        let branches = if freed.branches == 1 {
            "1 branch".into()
        } else {
            format!("{} branches", freed.branches)
        };
        let (workspaces, bytes) = (
            text::count(freed.workspaces, "workspace"),
            indicatif::HumanBytes(freed.bytes),
        );
        self.out.result(
            &format!("Removed {workspaces} and {branches}, and freed {bytes}."),
            &freed,
        );
        Ok(0)
    }
}
