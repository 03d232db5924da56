//! Kotlin.

use crate::entry::Ecosystem;

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "Kotlin",
    extensions: &["kt"],
    test_files: &["*Test.kt", "*Tests.kt"],
    ..Ecosystem::EMPTY
};
