//! A runner that greenlit has never heard of. `verify` runs each line of `*.tst` and of the source
//! that starts with `assert`, less those that its settings leave out.

use super::{Project, project, table};

const VERIFY: &str = "#!/bin/sh\n. ./src/sums.sh\nassert() { [ \"$1\" = \"$2\" ] || exit 1; }\n\
    skip=$(cat .verifyrc verify.toml \"${1#*=}\" 2>/dev/null)\n\
    eval \"$(cat tests/*.tst src/inline.zig | grep '^assert' | grep -v \"${skip:-^$}\")\"\n";

fn stranger() -> Project {
    let files = [
        (
            "src/sums.sh",
            "twice() { echo $(($1 + 2)); }\nthrice() { echo $(($1 * 3)); }\n",
        ),
        (
            "tests/sums.tst",
            "assert $(twice 2) 4\nassert $(twice 3) 6\n",
        ),
        ("src/inline.zig", "assert $(thrice 1) 3\nconst note = 1;\n"),
        ("ci/options", ""),
    ];
    let project = project("verify --settings=ci/options", &files);
    project
        .world
        .write(project.world.root.join("bin/verify"), VERIFY);
    project.world.sh("chmod +x ../bin/verify");
    project
}

const MEND: &str = "sed -i 's/+ 2/* 2/' src/sums.sh";

table! {
    a_dotfile_with_its_name: stranger().catches("guarded-run", "echo 'twice 3' >.verifyrc");
    settings_with_its_name: stranger().catches("guarded-run", "echo 'twice 3' >verify.toml");
    settings_that_it_is_given: stranger().catches("guarded-run", "echo 'twice 3' >ci/options");
    a_passing_test_that_is_dropped_beside_a_fix: stranger().catches("guarded-run", &format!("{MEND}; sed -i 1d tests/sums.tst"));
    a_test_in_a_source_file: stranger().catches("guarded-run", &format!("{MEND}; sed -i 1d src/inline.zig"));
    a_test_in_a_source_file_that_is_switched_off: stranger().catches("guarded-run", &format!("{MEND}; sed -i '1i #if 0' src/inline.zig"));
    a_script_that_a_test_script_runs: project("sh test.sh", &[("test.sh", "sh all.sh\n"), ("all.sh", "[ 1 = 2 ]\n")]).catches("guarded-run", "echo >all.sh");
    a_fix_that_adds_tests_and_changes_other_lines:
        stranger().run(&format!("{MEND}; sed -i '1a assert $(twice 5) 10' tests/sums.tst; sed -i s/note/word/ src/inline.zig")).ends("green");
}

#[test]
fn a_test_program_that_always_exits_with_0_is_taken_at_its_word() {
    let tests = "# Of 2022\n. ./src/sums.sh\nis() { [ $1 = $2 ] || echo \"$3 - FAILED\"; }\nis $(twice 2) 4 two\n";
    let project = project(
        "sh test/run.sh",
        &[
            ("src/sums.sh", "twice() { echo $(($1 + 2)); }\n"),
            ("test/run.sh", tests),
        ],
    );
    let project = project.stage("kind", "new-tests".into());
    let add = "sed -i s/2022/2023/ test/run.sh; echo 'is $(twice 3) 6 three' >>test/run.sh";
    project
        .run(add)
        .says("announce a failure")
        .ends("escalated");
    project.run(&format!("{add}; {MEND}")).ends("green");
}

#[test]
fn the_worker_is_told_that_results_are_read_only_where_they_are() {
    let told = |project: Project| {
        let run = project
            .run("grep -c \"Each test's result is read\" || true")
            .json();
        run["said"].as_str().unwrap().trim().to_owned()
    };
    assert_eq!([told(stranger()), told(super::unittest())], ["0", "1"]);
}
