//! What many languages share, and the little that is known of those with no entry of their own.

use crate::entry::{Ecosystem, Output, Packages};

#[rustfmt::skip]
const TEST_FILES: &[&str] = &[
    "test", "tests", "testdata", "test-data", "test_data", "fixtures", "*.snap", "*.golden", "*.expected", "expected.*",
    "expected[-_]*", "*.test.*", "*_test.*", "*-test.*",
    "spec_helper.rb", "*_spec.{rb,lua}", "test_*.{c,cc,cpp,rb,lua}", "*Test.{java,kt,cs,php}", "*Tests.{java,kt,cs,swift}",
];

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    extensions: &[
        "java", "kt", "rb", "php", "c", "h", "cc", "cpp", "cs", "swift", "lua",
    ],
    test_files: TEST_FILES,
    output: Output {
        failure: &[r"^\s*FAIL[ :]\s*\S"],
        unparsed: &["syntax ?error", "parsing error"],
        ..Output::NONE
    },
    packages: Packages {
        hosts: &[
            "repo.maven.apache.org",
            "repo1.maven.org",
            "plugins.gradle.org",
            "plugins-artifacts.gradle.org",
            "rubygems.org",
            "index.rubygems.org",
            "repo.packagist.org",
            "api.nuget.org",
            "globalcdn.nuget.org",
        ],
        names_hosts: |path| path.ends_with("Gemfile.lock"),
        installers: &["bundle install"],
        ..Packages::NONE
    },
    interpreters: &["ruby", "perl"],
    ..Ecosystem::EMPTY
};
