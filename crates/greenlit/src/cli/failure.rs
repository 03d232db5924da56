//! Errors as a person reads them: what was wrong, where, and what to do next.

use std::path::Path;

use console::style;
use greenlit_core::job::InvalidJob;
use greenlit_core::text;
use greenlit_core::text::visible;
use greenlit_error::Error;
use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, NamedSource, miette};
use serde_json::json;

use super::output::Output;
use super::view;

const REFUSED: u8 = 2;
const MOST_SHOWN: usize = 50;

pub fn usage(error: &clap::Error) -> u8 {
    _ = error.print();
    if !error.use_stderr() {
        return 0;
    }
    let message = error.to_string();
    let json = json!({ "error": "usage", "message": message.trim(), "remediate": "see `greenlit --help`" });
    Output::new(std::env::args_os().any(|word| word == "--json")).json(&json);
    REFUSED
}

pub fn report(out: Output, error: &Error) -> u8 {
    out.say(&describe(error));
    out.json(&error.to_json());
    error.class().1
}

pub fn describe(error: &Error) -> String {
    let (name, _) = error.class();
    let label = style(if error.outcome().is_some() {
        name
    } else {
        "error"
    })
    .red()
    .bold();
    let mut text = match error {
        Error::InvalidJob { file, invalid } | Error::InvalidPlan { file, invalid } => {
            let count = text::count(invalid.problems.len(), "problem");
            format!(
                "{}{label}: {} has {count}\n",
                excerpts(file, invalid),
                visible(&file.to_string_lossy())
            )
        }
        Error::Red { judgement, .. } => {
            format!(
                "{}{label}: {}\n",
                view::stages::stages(judgement),
                visible(&error.to_string())
            )
        }
        _ => format!("{label}: {}\n", visible(&error.to_string())),
    };
    if let Error::Interview(refusal) = error {
        text += &format!("{}\n", style("You can:").bold());
        text.extend(
            refusal
                .options
                .iter()
                .map(|option| format!("  - {}\n", visible(option))),
        );
    } else if let Some(remedy) = error.remedy() {
        text += &format!("{} {}\n", style("next:").bold(), visible(&remedy));
    }
    text
}

pub fn in_words(error: &Error) -> String {
    [Some(error.to_string()), error.remedy()]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join("\n")
}

/// Each problem under the line that it is about.
fn excerpts(file: &Path, invalid: &InvalidJob) -> String {
    // The same length, so that the spans still fit.
    let shown = |c: char| {
        if visible(&c.to_string()).len() == c.len_utf8() {
            c.to_string()
        } else {
            "?".repeat(c.len_utf8())
        }
    };
    let source: String = invalid.text.chars().map(shown).collect();
    let name = visible(&file.to_string_lossy());
    let handler = GraphicalReportHandler::new_themed(GraphicalTheme::unicode())
        .with_context_lines(1)
        .with_wrap_lines(false);
    let mut text = String::new();
    for (line, problem) in invalid.lines().take(MOST_SHOWN) {
        let message = text::clip(&visible(&problem.message), 500);
        // A whole document on one line, as JSON often is, makes a useless picture.
        let fits = source
            .lines()
            .nth(line - 1)
            .is_some_and(|line| line.len() <= 200);
        let rest = source.get(problem.span.clone()).unwrap_or_default();
        let span = LabeledSpan::underline((
            problem.span.start,
            rest.lines().next().unwrap_or_default().len(),
        ));
        let report = miette!(labels = vec![span], "{message}")
            .with_source_code(NamedSource::new(&name, source.clone()));
        if !fits || handler.render_report(&mut text, report.as_ref()).is_err() {
            text += &format!("{name}:{line}: {message}\n");
        }
    }
    if invalid.problems.len() > MOST_SHOWN {
        text += &format!("and {} more\n", invalid.problems.len() - MOST_SHOWN);
    }
    text
}
