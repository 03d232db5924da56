//! Bun's own runner, which a shim asks for JUnit XML.

use std::io::BufRead;

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::javascript;
use crate::census::{Case, Collector, Status};
use crate::entry::{Ecosystem, Hook, Output, Packages, Sample, TestRunner, Tool};
use crate::formats::json;

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "`bun test`",
    language: Some(&javascript::ECOSYSTEM),
    tools: &[Tool::tests("bun test", javascript::TEST_CONFIG)],
    hook: Hook {
        shims: &[("bun", include_str!("../../kit/shim-bun.sh"))],
        ..Hook::NONE
    },
    runner: Some(TestRunner::new("Bun", read, SAMPLE)),
    programs: &[(
        "bun",
        "run `npm install -g bun`, or see https://bun.com/docs/installation",
    )],
    output: Output {
        failure: &[r"^(?:\(fail\)|✗) \S"],
        no_tests: &["No tests found!", "error: 0 test files matching .*"],
        no_runner: &[r#"error: Script not found "[^"]+""#],
        ..Output::NONE
    },
    packages: Packages {
        plugins: &["bun$"],
        ..Packages::NONE
    },
    ..Ecosystem::EMPTY
};

const SAMPLE: Sample = Sample {
    command: "bun test --bail",
    files: &[(
        "sums.test.ts",
        "import { expect, test } from 'bun:test';\ntest('adds', () => { expect(1).toBe(1); });\n\
        test('halves', () => { expect(1).toBe(2); });\n",
    )],
    report: r#"<testsuites name="bun test"><testsuite name="sums.test.ts" file="sums.test.ts">
        <testcase name="adds" classname="" file="sums.test.ts" />
        <testcase name="halves" classname="" file="sums.test.ts"><failure type="AssertionError" /></testcase>
        </testsuite></testsuites>"#,
    passed: "adds",
    failed: "halves",
    failure_line: "(fail) halves [0.14ms]",
};

fn unescaped(text: &str) -> String {
    quick_xml::escape::unescape(text).map_or_else(|_| text.to_owned(), Into::into)
}

fn attribute(element: &BytesStart<'_>, name: &str) -> String {
    let found = element.try_get_attribute(name).ok().flatten();
    found
        .map(|found| unescaped(&found.value))
        .unwrap_or_default()
}

/// Its `classname` has the titles around it, the innermost first, and is escaped twice.
fn start(element: &BytesStart<'_>, found: &Collector<'_>) -> Case {
    let name = attribute(element, "name");
    let around = unescaped(&attribute(element, "classname"));
    let mut titles: Vec<&str> = around
        .rsplit(" > ")
        .filter(|title| !title.is_empty())
        .collect();
    titles.push(&name);
    let file = found.places.file(attribute(element, "file"));
    json::titled(found, &titles.join(" > "), &name, file, Status::Passed)
}

fn read(report: &mut dyn BufRead, found: &mut Collector<'_>) {
    let mut reader = Reader::from_reader(report);
    reader.config_mut().expand_empty_elements = true;
    let mut buffer = Vec::new();
    let mut case: Option<Case> = None;
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer) {
            Ok(Event::Start(element)) => match (element.local_name().as_ref(), &mut case) {
                ("testcase", _) => case = Some(start(&element, found)),
                ("failure" | "error", Some(case)) => case.status = Status::Failed,
                ("skipped", Some(case)) if !case.is_failure() => case.status = Status::Skipped,
                _ => {}
            },
            Ok(Event::End(element)) => match element.local_name().as_ref() {
                "testcase" => case.take().into_iter().for_each(|case| found.add(case)),
                "testsuites" => return,
                _ => {}
            },
            Ok(Event::Eof) | Err(_) => return found.unfinished("bun test"),
            Ok(_) => {}
        }
    }
}
