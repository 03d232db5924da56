//! What stops a command before, or outside, a run.

mod error;
mod hints;

pub use self::error::{Error, Loss, Result};
