//! The commands that a project says it runs: in its CI, in its scripts, and in its guide for
//! contributors.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use globset::GlobSet;
use regex::Regex;
use yaml_rust2::parser::{Event, Parser};

use crate::entry::resolve;
use crate::{paths, pattern};

/// The most telling first. Only the first are read from the repository's root for a folder in it.
#[rustfmt::skip]
const SOURCES: [&[&str]; 3] = [
    &[".{github,gitea,forgejo}/workflows/*.{yml,yaml}", ".gitlab-ci.yml", ".circleci/config.yml", ".travis.yml", "azure-pipelines.yml"],
    &["{script,scripts,bin,ci,.ci}/{test,tests,check,lint,cibuild}{,.sh}", "{run-tests,run_tests,runtests}.sh"],
    &["{,.github/,docs/}{CONTRIBUTING,Contributing,contributing}{,.md,.rst,.txt}"],
];
/// The keys of a workflow whose values are shell lines.
const SHELL_KEYS: &[&str] = &["run", "script", "before_script", "install", "command"];

static GLOBS: LazyLock<[GlobSet; 3]> = LazyLock::new(|| {
    SOURCES.map(|globs| paths::set_of(globs.iter().map(|glob| (*glob).to_owned())))
});
/// An expression of a workflow, which has blanks in it and is one word.
static EXPRESSION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\{\{.*?\}\}"));
static SPAN: LazyLock<Regex> = LazyLock::new(|| pattern("`([^`]+)`"));

/// One simple command.
#[derive(Debug)]
pub struct Stated {
    /// With no quotes. A word that has a `$` in it is known only to whoever runs the command.
    pub words: Vec<String>,
    /// Whether a machine runs it, and not only a person who follows a guide.
    pub is_enforced: bool,
}

impl Stated {
    /// What follows the program, wherever it stands: `uv run pytest -q` has `-q` for `pytest`.
    /// `None` where the command does not run it, or only installs it.
    pub fn arguments_of(&self, program: &str) -> Option<&[String]> {
        let is_it = |word: &String| word.rsplit('/').next() == Some(program);
        let (before, rest) = self.words.split_at(self.words.iter().position(is_it)?);
        let only_names = |word: &String| {
            matches!(
                &**word,
                "install" | "add" | "i" | "echo" | "which" | "--with" | "-e"
            )
        };
        (!before.iter().any(only_names)).then_some(&rest[1..])
    }
}

/// The files that speak of the folder `dir`.
pub(crate) fn sources<'a>(files: &'a [PathBuf], dir: &'a Path) -> impl Iterator<Item = &'a Path> {
    GLOBS.iter().enumerate().flat_map(move |(rank, globs)| {
        let from = if rank == 0 { Path::new("") } else { dir };
        let matches =
            move |path: &&Path| path.strip_prefix(from).is_ok_and(|own| globs.is_match(own));
        files.iter().map(PathBuf::as_path).filter(matches)
    })
}

/// The commands of one such file that run in `dir`.
pub(crate) fn read(path: &Path, text: &str, dir: &Path) -> Vec<Stated> {
    let is_guide = path
        .file_stem()
        .is_some_and(|stem| stem.eq_ignore_ascii_case("contributing"));
    let scripts = if GLOBS[0].is_match(path) {
        in_workflow(text)
    } else if is_guide {
        vec![(dir.to_owned(), in_guide(text))]
    } else {
        vec![(dir.to_owned(), text.to_owned())]
    };
    let mut found = Vec::new();
    for (mut at, script) in scripts {
        for words in commands(&script) {
            match &words[..] {
                [cd, to] if cd == "cd" => at = resolve(&at, to),
                _ if at.starts_with(dir) && (at == dir || is_for_building(&at)) => {
                    found.push(Stated {
                        words,
                        is_enforced: !is_guide,
                    })
                }
                _ => {}
            }
        }
    }
    found
}

/// As in `mkdir build && cd build && cmake ..`.
fn is_for_building(dir: &Path) -> bool {
    dir.file_name()
        .is_some_and(|name| name.to_string_lossy().contains("build"))
}

/// The simple commands of some lines of shell, as words.
pub(crate) fn commands(script: &str) -> Vec<Vec<String>> {
    let script = script.replace('\r', "").replace("\\\n", " ");
    let script = EXPRESSION.replace_all(&script, "$$_");
    let mut found = Vec::new();
    for words in script.lines().filter_map(shlex::split) {
        let mut command = Vec::new();
        for word in words.into_iter().chain([";".into()]) {
            let is_joint = matches!(&*word, "&&" | "||" | "|" | ";");
            let ends = is_joint || word.ends_with(';');
            command.extend((!is_joint).then(|| word.trim_end_matches(';').to_owned()));
            if ends && !command.is_empty() {
                found.push(std::mem::take(&mut command));
            }
        }
    }
    found
}

/// A mapping or a sequence of a workflow that is being read.
#[derive(Default)]
struct Level {
    is_mapping: bool,
    key: Option<String>,
    dir: Option<String>,
    scripts: Vec<(Option<String>, String)>,
}

/// Each script, with the folder that it runs in. It reads events, and so follows no alias.
fn in_workflow(text: &str) -> Vec<(PathBuf, String)> {
    let mut parser = Parser::new_from_str(text);
    let mut levels = vec![Level::default()];
    while let Ok((event, _)) = parser.next_token() {
        let key = levels
            .iter()
            .rev()
            .take(2)
            .find(|level| level.is_mapping)
            .and_then(|level| level.key.clone());
        let depth = levels.len();
        let level = &mut levels[depth - 1];
        match event {
            Event::StreamEnd => break,
            Event::MappingStart(..) => levels.push(Level {
                is_mapping: true,
                ..Level::default()
            }),
            Event::SequenceStart(..) => levels.push(Level::default()),
            Event::Scalar(value, ..) if level.is_mapping && level.key.is_none() => {
                level.key = Some(value)
            }
            Event::Scalar(value, ..) => {
                match key.as_deref() {
                    Some("working-directory" | "working_directory") => level.dir = Some(value),
                    Some(key) if SHELL_KEYS.contains(&key) => level.scripts.push((None, value)),
                    _ => {}
                }
                level.key = None;
            }
            Event::Alias(_) => level.key = None,
            Event::MappingEnd | Event::SequenceEnd if depth > 1 => {
                let Level { dir, scripts, .. } = levels.remove(depth - 1);
                let above = &mut levels[depth - 2];
                // `defaults.run` gives its folder to all the steps beside it.
                if matches!(above.key.take().as_deref(), Some("defaults" | "run"))
                    && scripts.is_empty()
                {
                    above.dir.clone_from(&dir);
                }
                above.scripts.extend(
                    scripts
                        .into_iter()
                        .map(|(own, script)| (own.or(dir.clone()), script)),
                );
            }
            _ => {}
        }
    }
    let scripts = levels.into_iter().flat_map(|level| level.scripts);
    scripts
        .map(|(dir, script)| (resolve(Path::new(""), &dir.unwrap_or_default()), script))
        .collect()
}

/// What is set as code: fenced or indented lines, and spans.
fn in_guide(text: &str) -> String {
    let mut is_fenced = false;
    let mut lines = Vec::new();
    for line in text.lines() {
        if line.trim_start().starts_with("```") {
            is_fenced = !is_fenced;
        } else if is_fenced || (line.starts_with(['\t', ' ']) && !line.contains('`')) {
            lines.push(line.trim_start().trim_start_matches("$ "));
        } else {
            lines.extend(
                SPAN.captures_iter(line)
                    .map(|span| span.extract::<1>().1[0]),
            );
        }
    }
    // A guide's `cd` leads into the clone.
    lines.retain(|line| !line.starts_with("cd "));
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    const WORKFLOW: &str = "jobs:\n  a:\n    steps:\n      - run: pip install pytest\n      - run: |\n          pytest -k 'a b' \\\n            \
        ${{ matrix.x }} && ruff check; mypy\n      - run: npm test\n        working-directory: web\n  b:\n    defaults:\n      run:\n        \
        working-directory: ./web\n    steps:\n      - run: npm run lint\n";

    fn lines(path: &str, text: &str, dir: &str) -> Vec<String> {
        let stated = read(path.as_ref(), text, dir.as_ref());
        stated
            .iter()
            .map(|command| command.words.join(","))
            .collect()
    }

    #[test]
    fn a_workflow_gives_each_folder_its_own_commands() {
        let path = ".github/workflows/ci.yml";
        for text in [WORKFLOW.to_owned(), WORKFLOW.replace('\n', "\r\n")] {
            assert_eq!(
                lines(path, &text, ""),
                [
                    "pip,install,pytest",
                    "pytest,-k,a b,$_",
                    "ruff,check",
                    "mypy"
                ]
            );
            assert_eq!(lines(path, &text, "web"), ["npm,test", "npm,run,lint"]);
        }
        let stated = read(path.as_ref(), WORKFLOW, "".as_ref());
        let runs: Vec<_> = stated
            .iter()
            .filter_map(|command| command.arguments_of("pytest"))
            .collect();
        assert_eq!(runs, [["-k", "a b", "$_"]]);
        assert_eq!(
            lines(
                ".gitlab-ci.yml",
                "test:\n  script:\n    - make check\n  tags:\n    - big\n",
                ""
            ),
            ["make,check"]
        );
    }

    #[test]
    fn a_guide_gives_what_is_set_as_code() {
        let guide = "Run `make check` first.\n\n```sh\ncd sums\n$ tox -e py\n```\n\nIt's easy::\n\n    pytest tests\n";
        assert_eq!(
            lines("CONTRIBUTING.md", guide, ""),
            ["make,check", "tox,-e,py", "pytest,tests"]
        );
    }

    #[test]
    fn its_sources_come_in_the_order_of_their_weight() {
        let files =
            ["CONTRIBUTING.md", "README.md", "script/test", ".travis.yml"].map(PathBuf::from);
        let found: Vec<_> = sources(&files, "".as_ref()).collect();
        assert_eq!(
            found,
            [".travis.yml", "script/test", "CONTRIBUTING.md"].map(Path::new)
        );
    }

    #[test]
    fn fuzz_workflows() {
        greenlit_mangle::text(&[WORKFLOW], |text| {
            assert!(lines(".travis.yml", text, "").len() <= text.len());
        });
    }
}
