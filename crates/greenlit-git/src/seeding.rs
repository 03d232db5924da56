//! Getting a new layer's files ready: their times, their modes, and what is carried into them.

use std::fs;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use greenlit_fs::{At, files};

use crate::{Error, Result, mirror};

/// Python knows a source file by its size and the whole second it was written in, so an edit must
/// fall in a later one.
pub fn backdate(tree: &Path) -> Result<()> {
    let then = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs()
        .cast_signed()
        - 3;
    walk(tree, &|path, _| Ok(files::set_mtime(path, then, 0)?))
}

pub fn make_copyable(layer: &Path) -> Result<()> {
    walk(layer, &|path, meta| Ok(files::open_up(path, meta)?))
}

fn walk(dir: &Path, visit: &dyn Fn(&Path, &fs::Metadata) -> Result<()>) -> Result<()> {
    for (name, meta) in files::entries(dir)? {
        let path = dir.join(name);
        visit(&path, &meta)?;
        if meta.is_dir() {
            walk(&path, visit)?;
        }
    }
    Ok(())
}

pub fn copy_in(checkout: &Path, tree: &Path, path: &str) -> Result<()> {
    let refuse = |why| Error::Carry {
        path: path.to_owned(),
        why,
    };
    let source = checkout
        .join(path)
        .canonicalize()
        .map_err(|_| refuse("is not in the checkout"))?;
    if tree.join(path).symlink_metadata().is_ok() {
        return Err(refuse("is tracked by git, or carried twice"));
    }
    // A repository could otherwise commit a link to anywhere, and have a harmless-looking path
    // carried through it.
    let mut above = Path::new(path).ancestors().skip(1);
    if above.any(|dir| tree.join(dir).is_symlink()) {
        return Err(refuse("is behind a tracked symlink"));
    }
    files::clear_way(tree, Path::new(path))?;
    mirror::duplicate(&source, &tree.join(path), &source.metadata().at(&source)?).map(drop)
}
