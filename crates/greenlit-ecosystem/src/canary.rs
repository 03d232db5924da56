//! Choosing who writes a file's canaries.

use crate::census::RunnerName;
use crate::entry::{Canary, Ecosystem, TestFile};
use crate::{paths, reports};

/// The text of a file whose tests this runner reported, with its canaries. `None` if it can have
/// none.
pub fn plant(runner: &RunnerName, file: TestFile<'_>) -> Option<(String, Vec<Canary>)> {
    plant_for(reports::entry_named(runner.as_str()), file)
}

pub(crate) fn plant_for(
    entry: Option<&Ecosystem>,
    mut file: TestFile<'_>,
) -> Option<(String, Vec<Canary>)> {
    let plant = entry
        .and_then(|entry| entry.canaries)
        .or_else(|| paths::language_of(file.path)?.canaries)?;
    let text = plant(&mut file)?;
    (!file.canaries.is_empty()).then_some((text, file.canaries))
}
