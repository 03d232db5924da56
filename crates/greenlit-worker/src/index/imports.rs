//! Which files an import means, by each language's conventions. Aliases in a project's
//! configuration are not read.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::Index;
use super::facts::Language;
use crate::folder::Folder;

const SCRIPT_ENDINGS: [&str; 9] = [
    "", ".ts", ".tsx", ".js", ".jsx", ".mjs", ".cjs", ".mts", ".d.ts",
];

struct Resolver<'a> {
    index: &'a Index,
    /// The folders that hold a Go module or a Rust crate, by the name that others import it under.
    packages: HashMap<String, &'a Path>,
}

impl Index {
    pub fn related(&self, folder: &Folder, path: &Path) -> Result<String, String> {
        if !self.files.contains_key(path) {
            return Err("that file is not in the index".into());
        }
        let package = |manifest: &Path| {
            let is_go = manifest.ends_with("go.mod");
            let is_cargo = manifest.ends_with("Cargo.toml");
            let text = (is_go || is_cargo).then(|| folder.text(manifest).ok())??;
            match is_go {
                true => text
                    .lines()
                    .find_map(|line| Some(line.strip_prefix("module ")?.trim().to_owned())),
                false => Some(
                    text.parse::<toml::Table>()
                        .ok()?
                        .get("package")?
                        .get("name")?
                        .as_str()?
                        .replace('-', "_"),
                ),
            }
        };
        let packages = self
            .files
            .keys()
            .filter_map(|file| Some((package(file)?, file.parent()?)))
            .collect();
        let resolver = Resolver {
            index: self,
            packages,
        };
        let importers = self
            .files
            .keys()
            .filter(|other| resolver.imports_of(other).contains(path))
            .cloned()
            .collect();
        let list = |paths: BTreeSet<PathBuf>| match paths.is_empty() {
            true => "  nothing in this repository\n".into(),
            false => paths
                .iter()
                .map(|path| format!("  {}\n", path.display()))
                .collect::<String>(),
        };
        Ok(format!(
            "It imports:\n{}It is imported by:\n{}",
            list(resolver.imports_of(path)),
            list(importers)
        ))
    }
}

fn step(dir: &Path, relative: &str) -> PathBuf {
    relative.split('/').fold(dir.to_owned(), |mut path, part| {
        match part {
            ".." => _ = path.pop(),
            "." | "" => {}
            part => path.push(part),
        }
        path
    })
}

/// `a::{b, c::{d as e}}` names `a::b` and `a::c::d`.
fn paths_of_use(tree: &str) -> Vec<Vec<&str>> {
    let mut paths = Vec::new();
    let mut current = Vec::new();
    let mut opened = Vec::new();
    for piece in tree.split_inclusive(['{', '}', ',']) {
        let before = current.len();
        current.extend(super::facts::words(piece).take_while(|word| *word != "as"));
        if piece.ends_with('{') {
            opened.push(before);
            continue;
        }
        paths.extend((current.len() > before).then(|| current.clone()));
        current.truncate(if piece.ends_with('}') {
            opened.pop().unwrap_or(0)
        } else {
            before
        });
    }
    paths
}

impl Resolver<'_> {
    fn imports_of(&self, file: &Path) -> BTreeSet<PathBuf> {
        let dir = file.parent().unwrap_or(file);
        let mut found = BTreeSet::new();
        for import in &self.index.files[file].facts.imports {
            match Language::of(file) {
                Some(Language::Rust) => found.extend(
                    paths_of_use(import)
                        .iter()
                        .filter_map(|path| self.rust(file, path)),
                ),
                Some(Language::Python) => found.extend(self.python(dir, import)),
                Some(Language::Go) => found.extend(self.go(import)),
                _ => found.extend(self.script(dir, import)),
            }
        }
        found.remove(file);
        found
    }

    fn first(&self, base: &Path, endings: &[&str]) -> Option<PathBuf> {
        let with = |ending: &&str| {
            PathBuf::from(format!("{}{ending}", base.display()).trim_start_matches('/'))
        };
        endings
            .iter()
            .map(with)
            .find(|path| self.index.files.contains_key(path))
    }

    /// The longest start of `parts` that is a module below `base`. The rest names something inside
    /// it.
    fn module(
        &self,
        base: &Path,
        parts: &[&str],
        least: usize,
        endings: &[&str],
    ) -> Option<PathBuf> {
        (least..=parts.len())
            .rev()
            .find_map(|count| self.first(&step(base, &parts[..count].join("/")), endings))
    }

    fn script(&self, dir: &Path, import: &str) -> Option<PathBuf> {
        let base = import.starts_with('.').then(|| step(dir, import))?;
        // TypeScript imports a `.ts` file under the name that it will have once compiled.
        [base.clone(), base.join("index"), base.with_extension("")]
            .iter()
            .find_map(|base| self.first(base, &SCRIPT_ENDINGS))
    }

    fn python(&self, dir: &Path, import: &str) -> Option<PathBuf> {
        let name = import.trim_start_matches('.');
        let endings = &[".py", "/__init__.py"];
        let parts: Vec<&str> = name.split('.').collect();
        if let Some(up) = (import.len() - name.len()).checked_sub(1) {
            return self.module(dir.ancestors().nth(up)?, &parts, 0, endings);
        }
        let tops = dir
            .ancestors()
            .filter(|top| !self.index.files.contains_key(&top.join("__init__.py")));
        tops.flat_map(|top| [top.to_owned(), top.join("src")])
            .find_map(|top| self.module(&top, &parts, 1, endings))
    }

    fn go(&self, import: &str) -> Vec<PathBuf> {
        let within = |module: &Path| {
            Some(
                self.packages
                    .get(module.to_str()?)?
                    .join(Path::new(import).strip_prefix(module).ok()?),
            )
        };
        let Some(dir) = Path::new(import).ancestors().find_map(within) else {
            return Vec::new();
        };
        let below = self
            .index
            .files
            .range(dir.clone()..)
            .map(|(path, _)| path)
            .take_while(|path| path.starts_with(&dir));
        let is_code = |path: &Path| {
            Language::of(path) == Some(Language::Go)
                && !path.to_string_lossy().ends_with("_test.go")
        };
        below
            .filter(|path| path.parent() == Some(&dir) && is_code(path))
            .cloned()
            .collect()
    }

    fn rust(&self, file: &Path, parts: &[&str]) -> Option<PathBuf> {
        let is_top = ["mod.rs", "lib.rs", "main.rs"]
            .iter()
            .any(|name| file.ends_with(name));
        let own = if is_top {
            file.parent()?.to_owned()
        } else {
            file.with_extension("")
        };
        let up = parts.iter().take_while(|part| **part == "super").count();
        let (base, rest, least) = match (*parts.first()?, self.packages.get(*parts.first()?)) {
            ("crate", _) => (
                file.ancestors()
                    .find(|dir| dir.ends_with("src"))
                    .or(file.parent())?
                    .to_owned(),
                &parts[1..],
                0,
            ),
            ("self", _) => (own, &parts[1..], 1),
            ("super", _) => (own.ancestors().nth(up)?.to_owned(), &parts[up..], 0),
            (_, Some(package)) => (package.join("src"), &parts[1..], 0),
            _ => (own, parts, 1),
        };
        self.module(
            &base,
            rest,
            least,
            &[".rs", "/mod.rs", "/lib.rs", "/main.rs"],
        )
    }
}
