//! A name for a new job. A signature replaces the one before it under that name, so two goals must
//! not share one.

use greenlit_core::ids::JobName;
use greenlit_core::text::slug;
use greenlit_error::{Error, Result};
use greenlit_git::Repo;
use greenlit_runs::places;
use greenlit_store::Home;
use greenlit_trust::grants::Grant;

/// Whether a new job with this goal is only another go at that one.
fn is_the_same(grant: &Grant, goal: &str) -> bool {
    let job = &grant.job;
    job.goal.trim() == goal.trim() && job.cadence.is_none() && job.issue_label.is_none()
}

/// Made of the first of `words`, with a number where another job has that.
pub fn free(home: &Home, repo: &Repo, words: &str, goal: &str) -> String {
    let stem = slug(&deunicode::deunicode(words), "job");
    let mut others = places::grants(home, repo);
    others.retain(|grant| !is_the_same(grant, goal));
    let mut name = stem.clone();
    let mut number = 1;
    while others.iter().any(|grant| grant.job.name.as_str() == name) {
        number += 1;
        name = format!("{stem}-{number}");
    }
    name
}

/// One that a person has typed.
pub fn chosen(home: &Home, repo: &Repo, typed: &str, goal: &str) -> Result<JobName> {
    let words: Vec<&str> = typed.split_whitespace().collect();
    let name: JobName = words.join("-").to_lowercase().parse().map_err(|_| {
        Error::refused(
            "that cannot be a job's name",
            "use the letters a to z, digits and dashes",
        )
    })?;
    let is_taken = |grant: &Grant| grant.job.name == name && !is_the_same(grant, goal);
    match places::grants(home, repo).iter().any(is_taken) {
        true => Err(Error::refused(
            format!("another job is signed as `{name}` here"),
            "choose another name",
        )),
        false => Ok(name),
    }
}
