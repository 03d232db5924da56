//! What one file's content holds: its symbols, its imports and its words.

use std::ops::ControlFlow::{Break, Continue};
use std::path::Path;
use std::time::{Duration, Instant};

use greenlit_core::text;
use serde::{Deserialize, Serialize};
use tree_sitter::{Node, ParseOptions, ParseState, Parser};

const LONGEST_PARSE: Duration = Duration::from_secs(5);
const LONGEST_SIGNATURE: usize = 300;
const LONGEST_NAME: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Rust,
    Python,
    JavaScript,
    TypeScript,
    Tsx,
    Go,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Facts {
    pub symbols: Vec<Symbol>,
    /// As the source spells them.
    pub imports: Vec<String>,
    /// Sorted hashes. They only rule a file out: whatever is shown is read from the file.
    words: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct Symbol {
    pub name: String,
    /// The name in lower case, without `_`, which is what searches compare.
    pub key: String,
    /// The class, type or module that holds it.
    pub owner: String,
    pub signature: String,
    /// From 1, and with its comments and attributes.
    pub first: u32,
    /// Where the name is.
    pub line: u32,
    pub last: u32,
    pub depth: u8,
}

impl Language {
    pub fn of(path: &Path) -> Option<Self> {
        Some(match &*path.extension()?.to_str()?.to_ascii_lowercase() {
            "rs" => Self::Rust,
            "py" | "pyi" => Self::Python,
            "js" | "jsx" | "mjs" | "cjs" => Self::JavaScript,
            "ts" | "mts" | "cts" => Self::TypeScript,
            "tsx" => Self::Tsx,
            "go" => Self::Go,
            _ => return None,
        })
    }

    fn grammar(self) -> tree_sitter::Language {
        match self {
            Self::Rust => tree_sitter_rust::LANGUAGE,
            Self::Python => tree_sitter_python::LANGUAGE,
            Self::JavaScript => tree_sitter_javascript::LANGUAGE,
            Self::TypeScript => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
            Self::Tsx => tree_sitter_typescript::LANGUAGE_TSX,
            Self::Go => tree_sitter_go::LANGUAGE,
        }
        .into()
    }
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}

pub fn key_of(name: &str) -> String {
    name.to_lowercase().replace('_', "")
}

/// FNV-1a, which is the same in every build.
pub fn hash_of(word: &str) -> u32 {
    word.bytes().fold(0x811c_9dc5, |hash, byte| {
        (hash ^ u32::from(byte.to_ascii_lowercase())).wrapping_mul(0x0100_0193)
    })
}

impl Facts {
    pub fn of(text: &str, language: Option<Language>) -> Self {
        let mut facts = Self {
            words: words(text).map(hash_of).collect(),
            ..Self::default()
        };
        facts.words.sort_unstable();
        facts.words.dedup();
        facts.words.shrink_to_fit();
        // Recovering from errors can take the square of a file's length. One that is given up on
        // has only its words.
        let mut parser = Parser::new();
        let deadline = Instant::now() + LONGEST_PARSE;
        let mut is_late = |_: &ParseState| {
            if Instant::now() > deadline {
                Break(())
            } else {
                Continue(())
            }
        };
        let options = Some(ParseOptions::new().progress_callback(&mut is_late));
        let mut read = |at: usize, _| &text.as_bytes()[at.min(text.len())..];
        if let Some(tree) = language
            .and_then(|language| parser.set_language(&language.grammar()).ok())
            .and_then(|()| parser.parse_with_options(&mut read, None, options))
        {
            facts.collect(tree.root_node(), text);
        }
        facts
    }

    pub fn may_have(&self, hash: u32) -> bool {
        self.words.binary_search(&hash).is_ok()
    }

    /// The innermost symbol around a line.
    pub fn around(&self, line: u32) -> Option<&Symbol> {
        self.symbols
            .iter()
            .rev()
            .find(|symbol| (symbol.first..=symbol.last).contains(&line))
    }

    /// Without recursion, since a generated file can nest very deep.
    fn collect(&mut self, root: Node<'_>, text: &str) {
        let mut cursor = root.walk();
        let mut open = Vec::<(usize, usize)>::new();
        let mut functions = Vec::new();
        loop {
            let node = cursor.node();
            while open.pop_if(|(_, end)| *end <= node.start_byte()).is_some() {}
            while functions.pop_if(|end| *end <= node.start_byte()).is_some() {}
            if node.is_named() {
                self.imports.extend(imports(node, text));
                if let Some(name) = name_of(node, !functions.is_empty()).filter(|_| open.len() < 32)
                {
                    let owner = open
                        .last()
                        .map_or("", |(owner, _)| &self.symbols[*owner].name);
                    self.symbols
                        .push(symbol(node, name, owner, open.len() as u8, text));
                    open.push((self.symbols.len() - 1, node.end_byte()));
                }
                functions.extend(is_function(node).then(|| node.end_byte()));
            }
            if !cursor.goto_first_child() {
                while !cursor.goto_next_sibling() {
                    if !cursor.goto_parent() {
                        return;
                    }
                }
            }
        }
    }
}

#[rustfmt::skip]
fn is_function(node: Node<'_>) -> bool {
    matches!(node.kind(), "function_item" | "function_definition" | "function_declaration" | "method_declaration"
        | "method_definition" | "generator_function_declaration" | "arrow_function" | "function_expression"
        | "func_literal")
}

/// The name that a node defines. A variable counts outside functions, or where it holds one.
#[rustfmt::skip]
fn name_of(node: Node<'_>, in_function: bool) -> Option<Node<'_>> {
    let field = |name| node.child_by_field_name(name);
    let holds_function = |name| field(name).is_some_and(is_function);
    let name = match node.kind() {
        "function_item" | "function_signature_item" | "struct_item" | "enum_item" | "union_item" | "trait_item"
        | "type_item" | "const_item" | "static_item" | "mod_item" | "macro_definition" | "function_definition"
        | "class_definition" | "function_declaration" | "generator_function_declaration" | "class_declaration"
        | "abstract_class_declaration" | "method_definition" | "method_signature" | "abstract_method_signature"
        | "function_signature" | "interface_declaration" | "type_alias_declaration" | "enum_declaration"
        | "internal_module" | "method_declaration" | "method_elem" | "type_spec" | "type_alias" => field("name"),
        "impl_item" => field("type").map(|of| of.child_by_field_name("type").unwrap_or(of)),
        "const_spec" | "var_spec" | "variable_declarator" if !in_function || holds_function("value") => field("name"),
        "assignment" if !in_function => field("left"),
        "assignment_expression" if holds_function("right") => field("left")?.child_by_field_name("property"),
        "pair" if holds_function("value") => field("key"),
        "public_field_definition" | "field_definition" if holds_function("value") => field("name").or(field("property")),
        _ => None,
    };
    name.filter(|name| name.kind().ends_with("identifier"))
}

fn symbol(node: Node<'_>, name: Node<'_>, owner: &str, depth: u8, text: &str) -> Symbol {
    let of = |node: Node<'_>| text.get(node.byte_range()).unwrap_or_default();
    // These put `export`, `const`, `type` or a decorator in front of it.
    let wraps = |parent: &Node<'_>| match parent.kind() {
        "export_statement" | "decorated_definition" => true,
        "lexical_declaration"
        | "variable_declaration"
        | "type_declaration"
        | "const_declaration"
        | "var_declaration" => parent.named_child_count() == 1,
        _ => false,
    };
    let mut top = std::iter::successors(Some(node), |node| node.parent().filter(wraps))
        .last()
        .unwrap_or(node);
    let start = if top.kind() == "decorated_definition" {
        node
    } else {
        top
    }
    .start_byte();
    let leads = |above: &Node<'_>, below: Node<'_>| {
        (above.kind().ends_with("comment")
            || matches!(above.kind(), "attribute_item" | "decorator"))
            && above.end_position().row + 1 >= below.start_position().row
            && above.start_position().column <= below.start_position().column
    };
    while let Some(above) = top.prev_sibling().filter(|above| leads(above, top)) {
        top = above;
    }
    let value = ["value", "right"]
        .into_iter()
        .find_map(|field| node.child_by_field_name(field));
    let head = match value.unwrap_or(node).child_by_field_name("body") {
        Some(body) => text.get(start..body.start_byte()).unwrap_or_default(),
        None => text
            .get(start..text.floor_char_boundary(node.end_byte().min(start + LONGEST_SIGNATURE)))
            .and_then(|rest| rest.lines().next())
            .unwrap_or_default(),
    };
    // In Go a method stands outside its type, as in `func (s *Server[T]) Stop()`.
    let receiver = node
        .child_by_field_name("receiver")
        .and_then(|receiver| words(of(receiver).split('[').next()?).last());
    let line = |point: tree_sitter::Point| point.row as u32 + 1;
    Symbol {
        name: text::clip(of(name), LONGEST_NAME),
        key: key_of(&text::clip(of(name), LONGEST_NAME)),
        owner: receiver.unwrap_or(owner).to_owned(),
        signature: text::one_line(head, LONGEST_SIGNATURE),
        first: line(top.start_position()),
        line: line(name.start_position()),
        last: line(node.end_position()),
        depth,
    }
}

fn imports(node: Node<'_>, text: &str) -> Vec<String> {
    let of = |node: Node<'_>| {
        text::clip(
            text.get(node.byte_range())
                .unwrap_or_default()
                .trim_matches(['"', '\'', '`']),
            2000,
        )
    };
    let field = |name| node.child_by_field_name(name);
    let names = || {
        let named = node
            .children_by_field_name("name", &mut node.walk())
            .collect::<Vec<_>>();
        named
            .into_iter()
            .map(|name| of(name.child_by_field_name("name").unwrap_or(name)))
    };
    let one = match node.kind() {
        "use_declaration" => field("argument").map(of),
        "mod_item" if field("body").is_none() => {
            field("name").map(|name| format!("self::{}", of(name)))
        }
        "import_spec" => field("path").map(of),
        "import_statement" | "export_statement" if field("source").is_some() => {
            field("source").map(of)
        }
        "import_statement" => return names().collect(),
        "import_from_statement" => {
            let module = field("module_name").map(of).unwrap_or_default();
            let dot = if module.ends_with('.') { "" } else { "." };
            let members: Vec<String> = names().map(|name| format!("{module}{dot}{name}")).collect();
            return if members.is_empty() {
                vec![module]
            } else {
                members
            };
        }
        "call_expression"
            if field("function").is_some_and(|called| {
                matches!(text.get(called.byte_range()), Some("require" | "import"))
            }) =>
        {
            field("arguments")
                .and_then(|arguments| arguments.named_child(0))
                .filter(|first| first.kind() == "string")
                .map(of)
        }
        _ => None,
    };
    one.into_iter().collect()
}
