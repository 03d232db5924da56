//! Reports in JSON: Jest's and Vitest's own, and the lines that the kit writes for unittest and node:test.

use std::io::BufRead;
use std::path::PathBuf;

use serde::Deserialize;

use super::{Case, Census, Imports, Places, Runner, Status};

/// A title is free text, and one that holds a port, a time or a line number changes from run to run.
pub fn without_numbers(id: &str) -> String {
    id.split_inclusive(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.starts_with(|c: char| c.is_ascii_digit()))
        .collect()
}

fn titled(runner: Runner, file: Option<PathBuf>, title: &str, name: &str, status: Status) -> Case {
    let shown = file
        .as_ref()
        .map(|file| file.to_string_lossy().into_owned())
        .unwrap_or_default();
    let id = [&shown, title]
        .iter()
        .filter(|part| !part.is_empty())
        .copied()
        .collect::<Vec<_>>()
        .join(" > ");
    let mut case = Case::new(runner, &id, name, file, status);
    case.family = shown + &without_numbers(&greenlit_core::text::clip(title, super::LONGEST_ID));
    case
}

pub fn lines(report: impl BufRead, runner: Runner, places: &Places<'_>, census: &mut Census) {
    #[derive(Deserialize)]
    struct Line {
        id: String,
        result: Status,
        name: Option<String>,
        file: Option<String>,
        module: Option<String>,
        origin: Option<String>,
    }
    let (mut ended, mut damaged) = (false, false);
    for line in super::lines(report) {
        ended = line.replace(' ', "") == r#"{"result":"end"}"#;
        let Ok(line) = serde_json::from_str::<Line>(&line) else {
            damaged |= !ended;
            continue;
        };
        let file = line
            .file
            .and_then(|file| places.file(file))
            .or_else(|| places.module(&line.module?));
        let name = line.name.unwrap_or_default();
        let case = match runner {
            Runner::Unittest => Case::new(runner, &line.id, &name, file, line.result),
            _ => titled(runner, file, &line.id, &name, line.result),
        };
        census.add(Case {
            origin: line.origin.and_then(|file| places.file(file)),
            ..case
        });
    }
    census.runners.insert(runner);
    if damaged || !ended {
        census.add(Case::unfinished(runner, "the test runner"));
    }
}

pub fn jest(report: impl BufRead, runner: Runner, places: &Places<'_>, census: &mut Census) {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Report {
        test_results: Vec<File>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct File {
        name: String,
        status: String,
        assertion_results: Vec<Test>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Test {
        ancestor_titles: Vec<String>,
        title: String,
        status: String,
    }
    let Ok(report) = serde_json::from_reader::<_, Report>(report) else {
        return census.add(Case::unfinished(runner, "the test runner"));
    };
    census.runners.insert(runner);
    for file in report.test_results {
        let place = places.file(&file.name);
        if file.status == "failed"
            && file
                .assertion_results
                .iter()
                .all(|test| test.status != "failed")
        {
            census.add(titled(runner, place.clone(), "", "", Status::Broken));
        }
        for test in file.assertion_results {
            let status = match &*test.status {
                "passed" => Status::Passed,
                "failed" => Status::Failed,
                _ => Status::Skipped,
            };
            let title = [&test.ancestor_titles[..], std::slice::from_ref(&test.title)]
                .concat()
                .join(" > ");
            census.add(titled(runner, place.clone(), &title, &test.title, status));
        }
    }
}

pub fn imports(report: impl BufRead, places: &Places<'_>, census: &mut Census) {
    let found: Imports = serde_json::from_reader(report).unwrap_or_default();
    census.imports.names.extend(found.names);
    census
        .imports
        .roots
        .extend(found.roots.iter().filter_map(|root| places.inside(root)));
}
