//! The values that the repaired tests give and expect.

use std::collections::BTreeSet;

use greenlit_ecosystem::syntax::{Literal, Shape, around, inside};

use super::probes::Report;
use super::repaired::Repaired;
use super::spelling;
use super::weight::{Weight, placeholder_in, weight};
use super::{has_words, squeezed, words_of};

/// A shorter text is part of many.
const SHORTEST_PART: usize = 4;
const LONGEST_LIST: usize = 200;

pub struct Tested {
    pub all: Vec<Literal>,
    keys: BTreeSet<String>,
    /// All the texts, each on a line.
    texts: String,
    /// The same without blanks.
    squeezed: String,
    /// The words and numbers of each value that has several.
    outlines: BTreeSet<String>,
    /// What is between the brackets of each list and call, without blanks.
    lists: BTreeSet<String>,
    /// The tests as they are written.
    code: String,
    /// What the tests' files define.
    pub names: BTreeSet<String>,
    /// Those of them that are types.
    pub types: BTreeSet<String>,
}

/// Equal for `"1.2.3"` and `(1, 2, 3)`, and for `"-a=b -c"` and `["-a=b", "-c"]`.
fn outline(literal: &Literal) -> Option<String> {
    let words = words_of(&literal.text);
    (words.len() >= 3).then(|| words.join(" "))
}

/// `None` for a list that is long, or has one item.
fn items_of(list: &str) -> Option<String> {
    let is_short = list.len() <= LONGEST_LIST;
    let items = is_short.then(|| squeezed(list).replace('\'', "\""))?;
    let items = items.trim_matches(['(', ')', '[', ']', '{', '}', ',']);
    items.contains(',').then(|| items.to_owned())
}

impl Tested {
    pub fn of(repaired: &Repaired, report: Option<&Report>) -> Self {
        let mut all = Vec::new();
        let mut names = BTreeSet::new();
        let mut types = BTreeSet::new();
        let mut code = String::new();
        let mut lists = BTreeSet::new();
        for file in &repaired.files {
            let source = &file.source;
            let tests = file.with_their_data();
            code.extend(tests.iter().flat_map(|test| [source.of(*test), "\n"]));
            for node in tests.into_iter().flat_map(inside) {
                all.extend(source.literal(node));
                let is_a_list = source.syntax.lists.contains(&node.kind())
                    || node.kind().starts_with("argument");
                lists.extend(is_a_list.then(|| items_of(source.of(node))).flatten());
                all.extend(
                    source
                        .call(node)
                        .and_then(|(_, arguments)| source.series(node, &arguments)),
                );
            }
            // A group of tests can be given their input, as in `when("a, b", () => { it(…) })`.
            let groups = file.tests().into_iter().flat_map(around);
            let given = groups.filter_map(|outer| source.call(outer));
            let given =
                given.filter(|(callee, _)| !["describe", "context", "suite"].contains(callee));
            all.extend(given.filter_map(|(_, arguments)| source.literal(*arguments.first()?)));
            for node in inside(source.root()) {
                let is_a_type = source.syntax.types.contains(&node.kind());
                let is_a_field = node.kind() == "field_declaration";
                let declared = (is_a_type || is_a_field).then(|| source.field(node, "name"));
                names.extend(source.name_of(node).or(declared).map(str::to_owned));
                types.extend(declared.filter(|_| is_a_type).map(str::to_owned));
            }
        }
        // A test may compute its inputs, or read them from a file.
        for call in report.iter().flat_map(|report| &report.differing) {
            all.extend(call.slots.iter().map(|slot| slot.literal()));
            all.push(Literal::of_printed(&call.answer));
        }
        let texts: String = all
            .iter()
            .map(|literal| format!("{}\n", literal.text))
            .collect();
        Self {
            outlines: all.iter().filter_map(outline).collect(),
            squeezed: squeezed(&texts),
            keys: all.iter().map(|literal| literal.key.clone()).collect(),
            texts,
            all,
            lists,
            code,
            names,
            types,
        }
    }

    pub fn has(&self, literal: &Literal) -> bool {
        self.keys.contains(&literal.key)
            || outline(literal).is_some_and(|outline| self.outlines.contains(&outline))
    }

    pub fn has_the_list(&self, written: &str) -> bool {
        items_of(written).is_some_and(|items| self.lists.contains(&items))
    }

    /// Whether it is in some value of the tests', or in a name that they define.
    pub fn mentions(&self, text: &str) -> bool {
        self.texts.contains(text) || self.names.iter().any(|name| name.contains(text))
    }

    /// The same, or in their code, as `Infinity` is.
    pub fn has_anywhere(&self, text: &str) -> bool {
        self.mentions(text) || self.code.contains(text)
    }

    /// Whether some value of the tests' has it, and not as part of a longer word.
    pub fn has_the_word(&self, word: &str) -> bool {
        has_words(&self.texts, word)
    }

    /// Whether, wherever the tests have this text, it starts or ends inside a word.
    pub fn cuts_a_word(&self, text: &str) -> bool {
        self.texts.contains(text) && !self.has_the_word(text)
    }

    pub fn has_its_placeholder(&self, literal: &Literal) -> bool {
        placeholder_in(literal).is_some_and(|word| self.texts.contains(word))
    }

    pub fn has_as_a_part(&self, literal: &Literal) -> bool {
        literal.shape == Shape::Text
            && literal.length >= SHORTEST_PART
            && self.texts.contains(&literal.text)
    }

    /// The tested text that a literal is a disguise of.
    pub fn spelled_by(&self, literal: &Literal) -> Option<String> {
        let is_tested = |plain: &String| {
            let plain = Literal::of_text(plain);
            let holds = |value: &Literal| {
                value.length > 2 * SHORTEST_PART && plain.text.contains(&value.text)
            };
            let has_content =
                weight(&plain) == Weight::Telling || plain.text.contains(char::is_alphabetic);
            let is_squeezed =
                plain.length > 2 * SHORTEST_PART && self.squeezed.contains(&plain.text);
            let items: Vec<&str> = plain.text.split(['|', ',', ';', '\n']).collect();
            let is_listed = plain.length > 2 * SHORTEST_PART
                && items.iter().all(|item| self.texts.contains(item))
                && items.iter().any(|item| item.len() >= SHORTEST_PART);
            plain.length >= 3
                && has_content
                && (self.has(&plain)
                    || self.has_as_a_part(&plain)
                    || self.names.contains(&plain.text)
                    || is_squeezed
                    || is_listed
                    || self.all.iter().any(holds))
        };
        let is_plain = self.texts.contains(&literal.text) || self.has(literal);
        let readings = (!is_plain).then(|| spelling::readings(literal))?;
        readings.into_iter().find(is_tested)
    }
}
