//! What a signature grants, and what changed since the last one.

use std::path::Path;

use console::style;
use greenlit_app::grant_summary;
use greenlit_core::job::Job;
use greenlit_core::text::{visible, visible_name};
use greenlit_sandbox::Variables;
use greenlit_trust::JobFile;
use greenlit_trust::grants::Grant;

use super::{heading, local};

pub fn describe(
    file: &JobFile,
    repo: &Path,
    earlier: Option<&Grant>,
    variables: &Variables,
) -> String {
    let job = &file.job;
    let mut text = format!(
        "{} in {}\n",
        style(format!("Job {}", job.name)).bold(),
        visible_name(&repo.to_string_lossy())
    );
    for (label, value) in grant_summary::rows(file, repo, variables) {
        // The bar keeps a line of the job's own from passing for a row.
        text += &format!(
            "  {label:<11}{}\n",
            visible(&value).replace('\n', &format!("\n{:11}| ", ""))
        );
    }
    text += &warnings(job);
    if let Some(earlier) = earlier {
        text += &changes(earlier, file);
    }
    text + " \n"
}

pub fn warnings(job: &Job) -> String {
    grant_summary::warnings(job)
        .iter()
        .map(|warning| format!("  {} {warning}\n", style("!").yellow().bold()))
        .collect()
}

fn changes(earlier: &Grant, file: &JobFile) -> String {
    let job = &file.job;
    if earlier.job.hash() == job.hash() {
        let what = if earlier.is_for(file) {
            "Unchanged"
        } else {
            "Its hidden files have changed"
        };
        return format!(
            "\n{what} since it was signed on {}.\n",
            local(earlier.signed_at)
        );
    }
    heading(&format!(
        "Changed since it was signed on {}",
        local(earlier.signed_at)
    )) + &differences(&earlier.job, job)
}

pub fn differences(earlier: &Job, job: &Job) -> String {
    let line = |line: &String| {
        let shown = style(format!("  {}\n", visible_name(line)));
        if line.starts_with('-') {
            shown.red()
        } else {
            shown.green()
        }
        .to_string()
    };
    grant_summary::differences(earlier, job)
        .iter()
        .map(line)
        .collect()
}
