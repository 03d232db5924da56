//! The commands behind a Node package manager or task runner, in one package or in all of a workspace.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use greenlit_git::{Listing, Result, Workspace};
use serde_json::Value;

const FILES: [&str; 4] = ["package.json", "project.json", "turbo.json", "nx.json"];
const MANAGERS: [&str; 6] = ["npm", "pnpm", "yarn", "run-s", "run-p", "npm-run-all"];
const TASK_RUNNERS: [&str; 3] = ["turbo", "nx", "lerna"];
/// These send a package manager to other packages. Which ones is not worked out.
#[rustfmt::skip]
const ELSEWHERE: &[&str] = &[
    "-r", "--recursive", "recursive", "-F", "--filter", "-w", "-ws", "--ws", "--workspace", "--workspaces", "workspace",
    "workspaces", "-C", "--dir", "--prefix", "--cwd",
];

pub struct Packages {
    documents: BTreeMap<PathBuf, Value>,
    is_workspace: bool,
}

pub fn runs_scripts(program: &str) -> bool {
    MANAGERS.contains(&program) || TASK_RUNNERS.contains(&program)
}

impl Packages {
    pub async fn read(workspace: &Workspace, files: &Listing) -> Result<Self> {
        let is_wanted = |path: &&Path| {
            FILES.iter().any(|name| path.ends_with(name))
                && path.iter().all(|part| part != "node_modules")
        };
        let paths: Vec<&Path> = files
            .keys()
            .map(PathBuf::as_path)
            .filter(is_wanted)
            .collect();
        let parse = |bytes: Option<Vec<u8>>| {
            serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes.unwrap_or_default()).0)
                .unwrap_or_default()
        };
        let texts = workspace.read(files, &paths).await?.into_iter().map(parse);
        let documents: BTreeMap<PathBuf, Value> =
            paths.into_iter().map(Path::to_owned).zip(texts).collect();
        let is_workspace = files
            .keys()
            .any(|path| path.ends_with("pnpm-workspace.yaml"))
            || documents
                .values()
                .any(|package| !package["workspaces"].is_null());
        Ok(Self {
            documents,
            is_workspace,
        })
    }

    /// Each shell line that this command may run, with its package's folder.
    pub fn behind(&self, program: &str, words: &[&str], dir: &Path) -> Vec<(PathBuf, String)> {
        let has_tasks = TASK_RUNNERS.contains(&program);
        let installs = !has_tasks
            && words
                .first()
                .is_none_or(|word| matches!(*word, "ci" | "install" | "i"));
        let mut names: BTreeSet<&str> = words
            .iter()
            .map(|word| if *word == "t" { "test" } else { word })
            .collect();
        names.extend(["install", "prepare"].into_iter().filter(|_| installs));
        if has_tasks {
            // As in `web#test`, `web:test` and `--targets=lint,test`.
            names.extend(
                words
                    .iter()
                    .flat_map(|word| word.split(['#', ':', ',', '='])),
            );
            while let more @ [_, ..] = &self.needed_by(&names)[..] {
                names.extend(more);
            }
        }
        let is_wide = has_tasks
            || (installs && self.is_workspace)
            || words
                .iter()
                .any(|word| ELSEWHERE.contains(&word.split('=').next().unwrap_or_default()));
        let nearest = dir
            .ancestors()
            .map(|dir| dir.join("package.json"))
            .find(|path| self.documents.contains_key(path));
        let mut lines = Vec::new();
        for (path, document) in self
            .documents
            .iter()
            .filter(|(path, _)| is_wide || Some(*path) == nearest.as_ref())
        {
            let scripts = names.iter().flat_map(|name| {
                ["pre", "", "post"].map(|hook| &document["scripts"][format!("{hook}{name}")])
            });
            let targets = names
                .iter()
                .filter(|_| has_tasks)
                .flat_map(|name| [&document["targets"][name], &document["nx"]["targets"][name]]);
            let targets = targets.flat_map(|target| {
                let listed = target["options"]["commands"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .flat_map(|item| [item, &item["command"]]);
                [&target["command"], &target["options"]["command"]]
                    .into_iter()
                    .chain(listed)
            });
            let own = path.parent().unwrap_or(path);
            lines.extend(
                scripts
                    .chain(targets)
                    .filter_map(Value::as_str)
                    .map(|line| (own.to_owned(), line.replace("{projectRoot}", "."))),
            );
        }
        lines
    }

    /// The tasks that these depend on, and that are not among them.
    fn needed_by(&self, names: &BTreeSet<&str>) -> Vec<&str> {
        fn task(name: &str) -> &str {
            name.rsplit(['#', '^']).next().unwrap_or_default()
        }
        let tables = self.documents.values().flat_map(|document| {
            ["tasks", "pipeline", "targets", "targetDefaults"].map(|key| &document[key])
        });
        let tasks = tables
            .filter_map(Value::as_object)
            .flatten()
            .filter(|(name, _)| names.contains(task(name)));
        let needs = tasks
            .filter_map(|(_, task)| task["dependsOn"].as_array())
            .flatten();
        needs
            .filter_map(|need| need.as_str().or(need["target"].as_str()))
            .map(task)
            .filter(|need| !names.contains(need))
            .collect()
    }
}
