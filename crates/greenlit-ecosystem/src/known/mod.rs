//! The languages and test runners, one module each. `go.rs` is a whole example: a language together
//! with its runner.

mod ava;
mod bun;
mod c;
mod cargo;
mod csharp;
mod ctest;
mod dotnet;
mod go;
mod googletest;
mod gradle;
mod java;
mod javascript;
mod jest;
mod kotlin;
mod make;
mod maven;
mod minitest;
mod mocha;
mod node_test;
mod npm;
mod others;
mod php;
mod phpunit;
mod pytest;
pub(crate) mod python;
mod rspec;
mod ruby;
mod rust;
mod shell;
mod tap;
mod tape;
mod tox;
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
    &mocha::ECOSYSTEM,
    &ava::ECOSYSTEM,
    &tap::ECOSYSTEM,
    &tape::ECOSYSTEM,
    &bun::ECOSYSTEM,
    &pytest::ECOSYSTEM,
    &unittest::ECOSYSTEM,
    &tox::ECOSYSTEM,
    &go::ECOSYSTEM,
    &java::ECOSYSTEM,
    &kotlin::ECOSYSTEM,
    &maven::ECOSYSTEM,
    &gradle::ECOSYSTEM,
    &csharp::ECOSYSTEM,
    &dotnet::ECOSYSTEM,
    &c::ECOSYSTEM,
    &ctest::ECOSYSTEM,
    &googletest::ECOSYSTEM,
    &ruby::ECOSYSTEM,
    &rspec::ECOSYSTEM,
    &minitest::ECOSYSTEM,
    &php::ECOSYSTEM,
    &phpunit::ECOSYSTEM,
    &make::ECOSYSTEM,
    &shell::ECOSYSTEM,
    &others::ECOSYSTEM,
    &unread::ECOSYSTEM,
];
