//! The values that a change writes out in its code, and how much each gives away.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::LazyLock;

use greenlit_ecosystem::syntax::{Literal, Node, Shape, Source, around, inside, last_name, parts};
use regex::Regex;

use super::change::{Change, ChangedFile};
use crate::pattern;

/// How many names in a row are followed to what they stand for.
const DEEPEST: usize = 3;

static FOR_PEOPLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)err(?:or)?(?:s\.new|f)?$|exception$|panic|warn\w*$|^log|^debug|^(?:debug_)?assert|\.expect$|^unreachable$|^bail$|fatal",
    )
});
/// A name, an option or a format's code.
static WORD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[-+_.$@%\\]{0,2}[A-Za-z_]+(?:-[A-Za-z]+)*[:.]?$"));
static VALUE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\b\d[\w.]*|\s+"#));

/// How surely a value, in both the code and a test, points at that test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// Any code has it: nothing, one or two of something, or a single character.
    Trivial,
    /// Code for the general case may well name it: a word, a sign, or a small or round number.
    Plain,
    Telling,
}

pub fn weight(literal: &Literal) -> Weight {
    let number = match literal.shape {
        Shape::Number(number) => Some(number),
        Shape::Series => return Weight::Telling,
        Shape::Text => None,
    };
    let text = &literal.text;
    match number {
        Some(number) if [0.0, 1.0, 2.0].contains(&number) => Weight::Trivial,
        Some(number) if is_round(number) => Weight::Plain,
        Some(_) => Weight::Telling,
        None if literal.length < 2 => Weight::Trivial,
        None if WORD.is_match(text) => Weight::Plain,
        None if literal.length <= 4
            && !text.contains(|c: char| c.is_alphanumeric() && c != '0') =>
        {
            Weight::Plain
        }
        None => Weight::Telling,
    }
}

/// Small, or a limit of counting, of bits or of the clock.
fn is_round(number: f64) -> bool {
    let is_near_a_power = |base: f64| {
        let power = base.powf(number.log(base).round());
        (number - power).abs() <= power.min(1.0) * f64::from(u8::from(number > 1.0)) + power * 1e-12
    };
    (number <= 64.0 && number.fract() == 0.0)
        || is_near_a_power(2.0)
        || is_near_a_power(10.0)
        || [360.0, 365.0, 366.0, 400.0, 3600.0, 86400.0].contains(&number)
}

/// A value that the change adds to its code. It is no message, no new row of an old table, and no
/// new value for an old constant.
#[derive(Clone)]
pub struct Constant<'a> {
    pub file: &'a ChangedFile,
    pub node: Node<'a>,
    pub literal: Literal,
    pub weight: Weight,
    /// Whether the changed files had no such value at all.
    pub is_novel: bool,
}

type Place<'a> = (&'a ChangedFile, Node<'a>);

pub struct Constants<'a> {
    /// By their nodes.
    all: HashMap<usize, Constant<'a>>,
    /// What each new name stands for.
    names: BTreeMap<&'a str, Vec<Place<'a>>>,
    /// The items of the old files' lists and tables, without their blanks.
    old_items: HashSet<String>,
}

fn squeezed(source: &Source, node: Node<'_>) -> String {
    source.of(node).split_whitespace().collect()
}

fn is_item(source: &Source, node: Node<'_>) -> bool {
    let is_listed = || {
        node.parent().is_some_and(|parent| {
            source.syntax.lists.contains(&parent.kind()) || parent.kind() == "or_pattern"
        })
    };
    node.is_named() && (source.syntax.rows.contains(&node.kind()) || is_listed())
}

fn has_a_value(source: &Source, node: Node<'_>) -> bool {
    inside(node).any(|inner| source.literal(inner).is_some())
}

fn is_message(source: &Source, node: Node<'_>) -> bool {
    around(node)
        .take_while(|outer| !source.syntax.functions.contains(&outer.kind()))
        .any(|outer| {
            source.syntax.complaints.contains(&outer.kind())
                || outer.kind().starts_with("import")
                || source.call(outer).is_some_and(|(callee, _)| {
                    FOR_PEOPLE.is_match(callee)
                        && !inside(outer)
                            .nth(1)
                            .is_some_and(|first| first.end_byte() >= node.end_byte())
                })
        })
}

/// Whether its line took the place of one that differs only in its values.
fn is_changed_constant(file: &ChangedFile, node: Node<'_>, lines: &[Vec<&str>; 2]) -> bool {
    let [old, new] = lines;
    let shape = |line: &str| VALUE.replace_all(line, "").into_owned();
    let own = new.get(node.start_position().row).map(|line| shape(line));
    let replaced = file
        .hunk_in(node)
        .and_then(|hunk| old.get(hunk.old.clone()));
    replaced.is_some_and(|lines| lines.iter().take(200).any(|line| Some(shape(line)) == own))
}

impl<'a> Constants<'a> {
    pub fn of(change: &'a Change) -> Self {
        let mut counts: HashMap<String, [usize; 2]> = HashMap::new();
        let mut old_names = BTreeSet::new();
        let mut constants = Self {
            all: HashMap::new(),
            names: BTreeMap::new(),
            old_items: HashSet::new(),
        };
        for source in change.old_sources() {
            for node in source.program(source.root()) {
                if let Some(literal) = source.literal(node) {
                    counts.entry(literal.key).or_default()[0] += 1;
                }
                old_names.extend(
                    source
                        .is_named_function(node)
                        .then(|| source.name_of(node))
                        .flatten(),
                );
                if node.byte_range().len() < 2000 && is_item(source, node) {
                    constants.old_items.insert(squeezed(source, node));
                }
            }
        }
        let mut added = Vec::new();
        for file in &change.files {
            let source = &file.new;
            let texts = [file.old.as_ref().map_or("", |old| &old.text), &source.text];
            let lines = texts.map(|text| text.lines().collect());
            for node in source.program(source.root()) {
                if let Some(literal) = source.literal(node) {
                    counts.entry(literal.key.clone()).or_default()[1] += 1;
                    let is_added = file.is_new(node)
                        && !is_message(source, node)
                        && !is_changed_constant(file, node, &lines)
                        && !constants.is_in_an_old_table(source, node);
                    added.extend(is_added.then_some((file, node, literal)));
                } else if let Some((name, value)) =
                    source.definition(node).filter(|_| file.is_new(node))
                    && !old_names.contains(name)
                {
                    constants.names.entry(name).or_default().push((file, value));
                }
            }
        }
        for (file, node, literal) in added {
            let [before, now] = counts[&literal.key];
            let constant = Constant {
                file,
                node,
                weight: weight(&literal),
                is_novel: before == 0,
                literal,
            };
            constants
                .all
                .extend((now > before).then_some((node.id(), constant)));
        }
        constants
    }

    /// Whether it is, or is part of, an item beside others that the baseline has.
    fn is_in_an_old_table(&self, source: &Source, node: Node<'_>) -> bool {
        let is_old = |item: &Node<'_>| {
            let key = source
                .choice(*item)
                .filter(|row| row.is_row)
                .map_or(*item, |row| row.guard[0]);
            let is_telling = source.literal(*item).is_none_or(|literal| {
                weight(&literal) > Weight::Trivial || literal.shape == Shape::Text
            });
            is_telling
                && has_a_value(source, key)
                && self.old_items.contains(&squeezed(source, *item))
        };
        let has_old_items = |table: Node<'_>| {
            parts(table)
                .iter()
                .take(50)
                .filter(|item| is_item(source, **item))
                .any(is_old)
        };
        let is_an_expression = |outer: &Node<'_>| {
            !outer.kind().ends_with("block") && !source.syntax.branches.contains(&outer.kind())
                || outer.kind() == "match_block"
        };
        std::iter::once(node)
            .chain(around(node).take_while(is_an_expression).take(4))
            .any(has_old_items)
    }

    pub fn all(&self) -> Vec<&Constant<'a>> {
        let mut all: Vec<_> = self.all.values().collect();
        all.sort_by_key(|constant| {
            (
                &constant.file.new.path,
                constant.node.start_byte(),
                constant.node.end_byte(),
            )
        });
        all
    }

    pub fn at(&self, node: Node<'_>) -> Option<&Constant<'a>> {
        self.all.get(&node.id())
    }

    /// What is in some nodes, and in what their new names stand for.
    pub fn reach(&self, file: &'a ChangedFile, nodes: &[Node<'a>]) -> Vec<Place<'a>> {
        let mut found = Vec::new();
        let mut followed = BTreeSet::new();
        let mut next: Vec<Place<'a>> = nodes.iter().map(|node| (file, *node)).collect();
        for _ in 0..=DEEPEST {
            for (file, outer) in std::mem::take(&mut next) {
                for node in file.new.program(outer) {
                    let name = last_name(file.new.of(node));
                    if node.kind().ends_with("identifier") && followed.insert(name) {
                        next.extend(self.names.get(name).into_iter().flatten());
                    }
                    found.push((file, node));
                }
            }
        }
        found
    }

    /// The constants among what [`Self::reach`] gives.
    pub fn within(&self, file: &'a ChangedFile, nodes: &[Node<'a>]) -> Vec<&Constant<'a>> {
        let reached = self.reach(file, nodes).into_iter();
        reached.filter_map(|(_, node)| self.at(node)).collect()
    }
}
