//! How a Ruby project is set up and tested.

use std::sync::LazyLock;

use regex::Regex;

use crate::entry::{Checker, Folder, Recipe};
use crate::{paths, pattern};

/// Where the installed gems are enough, it asks no registry. Any others go into the workspace, since the
/// system's folder cannot be written to. `.bundle` is made in either case, as a `setup` that runs
/// again may make no new configuration.
const SETUP: &str = "bundle config set --local jobs 4 && \
    (bundle check || (bundle config set --local path vendor/bundle && bundle install))";

static TEST_TASK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?m)TestTask\.(?:new|create)(?:[ (]+(?::test|['"]test['"])(?:[ ),]|\r?$)|\s*(?:do|\{|$))|^\s*task[ (]+(?::test\b|test:|['"]test['"])|Hoe\.spec"#,
    )
});
static PLAIN_TASK: LazyLock<Regex> =
    LazyLock::new(|| pattern("^(?:test|spec)s?(?::(?:unit|all)s?)?$"));

pub fn recipe(folder: &Folder<'_>) -> Option<Recipe> {
    let is_bundled = folder.has("Gemfile");
    let lists = folder
        .paths()
        .filter(|path| path.ends_with("Gemfile") || paths::has_extension(path, &["gemspec"]));
    let gems: String = lists
        .filter_map(|path| folder.text(path.to_str()?))
        .collect();
    let names = |gem: &str| gems.contains(&format!("'{gem}")) || gems.contains(&format!("\"{gem}"));
    let has_files = |dir: &str, end: &str| {
        let mut inside = folder.paths().filter(|path| path.starts_with(dir));
        inside.any(|path| path.to_string_lossy().ends_with(end))
    };
    let helpers =
        ["spec/spec_helper.rb", "spec/helper.rb"].map(|path| folder.text(path).unwrap_or_default());
    let specs_are_minitests = helpers.iter().any(|text| text.contains("minitest/autorun"))
        || (names("minitest") && !names("rspec") && !folder.has(".rspec"));
    let has_specs = has_files("spec", "_spec.rb");
    // Other languages keep a script or two in Ruby among their tests.
    let is_ruby =
        is_bundled || folder.has("Rakefile") || !gems.is_empty() || has_files("lib", ".rb");
    let has_tests = is_ruby && has_files("test", ".rb");
    if !has_specs && !has_tests {
        return None;
    }

    let can_rake =
        folder.has("Rakefile") && (!is_bundled || names("rake") || names("rails") || names("hoe"));
    let command = if let Some(task) = stated_task(folder).filter(|_| can_rake) {
        format!("rake {task}")
    } else if has_specs && !specs_are_minitests {
        "rspec".into()
    } else if has_tests && folder.has("config/application.rb") {
        "rails test".into()
    } else if can_rake && TEST_TASK.is_match(folder.text("Rakefile").unwrap_or_default()) {
        "rake test".into()
    } else {
        let dir = if has_tests { "test" } else { "spec" };
        format!(
            r#"ruby -Ilib -I{dir} -e 'Dir["./{dir}/**/{{test_*,*_test,spec_*,*_spec}}.rb"].sort.each {{ |file| require file }}'"#
        )
    };
    if !is_bundled {
        return Some(Recipe::new("ruby", None, &command));
    }
    let runs_rubocop = folder
        .text("Rakefile")
        .is_some_and(|text| text.contains("RuboCop::RakeTask"))
        || folder
            .stated()
            .iter()
            .any(|command| command.arguments_of("rubocop").is_some());
    let has_rubocop = pattern(
        r#"(?m)^(?:  )?(?:gem|\w+\.add_development_dependency)[ (]+['"]rubocop['"][^#\n]*"#,
    )
    .find(&gems)
    .is_some_and(|line| !line.as_str().contains(" if ") && !gems.contains("optional"));
    let rubocop = (runs_rubocop && has_rubocop && folder.has(".rubocop.yml")).then(|| Checker {
        name: "rubocop",
        cmd: "bundle exec rubocop --format emacs --cache false".into(),
        finding: r"^.+:\d+:\d+: [CWEFR]: ",
    });
    Some(Recipe {
        only_for: &[
            "bundle", "rake", "rspec", "rails", "ruby", "make", "bin/", "script/",
        ],
        checkers: rubocop.into_iter().collect(),
        ..Recipe::new("ruby", Some(SETUP), &format!("bundle exec {command}"))
    })
}

/// The first task for tests that the project gives to rake. Its default task often lints too.
fn stated_task<'a>(folder: &'a Folder<'_>) -> Option<&'a String> {
    let commands = folder
        .stated()
        .iter()
        .filter_map(|command| command.arguments_of("rake"));
    commands.flatten().find(|task| PLAIN_TASK.is_match(task))
}
