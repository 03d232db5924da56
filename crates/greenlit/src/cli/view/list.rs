//! The table of runs.

use std::time::Duration;

use console::style;
use greenlit_core::money::Spend;
use greenlit_core::text::{self, visible_name};
use greenlit_engine::Summary;

use super::{coloured, local};

pub fn table(runs: &[Summary], with_repo: bool) -> String {
    if runs.is_empty() {
        return "No runs yet. Start one: greenlit run \"fix the failing tests\"".into();
    }
    let titles = ["RUN", "STARTED", "JOB", "OUTCOME", "STATUS", "ATTEMPTS", "TIME", "COST", "REPOSITORY"];
    let mut rows = vec![titles.map(|title| style(title).dim().to_string())];
    rows.extend(runs.iter().map(|run| {
        [
            run.run.to_string(),
            local(run.started),
            run.job.to_string(),
            coloured(run.outcome, run.outcome.map_or("-", |outcome| outcome.name())).to_string(),
            run.status.to_string(),
            run.attempts.to_string(),
            text::duration(Duration::from_millis(run.elapsed_ms)),
            Spend::from(run.cost).to_string(),
            visible_name(&run.repo.to_string_lossy()),
        ]
    }));
    let width = |column: usize| rows.iter().map(|row| console::measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: Vec<usize> = (0..titles.len() - usize::from(!with_repo)).map(width).collect();
    let line = |row: &[String; 9]| {
        let cells =
            row.iter().zip(&widths).map(|(cell, width)| console::pad_str(cell, *width, console::Alignment::Left, None));
        format!("{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}
