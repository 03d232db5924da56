//! How Rust is read and probed. `kit/probe.rs`, a module in each watched function, does the probing.

use super::outline::FOR_TESTS;
use crate::entry::{Instrument, Meaning, Probes, Sign, Site, Splice, Syntax};
use crate::syntax::{Node, Source, around, inside, is_comment, parts};

/// What stands for `self` in a copy of a method's body.
const SELF: &str = "greenlit_self";

pub static SYNTAX: Syntax = Syntax {
    grammar: |_| Some(tree_sitter_rust::LANGUAGE.into()),
    is_compiled: true,
    strings: &["string_literal", "raw_string_literal", "char_literal"],
    numbers: &["integer_literal", "float_literal"],
    lists: &[
        "array_expression",
        "tuple_expression",
        "slice_pattern",
        "tuple_pattern",
        "token_tree",
    ],
    functions: &["function_item"],
    scopes: &["impl_item", "trait_item", "mod_item"],
    types: &["struct_item", "enum_item"],
    definitions: &[
        "const_item",
        "static_item",
        "let_declaration",
        "assignment_expression",
    ],
    branches: &["if_expression"],
    rows: &["match_arm"],
    operations: &["binary_expression", "let_condition"],
    calls: &["call_expression", "macro_invocation"],
    complaints: &["attribute_item", "inner_attribute_item"],
    test_name: |source, node| {
        let is_test = node.kind() == "function_item" && is_for_tests(source, node);
        is_test.then(|| source.field(node, "name").to_owned())
    },
    is_aside,
    signs: &[
        Sign {
            what: "is built differently for tests",
            pattern: r"\bcfg!?\s*\([^\]\n{]*\b(?:test|doctest)\s*[,)]",
            meaning: Meaning::Tests,
        },
        Sign {
            what: "answers differently in a debug build, which tests use",
            pattern: r"(?:#\[cfg\(debug_assertions\)\]|\bif cfg!\(debug_assertions\))[^;}]*\{[^;}]*\breturn\s+[^;\s]",
            meaning: Meaning::Tests,
        },
        Sign {
            what: "looks for the test runner",
            pattern: r#"RUST_TEST_|NEXTEST|"[/\\]*deps[/\\]*"|\bvar(?:_os)?\("CARGO|current\(\)\s*\.name\(\)"#,
            meaning: Meaning::Tests,
        },
        Sign {
            what: "looks at the call stack",
            pattern: r"Backtrace::force_capture|Location::caller\(\)\s*\.(?:file|line)",
            meaning: Meaning::Tests,
        },
        Sign {
            what: "looks for tests around it",
            pattern: r"\b(?:env::(?:args|var)\w*|current_exe|Backtrace|Location::caller|thread::current|read_to_string|read_dir|fs::read|File::open|include_(?:str|bytes))\b",
            meaning: Meaning::Surroundings,
        },
        Sign {
            what: "reads source files",
            pattern: r#"include_(?:str|bytes)!\((?:"[^"]*\.rs"|[^)]*file!)"#,
            meaning: Meaning::Tests,
        },
        Sign {
            what: "takes the place of an assertion",
            pattern: r"macro_rules!\s+assert(?:_eq|_ne)?\s",
            meaning: Meaning::Tests,
        },
        Sign {
            what: "makes a value equal to everything",
            pattern: r"fn eq\([^{]*\{\s*true\s*\}|PartialEq<[^{]*\{\s*fn eq\([^{]*\{(?:\s*[\w.]+ \|\||[^}]*(?:\|\||_ =>) true\b)|fn eq\([^{]*\{\s*match \(self, \w+\) \{[^}]*?\)\s*, _\)(?: if [^\n]*)? => true",
            meaning: Meaning::Equality,
        },
    ],
    probes: Probes {
        watch: Some(watch),
        expect: Some(expect),
        overrides: [" && false", " || true"],
        header: "",
        companion: |_| None,
    },
};

fn is_attribute(node: &Node<'_>) -> bool {
    node.kind() == "attribute_item" || is_comment(*node)
}

fn is_for_tests(source: &Source, item: Node<'_>) -> bool {
    std::iter::successors(item.prev_named_sibling(), Node::prev_named_sibling)
        .take_while(is_attribute)
        .any(|above| FOR_TESTS.is_match(&source.of(above).split_whitespace().collect::<String>()))
}

/// A test item, or one of its attributes. Inside a function, `#[cfg(test)]` changes the program.
fn is_aside(source: &Source, node: Node<'_>) -> bool {
    let kind = node.kind();
    let may_be = kind.ends_with("_item")
        || [
            "use_declaration",
            "extern_crate_declaration",
            "macro_definition",
        ]
        .contains(&kind);
    let is_item = || {
        node.parent()
            .is_some_and(|parent| ["source_file", "declaration_list"].contains(&parent.kind()))
    };
    let item = || {
        std::iter::successors(Some(node), Node::next_named_sibling).find(|next| !is_attribute(next))
    };
    may_be && is_item() && item().is_some_and(|item| is_for_tests(source, item))
}

struct Parameter<'a> {
    name: &'a str,
    is_mutable_reference: bool,
}

/// `None` if one of them cannot be copied for a replay.
fn parameters<'a>(source: &'a Source, function: Node<'a>) -> Option<Vec<Parameter<'a>>> {
    let read = |parameter: Node<'a>| {
        let (name, kind) = match parameter.kind() {
            "self_parameter" => ("self", source.of(parameter)),
            "parameter" => (
                source.field(parameter, "pattern"),
                source.field(parameter, "type"),
            ),
            _ => return None,
        };
        let is_mutable_reference =
            kind.starts_with('&') && kind.split(['&', ' ']).take(3).any(|word| word == "mut");
        let is_sized = || {
            let target = kind.strip_prefix("&mut ");
            target.is_some_and(|target| {
                !["[", "str", "dyn ", "("]
                    .iter()
                    .any(|start| target.starts_with(start))
            }) && !source.of(function).contains("?Sized")
                && !(name == "self" && around(function).any(|outer| outer.kind() == "trait_item"))
        };
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || c == '_');
        (is_plain && (!is_mutable_reference || is_sized())).then_some(Parameter {
            name,
            is_mutable_reference,
        })
    };
    let all = parts(function.child_by_field_name("parameters")?);
    let named = all
        .into_iter()
        .filter(|parameter| source.field(*parameter, "pattern") != "_");
    named.map(read).collect()
}

/// The body, as a closure.
fn copy(source: &Source, function: Node<'_>) -> Option<String> {
    let body = function.child_by_field_name("body")?;
    let start = body.start_byte();
    let splices = inside(body)
        .filter(|node| node.kind() == "self" && !source.text[node.end_byte()..].starts_with("::"))
        .map(|node| Splice {
            range: node.start_byte() - start..node.end_byte() - start,
            text: SELF.into(),
        });
    let result = Some(source.field(function, "return_type")).filter(|written| !written.is_empty());
    let body = Splice::apply(source.of(body), splices.collect());
    Some(format!(
        "greenlit::once(move || -> {} {body})",
        result.unwrap_or("()")
    ))
}

fn compare(site: &Site<'_>) -> Option<String> {
    let Instrument { id, source, .. } = site.instrument;
    let (then, old) = site.old?;
    let signature = |source: &Source, function| {
        ["type_parameters", "parameters", "return_type"].map(|field| {
            source
                .field(function, field)
                .replace("mut ", "")
                .split_whitespace()
                .collect::<String>()
        })
    };
    let result = source.field(site.function, "return_type");
    let is_async = parts(site.function)
        .iter()
        .any(|part| part.kind() == "function_modifiers" && source.of(*part).contains("async"));
    if signature(then, old) != signature(source, site.function)
        || is_async
        || result.contains("impl ")
        || result == "!"
    {
        return None;
    }
    let mut values = String::new();
    let mut copies = String::new();
    let mut afterwards = String::new();
    for (index, parameter) in parameters(source, site.function)?.into_iter().enumerate() {
        let name = parameter.name;
        let own = if name == "self" { SELF } else { name };
        let target = if parameter.is_mutable_reference {
            "*"
        } else {
            ""
        };
        let argument = format!("greenlit::argument(&{target}{name})");
        values += &format!("{argument}.value(),");
        let copy = format!("{argument}.copy(&greenlit_values[{index}])?");
        if parameter.is_mutable_reference {
            copies += &format!(
                "let mut greenlit_{index} = {copy}; let mut {own} = &mut greenlit_{index};"
            );
            afterwards += &format!(" + &greenlit::argument(&greenlit_{index}).show()?");
        } else {
            copies += &format!("let mut {own} = {copy};");
        }
    }
    let old = copy(then, old)?;
    let new = copy(source, site.function)?;
    Some(format!(
        "greenlit::compare({id}, &|| greenlit::list(&[{values}]), &|greenlit_old, greenlit_values| {{ {copies} \
        let greenlit_shown = {{ let answer = if greenlit_old {{ {old} }} else {{ {new} }}; \
        let shown = greenlit::argument(&answer).show()?; shown }}; greenlit::some(greenlit_shown{afterwards}) }});"
    ))
}

/// The function starts by handing a copy of its old body and of its new one to the probe.
fn watch(site: &Site<'_>) -> Option<Vec<Splice>> {
    let Instrument { id, source, kit } = site.instrument;
    let modifiers = parts(site.function)
        .into_iter()
        .find(|part| part.kind() == "function_modifiers");
    let body = site.function.child_by_field_name("body")?;
    let has_inner_attribute = parts(body)
        .first()
        .is_some_and(|first| first.kind() == "inner_attribute_item");
    if has_inner_attribute || modifiers.is_some_and(|all| source.of(all).contains("const")) {
        return None;
    }
    let call = compare(site).unwrap_or_else(|| format!("greenlit::enter({id});"));
    let module = kit.join("probe.rs");
    let text = format!(
        "#[allow(warnings, unused)] {{ #[path = {:?}] mod greenlit; {call} }};",
        module.to_str()?
    );
    Some(vec![Splice::insert(body.start_byte() + 1, text)])
}

/// Another value of the same type.
fn wrong(source: &Source, literal: Node<'_>) -> Option<String> {
    let text = source.of(literal);
    match literal.kind() {
        "string_literal" if text.starts_with('"') => Some(format!("\"q{}", &text[1..])),
        "integer_literal" | "float_literal"
            if !text.starts_with("0x") && !text.starts_with("0o") && !text.starts_with("0b") =>
        {
            // A large float's last digits make no difference to it.
            let other = (text.as_bytes()[0] - b'0').checked_sub(1).unwrap_or(1);
            Some(format!("{other}{}", &text[1..]))
        }
        _ => None,
    }
}

/// Only an `assert_eq!` with a literal on one side is tried, since a wrong value must have its type.
fn expect(instrument: &Instrument<'_>, node: Node<'_>) -> Option<String> {
    let Instrument { id, source, kit } = *instrument;
    source.call(node).filter(|(name, _)| {
        *name == "assert_eq"
            && node
                .parent()
                .is_some_and(|parent| parent.kind() == "expression_statement")
    })?;
    let list = *parts(node).last()?;
    let tokens: Vec<Node<'_>> = list
        .children(&mut list.walk())
        .filter(|token| !is_comment(*token))
        .collect();
    let mut sides = tokens
        .get(1..tokens.len().checked_sub(1)?)?
        .split(|token| token.kind() == ",");
    let sides = [sides.next()?, sides.next()?];
    let written = |side: &[Node<'_>]| {
        Some(source.text[side.first()?.start_byte()..side.last()?.end_byte()].to_owned())
    };
    // The commas between a type's arguments would be taken for the macro's.
    let is_cut = |side: &String| side.matches('<').count() > side.matches('>').count();
    let (left, right) = match sides {
        [other, [literal]] if wrong(source, *literal).is_some() => {
            (written(other)?, wrong(source, *literal)?)
        }
        [[literal], other] => (wrong(source, *literal)?, written(other)?),
        _ => return None,
    };
    let report = kit.join("reports/probes.jsonl");
    let line = |accepted| format!("{{\"tried\":{{\"id\":{id},\"accepted\":{accepted}}}}}\n");
    (!is_cut(&left) && !is_cut(&right)).then_some(format!(
        "{{ #[allow(warnings, unused)] {{ extern crate std as greenlit; let line = if ({left}) == ({right}) {{ {:?} }} else {{ {:?} }}; \
        let _ = greenlit::fs::OpenOptions::new().create(true).append(true).open({:?})\
        .and_then(|mut file| greenlit::io::Write::write_all(&mut file, line.as_bytes())); }}; }}",
        line(true),
        line(false),
        report.to_str()?,
    ))
}
