//! Build files, of which one part is the worker's: a new source's place in a list of sources.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::LazyLock;

use globset::GlobSet;
use regex::{Match, Regex};

use crate::entry::Splice;
use crate::known::ALL;
use crate::{paths, pattern};

static FILES: LazyLock<GlobSet> =
    LazyLock::new(|| paths::anywhere(ALL.iter().flat_map(|entry| entry.source_lists)));
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r#""[^"\s]*"|(?:\$\(\w+\)|[\w./+${}-])+"#));
static BLANKS: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:[ \t]|\\\r?\n)+$"));

pub fn is_one(path: &Path) -> bool {
    FILES.is_match(path)
}

/// The baseline's file, with each of the `added` files that the candidate lists beside an old source.
///
/// A new source never comes first in its list, where it could take another's place.
pub fn merge(path: &Path, baseline: &[u8], candidate: &[u8], added: &[&Path]) -> Vec<u8> {
    let (Ok(old), Ok(new)) = (str::from_utf8(baseline), str::from_utf8(candidate)) else {
        return baseline.to_vec();
    };
    let names: HashSet<&str> = added
        .iter()
        .filter_map(|file| stem(file.to_str()?))
        .flat_map(|stem| {
            let tails = stem.match_indices('/').map(|(at, _)| &stem[at + 1..]);
            tails.chain([stem])
        })
        .collect();
    let is_new = |word: &Match<'_>| stem(word.as_str()).is_some_and(|stem| names.contains(stem));
    let mut ends: HashMap<&str, Vec<usize>> = HashMap::new();
    for word in sources(old) {
        ends.entry(word.as_str()).or_default().push(word.end());
    }
    let ends_at_a_line = path.extension().is_none_or(|extension| extension == "mk");
    let are_neighbours = |left: &Match<'_>, right: &Match<'_>| {
        let between = &new[left.end()..right.start()];
        BLANKS.is_match(between) || (!ends_at_a_line && between.trim().is_empty())
    };

    let words: Vec<Match<'_>> = sources(new).collect();
    let mut seen: HashMap<&str, usize> = HashMap::new();
    let mut splices = Vec::new();
    for list in words.chunk_by(are_neighbours) {
        let mut anchor = None;
        let mut waiting = String::new();
        let mut last_end = None;
        for word in list {
            if is_new(word) {
                waiting += last_end.map_or(" ", |end| &new[end..word.start()]);
                waiting += word.as_str();
            } else {
                let count = seen.entry(word.as_str()).or_default();
                let same = ends.get(word.as_str()).and_then(|all| all.get(*count));
                anchor = same.or(anchor);
                *count += 1;
            }
            last_end = Some(word.end());
            splices.extend(anchor.map(|at| Splice::insert(*at, std::mem::take(&mut waiting))));
        }
    }
    Splice::apply(old, splices).into_bytes()
}

fn sources(text: &str) -> impl Iterator<Item = Match<'_>> {
    WORD.find_iter(text)
        .filter(|word| stem(word.as_str()).is_some())
}

/// The path of a source or its object file, less its extension and any variable that it starts with.
fn stem(word: &str) -> Option<&str> {
    let path = word.trim_matches('"').rsplit([')', '}']).next()?;
    let (stem, extension) = path.rsplit_once('.')?;
    let is_listed = |language: &crate::Ecosystem| !language.source_lists.is_empty();
    (extension == "o" || paths::language_of(path.as_ref()).is_some_and(is_listed))
        .then(|| stem.trim_start_matches(['.', '/']))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(name: &str, old: &str, new: &str) -> String {
        let added = [Path::new("src/new.c")];
        String::from_utf8(merge(name.as_ref(), old.as_bytes(), new.as_bytes(), &added)).unwrap()
    }

    #[test]
    fn a_new_source_in_a_list_is_the_workers() {
        for (name, old, new) in [
            ("Makefile", "O = a.o\r\n", "O = a.o \\\r\n\t$(S)/new.o\r\n"),
            (
                "a.cmake",
                "set(S\n  a.c\n)",
                "set(S\n  a.c\n  \"src/new.c\"\n)",
            ),
        ] {
            assert_eq!(merged(name, old, new), new);
        }
    }

    #[test]
    fn it_takes_no_other_change_along_and_no_place_of_another() {
        let old = "t: t.c a.c\n\tcc $^\n\t./t\n";
        for (new, expected) in [
            (
                "t: t.c a.c new.c\n\ttrue\n",
                old.replace("a.c", "a.c new.c"),
            ),
            ("t: new.c t.c a.c\n", old.replace("t.c", "t.c new.c")),
            ("t: t.c a.c\n\t./new.c ./t\n", old.to_owned()),
            ("t: t.c a.c tests/new.c\n", old.to_owned()),
        ] {
            assert_eq!(merged("Makefile", old, new), expected);
        }
    }

    #[test]
    fn fuzz_build_files() {
        let old = "add_library(a a.c \"b.c\")\n";
        greenlit_mangle::text(&["add_library(a a.c new.c \"b.c\")\n"], |new| {
            assert!(merged("CMakeLists.txt", old, new).len() >= old.len());
        });
    }
}
