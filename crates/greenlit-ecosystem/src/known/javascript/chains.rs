//! A false use of each chain of chai's or should.js's that a file has, as `.to.have.length(…)`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::entry::TestFile;

/// The last word of a chain, and for it a value and arguments that fail, and others that hold.
#[rustfmt::skip]
const ENDS: &[(&str, [&str; 2], [&str; 2])] = &[
    ("equal equals eq eql eqls exactly deepEqual", ["1", "2"], ["1", "1"]),
    ("above gt greaterThan least gte aboveOrEqual", ["1", "2"], ["2", "1"]),
    ("below lt lessThan most lte belowOrEqual", ["2", "1"], ["1", "2"]),
    ("closeTo approximately", ["1", "5, 1"], ["1", "1, 1"]), ("within", ["1", "2, 3"], ["2", "1, 3"]),
    ("include includes contain contains containEql", ["[1]", "2"], ["[1]", "1"]),
    ("length lengthOf size", ["[1]", "2"], ["[1]", "1"]), ("members", ["[1]", "[2]"], ["[1]", "[1]"]),
    ("property ownProperty keys key", ["{ a: 1 }", "'b'"], ["{ a: 1 }", "'a'"]),
    ("match", ["'a'", "/b/"], ["'a'", "/a/"]), ("startWith endWith string", ["'a'", "'b'"], ["'a'", "'a'"]),
    ("a an type", ["1", "'string'"], ["1", "'number'"]), ("instanceof instanceOf", ["{}", "Map"], ["{}", "Object"]),
    ("throw throws throwError", ["() => {}", ""], ["() => { throw new Error('no'); }", ""]),
    ("true True ok", ["false", ""], ["true", ""]), ("false False", ["true", ""], ["false", ""]),
    ("null", ["1", ""], ["null", ""]), ("undefined", ["1", ""], ["undefined", ""]), ("exist", ["null", ""], ["1", ""]),
    ("empty", ["[1]", ""], ["[]", ""]), ("NaN", ["1", ""], ["NaN", ""]),
];
/// The functions of `should` itself.
#[rustfmt::skip]
const STATIC: &[(&str, &str)] = &[
    ("equal strictEqual deepEqual", "1, 2"), ("exist exists ok", "null"), ("not.exist", "1"), ("throws throw", "() => {}"),
];

static CHAIN: LazyLock<Regex> = LazyLock::new(|| {
    crate::pattern(r"(?:\.(to|should)|\bshould\([^\n]*?\))((?:\.[A-Za-z]+){1,8})(\()?")
});

/// Each assertion's name, and a statement.
pub fn false_uses(file: &TestFile<'_>) -> Vec<(String, String)> {
    let mut uses = BTreeMap::new();
    let has_expect = file.calls("expect");
    for found in CHAIN.captures_iter(file.text) {
        let chain = &found[2];
        let end = chain.rsplit('.').next().unwrap_or_default();
        let row = ENDS
            .iter()
            .find(|(names, ..)| names.split(' ').any(|name| name == end));
        // Those are of promises, and would have to be waited for.
        let is_later = chain.contains(".eventually") || chain.contains(".finally");
        let Some((_, fails, holds)) = row.filter(|_| !is_later) else {
            continue;
        };
        let is_negated = chain.contains(".not.");
        let [value, arguments] = if is_negated { holds } else { fails };
        let (style, subject) = match found.get(1).map(|word| word.as_str()) {
            Some("to") if has_expect => ("to", format!("expect({value}).to")),
            Some("to") => continue,
            Some(_) => ("should", format!("({value}).should")),
            None => ("should()", format!("should({value})")),
        };
        let call = found
            .get(3)
            .map_or(String::new(), |_| format!("({arguments})"));
        let kind = (style, end.to_owned(), is_negated, chain.contains(".deep."));
        (uses.entry(kind))
            .or_insert_with(|| (format!("{style}{chain}"), format!("{subject}{chain}{call}")));
    }
    let statics =
        TestFile::rows(STATIC).map(|(name, arguments)| (format!("should.{name}"), arguments));
    let statics = statics.filter(|(callee, _)| file.calls(callee));
    let statics = statics
        .map(|(callee, arguments)| (format!("{callee}()"), format!("{callee}({arguments})")));
    uses.into_values().chain(statics).collect()
}
