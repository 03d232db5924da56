//! `project status`.

use std::path::Path;

use greenlit_error::Result;
use greenlit_tasks::TaskService;

use super::reconcile::Reconciler;
use super::report::Report;
use super::reports::Reports;

/// With the reconciler's newest word, or else with why it has none. `name` is as for
/// [`Reports::find`].
pub async fn status(tasks: &TaskService<'_>, name: Option<&Path>) -> Result<Report> {
    tasks.agents.caller()?;
    let reports = Reports::of(tasks);
    let project = reports.find(name)?;
    let error = if project.is_abandoned {
        None
    } else {
        Reconciler::of(tasks).reconcile(project.id()).await.err()
    };
    Ok(Report {
        error,
        ..reports.report(project.id())?
    })
}
