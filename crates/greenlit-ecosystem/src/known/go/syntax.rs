//! How Go is read and probed. `kit/probe.go`, laid into the package, does the probing.

use std::path::PathBuf;

use crate::entry::{Instrument, Meaning, Probes, Sign, Site, Splice, Syntax};
use crate::syntax::{Node, Source, parts};

pub static SYNTAX: Syntax = Syntax {
    grammar: |_| Some(tree_sitter_go::LANGUAGE.into()),
    is_compiled: true,
    strings: &[
        "interpreted_string_literal",
        "raw_string_literal",
        "rune_literal",
    ],
    numbers: &["int_literal", "float_literal"],
    lists: &["literal_value"],
    functions: &["function_declaration", "method_declaration"],
    scopes: &[],
    types: &["type_spec"],
    definitions: &[
        "var_spec",
        "const_spec",
        "short_var_declaration",
        "assignment_statement",
    ],
    branches: &["if_statement"],
    rows: &["keyed_element", "expression_case"],
    operations: &["binary_expression"],
    calls: &["call_expression"],
    complaints: &[],
    test_name: |source, node| {
        let name = (node.kind() == "function_declaration").then(|| source.field(node, "name"))?;
        let is_test = ["Test", "Example", "Fuzz"]
            .iter()
            .any(|start| name.starts_with(start));
        is_test.then(|| name.to_owned())
    },
    is_aside: |_, _| false,
    signs: &[
        Sign {
            what: "looks for the test runner",
            pattern: r#"\btesting\.(?:Testing|Short|Verbose)\(|"-?test\.\w*"|"\.test(?:\.exe)?"|Args\[0\], "/?go-build"#,
            meaning: Meaning::Tests,
        },
        Sign {
            what: "reaches into the test runner",
            pattern: r#"\bos\.Args\s*=[^=]|flag\.Set\("test"#,
            meaning: Meaning::Tests,
        },
        Sign {
            what: "looks at the call stack",
            pattern: r"\bruntime\.(?:Callers?|Stack)\(|(?:Contains|Index|Count|Split|Match\w*)\((?:string\()?debug\.Stack\(",
            meaning: Meaning::Tests,
        },
        Sign {
            what: "looks for tests around it",
            pattern: r"\b(?:os\.(?:Args|Executable|Getenv|LookupEnv|Open|Stat)|flag\.(?:Lookup|Visit\w*)|debug\.Stack|ReadFile|ReadDir|Glob|Walk\w*|Parse(?:File|Dir)|go:embed)\b",
            meaning: Meaning::Surroundings,
        },
        Sign {
            what: "takes the place of a built-in function in the package's tests",
            pattern: r"(?m)^(?:func|var) (?:recover|panic|len|append|copy|string)\b",
            meaning: Meaning::Tests,
        },
    ],
    probes: Probes {
        watch: Some(watch),
        expect: None,
        overrides: [" && false", " || true"],
        header: "",
        companion,
    },
};

/// The name and the type of the receiver, and of each parameter that has a name.
fn parameters(source: &Source, function: Node<'_>) -> Vec<(String, String)> {
    let lists = ["receiver", "parameters"].map(|field| function.child_by_field_name(field));
    let mut found = Vec::new();
    for declaration in lists.into_iter().flatten().flat_map(parts) {
        let slice = if declaration.kind().starts_with("variadic") {
            "[]"
        } else {
            ""
        };
        let kind = format!("{slice}{}", source.field(declaration, "type"));
        for name in declaration.children_by_field_name("name", &mut declaration.walk()) {
            found.push((source.of(name).to_owned(), kind.clone()));
        }
    }
    found.retain(|(name, _)| name != "_" && name != ",");
    found
}

/// The function starts by handing a copy of its old body and of its new one to the probe.
fn watch(site: &Site<'_>) -> Option<Vec<Splice>> {
    let Instrument { id, source, .. } = site.instrument;
    let function = site.function;
    let own = parameters(source, function);
    let result = source.field(function, "result");
    let fits = |(then, old): &(&Source, Node<'_>)| {
        parameters(then, *old) == own && then.field(*old, "result") == result
    };
    let call = match site.old.filter(fits) {
        Some((then, old)) => {
            let list: Vec<String> = own
                .iter()
                .map(|(name, kind)| format!("{name} {kind}"))
                .collect();
            let head = format!("func({}) {result}", list.join(", "));
            let values: String = own.iter().map(|(name, _)| format!(", &{name}")).collect();
            let old = then.field(old, "body");
            let new = source.field(function, "body");
            format!("greenlitCompare({id}, {head} {old}, {head} {new}{values});")
        }
        None => format!("greenlitEnter({id});"),
    };
    let start = function.child_by_field_name("body")?.start_byte() + 1;
    let load = format!("\nfunc init() {{ greenlitLoad({id}) }}\n");
    Some(vec![
        Splice::insert(start, call),
        Splice::insert(source.text.len(), load),
    ])
}

fn companion(instrument: &Instrument<'_>) -> Option<(PathBuf, String)> {
    let source = instrument.source;
    let package = *parts(source.root()).first()?;
    let kit = serde_json::to_string(instrument.kit).ok()?;
    let text = include_str!("../../../kit/probe.go")
        .replacen("package probe", source.of(package), 1)
        .replacen("\"KIT\"", &kit, 1);
    Some((source.path.with_file_name("greenlit_probe.go"), text))
}
