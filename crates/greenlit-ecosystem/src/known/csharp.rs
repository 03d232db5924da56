//! C#.

use crate::entry::{Ecosystem, Packages};

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "C#",
    extensions: &["cs"],
    test_files: &["*Test.cs", "*Tests.cs"],
    packages: Packages {
        hosts: &["api.nuget.org", "globalcdn.nuget.org"],
        ..Packages::NONE
    },
    ..Ecosystem::EMPTY
};
