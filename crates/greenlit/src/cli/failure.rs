//! Errors as a person reads them: what was wrong, where, and what to do next.

use std::path::Path;

use console::style;
use greenlit_core::job::InvalidJob;
use greenlit_core::money::Spend;
use greenlit_core::outcome::Outcome;
use greenlit_core::text::{self, visible};
use greenlit_engine::{Cost, Error};
use greenlit_git::Error as Git;
use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, NamedSource, miette};
use serde_json::{Value, json};

use super::output::Output;
use super::{quoted, view};

const REFUSED: u8 = 2;
const SURROUNDINGS: u8 = 3;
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
    out.json(&to_json(error));
    class(error).1
}

pub fn describe(error: &Error) -> String {
    let (name, _) = class(error);
    let label = style(if error.outcome().is_some() { name } else { "error" }).red().bold();
    let mut text = match error {
        Error::InvalidJob { file, invalid } => {
            let count = text::count(invalid.problems.len(), "problem");
            format!("{}{label}: {} has {count}\n", excerpts(file, invalid), visible(&file.to_string_lossy()))
        }
        Error::Red { judgement, .. } => {
            format!("{}{label}: {}\n", view::door::stages(judgement), visible(&error.to_string()))
        }
        _ => format!("{label}: {}\n", visible(&error.to_string())),
    };
    if let Some(remedy) = remedy(error) {
        text += &format!("{} {}\n", style("next:").bold(), visible(&remedy));
    }
    text
}

pub fn in_words(error: &Error) -> String {
    [Some(error.to_string()), remedy(error)].into_iter().flatten().collect::<Vec<_>>().join("\n")
}

pub fn to_json(error: &Error) -> Value {
    let mut json = json!({ "error": class(error).0, "message": error.to_string(), "remediate": remedy(error) });
    if let Some(outcome) = error.outcome() {
        let no_run = json!({ "run": null, "outcome": outcome, "commit": null, "attempts": 0, "cost": Cost::from(Spend::NOTHING) });
        view::extend(&mut json, no_run);
    }
    match error {
        Error::InvalidJob { invalid, .. } => {
            let problems = invalid.lines().map(|(line, problem)| json!({ "line": line, "message": problem.message }));
            json["problems"] = problems.collect();
        }
        Error::Red { judgement, .. } => json["stages"] = json!(judgement.stages),
        Error::BadReceipt(_) => json["verified"] = false.into(),
        _ => {}
    }
    json
}

fn class(error: &Error) -> (&'static str, u8) {
    match (error, error.outcome()) {
        (_, Some(outcome)) => (outcome.name(), outcome.exit_code()),
        (Error::Red { .. }, _) => ("red", Outcome::Escalated.exit_code()),
        (Error::BadReceipt(_), _) => ("bad-receipt", Outcome::Escalated.exit_code()),
        (Error::Refused { .. } | Error::Git(Git::NotARepository { .. } | Git::TooLarge(_) | Git::InTheWay(_)), _) => {
            ("refused", REFUSED)
        }
        _ => ("failed", SURROUNDINGS),
    }
}

fn remedy(error: &Error) -> Option<String> {
    Some(match error {
        Error::Refused { remedy, .. } => remedy.clone(),
        Error::Worker(unavailable) => unavailable.remedy.clone(),
        Error::Unapproved { file: Some(file), .. } => format!("read it and sign it: greenlit sign {}", quoted(file)),
        Error::Unpriced(_) => "give the job `price = { input = 3, output = 15 }` (with a goal, --price 3,15), in dollars per million tokens; 0 for a local model".into(),
Error::Unsupported(_) => "take that out of the job, and sign it again".into(),
        Error::Red { .. } => "nothing was changed; run the job again from where the branch is now".into(),
        Error::Sandbox(_) => "`greenlit doctor` says what this machine can enforce".into(),
        Error::Git(Git::NoGit) => "install git".into(),
        Error::Git(Git::NotARepository { .. }) => "run this in the folder of the project that the job is for".into(),
        Error::Git(Git::TooLarge(_)) => "name what is not needed in a .gitignore, or commit the files to git".into(),
        Error::Git(Git::InTheWay(_)) => "move it away, and accept again".into(),
        Error::Git(Git::Unfetched(_)) => "check that `git fetch` works here without asking for a password".into(),
        Error::Index(_) => "if greenlit.db in the state folder is damaged, move it away; it is rebuilt".into(),
        Error::Newer { .. } => "upgrade greenlit".into(),
        _ => return None,
    })
}

/// Each problem under the line that it is about.
fn excerpts(file: &Path, invalid: &InvalidJob) -> String {
    // The same length, so that the spans still fit.
    let shown =
        |c: char| if visible(&c.to_string()).len() == c.len_utf8() { c.to_string() } else { "?".repeat(c.len_utf8()) };
    let source: String = invalid.text.chars().map(shown).collect();
    let name = visible(&file.to_string_lossy());
    let handler =
        GraphicalReportHandler::new_themed(GraphicalTheme::unicode()).with_context_lines(1).with_wrap_lines(false);
    let mut text = String::new();
    for (line, problem) in invalid.lines().take(MOST_SHOWN) {
        let message = text::clip(&visible(&problem.message), 500);
        // A whole document on one line, as JSON often is, makes a useless picture.
        let fits = source.lines().nth(line - 1).is_some_and(|line| line.len() <= 200);
        let rest = source.get(problem.span.clone()).unwrap_or_default();
        let span = LabeledSpan::underline((problem.span.start, rest.lines().next().unwrap_or_default().len()));
        let report =
            miette!(labels = vec![span], "{message}").with_source_code(NamedSource::new(&name, source.clone()));
        if !fits || handler.render_report(&mut text, report.as_ref()).is_err() {
            text += &format!("{name}:{line}: {message}\n");
        }
    }
    if invalid.problems.len() > MOST_SHOWN {
        text += &format!("and {} more\n", invalid.problems.len() - MOST_SHOWN);
    }
    text
}
