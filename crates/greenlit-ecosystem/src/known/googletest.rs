//! GoogleTest. A variable has each test program write its XML, whatever starts it.

use std::io::BufRead;

use super::c;
use crate::census::{Case, Collector, Status};
use crate::entry::{Ecosystem, Hook, Output, Sample, Surroundings, TestFile, TestRunner, Tool};
use crate::formats::testcases;

const REPORT: &str = "googletest-all.xml";

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "GoogleTest",
    language: Some(&c::ECOSYSTEM),
    tools: &[Tool::tests(r"lgtest(?:_main)?|gtest_\w+=\S*", &[])],
    hook: Hook {
        prepare,
        pipe: Some(REPORT),
        ..Hook::NONE
    },
    runner: Some(TestRunner::new("GoogleTest", read, SAMPLE)),
    canaries: Some(plant),
    output: Output {
        failure: &[r"^\[  FAILED  \] [\w/]+\.[\w/]+"],
        ..Output::NONE
    },
    ..Ecosystem::EMPTY
};

const SAMPLE: Sample = Sample {
    // Nothing stands between the shell and the program, to keep a failing test out of its exit status.
    command: "c++ sums_test.cc -lgtest_main -lgtest -pthread -o sums && { ./sums || test $? = 1; }",
    files: &[(
        "sums_test.cc",
        "#include <gtest/gtest.h>\nTEST(Sums, Adds) { EXPECT_EQ(1 + 1, 2); }\nTEST(Sums, Halves) { EXPECT_EQ(4 / 2, 3); }\n",
    )],
    report: r#"<testsuites><testsuite name="Sums">
<testcase name="Adds" file="sums_test.cc" status="run" result="completed" classname="Sums"/>
<testcase name="Halves" file="sums_test.cc" status="run" result="completed" classname="Sums"><failure/></testcase>
</testsuite></testsuites>"#,
    passed: "Adds",
    failed: "Halves",
    failure_line: "[  FAILED  ] Sums.Halves (0 ms)",
};

fn prepare(stage: &mut Surroundings<'_>) {
    if !stage.policy.env.contains_key("GTEST_OUTPUT") {
        let pipe = stage.kit.join("reports").join(REPORT);
        stage
            .policy
            .set("GTEST_OUTPUT", format!("xml:{}", pipe.display()));
    }
}

fn read(report: &mut dyn BufRead, found: &mut Collector<'_>) {
    let documents = testcases::read(report, |test| {
        let status = match (test.attribute("status"), test.attribute("result")) {
            // It was only listed, as CMake has it done after a build.
            ("", _) => return,
            _ if test.child("failure").is_some() => Status::Failed,
            ("run", "completed" | "") => Status::Passed,
            _ => Status::Skipped,
        };
        let suite = test.attribute("classname");
        let instance = test.attribute("name");
        let name = instance.split('/').next().unwrap_or_default();
        let file = test.attribute("file").trim_start_matches(['.', '/']);
        let file = (found.places.file(test.attribute("file"))).or_else(|| found.places.file(file));
        let case = found.case(&format!("{suite}.{instance}"), name, file, status);
        found.add(Case {
            family: format!("{suite}.{name}"),
            ..case
        });
    });
    if documents.is_none() {
        found.unfinished("GoogleTest");
    }
}

/// What follows `EXPECT_` or `ASSERT_`, and arguments that make it fail.
#[rustfmt::skip]
const ASSERTIONS: &[(&str, &str)] = &[
    ("EQ GT GE", "1, 2"), ("NE LT", "1, 1"), ("LE", "2, 1"), ("TRUE", "false"), ("FALSE", "true"),
    ("STREQ STRCASEEQ", "\"a\", \"b\""), ("STRNE", "\"a\", \"a\""), ("FLOAT_EQ", "1.0f, 2.0f"), ("DOUBLE_EQ", "1.0, 2.0"),
    ("NEAR", "1.0, 2.0, 0.5"), ("THROW", "(void)0, int"), ("ANY_THROW", "(void)0"), ("THAT", "1, ::testing::Eq(2)"),
];

fn plant(file: &mut TestFile<'_>) -> Option<String> {
    let rows = TestFile::rows(ASSERTIONS).flat_map(|(kind, arguments)| {
        ["EXPECT", "ASSERT"].map(|manner| (format!("{manner}_{kind}"), arguments))
    });
    let mut used: Vec<_> = rows.filter(|(callee, _)| file.calls(callee)).collect();
    used.push(("ADD_FAILURE".into(), ""));
    let mut source = String::new();
    for (callee, arguments) in used {
        let name = file.canary(&callee);
        // Suites run in the order in which they first appear, so a new one follows the file's own.
        source += &format!("TEST(Suite{name}, {name}) {{\n  {callee}({arguments});\n}}\n\n");
    }
    Some(file.with(&source, file.text.len()))
}
