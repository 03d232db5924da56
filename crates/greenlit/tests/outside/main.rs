//! Tests that need outside programs.

mod agents;
mod company;
mod database;
mod examples;
mod gate;
mod large_files;
mod panel;
mod programs;
mod projects;
mod routines;
mod tasks;
mod terminal;
