//! Ruby.

use crate::entry::{Ecosystem, Packages};

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "Ruby",
    extensions: &["rb"],
    test_files: &["spec_helper.rb", "*_spec.rb", "test_*.rb"],
    packages: Packages {
        hosts: &["rubygems.org", "index.rubygems.org"],
        names_hosts: |path| path.ends_with("Gemfile.lock"),
        installers: &["bundle install"],
        ..Packages::NONE
    },
    interpreters: &["ruby"],
    ..Ecosystem::EMPTY
};
