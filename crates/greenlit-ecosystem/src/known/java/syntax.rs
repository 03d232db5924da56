//! How Java is read.

use std::sync::LazyLock;

use regex::Regex;

use crate::entry::{Meaning, Probes, Sign, Syntax};
use crate::syntax::{Node, Source, parts};

pub static SYNTAX: Syntax = Syntax {
    grammar: |_| Some(tree_sitter_java::LANGUAGE.into()),
    is_compiled: true,
    strings: &["string_literal", "character_literal"],
    numbers: &[
        "decimal_integer_literal",
        "hex_integer_literal",
        "binary_integer_literal",
        "decimal_floating_point_literal",
    ],
    lists: &["array_initializer", "element_value_array_initializer"],
    functions: &["method_declaration", "constructor_declaration"],
    scopes: &[
        "class_declaration",
        "interface_declaration",
        "enum_declaration",
        "record_declaration",
    ],
    types: &["class_declaration", "record_declaration"],
    definitions: &["variable_declarator", "assignment_expression"],
    branches: &["if_statement", "ternary_expression"],
    rows: &["switch_rule", "switch_block_statement_group"],
    operations: &["binary_expression"],
    calls: &["method_invocation"],
    complaints: &["throw_statement", "assert_statement"],
    test_name,
    is_aside: |_, _| false,
    signs: SIGNS,
    probes: Probes::NONE,
};

/// In Java's spelling and in Kotlin's.
pub const SIGNS: &[Sign] = &[
    Sign {
        what: "looks for the test runner",
        pattern: r#""(?:org\.(?:junit|testng|opentest4j|gradle\.test)|junit\.|surefire|kotlin\.test)[\w.]*""#,
        meaning: Meaning::Tests,
    },
    Sign {
        what: "looks at the call stack",
        pattern: r"\b(?:currentThread|Throwable|\w*Exception)\(\)\s*\.(?:getS|s)tackTrace\b|\bStackWalker\.getInstance\b",
        meaning: Meaning::Tests,
    },
    Sign {
        what: "looks for tests around it",
        pattern: r"\b(?:System\.(?:getProperty|getenv)|Class\.forName|getResource\w*|Files\.(?:exists|read\w+|walk|list)|File)\(",
        meaning: Meaning::Surroundings,
    },
    Sign {
        what: "has a value equal every other",
        pattern: r"\bequals\([^)]*\)\s*(?::\s*Boolean\s*)?(?:\{\s*return|=)\s*true\s*[;}\r\n]",
        meaning: Meaning::Equality,
    },
];

static ANNOTATION: LazyLock<Regex> =
    LazyLock::new(|| crate::pattern(r"@(?:\w+\.)*(?:\w*Test|TestFactory|TestTemplate|Theory)\b"));

/// Of a method of Java's, or a function of Kotlin's.
pub fn test_name(source: &Source, node: Node<'_>) -> Option<String> {
    if !["method_declaration", "function_declaration"].contains(&node.kind()) {
        return None;
    }
    let name = source.field(node, "name").trim_matches('`');
    let modifiers = parts(node)
        .into_iter()
        .find(|part| part.kind() == "modifiers");
    let modifiers = modifiers.map_or("", |modifiers| source.of(modifiers));
    // JUnit 3 goes by the name.
    let is_test = ANNOTATION.is_match(modifiers)
        || (name.starts_with("test")
            && modifiers == "public"
            && source.field(node, "parameters") == "()");
    is_test.then(|| name.to_owned())
}
