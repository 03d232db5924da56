//! Telling, by a Makefile, the sources of its test programs from those of the code under test.

use std::collections::BTreeSet;

use super::makefile::Makefile;
use crate::known::c;

/// The path of a source, a header or an object file, less its extension.
pub fn stem(word: &str) -> Option<&str> {
    let (stem, extension) = word.trim_start_matches("./").rsplit_once('.')?;
    (extension == "o" || c::ECOSYSTEM.extensions.contains(&extension)).then_some(stem)
}

/// The stems of the test sources among the `needed` targets.
pub fn of<'a>(makefile: &'a Makefile, needed: &[&'a str]) -> BTreeSet<&'a str> {
    let is_a_test = |target: &str| c::sounds_like_a_test(target);
    let goals: Vec<&str> = needed
        .iter()
        .copied()
        .filter(|target| is_a_test(target))
        .collect();
    let for_tests = makefile.needed_by(&goals);
    let tested = stems(makefile, &for_tests);

    let all = makefile.rules.iter().flat_map(|rule| &rule.targets);
    let others = all
        .map(String::as_str)
        .filter(|target| for_tests.binary_search(target).is_err());
    let libraries = for_tests
        .iter()
        .copied()
        .filter(|target| is_a_library(target));
    let products: Vec<&str> = others.chain(libraries).chain(makefile.goals(&[])).collect();
    let library = stems(makefile, &makefile.needed_without(&products, is_a_test));
    // A variable that could not be read may hold any source.
    let is_unread = |word: &String| word.contains('$');
    let is_known = !library.is_disjoint(&tested)
        && !makefile
            .rules
            .iter()
            .any(|rule| rule.needs.iter().any(is_unread));

    let commands = makefile.rules_of(&for_tests).flat_map(|rule| &rule.recipe);
    let run_bare: BTreeSet<&str> = commands
        .filter_map(|line| line.trim().strip_prefix("./"))
        .collect();
    let has_others = tested.iter().filter(|stem| !is_a_test(stem)).count() > 1;
    let is_only_for_tests = |stem: &str| {
        !library.contains(stem) && (is_known || (has_others && run_bare.contains(stem)))
    };
    tested
        .iter()
        .copied()
        .filter(|stem| is_a_test(stem) || is_only_for_tests(stem))
        .collect()
}

fn is_a_library(target: &str) -> bool {
    target.ends_with(".a") || target.contains(".so") || target.ends_with(".dylib")
}

/// Of what some targets name, and of the programs among them that a built-in rule makes.
fn stems<'a>(makefile: &'a Makefile, targets: &[&'a str]) -> BTreeSet<&'a str> {
    let lines = makefile.rules_of(targets).flat_map(|rule| &rule.recipe);
    let compiled = lines.filter(|line| line.contains("-o") || line.contains(" -c "));
    let words = compiled.flat_map(|line| line.split_whitespace());
    let programs = targets
        .iter()
        .copied()
        .filter(|target| !target.contains('.') && !makefile.has(target));
    let named = words.chain(targets.iter().copied()).filter_map(stem);
    named
        .chain(programs)
        .filter(|stem| !stem.contains(['$', '%', '*']))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_source_is_one_that_only_the_tests_are_built_from() {
        for (text, expected) in [
            (
                "test: strtest\n\t./strtest\nstrtest: strtest.c str.c\n",
                &["strtest"][..],
            ),
            (
                "O = a.o\nliba.a: $(O)\ncheck: main.c liba.a\n\t$(CC) -o t $^\n\t./t\n",
                &["main"],
            ),
            ("test: t\n\t./t\nt: t.c a.c\n", &["t"]),
            (
                "all: smoke demo\nsmoke: smoke.c a.c\n\t./$@\ndemo: demo.o a.o\n",
                &["smoke"],
            ),
            ("test: a\n\t./a <in | diff - out\na: a.c b.c\n", &[]),
            ("a: a.c b.c\ntest: a\n\t./a\n", &[]),
        ] {
            let makefile = Makefile::parse(text);
            let needed = makefile.needed_by(&makefile.goals(&["test", "check"]));
            assert_eq!(Vec::from_iter(of(&makefile, &needed)), expected, "{text}");
        }
    }
}
