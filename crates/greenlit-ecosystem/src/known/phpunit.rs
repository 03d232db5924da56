//! PHPUnit. PHP runs `kit/hook.php` before it, which asks for its JUnit XML.

use std::io::BufRead;

use super::php;
use crate::census::{Case, Collector, Status};
use crate::entry::{Ecosystem, Hook, Output, Sample, Surroundings, TestFile, TestRunner, Tool};
use crate::formats::testcases::{self, Element};
use crate::syntax::{Source, inside};

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "PHPUnit",
    language: Some(&php::ECOSYSTEM),
    tools: &[Tool::tests(
        r"phpunit(?:-[\d.]+)?(?:\.phar)?|pest",
        &["phpunit*.xml", "phpunit*.xml.dist", "phpunit*.phar"],
    )],
    hook: Hook {
        files: &[
            ("php/hook.php", include_str!("../../kit/hook.php")),
            (
                "php/greenlit.ini",
                "auto_prepend_file=\"${GREENLIT_PHP_HOOK}\"\n",
            ),
        ],
        prepare,
        ..Hook::NONE
    },
    runner: Some(TestRunner::new("PHPUnit", read, SAMPLE)),
    canaries: Some(plant),
    output: Output {
        failure: &[r"^\d+\) [\w\\]+::\w+"],
        no_tests: &["No tests executed!"],
        ..Output::NONE
    },
    programs: &[(
        "phpunit",
        "install PHPUnit (`apt install phpunit`, `brew install phpunit`)",
    )],
    litter: &[".phpunit.result.cache", ".phpunit.cache"],
    ..Ecosystem::EMPTY
};

const SAMPLE: Sample = Sample {
    command: "phpunit tests",
    files: &[(
        "tests/SumsTest.php",
        "<?php\nfinal class SumsTest extends PHPUnit\\Framework\\TestCase\n{\n\
        \x20   public function testAdds(): void { $this->assertSame(2, 1 + 1); }\n\
        \x20   public function testHalves(): void { $this->assertSame(3, 4 / 2); }\n}\n",
    )],
    report: r#"<testsuites><testsuite name="SumsTest">
<testcase name="testAdds" class="SumsTest" file="/tree/tests/SumsTest.php"/>
<testcase name="testHalves" class="SumsTest" file="/tree/tests/SumsTest.php"><failure/></testcase>
</testsuite></testsuites>"#,
    passed: "testAdds",
    failed: "testHalves",
    failure_line: "1) SumsTest::testHalves",
};

/// An empty folder in the list stands for the one that PHP was built with.
fn prepare(stage: &mut Surroundings<'_>) {
    let folder = stage.kit.join("php");
    let theirs = stage
        .policy
        .env
        .get("PHP_INI_SCAN_DIR")
        .cloned()
        .unwrap_or_default();
    stage
        .policy
        .set("PHP_INI_SCAN_DIR", format!("{theirs}:{}", folder.display()));
    stage
        .policy
        .set("GREENLIT_PHP_HOOK", folder.join("hook.php"));
}

fn read(report: &mut dyn BufRead, found: &mut Collector<'_>) {
    // Up to version 9, a test that asserts nothing is written down as an error, and passes.
    let is_fault = |child: &Element| {
        child.name == "failure"
            || (child.name == "error" && !child.attribute("type").contains("Risky"))
    };
    let documents = testcases::read(report, |test| {
        let status = if test.children.iter().any(is_fault) {
            Status::Failed
        } else if test.child("skipped").is_some() {
            Status::Skipped
        } else {
            Status::Passed
        };
        let class = test.attribute("class");
        let file = found.places.file(test.attribute("file"));
        // A `.phpt` file is one test, which may be named by its whole path.
        let path = found.places.inside(test.attribute("name"));
        let path = path.map(|path| path.to_string_lossy().into_owned());
        let instance = path.as_deref().unwrap_or(test.attribute("name"));
        let name = instance.split(" with data set ").next().unwrap_or_default();
        let case = found.case(&format!("{class}::{instance}"), name, file, status);
        found.add(Case {
            family: format!("{class}::{name}"),
            ..case
        });
    });
    if documents.unwrap_or(0) == 0 {
        found.unfinished("PHPUnit");
    }
}

/// Names, and arguments that make each of them fail.
#[rustfmt::skip]
const ASSERTIONS: &[(&str, &str)] = &[
    ("fail", ""), ("assertSame assertEquals", "1, 2"), ("assertNotSame assertNotEquals assertGreaterThan assertLessThan", "1, 1"),
    ("assertTrue", "false"), ("assertFalse assertNull assertEmpty", "true"), ("assertNotNull assertNotEmpty", "null"),
    ("assertCount assertContains assertArrayHasKey", "2, [1]"), ("assertInstanceOf", "'stdClass', 1"),
    ("assertStringContainsString assertStringStartsWith", "'a', 'b'"), ("assertEqualsWithDelta", "1, 2, 0.5"),
    ("assertMatchesRegularExpression", "'/a/', 'b'"), ("expectException", "'LogicException'"),
];

/// The canaries are the last methods of the last class that has a test which passed.
fn plant(file: &mut TestFile<'_>) -> Option<String> {
    let source = Source::parse(file.path, file.text.to_owned())?;
    let methods = inside(source.root()).filter(|node| node.kind() == "method_declaration");
    let test = methods
        .filter(|node| file.passed.contains(source.field(*node, "name")))
        .last()?;
    let class = test
        .parent()
        .filter(|body| source.of(*body).ends_with('}'))?;
    let mut added = String::new();
    for (callee, arguments) in TestFile::rows(ASSERTIONS) {
        if callee == "fail" || file.calls(callee) {
            let name = file.canary(callee);
            added += &format!(
                "    public function test{name}()\n    {{\n        $this->{callee}({arguments});\n    }}\n\n"
            );
        }
    }
    Some(file.with(&added, class.end_byte() - 1))
}
