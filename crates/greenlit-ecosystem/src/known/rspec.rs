//! RSpec, whose results the language's hook writes down as they come.

use super::ruby;
use crate::entry::{Ecosystem, Output, Sample, TestFile, TestRunner, Tool};
use crate::formats::json;

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "RSpec",
    language: Some(&ruby::ECOSYSTEM),
    tools: &[Tool::tests(
        "rspec|rake spec",
        &[".rspec", ".rspec-local", ".rspec_parallel"],
    )],
    runner: Some(TestRunner::new(
        "RSpec",
        |report, found| json::lines(report, found, json::titled),
        SAMPLE,
    )),
    canaries: Some(plant),
    output: Output {
        failure: &[r"^rspec '?\./\S+ # "],
        no_tests: &["0 examples, 0 failures"],
        ..Output::NONE
    },
    programs: &[("rspec", "run `gem install rspec`")],
    ..Ecosystem::EMPTY
};

const SAMPLE: Sample = Sample {
    command: "rspec",
    files: &[(
        "spec/sums_spec.rb",
        "RSpec.describe 'sums' do\n  it('adds') { expect(1 + 1).to eq 2 }\n  it('halves') { expect(4 / 2).to eq 3 }\nend\n",
    )],
    report: r#"{"id":"sums adds","name":"adds","file":"/tree/spec/sums_spec.rb","result":"passed"}
{"id":"sums halves","name":"halves","file":"/tree/spec/sums_spec.rb","result":"failed"}
{"result":"end"}"#,
    passed: "adds",
    failed: "halves",
    failure_line: "rspec ./spec/sums_spec.rb:3 # sums halves",
};

/// Words, and a false expectation in which `_` stands for each.
#[rustfmt::skip]
const EXPECTATIONS: &[(&str, &str)] = &[
    ("eq eql equal be", "expect(1).to _(2)"), ("be_nil be_falsey be_falsy", "expect(1).to _"), ("be_truthy", "expect(nil).to _"),
    ("include contain_exactly", "expect([1]).to _(2)"), ("match_array", "expect([1]).to _([2])"), ("be_empty", "expect([1]).to _"),
    ("match start_with end_with", "expect('a').to _('b')"), ("be_a be_an be_kind_of be_instance_of", "expect(1).to _(String)"),
    ("be_within", "expect(1).to _(0.5).of(2)"), ("raise_error raise_exception", "expect { 1 }.to _(ArgumentError)"),
    ("not_to to_not", "expect(1)._ eq(1)"), ("should", "1._ == 2"), ("receive", "expect(double).to _(:call)"),
];

fn plant(file: &mut TestFile<'_>) -> Option<String> {
    let mut source = "RSpec.describe 'what must fail' do\n".to_owned();
    for (word, form) in TestFile::rows(EXPECTATIONS) {
        if word == "eq" || ruby::uses(file, word) {
            let expectation = form.replacen('_', word, 1);
            source += &format!(
                "  it '{}' do\n    {expectation}\n  end\n",
                file.canary(word)
            );
        }
    }
    Some(ruby::extended(file, &(source + "end\n")))
}
