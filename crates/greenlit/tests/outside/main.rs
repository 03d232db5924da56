//! Tests that need outside programs.

mod agents;
mod gate;
mod programs;
