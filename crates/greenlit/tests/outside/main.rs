//! Tests that need outside programs.

mod agents;
