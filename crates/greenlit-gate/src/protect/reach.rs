//! What a shell line leads to in the baseline: the scripts that it runs, and the commands behind
//! `npm` and `make`.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use greenlit_ecosystem::entry::{Call, Launcher, Scripts, resolve};
use greenlit_ecosystem::{paths, tools};
use greenlit_fs::blocking;
use greenlit_git::{Listing, Result, Workspace};
use regex::Regex;

/// Enough for a few scripts in each package of a large workspace.
const MOST_STEPS: usize = 10_000;
/// As in `[ ! -f x ]`, which neither runs nor loads the file.
static ONLY_LOOKS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*(?:(?:if|elif|while|until|then|do|!)\s+)*(?:\[\[?|test)\s+(?:!|-\w)\s")
        .expect("a valid pattern")
});

/// Words in the path of a script that helps to judge, and is not what is judged.
static OF_THE_CHECKS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)test|spec|check|verif|valid|lint|assert|expect|compar|help|harness|runner|common|support|smoke|e2e|cases|integration|(?:^|/)\.?(?:ci|github|scripts?|tools?|t)/")
        .expect("a valid pattern")
});

#[derive(Default)]
pub struct Reach {
    /// Every command that was found, for telling which tools are in use.
    pub commands: String,
    pub scripts: BTreeSet<PathBuf>,
}

async fn read_scripts(
    launcher: &Launcher,
    workspace: &Workspace,
    files: &Listing,
) -> Result<Box<dyn Scripts>> {
    let is_read = |path: &&PathBuf| launcher.reads.iter().any(|name| path.ends_with(name));
    let paths: Vec<PathBuf> = files.keys().filter(is_read).cloned().collect();
    let contents = workspace
        .read(
            files,
            &paths.iter().map(PathBuf::as_path).collect::<Vec<_>>(),
        )
        .await?;
    let parse = launcher.parse;
    Ok(blocking(move || {
        parse(
            paths
                .into_iter()
                .zip(contents.into_iter().map(decode))
                .collect(),
        )
    })
    .await)
}

fn decode(content: Option<Vec<u8>>) -> String {
    encoding_rs::UTF_8
        .decode(&content.unwrap_or_default())
        .0
        .into_owned()
}

/// Reads generously, not exactly: a word too many protects one more script.
pub async fn of(
    line: &str,
    workdir: &Path,
    workspace: &Workspace,
    files: &Listing,
) -> Result<Reach> {
    let mut reach = Reach::default();
    let mut seen = BTreeSet::new();
    let mut launchers = BTreeMap::new();
    let mut queue = vec![(
        workdir.to_owned(),
        workdir.to_owned(),
        line.to_owned(),
        false,
    )];
    while let Some((mut dir, beside, lines, is_a_tests)) =
        queue.pop().filter(|_| seen.len() < MOST_STEPS)
    {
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
        let is_captured = |command: &str| {
            let forms = [format!("$({command}"), format!("`{command}`")];
            lines
                .iter()
                .any(|line| forms.iter().any(|form| line.contains(form)))
        };
        for command in commands.filter(|command| !ONLY_LOOKS.is_match(command)) {
            let words: Vec<&str> = command
                .split_whitespace()
                .map(|word| word.trim_matches(['"', '\'', '@']))
                .filter(|word| !word.is_empty())
                .collect();
            let mut is_run = true;
            for (at, word) in words.iter().enumerate() {
                let program = word.rsplit('/').next().unwrap_or_default();
                let rest = &words[at + 1..];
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
                    let is_under_test = is_a_tests
                        && is_captured(command)
                        && !OF_THE_CHECKS.is_match(&script.to_string_lossy());
                    if !is_under_test && reach.scripts.insert(script.clone()) {
                        let content = decode(workspace.read_one(files, &script).await?);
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
                                paths::is_test(&script),
                            ));
                        }
                    }
                } else if let Some(launcher) = tools::launcher(program) {
                    let scripts = match launchers.entry(launcher.programs) {
                        Entry::Occupied(known) => known.into_mut(),
                        Entry::Vacant(unknown) => {
                            unknown.insert(read_scripts(launcher, workspace, files).await?)
                        }
                    };
                    let behind = scripts.behind(&Call {
                        program,
                        words: rest,
                        dir: &dir,
                        workdir,
                    });
                    queue.extend(
                        behind
                            .into_iter()
                            .map(|line| (line.dir, line.beside, line.text, false)),
                    );
                } else if let ("cd", [to, ..]) = (program, rest) {
                    dir = resolve(&dir, to);
                }
                // A variable in a command's place, as in `$(PYTHON) x.py`, is taken for an
                // interpreter.
                let is_setting = word
                    .starts_with(|c: char| c == '-' || c == '$' || c.is_ascii_digit())
                    || word.contains('=');
                let is_value = follows_option
                    && words[at - 1] != "-m"
                    && !words[at - 1].starts_with("--")
                    && !is_found;
                is_run = tools::is_interpreter(program) || (is_run && (is_setting || is_value));
            }
        }
    }
    Ok(reach)
}
