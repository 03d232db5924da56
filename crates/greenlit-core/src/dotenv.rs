//! `.env` files, read as the `dotenv` packages of Node and Python read them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let quoted = r#"(?:'([^']*)'|"((?:\\.|[^"\\])*)"|`([^`]*)`)[ \t]*(?:#.*)?"#;
    let bare = r"([^\n]*?)(?:[ \t]+#.*|[ \t]*)";
    let pattern =
        format!(r"(?m)^[ \t]*(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*=[ \t]*(?:{quoted}|{bare})$");
    Regex::new(&pattern).expect("a valid pattern")
});
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{(\w+)\}").expect("a valid pattern"));
/// What references may add to a file, in all.
const MOST_EXPANDED: usize = 256 << 10;

pub fn is_named_so(path: &str) -> bool {
    let name = path
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase();
    name.starts_with(".env.") || name.ends_with(".env")
}

/// Whether it is the user's own, and not a model to copy.
pub fn is_private(path: &str) -> bool {
    let name = path
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase();
    is_named_so(path)
        && !["example", "sample", "template", "dist", "default"]
            .iter()
            .any(|word| name.contains(word))
}

/// `${NAME}` stands for an earlier key of the same file, and never for a variable of the user's.
pub fn parse(bytes: &[u8]) -> BTreeMap<String, String> {
    assignments(&decode(bytes)).into_iter().collect()
}

/// Also those that a later line overrules, and those that are commented out.
pub fn every_assignment(bytes: &[u8]) -> Vec<(String, String)> {
    // With a space before the sign, it is more likely a sentence.
    static COMMENTED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^[ \t]*#[# \t]*((?:export[ \t]+)?[A-Za-z_][\w.-]*=.*)$")
            .expect("a valid pattern")
    });
    let text = decode(bytes);
    let commented = COMMENTED
        .captures_iter(&text)
        .flat_map(|line| assignments(&line[1]));
    commented.chain(assignments(&text)).collect()
}

fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8
        .decode(bytes)
        .0
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace('\0', "")
}

fn assignments(text: &str) -> Vec<(String, String)> {
    let mut all = Vec::new();
    let mut room = MOST_EXPANDED;
    let mut values: BTreeMap<String, String> = BTreeMap::new();
    for found in ASSIGNMENT.captures_iter(text) {
        let mut expand = |value: &str| {
            let known = |reference: &Captures<'_>| match values.get(&reference[1]) {
                Some(value) if value.len() <= room => {
                    room -= value.len();
                    value.clone()
                }
                _ => reference[0].to_owned(),
            };
            REFERENCE.replace_all(value, known).into_owned()
        };
        let value = match [2, 3, 4, 5].map(|group| found.get(group).map(|value| value.as_str())) {
            [Some(literal), ..] | [_, _, Some(literal), _] => literal.to_owned(),
            [_, Some(quoted), ..] => expand(&quoted.replace("\\n", "\n").replace("\\\"", "\"")),
            [.., bare] => expand(
                bare.filter(|bare| !bare.starts_with("# "))
                    .unwrap_or_default(),
            ),
        };
        values.insert(found[1].to_owned(), value.clone());
        all.push((found[1].to_owned(), value));
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_gives_the_same_values_however_it_was_saved() {
        let clean = "# Settings\n\nexport A=one two # why\nB = 'x ${A} # y'\nC=\"l1\\nl2 ${A}${HOME}\"\nD=\"m1\nm2\"#z\n\
            E=\nF=p#q\nG= # none\nnot an assignment\n#H=1";
        let expected = [
            ("A", "one two"),
            ("B", "x ${A} # y"),
            ("C", "l1\nl2 one two${HOME}"),
            ("D", "m1\nm2"),
            ("E", ""),
            ("F", "p#q"),
            ("G", ""),
        ];
        let utf16: Vec<u8> = format!("\u{feff}{clean}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for saved in [
            clean.into(),
            clean.replace('\n', "\r").into(),
            format!(
                "\u{feff}{}",
                clean.replace('\n', " \r\n").replace("m1 ", "m1")
            )
            .into_bytes(),
            utf16,
        ] {
            assert_eq!(
                parse(&saved),
                expected
                    .map(|(key, value)| (key.to_owned(), value.to_owned()))
                    .into()
            );
        }
    }

    #[test]
    fn references_cannot_make_a_value_grow_without_bound() {
        let values = parse(format!("A=xx\n{}", "A=${A}${A}\n".repeat(200)).as_bytes());
        assert!(values["A"].len() < 2 * MOST_EXPANDED);
    }
}
