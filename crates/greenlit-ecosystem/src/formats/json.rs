//! Reports in JSON: Jest's, which Vitest writes too, and the lines that the kit writes for unittest
//! and for Node's other runners.

use std::io::BufRead;
use std::path::PathBuf;

use serde::Deserialize;

use crate::census::{self, Case, Collector, Places, Status};
use crate::paths;

/// A title is free text, and one that holds a port, a time or a line number changes from run to
/// run.
pub fn without_numbers(id: &str) -> String {
    id.split_inclusive(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.starts_with(|c: char| c.is_ascii_digit()))
        .collect()
}

/// A test that is known by its file and a title.
pub fn titled(
    found: &Collector<'_>,
    title: &str,
    name: &str,
    file: Option<PathBuf>,
    status: Status,
) -> Case {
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
    let mut case = found.case(&id, name, file, status);
    case.family = shown + &without_numbers(&greenlit_core::text::clip(title, census::LONGEST_ID));
    case
}

/// The test file that one in a build's folder was compiled from: `dist/test/a.js` from `test/a.ts`.
fn source_of(built: &str, places: &Places) -> Option<PathBuf> {
    let built = places.inside(built)?;
    paths::has_extension(&built, &["js", "cjs", "mjs"]).then_some(())?;
    let parts: Vec<_> = built.iter().take(32).collect();
    let ends = (1..parts.len()).map(|start| PathBuf::from_iter(&parts[start..]));
    let mut sources =
        ends.flat_map(|end| ["ts", "tsx", "mts", "cts"].map(|kind| end.with_extension(kind)));
    sources.find_map(|source| places.file(source).filter(|file| paths::is_test_code(file)))
}

/// [`lines`] of tests that are [`titled`].
pub fn titled_lines(report: &mut dyn BufRead, found: &mut Collector<'_>) {
    lines(report, found, titled);
}

/// Makes a case of an id, a name, a file and a status.
type Describe = fn(&Collector<'_>, &str, &str, Option<PathBuf>, Status) -> Case;

/// One object for each test, and then `{"result": "end"}`.
pub fn lines(report: &mut dyn BufRead, found: &mut Collector<'_>, describe: Describe) {
    #[derive(Deserialize)]
    struct Line {
        id: String,
        result: Status,
        name: Option<String>,
        file: Option<String>,
        module: Option<String>,
        origin: Option<String>,
    }
    let mut ended = false;
    let mut damaged = false;
    for line in census::lines(report) {
        ended = line.replace(' ', "") == r#"{"result":"end"}"#;
        let Ok(line) = serde_json::from_str::<Line>(&line) else {
            damaged |= !ended;
            continue;
        };
        let file = line
            .file
            .and_then(|file| {
                found
                    .places
                    .file(&file)
                    .or_else(|| source_of(&file, found.places))
            })
            .or_else(|| found.places.module(&line.module?));
        let name = line.name.unwrap_or_default();
        let case = describe(found, &line.id, &name, file, line.result);
        found.add(Case {
            origin: line.origin.and_then(|file| found.places.file(file)),
            ..case
        });
    }
    if damaged || !ended {
        found.unfinished("the test runner");
    }
}

pub fn jest(report: &mut dyn BufRead, found: &mut Collector<'_>) {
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
        return found.unfinished("the test runner");
    };
    for file in report.test_results {
        let place = found.places.file(&file.name);
        if file.status == "failed"
            && file
                .assertion_results
                .iter()
                .all(|test| test.status != "failed")
        {
            found.add(titled(found, "", "", place.clone(), Status::Broken));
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
            found.add(titled(found, &title, &test.title, place.clone(), status));
        }
    }
}
