//! An item's checks, as the stages of a job.

use std::path::PathBuf;

use greenlit_core::job::{Job, Stage};
use greenlit_core::project;
use greenlit_core::project::{Item, Plan};
use greenlit_error::{Error, Result};
use greenlit_gate::names_unwritten_test;
use serde_json::{Value, json};

/// An item's checks as stages, for a baseline that has these files.
pub fn stages(item: &Item, files: &[PathBuf]) -> Vec<Value> {
    let stage = |(at, check): (usize, &project::Check)| {
        let number = if at == 0 {
            String::new()
        } else {
            format!(".{}", at + 1)
        };
        let kind = if check.wants_new_tests || names_unwritten_test(&check.cmd, files) {
            "new-tests"
        } else {
            "command"
        };
        json!({ "name": format!("{}{}{number}", Stage::OF_AN_ITEM, item.id), "kind": kind, "cmd": check.cmd })
    };
    item.checks.iter().enumerate().map(stage).collect()
}

/// Whether a stage is one of the plan's checks, for some baseline.
pub(crate) fn is_a_check_of(plan: &Plan, stage: &Value) -> bool {
    let is_it = |mut planned: Value| {
        if matches!(stage["kind"].as_str(), Some("command" | "new-tests")) {
            planned["kind"] = stage["kind"].clone();
        }
        planned == *stage
    };
    plan.items().flat_map(|item| stages(item, &[])).any(is_it)
}

pub fn with_stages(job: &Job, stages: &[Value]) -> Result<Job> {
    job.with_stages(stages).map_err(|invalid| {
        let why = invalid
            .problems
            .first()
            .map_or("", |problem| &problem.message);
        Error::refused(
            format!("an item's checks do not fit into the job's close: {why}"),
            "rename or join stages",
        )
    })
}
