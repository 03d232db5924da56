//! What the owner and a machine both need: a log, threads of their own, and the causes of an error.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use greenlit_error::Result;
use greenlit_fs::At;

/// Takes a line for the log.
pub type Tell = Arc<dyn Fn(&str) + Send + Sync>;

/// A run's futures are large, most of all in a debug build.
const STACK: usize = 16 << 20;

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` with a runtime of its own, so that it and the caller never wait for each other. With
/// no `helpers`, all its tasks share one thread.
pub async fn apart<T: Send + 'static>(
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
pub fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut words: Vec<String> = Vec::new();
    for cause in std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string)
    {
        words.extend((!words.iter().any(|earlier| earlier.contains(&cause))).then_some(cause));
    }
    greenlit_core::text::one_line(&words.join(": "), 500)
}
