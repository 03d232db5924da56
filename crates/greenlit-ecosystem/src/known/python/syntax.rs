//! How Python is read and probed. `kit/_greenlit_probe.py` does the probing.

use crate::entry::{Instrument, Meaning, Probes, Sign, Site, Splice, Syntax};
use crate::syntax::{Node, Source, parts};

const PROBE: &str = "__import__('_greenlit_probe')";

pub static SYNTAX: Syntax = Syntax {
    grammar: |_| Some(tree_sitter_python::LANGUAGE.into()),
    is_compiled: false,
    strings: &["string"],
    numbers: &["integer", "float"],
    lists: &["list", "tuple", "set"],
    functions: &["function_definition"],
    scopes: &["class_definition"],
    types: &["class_definition"],
    definitions: &["assignment", "named_expression", "default_parameter"],
    branches: &["if_statement", "elif_clause", "conditional_expression"],
    rows: &["pair", "case_clause"],
    operations: &["comparison_operator", "boolean_operator", "binary_operator"],
    calls: &["call"],
    complaints: &["raise_statement", "assert_statement"],
    test_name,
    is_aside: |_, node| {
        node.kind() == "expression_statement"
            && node.named_child_count() == 1
            && node
                .named_child(0)
                .is_some_and(|only| only.kind() == "string")
    },
    signs: &[
        Sign {
            what: "looks for the test runner",
            pattern: r#"PYTEST_[A-Z]+|["']_?(?:pytest|unittest)[\w.]*["']\s*(?:not\s+)?in\b|modules(?:\.get\(|\[)["']_?(?:pytest|unittest)"#,
            meaning: Meaning::Tests,
        },
        Sign {
            what: "reaches into the test runner",
            pattern: r"(?m)^\s+(?:import|from)\s+(?:_?pytest|unittest)\b|\b(?:TestCase|pytest)\.\w+\s*=[^=]|setattr\([^,]*TestCase|\.assert\w+\s*=[^=]|\bbuiltins\.\w+\s*=[^=]",
            meaning: Meaning::Tests,
        },
        Sign {
            what: "looks at the call stack",
            pattern: r"\b(?:_getframe|currentframe|getouterframes|extract_stack|format_stack|walk_stack|inspect\.stack)\(|\.f_back\b",
            meaning: Meaning::Tests,
        },
        Sign {
            what: "looks for tests around it",
            pattern: r"\b(?:argv|orig_argv|environ|getenv|modules|__main__|open|read_text|read_bytes|r?glob|listdir|scandir|walk|import_module|__import__|get_objects|stack)\b",
            meaning: Meaning::Surroundings,
        },
        Sign {
            what: "gives a built-in type a comparison of its own",
            pattern: r"class \w+\((?:str|bytes|int|float|list|tuple|dict|set)\):(?:\n+[ \t].*){0,12}?\n\s+def __eq__",
            meaning: Meaning::Equality,
        },
        Sign {
            what: "makes a value equal to everything",
            pattern: r"def __(?:eq|contains)__\(.*:\s+return True\b|__eq__ = lambda[^:]*: True",
            meaning: Meaning::Equality,
        },
    ],
    probes: Probes {
        watch: Some(watch),
        expect: Some(expect),
        overrides: [" and False", " or True"],
        header: "",
        companion: |_| None,
    },
};

fn test_name(source: &Source, node: Node<'_>) -> Option<String> {
    let function = match node.kind() {
        "decorated_definition" => node.child_by_field_name("definition")?,
        "function_definition" if node.parent()?.kind() != "decorated_definition" => node,
        _ => return None,
    };
    let name = source.field(function, "name");
    let is_test =
        function.kind() == "function_definition" && name.to_lowercase().starts_with("test");
    is_test.then(|| name.to_owned())
}

fn indent<'a>(source: &'a Source, node: Node<'_>) -> &'a str {
    let before = &source.text[..node.start_byte()];
    let line = before.rsplit('\n').next().unwrap_or_default();
    line.trim_start_matches('\u{feff}')
}

/// The old function is defined ahead of the new one, whose innermost decorator compares the two.
fn watch(site: &Site<'_>) -> Option<Vec<Splice>> {
    let Instrument { id, source, .. } = site.instrument;
    let margin = indent(source, site.function);
    let mut splices = Vec::new();
    let mut old_name = "None".to_owned();
    if let Some((then, old)) = site.old.filter(|(then, old)| indent(then, *old) == margin) {
        old_name = format!("_greenlit_old_{id}");
        let text = then.with(
            old,
            old.child_by_field_name("name")?.byte_range(),
            &old_name,
        );
        let whole = site.function.parent();
        let whole = whole.filter(|parent| parent.kind() == "decorated_definition");
        let start = whole.unwrap_or(site.function).start_byte();
        splices.push(Splice::insert(start, format!("{text}\n{margin}")));
    }
    let decorator = format!("@{PROBE}.watch({id}, {old_name})\n{margin}");
    splices.push(Splice::insert(site.function.start_byte(), decorator));
    Some(splices)
}

fn expect(instrument: &Instrument<'_>, node: Node<'_>) -> Option<String> {
    let Instrument { id, source, .. } = *instrument;
    let (check, wrapper) = match node.kind() {
        "assert_statement" => (*parts(node).first()?, "bool"),
        "expression_statement" => (
            node.named_child(0).filter(|call| call.kind() == "call")?,
            "",
        ),
        _ => return None,
    };
    let expected = source.expected_in(check)?;
    let check = source.with(check, expected.byte_range(), "_greenlit_value");
    let expected = source.of(expected);
    Some(format!(
        "{PROBE}.expects({id}, ({expected}), lambda _greenlit_value: {wrapper}({check}))"
    ))
}
