//! How PHP is read.

use crate::entry::{Meaning, Probes, Sign, Syntax};

pub static SYNTAX: Syntax = Syntax {
    grammar: |_| Some(tree_sitter_php::LANGUAGE_PHP.into()),
    is_compiled: false,
    strings: &["string", "encapsed_string"],
    numbers: &["integer", "float"],
    lists: &["array_creation_expression"],
    functions: &[
        "function_definition",
        "method_declaration",
        "anonymous_function",
        "arrow_function",
    ],
    scopes: &["class_declaration", "trait_declaration", "enum_declaration"],
    types: &["class_declaration"],
    definitions: &["assignment_expression", "const_element", "property_element"],
    branches: &["if_statement", "else_if_clause", "conditional_expression"],
    rows: &[
        "array_element_initializer",
        "match_conditional_expression",
        "case_statement",
    ],
    operations: &["binary_expression"],
    calls: &[
        "function_call_expression",
        "member_call_expression",
        "scoped_call_expression",
    ],
    complaints: &["throw_expression"],
    test_name: |source, node| {
        let name = (node.kind() == "method_declaration").then(|| source.field(node, "name"))?;
        let is_test =
            name.starts_with("test") || source.field(node, "attributes").contains("Test]");
        is_test.then(|| name.to_owned())
    },
    is_aside: |_, _| false,
    signs: &[
        Sign {
            what: "looks for the test runner",
            pattern: r"(?i)phpunit|\brunningUnitTests\(",
            meaning: Meaning::Tests,
        },
        Sign {
            what: "looks for tests around it",
            pattern: r"\b(?:debug_backtrace|getTrace\w*|getenv|get_included_files|get_declared_classes|class_exists|file_exists|file_get_contents|glob)\(|\$(?:_SERVER|_ENV|argv)\b",
            meaning: Meaning::Surroundings,
        },
    ],
    probes: Probes::NONE,
};
