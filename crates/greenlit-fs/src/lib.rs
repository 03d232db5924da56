//! Files and locks, with errors that name the file.

mod error;
pub mod files;
mod log;

pub use self::error::{At, Error, Result};
pub use self::log::BoundedLog;

/// Does work that waits for the disk on a thread of its own, where it holds up no other task.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(std::io::Error::other)
        .at("the source of randomness")?;
    Ok(bytes)
}
