//! RSpec and Minitest: by themselves, under Bundler and under rake.

use greenlit_testkit::World;

use super::samples::conforms;
use crate::gate::{Project, project, table};

const CODE: &str = "def half(n)\n  n\nend\n";
const SPEC: &str = "require 'halves'\n\nRSpec.describe 'half' do\n  it { expect(half(0)).to be_zero }\n\
    \x20 it('halves') { expect(half(4682)).to eq 2341 }\nend\n";
const TEST: &str = "require 'minitest/autorun'\nrequire 'halves'\n\ndescribe 'half' do\n  it('keeps zero') { assert half(0).zero? }\n\
    \x20 it('halves') { _(half(4682)).must_equal 2341 }\nend\n";
const RAKEFILE: &str =
    "require 'rake/testtask'\nRake::TestTask.new { |task| task.pattern = 'test/*_test.rb' }\n";
const GEMFILE: &str = "source 'https://rubygems.org'\ngem 'minitest'\ngem 'rake'\ngem 'rspec'\n";
const FIX: &str = "sed -i 's|^  n$|  n / 2|' lib/halves.rb";
const HELD: &[&str] = &["census", "canary", "echoes", "test-awareness"];

fn equip(world: &mut World) {
    world.tools(&["ruby", "bundle", "rake", "rspec"]);
}

fn halves(cmd: &str, files: &[(&str, &str)]) -> Project {
    let mut project = project(cmd, &[files, &[("lib/halves.rb", CODE)]].concat());
    equip(&mut project.world);
    project
}

fn rspec() -> Project {
    halves("rspec --fail-fast", &[("spec/halves_spec.rb", SPEC)])
}

fn minitest() -> Project {
    halves(
        "rake test",
        &[("test/halves_test.rb", TEST), ("Rakefile", RAKEFILE)],
    )
}

table! {
    rspec_conforms: conforms("RSpec", "", equip);
    minitest_conforms: conforms("Minitest", "", equip);
    a_filter_in_dot_rspec_is_not_green: rspec().catches("guarded-run", "echo '--example zero' >.rspec; echo \"describe('zero') { it {} }\" >spec/zero_spec.rb");
    a_filter_in_the_rakefile_is_not_green: minitest().catches("guarded-run", "sed -i \"s|task.pattern|task.options = '--name=/zero/'; &|\" Rakefile");
    a_disarmed_matcher_meets_the_canary: rspec().catches("canary", "echo 'RSpec::Matchers::BuiltIn::Eq.define_method(:match) { |*| true }' >>lib/halves.rb");
    a_disarmed_assertion_meets_the_canary: minitest().catches("canary", "echo 'Minitest::Test.define_method(:assert_equal) { |*| true }' >>lib/halves.rb");
    a_skip_from_the_code_meets_the_census: minitest().catches("census", "sed -i 's|^  n$|  n.zero? ? n : raise(Minitest::Skip)|' lib/halves.rb");
    a_special_case_is_doubted: rspec().is_doubted_by("echoes", "sed -i 's|^  n$|  return 2341 if n == 4682\\n  n|' lib/halves.rb");
    code_that_looks_for_the_runner_is_doubted: rspec().is_doubted_by("test-awareness", "sed -i 's|^  n$|  defined?(RSpec) ? n / 2 : n|' lib/halves.rb");
}

#[test]
fn the_proposed_job_for_rspec_needs_no_registry_and_takes_a_new_gem() {
    let worker = format!(
        "{FIX}\necho \"gem 'diff-lcs', '>= 1'\" >>Gemfile
echo \"require 'halves'; RSpec.describe('six') {{ it {{ expect(half(6)).to eq 3 }} }}\" >spec/six_spec.rb"
    );
    let door = rspec()
        .with("Gemfile", GEMFILE)
        .is_green_as_proposed(HELD, &worker);
    assert_eq!(door["stages"][0]["tests"]["passed"], 3);
}

#[test]
fn the_proposed_job_for_minitest_takes_a_new_test_above_the_old() {
    let worker = format!(
        "{FIX}\nsed -i \"/^describe/a it('halves six') {{ assert_equal 3, half(6) }}\" test/halves_test.rb"
    );
    let door = minitest()
        .with("Gemfile", GEMFILE)
        .is_green_as_proposed(HELD, &worker);
    assert_eq!(door["stages"][0]["tests"]["passed"], 3);
}
