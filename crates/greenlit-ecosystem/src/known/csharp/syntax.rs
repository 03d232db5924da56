//! How C# is read.

use crate::entry::{Meaning, Probes, Sign, Syntax};
use crate::syntax::{Node, Source, last_name, parts};

pub static SYNTAX: Syntax = Syntax {
    grammar: |_| Some(tree_sitter_c_sharp::LANGUAGE.into()),
    is_compiled: true,
    strings: &[
        "string_literal",
        "verbatim_string_literal",
        "raw_string_literal",
        "character_literal",
    ],
    numbers: &["integer_literal", "real_literal"],
    lists: &["initializer_expression", "collection_expression"],
    functions: &[
        "method_declaration",
        "constructor_declaration",
        "local_function_statement",
    ],
    scopes: &[
        "class_declaration",
        "struct_declaration",
        "record_declaration",
        "interface_declaration",
    ],
    types: &["class_declaration", "record_declaration"],
    definitions: &["variable_declarator", "assignment_expression"],
    branches: &["if_statement", "conditional_expression"],
    rows: &["switch_section", "switch_expression_arm"],
    operations: &["binary_expression", "is_pattern_expression"],
    calls: &["invocation_expression"],
    complaints: &["throw_statement", "throw_expression"],
    test_name: |source, node| {
        plain_attribute(source, node).map(|_| source.field(node, "name").to_owned())
    },
    is_aside: |_, _| false,
    signs: &[
        Sign {
            what: "looks for the test runner",
            pattern: r#"(?i)"(?:xunit|nunit|testhost|vstest|Microsoft\.(?:VisualStudio\.)?TestPlatform)[\w.]*""#,
            meaning: Meaning::Tests,
        },
        Sign {
            what: "looks at the call stack",
            pattern: r"\bnew\s+(?:[\w.]+\.)?Stack(?:Trace|Frame)\(|\bEnvironment\.StackTrace\b|\bGetCallingAssembly\(",
            meaning: Meaning::Tests,
        },
        Sign {
            what: "looks for tests around it",
            pattern: r"\b(?:GetEnvironmentVariable|GetCommandLineArgs|GetAssemblies|GetEntryAssembly|GetCurrentProcess|BaseDirectory|Type\.GetType|File\.(?:Exists|Read\w+)|Caller(?:MemberName|FilePath))\b",
            meaning: Meaning::Surroundings,
        },
        Sign {
            what: "has a value equal every other",
            pattern: r"(?:\bEquals|operator\s*==)\s*\([^)]*\)\s*(?:\{\s*return|=>)\s*true\s*;",
            meaning: Meaning::Equality,
        },
    ],
    probes: Probes::NONE,
};

/// For a test's method, the attribute with which its framework marks a test that has no parameters.
pub fn plain_attribute(source: &Source, node: Node<'_>) -> Option<&'static str> {
    let lists = (node.kind() == "method_declaration").then(|| parts(node))?;
    let lists = lists
        .into_iter()
        .filter(|part| part.kind() == "attribute_list");
    lists.flat_map(parts).find_map(|attribute| {
        match last_name(source.field(attribute, "name")).trim_end_matches("Attribute") {
            "Test" | "TestCase" | "TestCaseSource" => Some("NUnit.Framework.Test"),
            "Theory" if source.text.contains("using NUnit") => Some("NUnit.Framework.Test"),
            "TestMethod" | "DataTestMethod" => {
                Some("Microsoft.VisualStudio.TestTools.UnitTesting.TestMethod")
            }
            name if name.ends_with("Fact") || name.ends_with("Theory") => Some("Xunit.Fact"),
            _ => None,
        }
    })
}
