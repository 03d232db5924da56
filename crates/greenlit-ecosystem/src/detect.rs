//! Finding out how a folder is set up and tested.

use std::collections::BTreeMap;
use std::path::Path;

use greenlit_git::{Contents, Result};
use greenlit_sandbox::Variables;

use crate::entry::{Detection, Folder, Recipe};
use crate::known::ALL;

fn detections() -> impl Iterator<Item = &'static Detection> {
    ALL.iter().filter_map(|entry| entry.detection.as_ref())
}

/// The kinds of project that can be found, as a list for a person.
pub fn kinds() -> String {
    detections()
        .map(|detection| detection.title)
        .collect::<Vec<_>>()
        .join(", ")
}

/// A recipe for each kind of project that `dir` is. It starts at the repository's root.
pub async fn recipes(
    contents: &Contents<'_>,
    dir: &Path,
    variables: &Variables,
) -> Result<Vec<Recipe>> {
    let mut folder = Folder {
        files: &contents.files,
        dir,
        texts: BTreeMap::new(),
        variables,
    };
    let wanted: Vec<&str> = detections()
        .flat_map(|detection| detection.reads)
        .copied()
        .collect();
    for name in wanted {
        if folder.has(name) {
            let bytes = contents.read(&dir.join(name)).await?;
            folder
                .texts
                .insert(name, encoding_rs::UTF_8.decode(&bytes).0.into_owned());
        }
    }
    let found = |is_last_resort: bool| -> Vec<Recipe> {
        let asked = detections().filter(|detection| detection.is_last_resort == is_last_resort);
        asked
            .filter_map(|detection| (detection.recipe)(&folder))
            .collect()
    };
    let usual = found(false);
    Ok(if usual.is_empty() { found(true) } else { usual })
}
