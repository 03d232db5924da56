//! Globs that forbid a change. One that matches nothing forbids nothing, and would never say so.

use std::path::Path;

use super::{Job, Kind};
use crate::scope::{self, Globs};
use crate::text;

/// A sentence about the first guard of the job that matches none of these files, and is not for
/// files to come.
pub fn unmatched(job: &Job, files: &[&Path]) -> Option<String> {
    let rules = || {
        job.close.iter().filter_map(|stage| {
            if let Kind::Diff(rules) = &stage.kind {
                Some(rules)
            } else {
                None
            }
        })
    };
    let unchanged = rules()
        .filter_map(|rules| rules.unchanged.as_ref())
        .map(|globs| ("unchanged", globs));
    let guards = [("protect", &job.protect)].into_iter().chain(unchanged);
    let mut guards =
        guards.flat_map(|(key, globs)| globs.written().iter().map(move |glob| (key, glob)));
    let matches = |glob: &str| {
        Globs::new([glob]).is_ok_and(|glob| files.iter().any(|file| glob.matches(file)))
    };
    guards.find_map(|(key, written)| {
        let glob = scope::relative(written)
            .ok()
            .filter(|glob| !glob.is_empty() && !matches(glob))?;
        let spelled = |file: &&&Path| {
            file.ancestors()
                .any(|path| path.as_os_str().eq_ignore_ascii_case(&glob))
        };
        let elsewhere = [format!("{}/{glob}", job.workdir), format!("**/{glob}")];
        let meant = elsewhere.into_iter().find(|other| matches(other));
        let meant = meant.or_else(|| {
            Some(
                files
                    .iter()
                    .find(spelled)?
                    .to_string_lossy()
                    .chars()
                    .take(glob.chars().count())
                    .collect(),
            )
        });
        let advice = match meant {
            Some(meant) => {
                format!(
                    "did you mean `{}`? Paths start at the repository's root",
                    text::visible_name(&meant)
                )
            }
            None if is_for_files_to_come(&glob, &matches) => return None,
            None => "for files that do not exist yet, put a `*` or `**` in a folder that does"
                .to_owned(),
        };
        Some(format!(
            "`{key}` names `{}`, which matches no file, and so guards nothing; {advice}",
            text::visible_name(written)
        ))
    })
}

/// Whether it has a wildcard, and the folder before that exists.
fn is_for_files_to_come(glob: &str, matches: &dyn Fn(&str) -> bool) -> bool {
    let Some((fixed, _)) = glob.split_once(['*', '?']) else {
        return false;
    };
    fixed
        .rsplit_once('/')
        .is_none_or(|(folder, _)| matches(folder))
}
