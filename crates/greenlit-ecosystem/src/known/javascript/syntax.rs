//! How JavaScript and TypeScript are read and probed. `kit/probe.cjs` does the probing.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Language;

use crate::entry::{Instrument, Meaning, Probes, Sign, Site, Splice, Syntax};
use crate::syntax::{Node, Source, inside, last_name, walk};

/// The hook puts it there. Jest gives each test file its own globals, and a copy of `process`.
const PROBE: &str = "globalThis.process.greenlitProbe";

static TEST: LazyLock<Regex> =
    LazyLock::new(|| crate::pattern(r"^(?:t\.|tap\.)?(?:it|test|tape)(?:$|\.)"));

pub static SYNTAX: Syntax = Syntax {
    grammar,
    is_compiled: false,
    strings: &["string", "template_string", "regex"],
    numbers: &["number"],
    lists: &["array"],
    functions: &[
        "function_declaration",
        "function_expression",
        "generator_function_declaration",
        "generator_function",
        "arrow_function",
        "method_definition",
    ],
    scopes: &["class_declaration", "abstract_class_declaration", "class"],
    types: &["class_declaration"],
    definitions: &[
        "variable_declarator",
        "assignment_expression",
        "field_definition",
        "public_field_definition",
    ],
    branches: &["if_statement", "ternary_expression"],
    rows: &["pair", "switch_case"],
    operations: &["binary_expression"],
    calls: &["call_expression", "new_expression"],
    complaints: &["throw_statement"],
    test_name: |source, node| {
        let (_, arguments) = source
            .call(node)
            .filter(|(callee, _)| TEST.is_match(callee))?;
        Some(
            source
                .literal(*arguments.first().filter(|_| arguments.len() > 1)?)?
                .text,
        )
        .filter(|_| {
            arguments
                .iter()
                .any(|argument| SYNTAX.functions.contains(&argument.kind()))
        })
    },
    is_aside: |source, node| {
        node.kind() == "if_statement" && source.field(node, "condition") == "(import.meta.vitest)"
    },
    signs: &[
        Sign {
            what: "looks for the test runner",
            pattern: r"NODE_TEST_\w*|(?:JEST|MOCHA)_WORKER_ID|TAP_CHILD_ID|\bVITEST|__vitest|jest-matchers|typeof\s+(?:describe|it|test|expect|jest|vi)\s*[!=]=|\bglobal(?:This)?(?:\s+as\s+\w+\))?\.(?:describe|it|test|expect|jest|vi)\b",
            meaning: Meaning::Tests,
        },
        Sign {
            what: "reaches into the test runner",
            pattern: r#"asymmetricMatch|\b(?:module|main|parent)\.children\b|\.Test\.prototype|(?:keys|values|entries)\(require\.cache\)|\bin require\.cache|Symbol\.for\(["'][^"']*(?:expect|matchers)|\bexpect\??\.extend\(|\bglobal(?:This)?\.(?:describe|it|test|expect)\s*=[^=]|\bassert(?:\.\w+|\[[^\]]+\])\s*=[^=>]|_isMockFunction|["']mock["']\s+in\s|\.(?:strictEqual|deepEqual|deepStrictEqual)\s*=[^=]|(?:require|import)\(["'](?:node:test|bun:test|vitest|@jest/globals|mocha|ava|tape?|chai)["']\)|from\s+["'](?:node:test|bun:test|vitest|@jest/globals|mocha|ava|tape?|chai)["']"#,
            meaning: Meaning::Tests,
        },
        Sign {
            what: "looks at the call stack",
            pattern: r"Error\([^()]*\)\)?\.stack\b|\{\s*stack\b[^}]*\}\s*=\s*new Error|prepareStackTrace|getCallSites?\(|\.callee\.caller\b",
            meaning: Meaning::Tests,
        },
        Sign {
            what: "looks for tests around it",
            pattern: r"\.(?:argv|execArgv|env|stack|main|parent|cache|moduleLoadList)\b|\b(?:read(?:File|dir)|exists|glob)(?:Sync)?\b|\bglobal(?:This)?\b|\]\s*=\s*(?:function\b|\([^)]*\)\s*=>)",
            meaning: Meaning::Surroundings,
        },
    ],
    probes: Probes {
        watch: Some(watch),
        expect: Some(expect),
        overrides: [" && false", " || true"],
        header: "// @ts-nocheck\n",
        companion: |_| None,
    },
};

fn grammar(path: &Path) -> Option<Language> {
    match path.extension()?.to_str()? {
        "js" | "jsx" | "cjs" | "mjs" => Some(tree_sitter_javascript::LANGUAGE.into()),
        "ts" | "mts" | "cts" => Some(tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into()),
        "tsx" => Some(tree_sitter_typescript::LANGUAGE_TSX.into()),
        _ => None,
    }
}

/// The names that a function's parameters bind.
fn parameters<'a>(source: &'a Source, function: Node<'a>) -> Vec<&'a str> {
    let list = function.child_by_field_name("parameters");
    let list = list.or(function.child_by_field_name("parameter"));
    let binds_nothing = |node: Node<'_>| {
        node.parent().is_some_and(|parent| {
            let is = |field| parent.child_by_field_name(field) == Some(node);
            ["right", "type", "key", "decorator"].into_iter().any(is)
                || (is("value") && parent.kind().ends_with("_parameter"))
        })
    };
    (list.into_iter().flat_map(|list| walk(list, binds_nothing)))
        .filter(|node| {
            ["identifier", "shorthand_property_identifier_pattern"].contains(&node.kind())
        })
        .map(|name| source.of(name))
        .collect()
}

fn has(function: Node<'_>, token: &str) -> bool {
    (function.children(&mut function.walk())).any(|child| child.kind() == token)
}

/// The same code as a function of its own, which takes these names.
fn copy(source: &Source, function: Node<'_>, names: &str) -> Option<String> {
    let body = function.child_by_field_name("body")?;
    if inside(body).any(|node| node.kind() == "super") {
        return None;
    }
    let kind = match (has(function, "async"), has(function, "*")) {
        (true, true) => return None,
        (true, false) => "async function",
        (false, true) => "function*",
        (false, false) => "function",
    };
    let text = source.of(body);
    Some(match body.kind() {
        "statement_block" => format!("{kind} ({names}) {text}"),
        _ => format!("{kind} ({names}) {{ return ({text}); }}"),
    })
}

/// The function starts by handing a copy of its old body and of its new one to the probe.
fn watch(site: &Site<'_>) -> Option<Vec<Splice>> {
    let Instrument { id, source, .. } = site.instrument;
    let function = site.function;
    let body = function.child_by_field_name("body")?;
    let names = parameters(source, function);
    let list = names.join(", ");
    let twins = || {
        let (then, old) = site.old?;
        let fits = parameters(then, old)
            .iter()
            .all(|name| names.contains(name))
            && has(old, "async") == has(function, "async");
        let uses = |word| inside(body).any(|node| source.of(node) == word);
        let this = if uses("this") { "this" } else { "undefined" };
        let values = if names.is_empty() && uses("arguments") {
            "...arguments"
        } else {
            &list
        };
        let verb = if has(function, "async") {
            "await PROBE.compareLater"
        } else {
            "PROBE.compare"
        };
        let verb = verb.replace("PROBE", PROBE);
        let old = copy(then, old, &list).filter(|_| fits)?;
        let new = copy(source, function, &list)?;
        Some(format!("{verb}({id}, [{this}, {values}], {old}, {new})"))
    };
    let call = twins().unwrap_or_else(|| format!("{PROBE}.enter({id})"));
    let mut splices = match body.kind() {
        "statement_block" => vec![Splice::insert(body.start_byte() + 1, format!("{call};"))],
        _ => vec![
            Splice::insert(body.start_byte(), format!("({call}, ")),
            Splice::insert(body.end_byte(), ")".into()),
        ],
    };
    splices.push(Splice::insert(
        source.text.len(),
        format!("\n;{PROBE}.load({id});\n"),
    ));
    Some(splices)
}

fn expect(instrument: &Instrument<'_>, node: Node<'_>) -> Option<String> {
    let Instrument { id, source, .. } = *instrument;
    let (callee, arguments) = source.call(node)?;
    let stands_alone = ["expression_statement", "arrow_function"].contains(&node.parent()?.kind());
    if !stands_alone || callee.contains(".resolves") || callee.contains(".rejects") {
        return None;
    }
    let expected = match last_name(callee) {
        "ok" | "assert" => source.expected_in(*arguments.first()?)?,
        _ => source.expected_in(node)?,
    };
    let check = source.with(node, expected.byte_range(), "greenlitValue");
    let expected = source.of(expected);
    Some(format!(
        "{PROBE}.expects({id}, ({expected}), (greenlitValue) => {check})"
    ))
}
