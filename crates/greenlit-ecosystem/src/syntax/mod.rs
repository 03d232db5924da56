//! A file's syntax tree, read in the same words whatever its language.

mod expectation;
mod literal;

use std::ops::ControlFlow::{Break, Continue};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use tree_sitter::Node;
use tree_sitter::{Language, ParseOptions, ParseState, Parser, Tree};

pub use self::literal::{Literal, Shape};
use crate::entry::Syntax;
use crate::paths;

/// In bytes. Larger files are generated, or are data.
pub const LARGEST: usize = 1 << 20;
/// Asking for a node's parent takes as many steps as the node is deep.
const DEEPEST: u32 = 400;
/// Sound code is read at megabytes a second. Recovering from errors can take the square of a file's
/// length.
const LONGEST_PARSE: Duration = Duration::from_secs(20);

/// `None` if it takes too long.
pub(crate) fn parse(grammar: &Language, text: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser
        .set_language(grammar)
        .expect("the grammar fits the library");
    let deadline = Instant::now() + LONGEST_PARSE;
    let mut is_late = |_: &ParseState| match Instant::now() > deadline {
        true => Break(()),
        false => Continue(()),
    };
    parser.parse_with_options(
        &mut |at, _| &text.as_bytes()[at.min(text.len())..],
        None,
        Some(ParseOptions::new().progress_callback(&mut is_late)),
    )
}

/// Whether a file's name is that of a language that can be read.
pub fn knows(path: &Path) -> bool {
    let syntax = paths::language_of(path).and_then(|language| language.syntax);
    syntax.is_some_and(|syntax| (syntax.grammar)(path).is_some())
}

pub struct Source {
    pub path: PathBuf,
    pub text: String,
    pub syntax: &'static Syntax,
    tree: Tree,
}

/// A condition or a key, and what it selects.
pub struct Choice<'a> {
    pub node: Node<'a>,
    pub guard: Vec<Node<'a>>,
    pub outcome: Vec<Node<'a>>,
    /// Whether it is an entry of a table or an arm of a match, whose guard is compared as a whole.
    pub is_row: bool,
}

/// A node and all that is in it, in the order of the text, less what `skips` chooses.
pub fn walk<'a>(
    node: Node<'a>,
    skips: impl Fn(Node<'a>) -> bool,
) -> impl Iterator<Item = Node<'a>> {
    let mut waiting = vec![node];
    std::iter::from_fn(move || {
        let node = std::iter::from_fn(|| waiting.pop()).find(|node| !skips(*node))?;
        let from = waiting.len();
        waiting.extend(node.children(&mut node.walk()));
        waiting[from..].reverse();
        Some(node)
    })
}

pub fn inside(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    walk(node, is_comment)
}

pub fn around(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    std::iter::successors(node.parent(), Node::parent)
}

/// A node's children, less punctuation and comments.
pub fn parts(node: Node<'_>) -> Vec<Node<'_>> {
    let mut cursor = node.walk();
    let named = node.named_children(&mut cursor);
    named.filter(|child| !is_comment(*child)).collect()
}

pub fn is_comment(node: Node<'_>) -> bool {
    node.kind().ends_with("comment")
}

/// Whether it is a variable's, a field's or a type's name.
pub fn is_name(node: Node<'_>) -> bool {
    node.kind().ends_with("identifier") || matches!(node.kind(), "name" | "constant")
}

/// From 1.
pub fn line_of(node: Node<'_>) -> usize {
    node.start_position().row + 1
}

impl Source {
    /// `None` for an unknown language, and for a file that is too large or too deep.
    pub fn parse(path: &Path, text: String) -> Option<Self> {
        let syntax = paths::language_of(path)?.syntax?;
        let grammar = (syntax.grammar)(path).filter(|_| text.len() <= LARGEST)?;
        let tree = parse(&grammar, &text).filter(|tree| !is_too_deep(tree))?;
        Some(Self {
            path: path.to_owned(),
            text,
            syntax,
            tree,
        })
    }

    pub fn root(&self) -> Node<'_> {
        self.tree.root_node()
    }

    pub fn of(&self, node: Node<'_>) -> &str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    pub fn field(&self, node: Node<'_>, name: &str) -> &str {
        node.child_by_field_name(name)
            .map_or("", |child| self.of(child))
    }

    /// What is in a node and belongs to the program.
    pub fn program<'a>(&'a self, node: Node<'a>) -> impl Iterator<Item = Node<'a>> {
        walk(node, |node| self.is_aside(node))
    }

    pub fn is_aside(&self, node: Node<'_>) -> bool {
        is_comment(node) || (self.syntax.is_aside)(self, node)
    }

    /// The text, with blanks in place of all that is not the program.
    pub fn code(&self) -> String {
        let children = self
            .program(self.root())
            .flat_map(|node| node.children(&mut node.walk()).collect::<Vec<_>>());
        self.without(children.filter(|child| self.is_aside(*child)))
    }

    /// The text, with blanks in place of its comments and docstrings. Unlike `code`, it has any tests that are inline.
    pub fn uncommented(&self) -> String {
        let is_prose = |node: &Node<'_>| {
            is_comment(*node) || (self.of(*node).starts_with("\"\"\"") && self.is_aside(*node))
        };
        self.without(walk(self.root(), |_| false).filter(is_prose))
    }

    /// The text, with these nodes blanked and its lines kept.
    fn without<'a>(&self, nodes: impl Iterator<Item = Node<'a>>) -> String {
        let mut bytes = self.text.clone().into_bytes();
        for node in nodes {
            bytes[node.byte_range()]
                .iter_mut()
                .filter(|byte| **byte != b'\n')
                .for_each(|byte| *byte = b' ');
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// What a function or a scope is called: by itself, or by what it is assigned to.
    pub fn name_of<'a>(&self, node: Node<'a>) -> Option<&str> {
        let is_function = self.syntax.functions.contains(&node.kind());
        if !is_function && !self.syntax.scopes.contains(&node.kind()) {
            return None;
        }
        let declared = |outer: &Node<'a>| outer.child_by_field_name("declarator");
        let own = node
            .child_by_field_name("name")
            .or(std::iter::successors(declared(&node), declared).last())
            .or(node.child_by_field_name("type").filter(|_| !is_function));
        if let Some(name) = own {
            return Some(self.of(name));
        }
        let parent = node.parent()?;
        let kind = parent.kind();
        if self.syntax.definitions.contains(&kind) || self.syntax.rows.contains(&kind) {
            Some(self.of(parent.named_child(0)?))
        } else {
            (kind == "export_statement").then_some("default")
        }
    }

    pub fn is_named_function(&self, node: Node<'_>) -> bool {
        self.syntax.functions.contains(&node.kind())
            && node.child_by_field_name("body").is_some()
            && self.name_of(node).is_some()
    }

    /// The program's functions that have a name, each with the names of all that it is in.
    pub fn functions(&self) -> Vec<(String, Node<'_>)> {
        let whole_name = |function: Node<'_>| {
            let mut names: Vec<&str> = std::iter::once(function)
                .chain(around(function))
                .flat_map(|node| [self.name_of(node), Some(self.field(node, "trait"))])
                .flatten()
                .collect();
            let receiver = function.child_by_field_name("receiver");
            let receiver = receiver.and_then(|list| list.named_child(0));
            names.extend(receiver.map(|receiver| self.field(receiver, "type")));
            names.retain(|name| !name.is_empty());
            names.reverse();
            names.join(".")
        };
        self.program(self.root())
            .filter(|node| self.is_named_function(*node))
            .map(|function| (whole_name(function), function))
            .collect()
    }

    /// A node's words and signs, whatever its layout, less the named functions in it.
    pub fn own_tokens(&self, node: Node<'_>) -> Vec<&str> {
        let is_string = |node: &Node<'_>| self.syntax.strings.contains(&node.kind());
        let mut done = 0;
        walk(node, |inner| {
            inner != node && (self.is_aside(inner) || self.is_named_function(inner))
        })
        .filter(|inner| inner.child_count() == 0 || is_string(inner))
        .filter(|token| {
            let is_next = token.start_byte() >= done;
            done = done.max(token.end_byte());
            is_next
        })
        .map(|token| self.of(token))
        .collect()
    }

    /// The name that a node defines, and what it stands for.
    pub fn definition<'a>(&'a self, node: Node<'a>) -> Option<(&'a str, Node<'a>)> {
        if self.is_named_function(node) {
            return Some((self.name_of(node)?, node));
        } else if !self.syntax.definitions.contains(&node.kind()) {
            return None;
        }
        let parts = parts(node);
        let name = node.child_by_field_name("name");
        let name = name.or(node.child_by_field_name("pattern"));
        let name = self.of(name.or(parts.first().copied())?);
        let last_word = name.rsplit(['.', ' ']).next()?;
        Some((last_word, *parts.last().filter(|_| parts.len() > 1)?))
    }

    pub fn choice<'a>(&self, node: Node<'a>) -> Option<Choice<'a>> {
        let kind = node.kind();
        let is_branch = self.syntax.branches.contains(&kind);
        let is_row = self.syntax.rows.contains(&kind);
        let is_list = |node: Node<'_>| self.syntax.lists.contains(&node.kind());
        if !is_branch && !is_row && !is_list(node) {
            return None;
        }
        let mut outcome = parts(node);
        let guard = if is_branch {
            let condition = node.child_by_field_name("condition");
            let condition = condition.or(outcome.get(1).copied())?;
            let alternatives: Vec<_> = node
                .children_by_field_name("alternative", &mut node.walk())
                .collect();
            outcome.retain(|part| *part != condition && !alternatives.contains(part));
            vec![condition]
        } else if outcome.len() < 2 {
            return None;
        } else if is_row {
            vec![outcome.remove(0)]
        } else if around(node).take(2).any(is_list) {
            // A list in a list is a row, whose last value is looked up by the others.
            outcome.drain(..outcome.len() - 1).collect()
        } else {
            return None;
        };
        Some(Choice {
            node,
            guard,
            outcome,
            is_row: !is_branch,
        })
    }

    /// The left operand, the operator and the right operand.
    pub fn operation<'a>(&'a self, node: Node<'a>) -> Option<(Node<'a>, &'a str, Node<'a>)> {
        let is_one = self.syntax.operations.contains(&node.kind());
        let [left, right] = is_one.then(|| parts(node))?.try_into().ok()?;
        let operator = self.text.get(left.end_byte()..right.start_byte())?;
        Some((
            left,
            operator.trim_matches([' ', '\t', '\r', '\n', '\\']),
            right,
        ))
    }

    /// What a node calls, as it is written, and the arguments.
    pub fn call<'a>(&'a self, node: Node<'a>) -> Option<(&'a str, Vec<Node<'a>>)> {
        let is_one = self.syntax.calls.contains(&node.kind());
        let children = is_one.then(|| parts(node)).filter(|all| all.len() > 1)?;
        // Some grammars give a method's name a node beside its receiver's.
        let method = node.child_by_field_name("method");
        let callee = method.or(node.child_by_field_name("name"));
        let end = callee.unwrap_or(children[0]).end_byte();
        let callee = self.text.get(children[0].start_byte()..end)?;
        Some((callee, parts(*children.last()?)))
    }

    /// Each test's name, and its node with what decorates it.
    pub fn tests(&self) -> Vec<(String, Node<'_>)> {
        inside(self.root())
            .filter_map(|node| Some(((self.syntax.test_name)(self, node)?, node)))
            .collect()
    }

    /// A node's text, with another in place of one part of it.
    pub(crate) fn with(&self, node: Node<'_>, part: Range<usize>, text: &str) -> String {
        let before = &self.text[node.start_byte()..part.start];
        [before, text, &self.text[part.end..node.end_byte()]].concat()
    }
}

/// The last name of a path such as `strings.HasPrefix` or `str::eq`.
pub fn last_name(path: &str) -> &str {
    let name = path.rsplit(['.', ':']).next().unwrap_or_default();
    name.rsplit("->").next().unwrap_or_default().trim()
}

fn is_too_deep(tree: &Tree) -> bool {
    let mut cursor = tree.walk();
    let mut depth = 0;
    while depth <= DEEPEST {
        if cursor.goto_first_child() {
            depth += 1;
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return false;
            }
            depth -= 1;
        }
    }
    true
}
