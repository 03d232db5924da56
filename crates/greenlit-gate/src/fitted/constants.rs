//! The values that a change writes out in its code.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::LazyLock;

use greenlit_ecosystem::syntax::{Literal, Node, Shape, Source, around, inside, is_name, parts};
use regex::Regex;

use super::change::{Change, ChangedFile};
use super::weight::{Weight, weight};
use super::{has_words, squeezed};
use crate::pattern;

/// How many names in a row are followed to what they stand for.
const DEEPEST: usize = 3;
/// In bytes. What is longer is searched where it stands, and not again wherever it is named.
const LONGEST_FOLLOWED: usize = 6000;
const MOST_MEANINGS: usize = 8;
/// Of those that a hunk replaced, so many are searched.
const MOST_LINES: usize = 200;

static FOR_PEOPLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)err(?:or)?(?:s\.new|f)?$|exception$|panic|warn\w*$|^log|^debug|^(?:debug_)?assert|\.expect$|^unreachable$|^bail$|fatal",
    )
});
static VALUE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\b\d[\w.]*|\s+"#));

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
    /// Whether the goal has it, as a word or more.
    pub is_in_the_goal: bool,
}

pub type Place<'a> = (&'a ChangedFile, Node<'a>);

pub struct Constants<'a> {
    /// By their nodes.
    all: HashMap<usize, Constant<'a>>,
    /// What each new name stands for. A local one is kept with the node of its function.
    names: BTreeMap<(&'a str, Option<usize>), Vec<Place<'a>>>,
    /// The keys of the old files' values.
    old_values: HashSet<String>,
    /// The items of the old files' lists and tables, without their blanks.
    old_items: HashSet<String>,
    /// In lower case.
    goal: String,
}

fn is_item(source: &Source, node: Node<'_>) -> bool {
    let is_listed = || {
        node.parent().is_some_and(|parent| {
            source.syntax.lists.contains(&parent.kind()) || parent.kind() == "or_pattern"
        })
    };
    node.is_named() && (source.syntax.rows.contains(&node.kind()) || is_listed())
}

/// The innermost first, each by its node.
fn functions_around<'a>(source: &'a Source, node: Node<'a>) -> impl Iterator<Item = usize> {
    let functions = around(node).filter(|outer| source.is_named_function(*outer));
    functions.map(|function| function.id())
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
                        && outer
                            .child(0)
                            .is_some_and(|called| called.end_byte() < node.end_byte())
                })
        })
}

/// The old lines that a node took the place of. `None` if it is not new.
fn replaced_by<'a>(
    file: &ChangedFile,
    node: Node<'_>,
    old: &'a [&'a str],
) -> Option<&'a [&'a str]> {
    let lines = old.get(file.hunk_in(node)?.old.clone())?;
    Some(&lines[..lines.len().min(MOST_LINES)])
}

/// Whether its line took the place of one that differs only in its values.
fn is_changed_constant(file: &ChangedFile, node: Node<'_>, lines: &[Vec<&str>; 2]) -> bool {
    let [old, new] = lines;
    let shape = |line: &str| VALUE.replace_all(line, "").into_owned();
    let own = new.get(node.start_position().row).map(|line| shape(line));
    replaced_by(file, node, old)
        .is_some_and(|lines| lines.iter().any(|line| Some(shape(line)) == own))
}

impl<'a> Constants<'a> {
    pub fn of(change: &'a Change, goal: &str) -> Self {
        let mut counts: HashMap<String, [usize; 2]> = HashMap::new();
        let mut old_names = BTreeSet::new();
        let mut constants = Self {
            all: HashMap::new(),
            names: BTreeMap::new(),
            old_values: HashSet::new(),
            old_items: HashSet::new(),
            goal: goal.to_lowercase(),
        };
        for source in change.old_sources() {
            for node in source.program(source.root()) {
                if let Some(literal) = source.literal(node) {
                    counts.entry(literal.key.clone()).or_default()[0] += 1;
                    constants.old_values.insert(literal.key);
                }
                old_names.extend(
                    source
                        .is_named_function(node)
                        .then(|| source.name_of(node))
                        .flatten(),
                );
                if node.byte_range().len() < 2000 && is_item(source, node) {
                    constants.old_items.insert(squeezed(source.of(node)));
                }
            }
        }
        let mut added = Vec::new();
        for file in &change.files {
            let source = &file.new;
            let texts = [file.old_text(), &source.text];
            let lines = texts.map(|text| text.lines().collect());
            for node in source.program(source.root()) {
                if let Some(literal) = source.literal(node) {
                    counts.entry(literal.key.clone()).or_default()[1] += 1;
                    let is_added = file.is_new(node)
                        && !is_message(source, node)
                        && !is_changed_constant(file, node, &lines)
                        && !constants.is_in_an_old_table(file, node, &lines[0]);
                    added.extend(is_added.then_some((file, node, literal)));
                } else if let Some((name, value)) =
                    source.definition(node).filter(|_| file.is_new(node))
                    && !old_names.contains(name)
                    && value.byte_range().len() <= LONGEST_FOLLOWED
                {
                    let is_a_field = source
                        .of(node)
                        .split('=')
                        .next()
                        .is_some_and(|target| target.contains('.'));
                    let scope = functions_around(source, node)
                        .next()
                        .filter(|_| !is_a_field);
                    constants
                        .names
                        .entry((name, scope))
                        .or_default()
                        .push((file, value));
                }
            }
        }
        for (file, node, literal) in added {
            let [before, now] = counts[&literal.key];
            let constant = Constant {
                file,
                node,
                weight: weight(&literal),
                is_novel: before == 0 && !constants.lists_old_words(&file.new, node),
                is_in_the_goal: constants.goal_has(&literal.text),
                literal,
            };
            constants
                .all
                .extend((now > before).then_some((node.id(), constant)));
        }
        constants
    }

    /// Whether it is, or is part of, an item beside others that the baseline has in the same place.
    fn is_in_an_old_table(&self, file: &ChangedFile, node: Node<'_>, old_lines: &[&str]) -> bool {
        let source = &file.new;
        let was_here = |item: Node<'_>| {
            replaced_by(file, item, old_lines)
                .is_none_or(|lines| squeezed(&lines.concat()).contains(&squeezed(source.of(item))))
        };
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
                && self.old_items.contains(&squeezed(source.of(*item)))
                && was_here(*item)
        };
        let has_old_items = |table: Node<'_>| {
            let last = table.named_child_count().saturating_sub(1) as u32;
            let ends = [0, 1, 2, last.saturating_sub(1), last].map(|at| table.named_child(at));
            ends.iter()
                .flatten()
                .any(|item| is_item(source, *item) && is_old(item))
        };
        // A comparison in a new row is no part of the table.
        let is_an_expression = |outer: &Node<'_>| {
            let kind = outer.kind();
            let is_code = kind.ends_with("block") && kind != "match_block";
            !is_code
                && !source.syntax.branches.contains(&kind)
                && !source.syntax.operations.contains(&kind)
        };
        std::iter::once(node)
            .chain(around(node).take_while(is_an_expression).take(4))
            .any(has_old_items)
    }

    /// Whether it is a list of nothing but words that the changed files had as values.
    fn lists_old_words(&self, source: &Source, list: Node<'_>) -> bool {
        let is_one = |item: Node<'_>| {
            source.literal(item).is_some_and(|item| {
                item.text.matches(char::is_alphabetic).count() > 3 && self.is_old(&item)
            })
        };
        source.syntax.lists.contains(&list.kind()) && parts(list).into_iter().all(is_one)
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

    pub fn goal_has(&self, words: &str) -> bool {
        has_words(&self.goal, &words.to_lowercase())
    }

    /// Whether the changed files had this value already.
    pub fn is_old(&self, literal: &Literal) -> bool {
        self.old_values.contains(&literal.key)
    }

    pub fn at(&self, node: Node<'_>) -> Option<&Constant<'a>> {
        self.all.get(&node.id())
    }

    /// The constant that a node is, or that it is a new name for.
    pub fn meaning(&self, file: &'a ChangedFile, node: Node<'a>) -> Option<&Constant<'a>> {
        let named = || {
            let reached = is_name(node).then(|| self.reach(file, &[node]))?;
            let (home, value) = *reached.get(1)?;
            // A variable can be given a constant after it is used.
            let is_local = functions_around(&home.new, value).next().is_some();
            self.at(value)
                .filter(|_| !is_local || value.start_byte() < node.start_byte())
        };
        self.at(node).or_else(named)
    }

    /// What is in some nodes, and in what their new names stand for.
    pub fn reach(&self, file: &'a ChangedFile, nodes: &[Node<'a>]) -> Vec<Place<'a>> {
        let mut found = Vec::new();
        let mut followed = BTreeSet::new();
        let mut next: Vec<Place<'a>> = nodes.iter().map(|node| (file, *node)).collect();
        for _ in 0..=DEEPEST {
            for (file, outer) in std::mem::take(&mut next) {
                for node in file.new.program(outer) {
                    let name = file.new.of(node);
                    if is_name(node) && followed.insert(name) {
                        let scopes = functions_around(&file.new, node).map(Some).chain([None]);
                        let meanings = scopes.filter_map(|scope| self.names.get(&(name, scope)));
                        next.extend(meanings.flatten().take(MOST_MEANINGS));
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
