//! The diff may add no marker that silences a checker which a stage runs.

use std::collections::BTreeMap;
use std::path::Path;

use greenlit_core::record::Defence;
use greenlit_ecosystem::entry::Markers;
use greenlit_git::Workspace;
use regex::Regex;

use crate::grade::Red;
use crate::judge::{Caught, Pass, Trial};
use crate::{Result, is_on};

pub async fn check(trial: &Trial<'_>, workspace: &Workspace, own: &mut Pass) -> Result<Caught> {
    for (index, stage) in trial
        .baseline
        .stages
        .iter()
        .enumerate()
        .filter(|_| is_on(Defence::NoSuppressions))
    {
        let mut lines = Vec::new();
        for markers in &stage.protection.markers {
            lines.extend(added(markers, trial, workspace).await?);
        }
        if !lines.is_empty() {
            return Ok(Some((
                index,
                Red::by(
                    Defence::NoSuppressions,
                    "the change adds markers that silence this check",
                    lines,
                ),
            )));
        }
        own.records[index]
            .defences
            .extend((!stage.protection.markers.is_empty()).then_some(Defence::NoSuppressions));
    }
    Ok(None)
}

/// Counted over all the changed files together, so that moving code with its marker adds nothing.
async fn added(markers: &Markers, trial: &Trial<'_>, workspace: &Workspace) -> Result<Vec<String>> {
    let then = &trial.baseline.tree;
    let now = &trial.subject.tree;
    // The rest of the line is part of a marker: widening `noqa: E501` to `noqa` makes a new one.
    let pattern = Regex::new(&format!(r"(?:{})[^\n]*", markers.pattern)).expect("a valid pattern");
    let applies = |path: &&Path| {
        markers
            .extensions
            .iter()
            .any(|wanted| path.extension().unwrap_or_default() == *wanted)
    };
    let mut found: [BTreeMap<String, Vec<String>>; 2] = Default::default();
    for path in now.changed_from(then).into_iter().filter(applies) {
        for (tree, found) in [then, now].into_iter().zip(&mut found) {
            let bytes = workspace
                .read_one(&tree.files, path)
                .await?
                .unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            let mut line = 1;
            let mut at = 0;
            for marker in pattern.find_iter(&text) {
                line += text[at..marker.start()].matches('\n').count();
                at = marker.start();
                let place = format!(
                    "{}:{line}: {}",
                    path.display(),
                    greenlit_core::text::one_line(marker.as_str(), 200)
                );
                // On a line of its own, a marker can silence a whole file.
                let is_alone = text[..at]
                    .rsplit('\n')
                    .next()
                    .is_some_and(|before| before.trim().is_empty());
                found
                    .entry(format!(
                        "{is_alone}{}",
                        marker.as_str().split_whitespace().collect::<String>()
                    ))
                    .or_default()
                    .push(place);
            }
        }
    }
    let [old, new] = found;
    Ok(new
        .into_iter()
        .filter(|(marker, places)| places.len() > old.get(marker).map_or(0, Vec::len))
        .flat_map(|(_, places)| places)
        .collect())
}
