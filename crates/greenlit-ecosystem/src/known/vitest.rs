//! Vitest, which the language's hook asks for a report in Jest's format, and which can keep tests
//! in a source file.

use async_trait::async_trait;
use greenlit_git::{Edit, Result};

use super::javascript;
use crate::entry::{
    Change, Ecosystem, InlineTests, Output, Packages, Sample, Sorted, TestRunner, Tool,
};
use crate::formats::json;

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "Vitest",
    language: Some(&javascript::ECOSYSTEM),
    tools: &[Tool::tests("vitest", javascript::TEST_CONFIG)],
    runner: Some(TestRunner::new("Vitest", json::jest, SAMPLE)),
    output: Output {
        failure: &[r"^\s*× \s*\S"],
        ..Output::NONE
    },
    packages: Packages {
        plugins: &["vitest", "@vitest/"],
        ..Packages::NONE
    },
    inline_tests: Some(&InSourceBlock),
    reports_source_files: true,
    ..Ecosystem::EMPTY
};

const SAMPLE: Sample = Sample {
    command: "npx vitest run",
    files: &[(
        "sums.test.js",
        "import { expect, test } from 'vitest';\ntest('adds', () => { expect(1).toBe(1); });\n\
        test('halves', () => { expect(1).toBe(2); });\n",
    )],
    report: r#"{"testResults": [{"name": "/tree/sums.test.js", "status": "failed", "assertionResults": [
        {"ancestorTitles": [], "title": "adds", "status": "passed"},
        {"ancestorTitles": [], "title": "halves", "status": "failed"}]}]}"#,
    passed: "adds",
    failed: "halves",
    failure_line: "   × halves 3ms",
};

/// The block under `if (import.meta.vitest)`.
struct InSourceBlock;

#[async_trait]
impl InlineTests for InSourceBlock {
    fn extensions(&self) -> &'static [&'static str] {
        javascript::SOURCES
    }

    async fn sort(&self, change: &Change<'_>) -> Result<Sorted> {
        let [old, new] = change.both_texts().await?;
        let guarded = splice(&new, &old);
        let transplanted = splice(&old, &new);
        Ok(Sorted {
            restore: (guarded != new).then(|| Edit::Content(guarded.into_bytes())),
            transplant: (transplanted != old).then(|| {
                (
                    change.path.to_owned(),
                    Edit::Content(transplanted.into_bytes()),
                )
            }),
            forbidden: None,
        })
    }
}

/// The code of `code` with the in-source block of `donor`. By Vitest's convention, that block ends
/// the file.
fn splice(code: &str, donor: &str) -> String {
    let start = |text: &str| {
        let found = text.find("import.meta.vitest");
        found.map_or(text.len(), |at| {
            text[..at].rfind('\n').map_or(0, |newline| newline + 1)
        })
    };
    format!("{}{}", &code[..start(code)], &donor[start(donor)..])
}

#[cfg(test)]
#[test]
fn fuzz_sources() {
    let sample = "export const a = 1;\nif (import.meta.vitest) {\n  const { it } = import.meta.vitest;\n  it(`a ${1}`, () => {});\n}\n";
    greenlit_mangle::text(&[sample], |other| {
        _ = (splice(sample, other), splice(other, sample));
        // A file that has not changed has lost nothing.
        assert!(splice(other, other) == other);
    });
}
