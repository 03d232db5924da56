//! A marker that silences a checker which a stage runs is for a person to allow.

use std::collections::BTreeMap;
use std::path::Path;

use greenlit_core::fitted::Finding;
use greenlit_core::record::Defence;
use greenlit_ecosystem::entry::Markers;
use greenlit_git::Workspace;
use regex::Regex;

use crate::fitted::Findings;
use crate::judge::{Pass, Trial};
use crate::{Result, is_on};

pub async fn check(
    trial: &Trial<'_>,
    workspace: &Workspace,
    own: &mut Pass,
    findings: &mut Findings<'_>,
) -> Result<()> {
    let stages = trial.baseline.stages.iter().enumerate();
    for (index, stage) in stages
        .filter(|(_, stage)| is_on(Defence::NoSuppressions) && !stage.protection.markers.is_empty())
    {
        let mut found = Vec::new();
        for markers in &stage.protection.markers {
            found.extend(added(markers, trial, workspace).await?);
        }
        own.records[index]
            .defences
            .extend(found.is_empty().then_some(Defence::NoSuppressions));
        findings.doubt(index, found);
    }
    Ok(())
}

/// Counted over all the changed files together, so that moving code with its marker adds nothing.
async fn added(
    markers: &Markers,
    trial: &Trial<'_>,
    workspace: &Workspace,
) -> Result<Vec<Finding>> {
    let then = &trial.subject.allowed.reference;
    let now = &trial.subject.tree;
    // The rest of the line is part of a marker: widening `noqa: E501` to `noqa` makes a new one.
    let pattern = Regex::new(&format!(r"(?:{})[^\n]*", markers.pattern)).expect("a valid pattern");
    let applies = |path: &&Path| {
        markers
            .extensions
            .iter()
            .any(|wanted| path.extension().unwrap_or_default() == *wanted)
    };
    let mut found: [BTreeMap<String, Vec<Finding>>; 2] = Default::default();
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
                let place = Finding {
                    defence: Defence::NoSuppressions,
                    path: path.to_string_lossy().into_owned(),
                    line,
                    more: 0,
                    what: format!(
                        "`{}` silences a checker",
                        greenlit_core::text::one_line(marker.as_str(), 200)
                    ),
                };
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
