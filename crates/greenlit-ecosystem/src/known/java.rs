//! Java.

use crate::entry::{Ecosystem, Packages};

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "Java",
    extensions: &["java"],
    test_files: &["*Test.java", "*Tests.java"],
    packages: Packages {
        hosts: &[
            "repo.maven.apache.org",
            "repo1.maven.org",
            "plugins.gradle.org",
            "plugins-artifacts.gradle.org",
        ],
        ..Packages::NONE
    },
    ..Ecosystem::EMPTY
};
