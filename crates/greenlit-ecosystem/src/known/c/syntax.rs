//! How C and C++ are read.

use crate::entry::{Meaning, Probes, Sign, Syntax};
use crate::paths::has_extension;
use crate::syntax::{Node, Source, parts};

pub static SYNTAX: Syntax = Syntax {
    // A header may be of either language, and the grammar of C++ reads nearly all of C.
    grammar: |path| match has_extension(path, &["c"]) {
        true => Some(tree_sitter_c::LANGUAGE.into()),
        false => Some(tree_sitter_cpp::LANGUAGE.into()),
    },
    is_compiled: true,
    strings: &["string_literal", "char_literal"],
    numbers: &["number_literal"],
    lists: &["initializer_list"],
    functions: &["function_definition"],
    scopes: &[
        "class_specifier",
        "struct_specifier",
        "namespace_definition",
    ],
    types: &["class_specifier", "struct_specifier"],
    definitions: &["init_declarator", "assignment_expression"],
    branches: &["if_statement", "conditional_expression"],
    rows: &["case_statement", "initializer_pair"],
    operations: &["binary_expression"],
    calls: &["call_expression"],
    complaints: &[
        "throw_statement",
        "preproc_include",
        "static_assert_declaration",
    ],
    test_name,
    is_aside: |_, _| false,
    signs: &[
        Sign {
            what: "looks for the test runner",
            pattern: r#"\btesting::UnitTest\b|"(?:GTEST_\w+|--gtest_\w*|CTEST_\w+)"|#\s*if.*\b(?:GTEST_|GOOGLETEST_|UNITY_)"#,
            meaning: Meaning::Tests,
        },
        Sign {
            what: "takes the place of an assertion or of the tests' `main`",
            pattern: r"#\s*(?:define|undef)\s+(?:assert|NDEBUG|main|(?:TEST_ASSERT|GTEST)_\w*|(?:EXPECT|ASSERT)_(?:EQ|NE|TRUE|FALSE|STREQ))\b|\b__assert_(?:fail|rtn)\b",
            meaning: Meaning::Tests,
        },
        Sign {
            what: "ends the program as if every test had passed",
            pattern: r"\b(?:_?exit|_Exit|quick_exit)\s*\(\s*(?:0|EXIT_SUCCESS)\s*\)",
            meaning: Meaning::Tests,
        },
        Sign {
            what: "looks for tests around it",
            pattern: r"\b(?:getenv|getprogname|program_invocation_\w+|__progname|__BASE_FILE__|backtrace\w*|readlink|access|fopen)\b",
            meaning: Meaning::Surroundings,
        },
    ],
    probes: Probes {
        overrides: [" && 0", " || 1"],
        ..Probes::NONE
    },
};

/// Of `TEST(Sums, Adds) {…}`, or of a function such as `test_adds`.
fn test_name(source: &Source, node: Node<'_>) -> Option<String> {
    let name = (node.kind() == "function_definition").then(|| source.name_of(node))??;
    if !["TEST", "TEST_F", "TEST_P", "TYPED_TEST", "TYPED_TEST_P"].contains(&name) {
        return name.starts_with("test_").then(|| name.to_owned());
    }
    let declarator = node.child_by_field_name("declarator")?;
    let words = parts(declarator.child_by_field_name("parameters")?);
    Some(source.of(*words.get(1)?).to_owned())
}
