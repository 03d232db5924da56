//! C#.

mod canaries;
mod syntax;

use crate::entry::{Ecosystem, Markers, Packages, Tool};

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "C#",
    extensions: &["cs"],
    test_files: &[
        "*Test.cs",
        "*Tests.cs",
        "*.{Test,Tests,UnitTests,IntegrationTests}",
    ],
    tools: &[Tool::checks(
        r"dotnet (?:format|build)",
        &[
            ".editorconfig",
            "*.globalconfig",
            "*.ruleset",
            "stylecop.json",
        ],
        Markers {
            example: "#pragma warning disable",
            extensions: &["cs"],
            pattern: r"#\s*pragma\s+warning\s+disable|#\s*nullable\s+disable|\bSuppressMessage(?:Attribute)?\(|<auto-?generated",
        },
    )],
    canaries: Some(canaries::plant),
    syntax: Some(&syntax::SYNTAX),
    packages: Packages {
        hosts: &["api.nuget.org", "globalcdn.nuget.org"],
        ..Packages::NONE
    },
    ..Ecosystem::EMPTY
};
