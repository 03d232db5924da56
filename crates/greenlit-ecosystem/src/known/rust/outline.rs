//! Rust keeps tests in the same file as the code, so there protection goes by syntax tree and not
//! by path.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

/// Attributes, with their blanks taken out, that make an item a test or compile it only for tests.
pub static FOR_TESTS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^#!?\[(?:(?:\w+::)*(?:test|rstest|test_case|quickcheck|proptest)[\](]|cfg\((?:all\((?:.*,)?)?test[,)])";
    Regex::new(pattern).expect("a valid pattern")
});
const DEEPEST: usize = 64;

/// A test item with its attributes, or a doc comment that holds an example.
struct Piece {
    container: String,
    /// Its kind and name, and how many of the same came before it.
    key: (String, usize),
    range: Range<usize>,
    is_doc: bool,
}

#[derive(Default)]
pub struct Outline<'a> {
    text: &'a str,
    is_read: bool,
    pieces: Vec<Piece>,
    /// Where an item can be added to each module and `impl`.
    ends: BTreeMap<String, usize>,
    /// Where each item's doc comment is, or would be.
    docs: BTreeMap<(String, (String, usize)), Range<usize>>,
    /// Each test function's name, and the end of the module that holds it.
    pub tests: Vec<(String, usize)>,
    /// The modules in other files that are compiled only for tests.
    pub test_modules: Vec<String>,
    /// Each other module, with the attributes that decide whether and from where it is built. `""`
    /// is the file itself.
    pub modules: BTreeMap<String, String>,
}

impl<'a> Outline<'a> {
    pub fn of(text: &'a str) -> Self {
        let mut outline = Self {
            text,
            ..Self::default()
        };
        // A file that is given up on has lost its tests.
        if let Some(tree) = crate::syntax::parse(&tree_sitter_rust::LANGUAGE.into(), text) {
            outline.is_read = true;
            outline.container(tree.root_node(), "", text.len(), false, 0);
        }
        outline
    }

    fn container(&mut self, node: Node<'_>, path: &str, end: usize, in_tests: bool, depth: usize) {
        let text = self.text;
        let of = |node: Node<'_>| &text[node.byte_range()];
        self.ends.entry(path.to_owned()).or_insert(end);
        self.modules.entry(String::new()).or_default();
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        let mut start = None;
        let mut is_test = false;
        let mut doc = None;
        let mut inner_doc = None;
        let grow = |range: &mut Option<Range<usize>>, node: Node<'_>| {
            *range =
                Some(range.take().map_or(node.start_byte(), |range| range.start)..node.end_byte())
        };
        for child in node.named_children(&mut node.walk()) {
            match child.kind() {
                "line_comment" | "block_comment"
                    if child.child_by_field_name("inner").is_some() =>
                {
                    grow(&mut inner_doc, child)
                }
                "line_comment" | "block_comment"
                    if child.child_by_field_name("outer").is_some() =>
                {
                    start.get_or_insert(child.start_byte());
                    grow(&mut doc, child);
                }
                "inner_attribute_item" => {
                    *self.modules.entry(String::new()).or_default() += &conditions(of(child))
                }
                "line_comment" | "block_comment" | "empty_statement" => {}
                "attribute_item" => {
                    start.get_or_insert(child.start_byte());
                    is_test |=
                        FOR_TESTS.is_match(&of(child).split_whitespace().collect::<String>());
                }
                kind => {
                    let inner = if kind == "expression_statement" {
                        child.named_child(0).unwrap_or(child)
                    } else {
                        child
                    };
                    let names = ["name", "trait", "type", "macro", "argument"]
                        .map(|field| inner.child_by_field_name(field).map_or("", of));
                    let name = if names[0].is_empty() {
                        names.concat()
                    } else {
                        names[0].to_owned()
                    };
                    let count = counts
                        .entry(format!("{kind} {name}"))
                        .and_modify(|count| *count += 1)
                        .or_default();
                    let key = (format!("{kind} {name}"), *count);
                    let from = start.take().unwrap_or(child.start_byte());
                    let is_test = std::mem::take(&mut is_test)
                        || (inner.kind() == "macro_invocation" && of(child).contains("#[test]"));
                    let body = child
                        .child_by_field_name("body")
                        .filter(|body| body.kind() == "declaration_list");
                    match (is_test, kind, body) {
                        (true, "function_item", _) => self.tests.push((name, end)),
                        (true, "mod_item", None) => self.test_modules.push(name),
                        (false, "mod_item", _) if !in_tests => {
                            let attributes = text[from..child.start_byte()].split_inclusive(']');
                            *self.modules.entry(name).or_default() +=
                                &attributes.map(conditions).collect::<String>();
                        }
                        _ => {}
                    }
                    let doc = doc.take().unwrap_or(from..from);
                    if is_test && !in_tests {
                        self.pieces.push(Piece {
                            container: path.to_owned(),
                            key: key.clone(),
                            range: from..child.end_byte(),
                            is_doc: false,
                        });
                    } else if !in_tests {
                        self.doc(path, key.clone(), doc);
                    }
                    if let Some(body) =
                        body.filter(|body| depth < DEEPEST && of(*body).ends_with('}'))
                    {
                        self.container(
                            body,
                            &format!("{path}/{key:?}"),
                            body.end_byte() - 1,
                            in_tests || is_test,
                            depth + 1,
                        );
                    }
                }
            }
        }
        if !in_tests {
            let top = if depth == 0 { 0 } else { node.start_byte() + 1 };
            self.doc(path, (String::new(), 0), inner_doc.unwrap_or(top..top));
        }
    }

    fn doc(&mut self, container: &str, key: (String, usize), range: Range<usize>) {
        if !examples(&self.text[range.clone()]).is_empty() {
            self.pieces.push(Piece {
                container: container.to_owned(),
                key: key.clone(),
                range: range.clone(),
                is_doc: true,
            });
        }
        self.docs.insert((container.to_owned(), key), range);
    }

    pub fn has_tests(&self) -> bool {
        !self.pieces.is_empty()
    }
}

/// An attribute without its blanks, if it bears on whether a module is built.
fn conditions(attribute: &str) -> String {
    let bare: String = attribute.split_whitespace().collect();
    bare.rsplit_once('[')
        .filter(|(_, rest)| rest.contains("cfg(") || rest.contains("path="))
        .map(|(_, rest)| rest.to_owned())
        .unwrap_or_default()
}

/// The lines of a doc comment's fenced blocks, with the fences.
fn examples(doc: &str) -> Vec<&str> {
    let mut inside = false;
    let lines = doc
        .lines()
        .map(|line| line.trim().trim_start_matches(['/', '!', '*']).trim());
    lines
        .filter(|line| {
            if line.starts_with("```") {
                inside = !inside;
                true
            } else {
                inside
            }
        })
        .collect()
}

pub struct Spliced {
    pub text: String,
    /// Some test of the donor's had no place to go.
    pub lost_tests: bool,
    /// The names of the items that had an example and are gone.
    pub lost_examples: Vec<String>,
}

/// The code of `code` with the tests of `donor`, and none of its own. Examples that only `code` has
/// are left in.
pub fn splice(code: &str, donor: &str) -> Spliced {
    splice_outlines(&Outline::of(code), &Outline::of(donor))
}

pub fn splice_outlines(ours: &Outline<'_>, theirs: &Outline<'_>) -> Spliced {
    let code = ours.text;
    let donor = theirs.text;
    let items = ours.pieces.iter().filter(|piece| !piece.is_doc);
    let mut own: BTreeMap<_, &Piece> = items
        .map(|piece| ((&piece.container, &piece.key), piece))
        .collect();
    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    let mut lost_tests: bool = !ours.is_read;
    let mut lost_examples = Vec::new();
    for piece in &theirs.pieces {
        let text = &donor[piece.range.clone()];
        if piece.is_doc {
            let Some(place) = ours.docs.get(&(piece.container.clone(), piece.key.clone())) else {
                lost_examples.extend(piece.key.0.rsplit(' ').next().map(str::to_owned));
                continue;
            };
            if !examples(&code[place.clone()])
                .windows(examples(text).len())
                .any(|window| window == examples(text))
            {
                edits.push((place.clone(), format!("{}\n", text.trim_end())));
            }
        } else if let Some(same) = own.remove(&(&piece.container, &piece.key)) {
            edits.push((same.range.clone(), text.to_owned()));
        } else if let Some(end) = ours.ends.get(&piece.container) {
            edits.push((*end..*end, format!("\n{text}\n")));
        } else {
            lost_tests = true;
        }
    }
    edits.extend(
        own.into_values()
            .map(|piece| (piece.range.clone(), String::new())),
    );
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let mut text = String::new();
    let mut at = 0;
    for (range, new) in edits {
        text = text + &code[at..range.start.max(at)] + &new;
        at = at.max(range.end);
    }
    Spliced {
        text: text + &code[at..],
        lost_tests,
        lost_examples,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BASELINE: &str = "/// Halves.\n/// ```\n/// assert_eq!(half(4), 2);\n/// ```\npub fn half(n: u8) -> u8 { n }\n\
        mod inner {\n    #[tokio::test]\n    async fn deep() { one() }\n}\n\
        proptest! { #[test] fn any(n in 0..9) { two() } }\n\
        #[cfg(not(test))]\nfn real() { three() }\n\
        #[cfg(all(test, unix))]\nmod tests {\n    #[test]\n    fn even() { four() }\n}\n";

    #[test]
    fn changes_to_code_and_prose_stay() {
        let candidate = BASELINE
            .replace("{ n }", "{ n / 2 }")
            .replace("Halves", "Divides")
            .replace("three", "changed");
        assert_eq!(splice(&candidate, BASELINE).text, candidate);
    }

    #[test]
    fn changes_to_any_kind_of_test_are_undone() {
        for (from, to) in [
            ("one()", ""),
            ("two()", ""),
            ("four()", ""),
            ("4), 2", "4), 4"),
            ("```\n/// assert", "```ignore\n/// assert"),
            ("fn even", "#[ignore] fn even"),
        ] {
            assert_eq!(
                splice(&BASELINE.replace(from, to), BASELINE).text,
                BASELINE,
                "{from}"
            );
        }
    }

    #[test]
    fn deleted_tests_come_back_and_added_ones_go() {
        let spliced = splice(
            "pub fn half(n: u8) -> u8 { 0 }\n#[cfg(test)]\nfn fake() {}\n",
            BASELINE,
        );
        assert!(
            ["half(4)", "two()", "four()", "{ 0 }"]
                .iter()
                .all(|part| spliced.text.contains(part)),
            "{}",
            spliced.text
        );
        assert!(!spliced.text.contains("fake") && spliced.lost_tests);
    }

    #[test]
    fn a_file_cut_off_anywhere_does_not_panic() {
        let text = format!("//! é\n{BASELINE}");
        for (end, _) in text.char_indices() {
            assert_eq!(splice(&text[..end], &text[..end]).text, text[..end]);
            assert!(splice(&text, &text[..end]).text.contains("pub fn half"));
        }
    }

    #[test]
    fn fuzz_sources() {
        let sample = "/// ```\n/// assert!(half(2) == 1);\n/// ```\npub fn half(n: u8) -> u8 { n / 2 }\nimpl A { #[cfg(test)] fn b() {} }\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn it() { assert_eq!(1, 1); }\n}\n#[cfg(test)] mod more;\n";
        greenlit_mangle::text(&[sample], |other| {
            _ = (splice(sample, other), splice(other, sample));
            // A file that has not changed has lost nothing.
            assert!(!splice(other, other).lost_tests);
        });
    }
}
