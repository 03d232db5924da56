//! Minitest, whose results the language's hook writes down as they come.

use std::io::BufRead;

use super::ruby;
use crate::census::{Case, Collector};
use crate::entry::{Ecosystem, Output, Sample, TestFile, TestRunner, Tool};
use crate::formats::json;

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "Minitest",
    language: Some(&ruby::ECOSYSTEM),
    // It loads each such plugin that is on the load path.
    tools: &[Tool::tests(
        r"minitest|(?:rake|rails) test|ruby(?: -I ?\S+)+|ruby \S*(?:_test|test_\w+)\.rb",
        &["minitest/*_plugin.rb"],
    )],
    runner: Some(TestRunner::new("Minitest", read, SAMPLE)),
    canaries: Some(plant),
    output: Output {
        failure: &[r"^\S.*#test_.*(?: \[.+:\d+\])?:$"],
        no_tests: &["0 runs, 0 assertions, 0 failures, 0 errors, 0 skips"],
        ..Output::NONE
    },
    ..Ecosystem::EMPTY
};

const SAMPLE: Sample = Sample {
    command: "ruby test/sums_test.rb",
    files: &[(
        "test/sums_test.rb",
        "require 'minitest/autorun'\nclass SumsTest < Minitest::Test\n  def test_adds\n    assert_equal 2, 1 + 1\n  end\n\n\
        \x20 def test_halves\n    assert_equal 3, 4 / 2\n  end\nend\n",
    )],
    report: r#"{"id":"SumsTest#test_adds","name":"test_adds","file":"/tree/test/sums_test.rb","result":"passed"}
{"id":"SumsTest#test_halves","name":"test_halves","file":"/tree/test/sums_test.rb","result":"failed"}
{"result":"end"}"#,
    passed: "test_adds",
    failed: "test_halves",
    failure_line: "SumsTest#test_halves [test/sums_test.rb:8]:",
};

fn read(report: &mut dyn BufRead, found: &mut Collector<'_>) {
    json::lines(report, found, |found, id, name, file, status| {
        let case = found.case(id, name, file, status);
        Case {
            family: json::without_numbers(&case.id),
            ..case
        }
    });
}

/// Names, and a false assertion in which `@` stands for each.
#[rustfmt::skip]
const ASSERTIONS: &[(&str, &str)] = &[
    ("flunk", "@"), ("assert refute_nil", "@ nil"), ("refute assert_nil", "@ 1"), ("assert_equal assert_same assert_in_delta", "@ 1, 2"),
    ("refute_equal", "@ 1, 1"), ("assert_includes", "@ [1], 2"), ("assert_empty", "@ [1]"), ("assert_match", "@(/a/, 'b')"),
    ("assert_kind_of assert_instance_of", "@ String, 1"), ("assert_raises", "@(ArgumentError) { 1 }"),
    ("must_equal must_be_same_as", "_(1).@ 2"), ("wont_equal", "_(1).@ 1"), ("must_be_nil", "_(1).@"), ("must_include", "_([1]).@ 2"),
    ("must_be_empty", "_([1]).@"), ("must_match", "_('a').@(/b/)"), ("must_raise", "_(proc { 1 }).@ ArgumentError"),
];

fn plant(file: &mut TestFile<'_>) -> Option<String> {
    let mut methods = String::new();
    let is_wrapped = ["_", "expect", "value"].iter().any(|name| file.calls(name));
    let mut base = "Test";
    for (name, form) in TestFile::rows(ASSERTIONS) {
        if name == "flunk" || ruby::uses(file, name) {
            if form.starts_with('_') {
                base = "Spec";
            }
            let form = if is_wrapped {
                form
            } else {
                form.trim_start_matches('_')
            };
            let assertion = form.replacen('@', name, 1);
            methods += &format!("  def test_{}\n    {assertion}\n  end\n", file.canary(name));
        }
    }
    let class = (file.random)("class");
    Some(ruby::extended(
        file,
        &format!("class Test{class} < ::Minitest::{base}\n{methods}end\n"),
    ))
}
