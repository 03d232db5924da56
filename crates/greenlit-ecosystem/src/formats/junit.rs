//! JUnit XML, from pytest or from any runner that a stage's `report` names.

use std::io::BufRead;

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use crate::census::{Case, Collector, RunnerName, Status};

/// Reads one document or several in a row.
pub fn read(report: &mut dyn BufRead, found: &mut Collector<'_>) {
    read_with(report, found, &start);
}

/// `start` makes a test of each `testcase` element, before its result is known.
pub fn read_with(
    report: &mut dyn BufRead,
    found: &mut Collector<'_>,
    start: &dyn Fn(&BytesStart<'_>, &Collector<'_>) -> Case,
) {
    let mut reader = Reader::from_reader(report);
    reader.config_mut().expand_empty_elements = true;
    let mut buffer = Vec::new();
    let mut depth = 0usize;
    let mut case: Option<Case> = None;
    let mut in_skip = false;
    let is_whole = loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer) {
            Ok(Event::Start(element)) => {
                depth += 1;
                match (element.local_name().as_ref(), &mut case) {
                    ("testcase", _) => case = Some(start(&element, found)),
                    ("failure" | "error", Some(case))
                        if attribute(&element, "message") == "collection failure" =>
                    {
                        case.status = Status::Broken;
                    }
                    // A test that passed only when it was tried again did fail.
                    ("failure" | "error" | "flakyFailure" | "flakyError", Some(case)) => {
                        case.status = Status::Failed
                    }
                    ("skipped", Some(case)) if !case.is_failure() => {
                        case.status = Status::Skipped;
                        in_skip = true;
                    }
                    _ => {}
                }
            }
            Ok(Event::Text(text)) if std::mem::take(&mut in_skip) => {
                if let (Some(case), Some((file, _))) = (&mut case, text.split_once(".py:")) {
                    case.origin = found.places.file(format!("{file}.py"));
                }
            }
            Ok(Event::End(element)) => {
                depth = depth.saturating_sub(1);
                in_skip = false;
                found.whole_reports += usize::from(depth == 0);
                if let Some(case) = case.take_if(|_| element.local_name().as_ref() == "testcase") {
                    found.add(case);
                }
            }
            Ok(Event::Eof) => break depth == 0,
            Err(_) => break false,
            Ok(_) => {}
        }
    };
    if !is_whole {
        found.unfinished("the XML report");
    }
}

pub fn attribute(element: &BytesStart<'_>, name: &str) -> String {
    let found = element.try_get_attribute(name).ok().flatten();
    found
        .map(|found| {
            quick_xml::escape::unescape(&found.value)
                .map_or_else(|_| found.value.to_string(), Into::into)
        })
        .unwrap_or_default()
}

fn start(element: &BytesStart<'_>, found: &Collector<'_>) -> Case {
    let [class, name, file, status] =
        ["classname", "name", "file", "status"].map(|key| attribute(element, key));
    let is_other = found.runner == RunnerName::OTHER;
    let function = name.split('[').next().unwrap_or_default();
    // pytest also makes items of doctests and linters, and the files of those are not test files.
    let module = match &*class {
        "" => found.places.module(&name),
        _ => found
            .places
            .module(&class)
            .filter(|_| function.to_lowercase().starts_with("test") && !function.contains('.')),
    };
    let place = module.or_else(|| {
        found
            .places
            .file(&file)
            .filter(|_| is_other && !file.ends_with(".py"))
    });
    let status = match &*status {
        "notrun" | "disabled" | "skipped" => Status::Skipped,
        "fail" | "failed" => Status::Failed,
        _ => Status::Passed,
    };
    let id = |name: &str| {
        if class.is_empty() {
            name.to_owned()
        } else {
            format!("{class}::{name}")
        }
    };
    let mut case = found.case(&id(&name), function, place, status);
    case.family = if is_other {
        super::json::without_numbers(&id(function))
    } else {
        id(function)
    };
    case
}
