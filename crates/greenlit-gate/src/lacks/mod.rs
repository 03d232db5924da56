//! Telling a stage that fails at the seed for want of something from one whose tests fail.
//!
//! The same words come from a bug and from a broken environment. So a clue in the output counts only
//! where the machine or the repository bears it out, and never where the goal speaks of the thing.

mod clues;
mod paths;
mod ports;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use greenlit_core::job::{Job, Kind, Stage};
use greenlit_core::record::StageStatus;
use greenlit_core::text;
use greenlit_ecosystem::paths::{is_code, is_test};
use greenlit_git::Workspace;
use greenlit_sandbox::{End, Launch};

use self::clues::Clue;
pub use self::clues::reaches_no_host;
use crate::cache::Shelf;
use crate::grade::Red;
use crate::kinds::unwritten::awaits_its_tests;
use crate::{Baseline, Gate, Result, Tree, Unusable, seed};

/// With one of these in the goal, a missing module may be just what is to be mended.
#[rustfmt::skip]
const ABOUT_IMPORTS: &[&str] = &["import", "imports", "dependency", "dependencies", "port", "migrate", "upgrade"];

/// What the user has, and a sandbox does not.
pub struct Outside<'a> {
    pub checkout: &'a Path,
    pub home: Option<&'a Path>,
}

/// Something that a stage needs and does not have.
struct Lack {
    /// What a goal would call it.
    name: String,
    /// The rest of a sentence about the stage.
    cause: String,
    remedy: String,
}

struct Inquest<'a> {
    job: &'a Job,
    stage: &'a Stage,
    launch: &'a Launch,
    tree: &'a Tree,
    outside: &'a Outside<'a>,
    output: &'a str,
    /// What the stage left beside the tracked files.
    outputs: &'a BTreeSet<PathBuf>,
}

impl Outside<'_> {
    /// Gives the baseline a fault if its first red stage lacks something. Later ones may lack only
    /// what that one would have made.
    pub async fn examine(
        &self,
        gate: &Gate<'_>,
        workspace: &mut Workspace,
        baseline: &mut Baseline,
    ) -> Result<()> {
        let red = baseline
            .stages
            .iter()
            .position(|stage| stage.record.status == StageStatus::Red);
        let Some(index) = red.filter(|_| baseline.fault.is_none()) else {
            return Ok(());
        };
        let stage = &gate.job.close[index];
        let ran = &baseline.stages[index].ran;
        let has_its_program = match stage.kind {
            Kind::Command | Kind::NoRegressions => !stage.is_an_items() && !stage.is_hidden(),
            Kind::NewTests => !awaits_its_tests(stage, &ran.census, &baseline.tree),
            _ => false,
        };
        if !has_its_program || ran.end == End::Exited(stage.expect) {
            return Ok(());
        }
        let inquest = Inquest {
            job: gate.job,
            stage,
            launch: &gate.launch,
            tree: &baseline.tree,
            outside: self,
            outputs: &ran.outputs,
            output: &ran.evidence.digest(),
        };
        let Some((
            Lack {
                name,
                cause,
                remedy,
            },
            line,
        )) = inquest.first_lack(&gate.goal, workspace).await?
        else {
            return Ok(());
        };
        let why = format!(
            "The stage `{}` {cause}. That is not the worker's to mend:\n  {}\n{remedy}\nIf that is the job after all, name `{name}` in the goal.",
            stage.name,
            text::one_line(line, 300)
        );
        let evidence = Some(&ran.evidence);
        let mut record = baseline.stages[index].record.clone();
        Red::plain(cause, Vec::new()).mark(stage, &mut record, evidence);
        baseline.stages[index].record = record;
        baseline.fault = Some(Unusable::new(why));
        Shelf::of(gate, baseline, &baseline.tree, index).inspect(|shelf| shelf.clear());
        Ok(())
    }
}

/// With no regard to letter case, or to the choice between `-` and `_`.
fn folded(text: &str) -> String {
    text.to_lowercase().replace('-', "_")
}

fn has_word(text: &str, word: &str) -> bool {
    let [text, word] = [text, word].map(folded);
    text.match_indices(&word).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + word.len()..].starts_with(char::is_alphanumeric)
    })
}

impl<'a> Inquest<'a> {
    async fn first_lack(
        &self,
        goal: &str,
        workspace: &mut Workspace,
    ) -> Result<Option<(Lack, &'a str)>> {
        for (clue, line) in clues::find(self.output) {
            let lack = match clue {
                Clue::Module(_) if ABOUT_IMPORTS.iter().any(|word| has_word(goal, word)) => None,
                Clue::Refused(words) | Clue::Offline(words)
                    if self.is_in_the_code(words, workspace).await? =>
                {
                    None
                }
                Clue::Module(name) => self.module(name),
                Clue::Command(_) if self.has_shell_code() => None,
                Clue::Program(name) | Clue::Command(name) => self.program(name),
                Clue::Path(path) => paths::missing(self, path, workspace).await?,
                Clue::ReadOnly(path) => paths::read_only(path, workspace),
                Clue::Branch(name) => branch(name),
                Clue::Refused(_) => ports::refused(self, line, workspace).await?,
                Clue::Offline(_) => self.offline(),
            };
            let is_the_work = |lack: &Lack| {
                has_word(goal, &lack.name)
                    || self
                        .job
                        .write_scope
                        .written()
                        .iter()
                        .any(|glob| has_word(glob, &lack.name))
            };
            if let Some(lack) = lack.filter(|lack| !is_the_work(lack)) {
                return Ok(Some((lack, line)));
            }
        }
        Ok(None)
    }

    /// Whether a file or a folder of the repository is called this, or a test is named after it.
    fn provides(&self, name: &str) -> bool {
        let name = folded(name);
        self.tree.files.keys().any(|path| {
            let stem = |part: &std::ffi::OsStr| {
                folded(part.to_string_lossy().split('.').next().unwrap_or_default())
            };
            let tested = |stem: &str| {
                stem.trim_start_matches("test_")
                    .trim_end_matches("_test")
                    .trim_end_matches("_spec")
                    == name
            };
            path.iter().map(stem).any(|stem| tested(&stem))
        })
    }

    /// Tests make up such errors, to see how they are handled.
    async fn is_in_the_code(&self, words: &str, workspace: &Workspace) -> Result<bool> {
        let files = workspace.files_holding(&self.tree.commit, words).await?;
        Ok(files.iter().any(|path| is_code(path)))
    }

    fn has_shell_code(&self) -> bool {
        let is_shell = |path: &Path| {
            path.extension()
                .is_some_and(|extension| extension == "sh" || extension == "bash")
        };
        self.tree
            .files
            .keys()
            .any(|path| is_shell(path) && !is_test(path))
    }

    fn program(&self, name: &str) -> Option<Lack> {
        (!self.provides(name)).then(|| Lack {
            name: name.to_owned(),
            cause: format!("lacks the program `{name}`"),
            remedy: format!(
                "Put it on your PATH, or have the job's `setup` install it (--setup COMMAND){}.",
                seed::how_to_get(name)
            ),
        })
    }

    fn module(&self, name: &str) -> Option<Lack> {
        let parts: Vec<&str> = name
            .split(['.', '/', '\\', ':', '@'])
            .filter(|part| !part.is_empty())
            .collect();
        let top = parts
            .iter()
            .find(|part| !matches!(**part, "com" | "org" | "net" | "io"))?;
        // Tests that come before their code import what is not there yet.
        let has_code = self
            .tree
            .files
            .iter()
            .any(|(path, entry)| is_code(path) && !is_test(path) && !entry.is_empty());
        let is_the_projects = self.provides(top) || !has_code;
        let setup = match &self.job.setup {
            Some(_) => "Have the job's `setup` install it too",
            None => "The job has no `setup`. Give it one that installs the dependencies",
        };
        (!is_the_projects).then(|| Lack {
            name: (*top).to_owned(),
            cause: format!("lacks `{name}`, and the repository does not provide that"),
            remedy: format!(
                "{setup} (--setup COMMAND). If it is in a folder outside the checkout, name that in `read` (--read PATH)."
            ),
        })
    }

    fn offline(&self) -> Option<Lack> {
        (!self.stage.network).then(|| Lack {
            name: "network".into(),
            cause: "wants the network, and has none".into(),
            remedy: "Download what it needs in `setup` (--setup COMMAND), or give the stage `network = true` (--network).".into(),
        })
    }
}

/// Only a remote's is sure to be no branch that a test made.
fn branch(name: &str) -> Option<Lack> {
    let (remote, branch) = name
        .split_once('/')
        .filter(|(remote, _)| matches!(*remote, "origin" | "upstream"))?;
    Some(Lack {
        name: name.to_owned(),
        cause: format!("lacks the branch `{name}`"),
        remedy: format!(
            "Fetch it, with its history, in your checkout: git fetch {remote} {branch}"
        ),
    })
}
