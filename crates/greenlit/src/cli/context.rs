//! What every command has at hand, and how one follows a run on the terminal.

use std::path::PathBuf;

use greenlit_core::outcome::Outcome;
use greenlit_core::record::Backend;
use greenlit_core::state::RunState;
use greenlit_error::Result;
use greenlit_runs::Controls;
use greenlit_store::{Profile, Run};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::output::Output;
use super::view::live::Live;
use super::{calls, channels, runs};

/// What a command acts on and prints to. Each command returns its exit status.
pub struct Context {
    pub profile: Profile,
    pub dir: PathBuf,
    pub backend: Option<Backend>,
    pub out: Output,
    /// It is never cancelled.
    pub no_halt: tokio_util::sync::CancellationToken,
}

impl Context {
    pub async fn live<T>(&self, work: impl AsyncFnOnce(Controls<'_>) -> Result<T>) -> Result<T> {
        self.live_as(&Live::new(self.out), work).await
    }

    /// Ctrl-C, a closed terminal and SIGTERM halt the work. A second one leaves at once, as a crash
    /// would.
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
            () = calls::ask_about_calls(self, asked) => unreachable!("it never returns"),
        }
    }

    /// Shows a run as it goes, and then its door. The exit status is its outcome's.
    pub async fn attend(&self, run: impl AsyncFnOnce(Controls<'_>) -> Result<Run>) -> Result<u8> {
        Ok(self.arrive(&self.live(run).await?).await)
    }

    /// Prints the door of a run that has just ended, and sends its digest.
    pub async fn arrive(&self, run: &Run) -> u8 {
        let status = runs::door(self, run).await;
        channels::send_digests(self).await;
        status
    }

    pub fn quiet(&self) -> Controls<'_> {
        Controls {
            observer: &|_, _| {},
            halt: &self.no_halt,
            backend: self.backend,
        }
    }
}
