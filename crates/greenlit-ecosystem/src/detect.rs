//! Finding out how a folder is set up and tested.

use std::collections::BTreeMap;
use std::path::Path;

use greenlit_git::{Contents, Result};
use greenlit_sandbox::Variables;

use crate::entry::{Detection, Folder, Recipe};
use crate::known::ALL;
use crate::{paths, stated};

const MOST_FILES: usize = 300;

async fn text(contents: &Contents<'_>, path: &Path) -> Result<String> {
    let bytes = contents.read(path).await?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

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
    let globs = detections().flat_map(|detection| detection.reads);
    let wanted = paths::set_of(globs.map(|glob| (*glob).to_owned()));
    let mut texts = BTreeMap::new();
    let own = contents
        .files
        .iter()
        .filter_map(|path| path.strip_prefix(dir).ok());
    for path in own.filter(|path| wanted.is_match(path)).take(MOST_FILES) {
        texts.insert(path.to_owned(), text(contents, &dir.join(path)).await?);
    }
    let mut stated = Vec::new();
    for path in stated::sources(&contents.files, dir).take(MOST_FILES) {
        stated.extend(stated::read(path, &text(contents, path).await?, dir));
    }
    let folder = Folder {
        files: &contents.files,
        dir,
        texts,
        stated,
        variables,
    };
    let found = |is_last_resort: bool| {
        let asked =
            detections().filter(move |detection| detection.is_last_resort == is_last_resort);
        asked.filter_map(|detection| (detection.recipe)(&folder))
    };
    let usual: Vec<Recipe> = found(false).collect();
    Ok(if usual.is_empty() {
        found(true).take(1).collect()
    } else {
        usual
    })
}
