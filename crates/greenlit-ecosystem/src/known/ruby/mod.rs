//! Ruby, Bundler and rake. `kit/greenlit_hook.rb` reports for both of its runners.

mod detection;
mod syntax;

use std::sync::LazyLock;

use regex::Regex;

use crate::entry::{
    Detection, Ecosystem, Format, Hook, Manifest, Markers, Output, Packages, Surroundings,
    TestFile, Tool,
};
use crate::pattern;

const GET_RUBY: &str = "install Ruby (`apt install ruby-full ruby-bundler`, `brew install ruby`)";

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "Ruby",
    extensions: &["rb"],
    test_files: &["spec/**/*.rb", "spec_helper.rb", "*_spec.rb", "test_*.rb"],
    tools: &[
        Tool::builds(
            "rake|rails",
            &[
                "Rakefile",
                "rakefile",
                "Rakefile.rb",
                "*.rake",
                ".simplecov",
            ],
        ),
        Tool::builds(
            "bundler?",
            &[
                "Gemfile",
                "Gemfile.lock",
                "gems.rb",
                "gems.locked",
                "*.gemspec",
                ".bundle",
            ],
        ),
        Tool::checks(
            "rubocop|standardrb",
            &[".rubocop", ".rubocop*.yml", ".standard*.yml"],
            Markers {
                example: "# rubocop:disable",
                extensions: &["rb", "rake", "gemspec", ""],
                pattern: r"#\s*(?:rubocop|standard)\s*:\s*(?:disable|todo)",
            },
        ),
        Tool::checks(
            "srb|steep",
            &["sorbet/config", "Steepfile"],
            Markers {
                example: "# typed: ignore",
                extensions: &["rb", "rbi"],
                pattern: r"#\s*typed:\s*(?:ignore|false)|\bT\.unsafe\b|#\s*steep:ignore",
            },
        ),
    ],
    hook: Hook {
        files: &[(
            "ruby/greenlit_hook.rb",
            include_str!("../../../kit/greenlit_hook.rb"),
        )],
        prepare,
        ..Hook::NONE
    },
    output: Output {
        no_runner: &[
            "Could not locate Gemfile.*",
            "bundler: command not found: .*",
            "Don't know how to build task .*",
            "No Rakefile found .*",
        ],
        no_dependencies: &[
            r".*Could not find .* in (?:locally installed gems|any of the sources).*",
            "Run `bundle install` to install missing gems.",
        ],
        no_module: &[r"cannot load such file -- ([\w./-]+)"],
        foreign_path: &["/gems/", "/lib/ruby/", "/greenlit_hook.rb"],
        ..Output::NONE
    },
    detection: Some(Detection {
        title: "Ruby",
        reads: &["Gemfile", "*.gemspec", "Rakefile", "spec/{spec_,}helper.rb"],
        recipe: detection::recipe,
        is_last_resort: false,
    }),
    programs: &[("ruby", GET_RUBY), ("bundle", GET_RUBY), ("rake", GET_RUBY)],
    packages: Packages {
        manifests: &[
            Manifest {
                files: &["Gemfile", "gems.rb", "*.gemspec"],
                format: Format::Lines {
                    is_owned: |line| DEPENDENCY.is_match(line) && !RUNNER.is_match(line),
                    is_forbidden: |line| OTHER_SOURCE.is_match(line),
                },
                is_package: false,
            },
            Manifest {
                files: &["Gemfile.lock", "gems.locked"],
                format: Format::Lock,
                is_package: false,
            },
        ],
        hosts: &["rubygems.org", "index.rubygems.org"],
        names_hosts: |path| path.ends_with("Gemfile.lock"),
        installers: &[r"\(?bundle (?:install|check|config)"],
        ..Packages::NONE
    },
    interpreters: &["ruby"],
    syntax: Some(&syntax::SYNTAX),
    ..Ecosystem::EMPTY
};

/// A line that only names a gem from the registry, or the project's version. The rest may be any Ruby.
static DEPENDENCY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"^(?:gem|\w+\.add_(?:runtime_|development_)?dependency|\w+\.version\s*=)[ (]*['"][\w.-]+['"](?:,\s*(?:['"][\w .<>=~!]+['"]|require: false))*\)?$"#,
    )
});
/// The runners, and the gems that they load by themselves.
static RUNNER: LazyLock<Regex> = LazyLock::new(|| pattern("rspec|minitest"));
static OTHER_SOURCE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:source|git|github|path|plugin)\b|\b(?:git|github|path|source)(?::| *=>)|\.extensions\b",
    )
});

/// `RUBYOPT` cannot hold a path that has a blank in it.
fn prepare(stage: &mut Surroundings<'_>) {
    stage.append("RUBYLIB", ":", &stage.kit.join("ruby").to_string_lossy());
    stage.append("RUBYOPT", " ", "-rgreenlit_hook");
}

/// A test file with more code at its end.
pub(super) fn extended(file: &TestFile<'_>, source: &str) -> String {
    let end = file.text.find("\n__END__").unwrap_or(file.text.len());
    file.with(source, end)
}

/// Whether a test file has this name, which Ruby can call without brackets.
pub(super) fn uses(file: &TestFile<'_>, name: &str) -> bool {
    let is_a_letter = |c: char| c.is_alphanumeric() || c == '_';
    file.text
        .split(|c| !is_a_letter(c))
        .any(|word| word == name)
}
