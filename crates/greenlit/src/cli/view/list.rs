//! The table of runs.

use std::time::Duration;

use console::style;
use greenlit_core::money::Spend;
use greenlit_core::text;
use greenlit_core::text::visible_name;
use greenlit_store::Summary;

use super::{coloured, local};

pub fn table(runs: &[Summary], with_repo: bool) -> String {
    if runs.is_empty() {
        return "No runs yet. Start one: greenlit run \"fix the failing tests\"".into();
    }
    let with_machine = runs.iter().any(|run| run.machine.is_some());
    let mut titles = vec![
        "RUN", "STARTED", "JOB", "OUTCOME", "STATUS", "ATTEMPTS", "TIME", "COST",
    ];
    titles.extend(
        with_machine
            .then_some("MACHINE")
            .into_iter()
            .chain(with_repo.then_some("REPOSITORY")),
    );
    let rows = runs.iter().map(|run| {
        let mut cells = vec![
            run.run.to_string(),
            local(run.started),
            run.job.to_string(),
            coloured(
                run.outcome,
                run.outcome.map_or("-", |outcome| outcome.name()),
            )
            .to_string(),
            run.status.to_string(),
            run.attempts.to_string(),
            text::duration(Duration::from_millis(run.elapsed_ms)),
            Spend::from(run.cost).to_string(),
        ];
        cells.extend(
            with_machine.then(|| run.machine.as_ref().map_or("-".into(), ToString::to_string)),
        );
        cells.push(visible_name(&run.repo.to_string_lossy()));
        cells
    });
    columns(&titles, rows)
}

/// A cell that has no title is left out.
pub fn columns(titles: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows: Vec<Vec<String>> = [titles
        .iter()
        .map(|title| style(title).dim().to_string())
        .collect()]
    .into_iter()
    .chain(rows)
    .collect();
    let width = |column: usize| {
        rows.iter()
            .map(|row| console::measure_text_width(&row[column]))
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..titles.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| console::pad_str(cell, *width, console::Alignment::Left, None));
        format!("{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}
