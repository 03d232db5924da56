//! The stage kinds that have a rule of their own, beyond an exit status.

pub mod cases;
pub mod count;
pub mod diff;
pub mod file;
pub mod new_tests;
pub mod texts;
pub mod unwritten;
