//! The languages and test runners, one module each. `go.rs` is a whole example: a language together
//! with its runner.

mod cargo;
mod go;
mod javascript;
mod jest;
mod make;
mod node_test;
mod npm;
mod others;
mod pytest;
pub(crate) mod python;
mod rust;
mod shell;
mod unittest;
mod unread;
mod vitest;

use crate::entry::Ecosystem;

/// Every entry. Where a project has several suites, they are proposed in this order.
pub static ALL: &[&Ecosystem] = &[
    &rust::ECOSYSTEM,
    &python::ECOSYSTEM,
    &javascript::ECOSYSTEM,
    &cargo::ECOSYSTEM,
    &npm::ECOSYSTEM,
    &node_test::ECOSYSTEM,
    &jest::ECOSYSTEM,
    &vitest::ECOSYSTEM,
    &pytest::ECOSYSTEM,
    &unittest::ECOSYSTEM,
    &go::ECOSYSTEM,
    &make::ECOSYSTEM,
    &shell::ECOSYSTEM,
    &others::ECOSYSTEM,
    &unread::ECOSYSTEM,
];
