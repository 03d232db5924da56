//! Python's editable installs of the user's checkout, which must lead to the workspace instead.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// The variable that Python searches before anything that is installed.
pub const VARIABLE: &str = "PYTHONPATH";

/// The folders of the checkout, from its root, that some Python under `roots` imports from.
pub fn folders(roots: &[PathBuf], checkout: &Path) -> BTreeSet<PathBuf> {
    let managed = roots
        .iter()
        .flat_map(|root| ["versions", "installs/python"].map(|dir| root.join(dir)));
    let installations: Vec<PathBuf> = managed.flat_map(|dir| paths_in(&dir)).collect();
    let libraries = roots.iter().chain(&installations).map(|root| {
        if root.ends_with("lib") {
            root.clone()
        } else {
            root.join("lib")
        }
    });
    // The system's `lib` has thousands of entries, and no package that a user installed.
    let libraries: BTreeSet<PathBuf> = libraries
        .filter(|dir| dir != Path::new("/lib") && dir != Path::new("/usr/lib"))
        .collect();
    let pythons = libraries
        .iter()
        .flat_map(|dir| paths_in(dir))
        .filter(|dir| name_of(dir).starts_with("python"));
    let sites =
        pythons.flat_map(|dir| ["site-packages", "dist-packages"].map(|name| dir.join(name)));
    let mut found = BTreeSet::new();
    for file in sites.flat_map(|site| paths_in(&site)) {
        let name = name_of(&file);
        let is_a_finder = name.contains("editable") && name.ends_with(".py");
        if !is_a_finder && !name.ends_with(".pth") {
            continue;
        }
        let text = fs::read_to_string(&file).unwrap_or_default();
        // A finder maps each package to its own folder, where a `.pth` file names the one above.
        let mappings = text.lines().filter(|line| !line.starts_with("NAMESPACES"));
        let named: Vec<&Path> = match is_a_finder {
            true => mappings
                .flat_map(|line| line.split(['\'', '"']))
                .filter_map(|path| package_at(path.as_ref()).parent())
                .collect(),
            false => text.lines().map(Path::new).collect(),
        };
        let real = named
            .into_iter()
            .filter(|path| path.is_absolute())
            .filter_map(|path| path.canonicalize().ok());
        let outside_the_install = real.filter(|path| {
            !roots.iter().any(|root| {
                root.starts_with(checkout) && root != checkout && path.starts_with(root)
            })
        });
        found.extend(
            outside_the_install
                .filter_map(|path| Some(path.strip_prefix(checkout).ok()?.to_owned())),
        );
    }
    found
}

fn package_at(path: &Path) -> &Path {
    path.parent()
        .filter(|_| path.ends_with("__init__.py"))
        .unwrap_or(path)
}

fn name_of(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

fn paths_in(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}
