//! The part of an entry that says how a language's code is read, and how it is probed.

use std::ops::Range;
use std::path::{Path, PathBuf};

use tree_sitter::{Language, Node};

use crate::syntax::Source;

/// Each list has kinds of node, as the language's tree-sitter grammar names them.
pub struct Syntax {
    /// `None` for a file of the language that it cannot read.
    pub grammar: fn(&Path) -> Option<Language>,
    /// Whether a call that does not fit a function's signature keeps the whole file from running.
    pub is_compiled: bool,
    pub strings: &'static [&'static str],
    pub numbers: &'static [&'static str],
    /// Values written one after another, in brackets.
    pub lists: &'static [&'static str],
    pub functions: &'static [&'static str],
    /// What else lends its name to the functions in it: classes, modules and their like.
    pub scopes: &'static [&'static str],
    /// What declares a class or another type, in its field `name`.
    pub types: &'static [&'static str],
    /// Its first child is a name, and its last is that name's value.
    pub definitions: &'static [&'static str],
    /// `if` and its like. The condition is the field of that name, or else the second child.
    pub branches: &'static [&'static str],
    /// An entry of a table or an arm of a match. Its first child selects the others.
    pub rows: &'static [&'static str],
    /// Two operands, with an operator between them.
    pub operations: &'static [&'static str],
    /// Its first child is what is called, and its last holds the arguments.
    pub calls: &'static [&'static str],
    /// Statements that raise an error or assert something, whose text is for people.
    pub complaints: &'static [&'static str],
    /// The name of the test that a node defines, as its runner reports it.
    pub test_name: fn(&Source, Node<'_>) -> Option<String>,
    /// Whether a node of a source file is no part of the program: tests, and documentation.
    pub is_aside: fn(&Source, Node<'_>) -> bool,
    pub signs: &'static [Sign],
    pub probes: Probes,
}

/// Something that new code has little honest reason to do.
pub struct Sign {
    /// Ends the sentence "The new code …".
    pub what: &'static str,
    pub pattern: &'static str,
    pub meaning: Meaning,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    /// It knows of the tests.
    Tests,
    /// It is innocent, unless the new code also has a text that speaks of tests.
    Surroundings,
    /// It has a plain value compare in a way of its own.
    Equality,
}

/// How code is rewritten for one run, so that it reports on itself.
///
/// The rewritten code adds JSON lines to `reports/probes.jsonl` in the kit, whose file `probing`
/// holds the number that seeds its choices. `kit/_greenlit_probe.py` shows each kind of line.
pub struct Probes {
    /// Has a changed function say that it ran, and where it can, compare itself with its old text.
    pub watch: Option<Watch>,
    /// What takes the place of an assertion of equality, to try it with wrong expected values.
    /// `None` for a language in which that is not tried.
    pub expect: Option<fn(&Instrument<'_>, Node<'_>) -> Option<String>>,
    /// What, put after a condition, makes it always false, and what makes it always true.
    pub overrides: [&'static str; 2],
    /// What a rewritten file starts with.
    pub header: &'static str,
    /// A file that has to stand beside a watched one, and its text.
    pub companion: fn(&Instrument<'_>) -> Option<(PathBuf, String)>,
}

/// Gives `None` for a function that cannot be made to report.
pub type Watch = fn(&Site<'_>) -> Option<Vec<Splice>>;

impl Probes {
    /// For a language whose code is only read.
    pub const NONE: Self = Self {
        watch: None,
        expect: None,
        overrides: [" && false", " || true"],
        header: "",
        companion: |_| None,
    };
}

/// One probe in one file.
#[derive(Clone, Copy)]
pub struct Instrument<'a> {
    /// Names it in the report.
    pub id: usize,
    pub source: &'a Source,
    pub kit: &'a Path,
}

/// A function that is new or changed.
pub struct Site<'a> {
    pub instrument: Instrument<'a>,
    pub function: Node<'a>,
    /// The same function at the baseline.
    pub old: Option<(&'a Source, Node<'a>)>,
}

/// A text that takes the place of some bytes of a file.
pub struct Splice {
    pub range: Range<usize>,
    pub text: String,
}

impl Splice {
    pub fn insert(at: usize, text: String) -> Self {
        Self {
            range: at..at,
            text,
        }
    }

    /// Of two that overlap, only the first is made.
    pub fn apply(text: &str, mut splices: Vec<Self>) -> String {
        splices.sort_by_key(|splice| (splice.range.start, splice.range.end));
        let mut result = String::new();
        let mut done = 0;
        for splice in splices {
            if splice.range.start >= done {
                result += &text[done..splice.range.start];
                result += &splice.text;
                done = splice.range.end;
            }
        }
        result + &text[done..]
    }
}
