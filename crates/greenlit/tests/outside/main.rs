//! Tests that need outside programs.

mod agents;
mod company;
mod cosign;
mod database;
mod examples;
mod gate;
mod large_files;
mod manual;
mod old_git;
mod packages;
mod panel;
mod programs;
mod projects;
mod release;
mod routines;
mod soak;
mod tasks;
mod team;
mod terminal;
mod workflows;
