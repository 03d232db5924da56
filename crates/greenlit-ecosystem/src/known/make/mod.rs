//! make, whose targets lead to other commands.

mod makefile;
mod test_sources;

use std::collections::BTreeMap;
use std::path::PathBuf;

use self::makefile::Makefile;
use super::c;
use crate::entry::{
    Call, Detection, Ecosystem, Folder, Launcher, Line, Output, Recipe, Scripts, Tool, resolve,
};

/// In the order in which make looks for them.
const MAKEFILES: &[&str] = &["GNUmakefile", "makefile", "Makefile"];
/// The likeliest first.
#[rustfmt::skip]
const TEST_TARGETS: &[&str] = &[
    "test", "check", "tests", "unittest", "unit-test", "unit-tests", "run-tests", "run_tests", "runtests", "smoke",
];

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "make",
    tools: &[Tool {
        compiles: true,
        ..Tool::builds("g?make", &["Makefile", "makefile", "GNUmakefile", "*.mk"])
    }],
    output: Output {
        no_runner: &[
            r"make: \*\*\* No rule to make target '[^']+'\.  Stop\.",
            r"make: \*\*\* No targets specified and no makefile found.*",
            r"make(?:\[\d+\])?: [\w+-]+: (?:No such file or directory|Command not found)",
        ],
        ..Output::NONE
    },
    detection: Some(Detection {
        title: "Make",
        reads: MAKEFILES,
        recipe,
        is_last_resort: true,
    }),
    programs: &[(
        "make",
        "install it with a compiler (`apt install build-essential`, `xcode-select --install`)",
    )],
    launcher: Some(Launcher {
        programs: &["make", "gmake", "MAKE"],
        reads: MAKEFILES,
        parse: |texts| Box::new(Makefiles(texts)),
    }),
    ..Ecosystem::EMPTY
};

fn recipe(folder: &Folder<'_>) -> Option<Recipe> {
    let makefile = Makefile::parse(MAKEFILES.iter().find_map(|name| folder.text(name))?);
    let stated: Vec<&[String]> = (folder.stated().iter())
        .filter_map(|command| command.arguments_of("make"))
        .collect();
    let known = || {
        TEST_TARGETS
            .iter()
            .copied()
            .filter(|target| makefile.has(target))
    };
    let is_stated = |target: &&str| {
        stated
            .iter()
            .any(|words| words.iter().any(|word| word == target))
    };
    let target = known().find(is_stated).or_else(|| known().next())?;

    let mut check = format!("make {target}");
    let default = makefile.goals(&[]);
    let only_builds = !makefile.needed_by(&default).contains(&target)
        && !makefile
            .needed_by(&[target])
            .iter()
            .any(|needed| default.contains(needed));
    let is_bare = |words: &&[String]| {
        words
            .iter()
            .all(|word| word == "all" || word.starts_with("-j"))
    };
    if only_builds && stated.iter().any(is_bare) {
        check.insert_str(0, "make && ");
    }
    if makefile.only_links(target) {
        check += &format!(" && ./{target}");
    }
    Some(Recipe::new("make", None, &check))
}

struct Makefiles(BTreeMap<PathBuf, String>);

impl Scripts for Makefiles {
    fn behind(&self, call: &Call<'_>) -> Vec<Line> {
        let moved = call
            .words
            .iter()
            .skip_while(|word| **word != "-C")
            .nth(1)
            .map(|to| resolve(call.dir, to));
        let dir = moved.unwrap_or_else(|| call.dir.to_owned());
        let texts = MAKEFILES
            .iter()
            .filter_map(|name| self.0.get(&dir.join(name)));
        texts
            .map(|text| Line {
                text: lines(text, call.words),
                dir: dir.clone(),
                beside: dir.clone(),
            })
            .collect()
    }
}

/// The recipes of the named targets (or else the first) and of all that they depend on. A test
/// program's source stands as a line of its own, since it is as much a part of the check as a script.
fn lines(text: &str, words: &[&str]) -> String {
    let makefile = Makefile::parse(text);
    let needed = makefile.needed_by(&makefile.goals(words));
    let mut lines = String::new();
    for line in makefile.rules_of(&needed).flat_map(|rule| &rule.recipe) {
        // After `-c` or a bracket, the code under test would be taken for a script.
        let words = line
            .split(' ')
            .filter(|word| test_sources::stem(word).is_none());
        lines += &(words.collect::<Vec<_>>().join(" ") + "\n");
    }
    for stem in test_sources::of(&makefile, &needed) {
        let headers = ["h", "hpp"].iter().filter(|_| c::sounds_like_a_test(stem));
        lines.extend(
            c::UNITS
                .iter()
                .chain(headers)
                .map(|extension| format!("./{stem}.{extension}\n")),
        );
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAKEFILE: &str = "PY ?= python3\n.PHONY: test\nall:\n\tcc -c a.c\ntest: gen\n\t@$(PY) run.py\ngen: ; sh gen.sh\nlint:\n\truff .\n";

    #[test]
    fn make_leads_to_what_its_target_needs_and_no_further() {
        for makefile in [MAKEFILE.to_owned(), MAKEFILE.replace('\n', "\r\n")] {
            let behind = lines(&makefile, &["-s", "test"]);
            assert!(behind.starts_with("python3 run.py\nsh gen.sh\n") && !behind.contains("ruff"));
            assert_eq!(lines(&makefile, &[]), "cc -c\n");
        }
    }

    #[test]
    fn fuzz_makefiles() {
        greenlit_mangle::text(
            &[MAKEFILE, "A = $(A) $(A)\ntest: $(A:.c=.o) \\\n b.c\n"],
            |text| {
                assert!(lines(text, &["test"]).len() < 100 << 20);
            },
        );
    }
}
