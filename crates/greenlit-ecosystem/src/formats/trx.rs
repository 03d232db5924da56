//! TRX, the report of VSTest, whichever framework ran under it.

use std::collections::HashMap;
use std::io::BufRead;
use std::path::{Path, PathBuf};

use quick_xml::Reader;
use quick_xml::events::Event;

use super::junit::attribute;
use crate::census::{Case, Collector, MOST_TESTS, Status};
use crate::paths;

/// What a report says of a process that did not run all its tests.
const CRASHES: [&str; 2] = ["test run was aborted", "exited with error"];

/// Where a test is defined.
#[derive(Default)]
struct Method {
    assembly: String,
    class: String,
    name: String,
}

pub fn read(report: &mut dyn BufRead, found: &mut Collector<'_>) {
    let mut reader = Reader::from_reader(report);
    reader.config_mut().expand_empty_elements = true;
    let mut buffer = Vec::new();
    // The results come first, and name their methods by a key.
    let mut results = Vec::new();
    let mut methods = HashMap::new();
    let mut key = String::new();
    let mut is_in_run_info = false;
    let is_whole = loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer) {
            Ok(Event::Start(element)) => match element.local_name().as_ref() {
                "UnitTestResult" if results.len() <= MOST_TESTS => results
                    .push(["testId", "testName", "outcome"].map(|key| attribute(&element, key))),
                "UnitTest" => key = attribute(&element, "id"),
                "TestMethod" => {
                    let [assembly, class, name] =
                        ["codeBase", "className", "name"].map(|key| attribute(&element, key));
                    let method = Method {
                        assembly,
                        class,
                        name,
                    };
                    methods.insert(std::mem::take(&mut key), method);
                }
                "RunInfo" => is_in_run_info = true,
                _ => {}
            },
            Ok(Event::Text(text))
                if is_in_run_info && CRASHES.iter().any(|words| text.contains(words)) =>
            {
                break false;
            }
            Ok(Event::End(element)) if element.local_name().as_ref() == "TestRun" => break true,
            Ok(Event::Eof) | Err(_) => break false,
            Ok(_) => {}
        }
    };
    let tests: HashMap<String, Case> = methods
        .into_iter()
        .map(|(key, method)| (key, method.test(found)))
        .collect();
    for [key, title, outcome] in results {
        let status = match &*outcome {
            "Passed" => Status::Passed,
            "NotExecuted" | "Inconclusive" | "Pending" => Status::Skipped,
            _ => Status::Failed,
        };
        let mut case = match tests.get(&key) {
            Some(test) => Case {
                status,
                ..test.clone()
            },
            None => found.case(&title, "", None, status),
        };
        if let Some(at) = title.find('(').filter(|_| !case.name.is_empty()) {
            case.id = found
                .case(&format!("{}{}", case.id, &title[at..]), "", None, status)
                .id;
        }
        found.add(case);
    }
    if !is_whole {
        found.unfinished("dotnet test");
    }
}

impl Method {
    /// Its id has the assembly's folder, since one project is tested under each of its frameworks.
    fn test(&self, found: &Collector<'_>) -> Case {
        let assembly = Path::new(&self.assembly);
        let mut last = assembly.iter().rev().map(|part| part.to_string_lossy());
        let file = last.next().unwrap_or_default();
        let framework = last.next().unwrap_or_default();
        let name = self.name.split(['(', '<']).next().unwrap_or_default();
        let name = name.rsplit('.').next().unwrap_or_default().trim_end();
        let id = format!("{framework}/{file}: {}.{name}", self.class);
        found.case(&id, name, self.file(found), Status::Passed)
    }

    /// The report names no source, so this is the file that is called as the class is.
    fn file(&self, found: &Collector<'_>) -> Option<PathBuf> {
        let project = Path::new(self.assembly.rsplit_once("/bin/")?.0);
        let class = self.class.split(['+', '(', '`', '<', ',']).next()?;
        let names: Vec<&str> = class.split('.').take(32).collect();
        let tails = || (0..names.len()).map(|start| names[start..].join("/") + ".cs");
        tails()
            .find_map(|tail| found.places.file(project.join(tail)))
            .or_else(|| {
                tails().find_map(|tail| found.places.file(tail).filter(|file| paths::is_test(file)))
            })
    }
}
