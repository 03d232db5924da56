//! The commands behind a Node package manager or task runner, in one package or in all of a
//! workspace.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde_json::Value;

use crate::entry::{Call, Line, Scripts};

const TASK_RUNNERS: [&str; 3] = ["turbo", "nx", "lerna"];
/// These send a package manager to other packages. Which ones is not worked out.
#[rustfmt::skip]
const ELSEWHERE: &[&str] = &[
    "-r", "--recursive", "recursive", "-F", "--filter", "-w", "-ws", "--ws", "--workspace", "--workspaces", "workspace",
    "workspaces", "-C", "--dir", "--prefix", "--cwd",
];

struct PackageFiles {
    documents: BTreeMap<PathBuf, Value>,
    is_workspace: bool,
}

pub fn parse(texts: BTreeMap<PathBuf, String>) -> Box<dyn Scripts> {
    let has_pnpm_workspace = texts
        .keys()
        .any(|path| path.ends_with("pnpm-workspace.yaml"));
    let own = texts
        .into_iter()
        .filter(|(path, _)| path.iter().all(|part| part != "node_modules"));
    let documents: BTreeMap<PathBuf, Value> = own
        .map(|(path, text)| (path, serde_json::from_str(&text).unwrap_or_default()))
        .collect();
    let is_workspace = has_pnpm_workspace
        || documents
            .values()
            .any(|package| !package["workspaces"].is_null());
    Box::new(PackageFiles {
        documents,
        is_workspace,
    })
}

impl Scripts for PackageFiles {
    fn behind(
        &self,
        &Call {
            program,
            words,
            dir,
            workdir,
        }: &Call<'_>,
    ) -> Vec<Line> {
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
            // Nx runs a target's command from the root, and so a path may start at either place.
            let line = |text: &str| Line {
                text: text.replace("{projectRoot}", "."),
                dir: own.to_owned(),
                beside: workdir.to_owned(),
            };
            lines.extend(scripts.chain(targets).filter_map(Value::as_str).map(line));
        }
        lines
    }
}

impl PackageFiles {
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
