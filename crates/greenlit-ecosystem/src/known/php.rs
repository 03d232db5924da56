//! PHP.

use crate::entry::{Ecosystem, Packages};

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "PHP",
    extensions: &["php"],
    test_files: &["*Test.php"],
    packages: Packages {
        hosts: &["repo.packagist.org"],
        ..Packages::NONE
    },
    ..Ecosystem::EMPTY
};
