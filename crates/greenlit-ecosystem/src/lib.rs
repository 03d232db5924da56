//! All that greenlit knows of languages and test runners: how a project is detected and set up,
//! which files steer its tools, how a report is got out of a runner and read, and how a canary is
//! written.
//!
//! Each language or runner is one module in `known/` that fills in one [`Ecosystem`], and one line
//! in [`ALL`]. The modules beside this one ask their questions of that list, and `conformance.rs`
//! tests each entry of it.

pub mod canary;
pub mod census;
pub mod compare;
#[cfg(test)]
mod conformance;
pub mod detect;
pub mod editable;
pub mod entry;
mod formats;
pub mod home;
mod known;
pub mod manifest;
pub mod output;
pub mod paths;
pub mod reports;
pub mod source_lists;
pub mod stated;
pub mod strangers;
pub mod syntax;
pub mod tools;

pub use self::entry::Ecosystem;
pub use self::known::ALL;

/// For the patterns that are written in this crate.
fn pattern(pattern: &str) -> regex::Regex {
    regex::Regex::new(pattern).expect("a valid pattern")
}
