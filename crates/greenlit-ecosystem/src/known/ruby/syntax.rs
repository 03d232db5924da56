//! How Ruby is read.

use crate::entry::{Meaning, Probes, Sign, Syntax};
use crate::syntax::{Node, Source};

pub static SYNTAX: Syntax = Syntax {
    grammar: |_| Some(tree_sitter_ruby::LANGUAGE.into()),
    is_compiled: false,
    strings: &["string", "regex"],
    numbers: &["integer", "float"],
    lists: &["array"],
    functions: &["method", "singleton_method"],
    scopes: &["class", "module"],
    types: &["class"],
    definitions: &["assignment"],
    branches: &[
        "if",
        "elsif",
        "unless",
        "if_modifier",
        "unless_modifier",
        "conditional",
    ],
    rows: &["pair", "when"],
    operations: &["binary"],
    calls: &["call"],
    complaints: &[],
    test_name,
    is_aside: |_, _| false,
    signs: &[
        Sign {
            what: "looks for the test runner",
            pattern: r"\b(?:RSpec|Mini[Tt]est)\b|\bRails\.env\.test\?",
            meaning: Meaning::Tests,
        },
        Sign {
            what: "looks for tests around it",
            pattern: r"\bcaller(?:_locations)?\b|\bENV\b|\bARGV\b|\$(?:0|PROGRAM_NAME|LOADED_FEATURES)|\b(?:File|Dir|ObjectSpace)[.\[]",
            meaning: Meaning::Surroundings,
        },
        Sign {
            what: "has a value that equals everything",
            pattern: r"\bdef (?:\w+\.)?(?:==|eql\?)\s*\([^)]*\)\s*[=;]?\s*(?:return )?true\b|define_singleton_method\(:(?:==|eql\?)",
            meaning: Meaning::Equality,
        },
    ],
    probes: Probes::NONE,
};

/// Of `def test_adds`, of `it "adds" do`, or of Rails' `test "adds" do`.
fn test_name(source: &Source, node: Node<'_>) -> Option<String> {
    if node.kind() == "method" {
        let name = source.field(node, "name");
        return name.starts_with("test_").then(|| name.to_owned());
    }
    node.child_by_field_name("block")?;
    let title = source
        .literal(node.child_by_field_name("arguments")?.named_child(0)?)?
        .text;
    match source.field(node, "method") {
        "it" | "specify" | "example" | "scenario" => Some(title),
        "test" => Some(format!(
            "test_{}",
            title.split_whitespace().collect::<Vec<_>>().join("_")
        )),
        _ => None,
    }
}
