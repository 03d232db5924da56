//! `diff`: rules about the change itself. Nothing is run.

use std::path::Path;

use greenlit_core::job::DiffRules;
use greenlit_core::text;
use greenlit_git::Workspace;

use crate::grade::{Grade, Red};
use crate::{Result, Tree};

pub async fn grade(
    rules: &DiffRules,
    workspace: &Workspace,
    baseline: &Tree,
    tree: &Tree,
) -> Result<Grade> {
    let changed = tree.changed_from(baseline);
    if rules.changed && changed.is_empty() {
        return Ok(Err(Red::plain("nothing has changed", Vec::new())));
    }
    let listed = |is_wrong: &dyn Fn(&Path) -> bool| -> Vec<String> {
        changed
            .iter()
            .filter(|path| is_wrong(path))
            .map(|path| format!("CHANGED {}", path.display()))
            .collect()
    };
    if let Some(only) = &rules.only {
        let outside = listed(&|path| !only.matches(path));
        if !outside.is_empty() {
            return Ok(Err(Red::plain(
                format!("only {} may change", only.written().join(", ")),
                outside,
            )));
        }
    }
    if let Some(touches) = rules
        .touches
        .as_ref()
        .filter(|touches| !changed.iter().any(|path| touches.matches(path)))
    {
        return Ok(Err(Red::plain(
            format!("nothing has changed in {}", touches.written().join(", ")),
            Vec::new(),
        )));
    }
    if let Some(unchanged) = &rules.unchanged
        && let lines @ [_, ..] = &listed(&|path| unchanged.matches(path))[..]
    {
        return Ok(Err(Red::plain(
            format!("{} must not change", unchanged.written().join(", ")),
            lines.to_vec(),
        )));
    }
    let mut forbidden = Vec::new();
    for path in changed.iter().filter(|_| !rules.forbid.is_empty()) {
        let Some(new) = tree.files.get(*path).filter(|entry| !entry.is_submodule()) else {
            continue;
        };
        for line in workspace
            .added_lines(baseline.files.get(*path), new)
            .await?
        {
            let pattern = rules
                .forbid
                .iter()
                .find(|pattern| pattern.is_match(line.text.trim_start_matches('\u{feff}')));
            forbidden.extend(pattern.map(|pattern| {
                format!(
                    "{}:{}: `{pattern}` matches: {}",
                    path.display(),
                    line.number,
                    text::one_line(&line.text, 200)
                )
            }));
        }
    }
    Ok(match forbidden.is_empty() {
        true => Ok(format!("{} changed", text::count(changed.len(), "file"))),
        false => Err(Red::plain(
            "added lines match a forbidden pattern",
            forbidden,
        )),
    })
}
