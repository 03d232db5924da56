//! Runs on many machines. Temporal holds the queues, notices a dead machine and counts the attempts, and it is told
//! nothing of a run but its id. All else passes between a machine and the owner, over the owner's own route.

mod identity;
mod link;
mod machine;
mod owner;
mod route;
mod temporal;
mod visit;
mod wire;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use greenlit_engine::Result;
use greenlit_git::At;

pub use self::identity::{Certificate, invitation};
pub use self::machine::{Offer, work};
pub use self::owner::{Owner, Terms};
pub use self::temporal::Temporal;

/// Takes a line for the log.
pub type Tell = Arc<dyn Fn(&str) + Send + Sync>;

/// The engine's futures are large, most of all in a debug build.
const STACK: usize = 16 << 20;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` with a runtime of its own, so that it and the caller never wait for each other. With no `helpers`, all
/// its tasks share one thread.
async fn apart<T: Send + 'static>(
    helpers: usize,
    work: impl AsyncFnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (done, result) = tokio::sync::oneshot::channel();
    let run = move || {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        if helpers > 0 {
            builder = tokio::runtime::Builder::new_multi_thread();
            builder.worker_threads(helpers);
        }
        match builder
            .thread_stack_size(STACK)
            .enable_all()
            .build()
            .at("a thread")
        {
            Ok(runtime) => _ = done.send(runtime.block_on(work())),
            Err(error) => _ = done.send(Err(error.into())),
        }
    };
    std::thread::Builder::new()
        .stack_size(STACK)
        .spawn(run)
        .at("a thread")?;
    result.await.map_err(std::io::Error::other).at("a thread")?
}

/// A network library's own message seldom names the cause.
fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut words: Vec<String> = Vec::new();
    for cause in std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string)
    {
        words.extend((!words.iter().any(|earlier| earlier.contains(&cause))).then_some(cause));
    }
    greenlit_core::text::one_line(&words.join(": "), 500)
}
