//! Kotlin, which Maven and Gradle test as they do Java.

use super::java;
use crate::entry::{Ecosystem, Markers, Probes, Syntax, Tool};

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "Kotlin",
    language: Some(&super::java::ECOSYSTEM),
    extensions: &["kt"],
    test_files: &["*Test.kt", "*Tests.kt"],
    tools: &[Tool::checks(
        r"(?:detekt|ktlint)[\w:]*",
        &[
            "detekt*.{yml,yaml,xml}",
            "config/detekt",
            "config/ktlint",
            ".editorconfig",
        ],
        Markers {
            example: "@Suppress(\"MagicNumber\")",
            extensions: &["kt", "kts"],
            // The compiler's own warnings have names in capitals.
            pattern: r#"@(?:file:)?Suppress(?:Warnings)?\([^)]*"(?:ktlint|detekt|[A-Z][a-z]|all"|ALL")|ktlint-disable"#,
        },
    )],
    canaries: Some(java::canaries::plant),
    syntax: Some(&SYNTAX),
    ..Ecosystem::EMPTY
};

static SYNTAX: Syntax = Syntax {
    grammar: |_| Some(tree_sitter_kotlin_ng::LANGUAGE.into()),
    is_compiled: true,
    strings: &[
        "string_literal",
        "multiline_string_literal",
        "character_literal",
    ],
    numbers: &["number_literal", "float_literal"],
    lists: &["collection_literal"],
    functions: &["function_declaration"],
    scopes: &["class_declaration", "object_declaration"],
    types: &["class_declaration"],
    definitions: &["property_declaration", "assignment"],
    branches: &["if_expression"],
    rows: &["when_entry"],
    operations: &["binary_expression", "in_expression"],
    calls: &["call_expression"],
    complaints: &["throw_expression"],
    test_name: java::syntax::test_name,
    is_aside: |_, _| false,
    signs: java::syntax::SIGNS,
    probes: Probes::NONE,
};

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use crate::entry::TestFile;
    use crate::syntax::Source;

    const TESTS: &str = "import kotlin.test.Test\nimport kotlin.test.assertEquals\n\nclass SumsTest {\n  @Test fun `it adds`() {\n    \
        assertEquals(2, 1 + 1)\n  }\n\n  private fun helper() = 1\n}\n";

    #[test]
    fn canaries_become_tests_of_the_class() {
        for text in [
            TESTS.to_owned(),
            format!("\u{feff}{}", TESTS.replace('\n', "\r\n")),
        ] {
            let mut file = TestFile {
                path: "SumsTest.kt".as_ref(),
                text: &text,
                passed: &BTreeSet::from(["it adds".to_owned()]),
                random: &|word| word.replace('.', ""),
                canaries: Vec::new(),
            };
            let planted = super::java::canaries::plant(&mut file).unwrap();
            assert!(planted.contains("@kotlin.test.Test"));
            let source = Source::parse(file.path, planted).unwrap();
            let names: Vec<String> = source.tests().into_iter().map(|(name, _)| name).collect();
            assert_eq!(
                names,
                ["it adds", "testthrow", "testkotlintestassertEquals"]
            );
        }
    }
}
