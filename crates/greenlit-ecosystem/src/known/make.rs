//! make, whose targets lead to other commands.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::entry::{
    Call, Detection, Ecosystem, Folder, Launcher, Line, Output, Recipe, Scripts, Tool, resolve,
};

/// In the order in which make looks for them.
const MAKEFILES: &[&str] = &["GNUmakefile", "makefile", "Makefile"];
const MOST_VARIABLES: usize = 200;

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    tools: &[Tool {
        compiles: true,
        ..Tool::builds("g?make", &["Makefile", "makefile", "GNUmakefile", "*.mk"])
    }],
    output: Output {
        no_runner: &[
            r"make: \*\*\* No rule to make target '[^']+'\.  Stop\.",
            r"make: \*\*\* No targets specified and no makefile found.*",
        ],
        ..Output::NONE
    },
    detection: Some(Detection {
        title: "Make",
        reads: MAKEFILES,
        recipe,
        is_last_resort: true,
    }),
    launcher: Some(Launcher {
        programs: &["make", "gmake", "MAKE"],
        reads: MAKEFILES,
        parse: |texts| Box::new(Makefiles(texts)),
    }),
    ..Ecosystem::EMPTY
};

fn recipe(folder: &Folder<'_>) -> Option<Recipe> {
    let makefile = MAKEFILES.iter().find_map(|name| folder.text(name))?;
    let rules = makefile
        .lines()
        .filter(|line| !line.starts_with(['\t', '#']))
        .filter_map(|line| line.split_once(':'));
    let targets: Vec<&str> = rules
        .filter(|(_, rest)| !rest.starts_with('='))
        .flat_map(|(names, _)| names.split_whitespace())
        .collect();
    let target = ["test", "check"]
        .into_iter()
        .find(|target| targets.contains(target))?;
    Some(Recipe::new("make", None, &format!("make {target}")))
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
                text: recipes(text, call.words),
                dir: dir.clone(),
                beside: dir.clone(),
            })
            .collect()
    }
}

/// The recipes of the named targets (or else the first) and of all that they depend on, with the
/// variables they use.
fn recipes(makefile: &str, words: &[&str]) -> String {
    let mut rules: Vec<(Vec<&str>, &str, String)> = Vec::new();
    let mut variables = Vec::new();
    for line in makefile.lines() {
        match (
            line.split_once(':')
                .filter(|(names, rest)| !rest.starts_with('=') && !names.contains('=')),
            rules.last_mut(),
        ) {
            (_, Some((.., recipe))) if line.starts_with('\t') => {
                *recipe += &format!("{}\n", line.trim_start_matches(['\t', '@', '-']))
            }
            (Some((names, needs)), _) if !line.starts_with(['.', '#']) => {
                let (needs, recipe) = needs.split_once(';').unwrap_or((needs, ""));
                rules.push((
                    names.split_whitespace().collect(),
                    needs,
                    format!("{recipe}\n"),
                ));
            }
            _ => {
                variables.extend(line.split_once('=').map(|(name, value)| {
                    (name.trim_end_matches([':', '?', '+', ' ']), value.trim())
                }))
            }
        }
    }
    let mut wanted: Vec<&str> = words
        .iter()
        .copied()
        .filter(|word| rules.iter().any(|(names, ..)| names.contains(word)))
        .collect();
    if wanted.is_empty() {
        wanted.extend(rules.first().and_then(|(names, ..)| names.first()));
    }
    let mut text = String::new();
    while let Some(target) = wanted.pop() {
        for (_, needs, recipe) in rules.extract_if(.., |(names, ..)| names.contains(&target)) {
            wanted.extend(needs.split_whitespace());
            text += &recipe;
        }
    }
    variables
        .iter()
        .rev()
        .take(MOST_VARIABLES)
        .fold(text, |text, (name, value)| {
            let expanded = text
                .replace(&format!("$({name})"), value)
                .replace(&format!("${{{name}}}"), value);
            if expanded.len() < 1 << 20 {
                expanded
            } else {
                text
            }
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn make_leads_to_what_its_target_needs_and_no_further() {
        let makefile = "PY ?= python3\n.PHONY: test\nall:\n\tcc a.c\ntest: gen\n\t@$(PY) run.py\ngen: ; sh gen.sh\nlint:\n\truff .\n";
        assert_eq!(
            recipes(makefile, &["-s", "test"])
                .split_whitespace()
                .collect::<Vec<_>>(),
            ["python3", "run.py", "sh", "gen.sh"]
        );
        assert_eq!(recipes(makefile, &[]).trim(), "cc a.c");
    }
}
