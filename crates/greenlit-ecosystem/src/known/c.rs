//! C, C++.

use crate::entry::Ecosystem;

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "C, C++",
    extensions: &["c", "h", "cc", "cpp"],
    test_files: &["test_*.{c,cc,cpp}"],
    ..Ecosystem::EMPTY
};
