//! Tells a person who is away what happened: a [`Digest`], and the [`Channel`]s that carry it.

mod channel;
mod command;
mod digest;
mod email;
mod http;
mod pages;
mod retry;
mod slack;
mod telegram;
#[cfg(test)]
mod tests;
mod tone;
mod webhook;
mod wire;

pub use self::channel::Channel;
pub use self::digest::{Digest, Kind};
pub use self::retry::Undelivered;
pub use self::telegram::TELEGRAM_API;
