//! What a shell line leads to in the baseline: the scripts that it runs, and the commands behind `npm` and `make`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use greenlit_git::{Listing, Result, Workspace};
use regex::Regex;

use super::packages::{self, Packages};

/// Enough for a few scripts in each package of a large workspace.
const MOST_STEPS: usize = 10_000;
const MOST_VARIABLES: usize = 200;
/// The next word after one of these, options aside, is run.
static RUNS_NEXT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:(?:ba|da|z)?sh|source|\.|python[\d.]*|node|tsx|ts-node|ruby|perl|env|exec|then|do|if|!|time|run|timeout|nice|nohup|command|stdbuf|xargs|xvfb-run|npx)$")
        .expect("a valid pattern")
});
/// As in `[ ! -f x ]`, which neither runs nor loads the file.
static ONLY_LOOKS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*(?:(?:if|elif|while|until|then|do|!)\s+)*(?:\[\[?|test)\s+(?:!|-\w)\s")
        .expect("a valid pattern")
});

#[derive(Default)]
pub struct Reach {
    /// Every command that was found, for telling which tools are in use.
    pub commands: String,
    pub scripts: BTreeSet<PathBuf>,
}

/// A folder and a path from it, as one path from the root.
fn resolve(dir: &Path, word: &str) -> PathBuf {
    let mut path = dir.to_owned();
    // `$(dirname "$0")/x` and `$ROOT/x` leave a leading slash.
    for part in word
        .split('/')
        .filter(|part| !matches!(*part, "" | ".") && !part.starts_with('$'))
    {
        if part == ".." {
            _ = path.pop()
        } else {
            path.push(part)
        }
    }
    path
}

/// Reads generously, not exactly: a word too many protects one more script.
pub async fn of(
    line: &str,
    workdir: &Path,
    workspace: &Workspace,
    files: &Listing,
) -> Result<Reach> {
    let text = async |path: &Path| -> Result<String> {
        Ok(encoding_rs::UTF_8
            .decode(&workspace.read_one(files, path).await?.unwrap_or_default())
            .0
            .into_owned())
    };
    let (mut reach, mut seen, mut packages) = (Reach::default(), BTreeSet::new(), None);
    let mut queue = vec![(workdir.to_owned(), workdir.to_owned(), line.to_owned())];
    while let Some((mut dir, beside, lines)) = queue.pop().filter(|_| seen.len() < MOST_STEPS) {
        if !seen.insert((dir.clone(), lines.clone())) {
            continue;
        }
        let lines: Vec<&str> = lines
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'))
            .collect();
        reach.commands += &(lines.join("\n") + "\n");
        let commands = lines
            .iter()
            .flat_map(|line| line.split(['&', '|', ';', '(', ')', '`']));
        for command in commands.filter(|command| !ONLY_LOOKS.is_match(command)) {
            let words: Vec<&str> = command
                .split_whitespace()
                .map(|word| word.trim_matches(['"', '\'', '@']))
                .filter(|word| !word.is_empty())
                .collect();
            let mut is_run = true;
            for (at, word) in words.iter().enumerate() {
                let (program, rest) = (
                    word.rsplit('/').next().unwrap_or_default(),
                    &words[at + 1..],
                );
                let follows_option = at > 0 && words[at - 1].starts_with('-');
                let module = word.replace('.', "/");
                let forms = if at > 0 && words[at - 1] == "-m" {
                    [format!("{module}.py"), format!("{module}/__main__.py")]
                } else {
                    [(); 2].map(|()| (*word).to_owned())
                };
                let script = [
                    resolve(&dir, &forms[0]),
                    resolve(&dir, &forms[1]),
                    resolve(&beside, word),
                ]
                .into_iter()
                .find(|path| files.contains_key(path));
                let is_found = script.is_some();
                let is_loaded = at > 0
                    && matches!(
                        words[at - 1],
                        "-r" | "--require" | "--import" | "-c" | "--config" | "-f"
                    );
                if let Some(script) = script.filter(|_| {
                    (is_run || is_loaded)
                        && !word.starts_with("/bin/")
                        && !word.starts_with("/usr/")
                }) {
                    if reach.scripts.insert(script.clone()) {
                        let content = text(&script).await?;
                        let is_shell = content
                            .lines()
                            .next()
                            .is_some_and(|first| first.starts_with("#!") && first.contains("sh"));
                        if is_shell || script.extension().is_none_or(|extension| extension == "sh")
                        {
                            queue.push((
                                dir.clone(),
                                script.parent().unwrap_or(&dir).to_owned(),
                                content,
                            ));
                        }
                    }
                } else if packages::runs_scripts(program) {
                    let packages = match &mut packages {
                        Some(packages) => packages,
                        None => packages.insert(Packages::read(workspace, files).await?),
                    };
                    for (package, line) in packages.behind(program, rest, &dir) {
                        // Nx runs a target's command from the root, and so a path may start at either place.
                        queue.push((package, workdir.to_owned(), line));
                    }
                } else if matches!(program, "make" | "gmake" | "MAKE") {
                    let moved = rest
                        .iter()
                        .skip_while(|word| **word != "-C")
                        .nth(1)
                        .map(|to| resolve(&dir, to));
                    let dir = moved.unwrap_or_else(|| dir.clone());
                    for name in ["GNUmakefile", "makefile", "Makefile"] {
                        queue.push((
                            dir.clone(),
                            dir.clone(),
                            recipes(&text(&dir.join(name)).await?, rest),
                        ));
                    }
                } else if let ("cd", [to, ..]) = (program, rest) {
                    dir = resolve(&dir, to);
                }
                // A variable in a command's place, as in `$(PYTHON) x.py`, is taken for an interpreter.
                let is_setting = word
                    .starts_with(|c: char| c == '-' || c == '$' || c.is_ascii_digit())
                    || word.contains('=');
                let is_value = follows_option
                    && words[at - 1] != "-m"
                    && !words[at - 1].starts_with("--")
                    && !is_found;
                is_run = RUNS_NEXT.is_match(program) || (is_run && (is_setting || is_value));
            }
        }
    }
    Ok(reach)
}

/// The recipes of the named targets (or else the first) and of all that they depend on, with the variables they use.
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
