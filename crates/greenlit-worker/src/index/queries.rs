//! What the index verbs answer.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use greenlit_core::text;

use super::Index;
use super::facts::{Language, Symbol, hash_of, key_of, words};
use crate::folder::Folder;

const MOST_POINTERS: usize = 20;
const MOST_TEXT_FILES: usize = 8;
const MOST_TERMS: usize = 16;
const MOST_SHOWN: usize = 3;
const MOST_USES: usize = 150;

fn pointer(path: &Path, symbol: &Symbol) -> String {
    let owner = if symbol.owner.is_empty() {
        String::new()
    } else {
        format!("  (in {})", symbol.owner)
    };
    format!(
        "{}:{}-{}  {}{owner}\n",
        path.display(),
        symbol.first,
        symbol.last,
        symbol.signature
    )
}

fn is_test(path: &Path) -> bool {
    path.iter().any(|part| {
        words(&part.to_string_lossy().replace('_', " "))
            .any(|word| matches!(word, "test" | "tests" | "spec"))
    })
}

/// `Owner.name`, `Owner::name` or `name`.
fn split(written: &str) -> (Option<&str>, &str) {
    let parts: Vec<&str> = words(written).collect();
    (
        parts.iter().rev().nth(1).copied(),
        parts.last().copied().unwrap_or_default(),
    )
}

impl Index {
    fn symbols(&self) -> impl Iterator<Item = (&PathBuf, &Symbol)> {
        self.files
            .iter()
            .flat_map(|(path, file)| file.facts.symbols.iter().map(move |symbol| (path, symbol)))
    }

    /// Symbols by how much of their name the words make up, a rare word counting for more. Then
    /// other files' text.
    pub fn recall(&self, folder: &Folder, query: &str) -> String {
        let mut terms: Vec<String> = words(query)
            .take(MOST_TERMS)
            .map(key_of)
            .filter(|term| !term.is_empty())
            .collect();
        let whole = terms.concat();
        terms.dedup();
        let mut counts = vec![0; terms.len()];
        let mut found = Vec::new();
        for (path, symbol) in self
            .symbols()
            .filter(|(_, symbol)| terms.iter().any(|term| symbol.key.contains(term)))
        {
            terms
                .iter()
                .zip(&mut counts)
                .for_each(|(term, count)| *count += usize::from(symbol.key.contains(term)));
            found.push((0.0, path, symbol));
        }
        for (score, _, symbol) in &mut found {
            let owner = if terms.len() > 1 {
                key_of(&symbol.owner)
            } else {
                String::new()
            };
            for (term, count) in terms.iter().zip(&counts) {
                let share = if symbol.key.contains(term) {
                    1.0 + term.len() as f64 / symbol.key.len() as f64
                } else {
                    f64::from(owner.contains(term))
                };
                *score += share / (*count as f64 + 2.0).ln();
            }
            *score +=
                10.0 * f64::from(symbol.key == whole) + f64::from(symbol.name == query.trim());
        }
        let total = found.len();
        let best_first = |a: &(f64, _, _), b: &(f64, _, _)| b.0.total_cmp(&a.0);
        found.sort_by(best_first);
        found.truncate(50 * MOST_POINTERS);
        found
            .iter_mut()
            .for_each(|(score, path, _)| *score *= if is_test(path) { 0.6 } else { 1.0 });
        found.sort_by(best_first);
        let mut answer: String = found
            .iter()
            .take(MOST_POINTERS)
            .map(|(_, path, symbol)| pointer(path, symbol))
            .collect();
        answer.extend(
            (total > MOST_POINTERS)
                .then(|| format!("[and {} more symbols]\n", total - MOST_POINTERS)),
        );
        answer += &self.in_text(folder, query, total == 0);
        if answer.is_empty() {
            "Nothing in the index matches. `grep` searches for any text.".into()
        } else {
            answer
        }
    }

    /// The first line in each of the files that have the most of the words.
    fn in_text(&self, folder: &Folder, query: &str, in_code_too: bool) -> String {
        let hashes: Vec<u32> = words(query).take(MOST_TERMS).map(hash_of).collect();
        let counted = self.files.iter().map(|(path, file)| {
            (
                hashes
                    .iter()
                    .filter(|hash| file.facts.may_have(**hash))
                    .count(),
                path,
            )
        });
        let mut files: Vec<_> = counted
            .filter(|(count, path)| *count > 0 && (in_code_too || Language::of(path).is_none()))
            .collect();
        files.sort_by_key(|(count, _)| Reverse(*count));
        let first_line = |(_, path): &(usize, &PathBuf)| {
            let text = folder.text(path).ok()?;
            let (number, line) = (1..)
                .zip(text.lines())
                .find(|(_, line)| words(line).any(|word| hashes.contains(&hash_of(word))))?;
            Some(format!(
                "{}:{number}  {}\n",
                path.display(),
                text::one_line(line, 160)
            ))
        };
        files
            .iter()
            .take(MOST_TEXT_FILES)
            .filter_map(first_line)
            .collect()
    }

    pub fn get(&self, folder: &Folder, written: &str, under: &Path) -> Result<String, String> {
        let (owner, name) = split(written);
        let mut found: Vec<_> = self
            .symbols()
            .filter(|(path, symbol)| symbol.name == name && path.starts_with(under))
            .collect();
        // What stands in front may be a module, which is nobody's owner.
        if found
            .iter()
            .any(|(_, symbol)| Some(&*symbol.owner) == owner)
        {
            found.retain(|(_, symbol)| Some(&*symbol.owner) == owner);
        }
        if found.is_empty() {
            return Err(format!(
                "no symbol is named `{name}` there; `recall` finds similar names"
            ));
        } else if found.len() > MOST_SHOWN {
            let pointers: String = found
                .iter()
                .take(MOST_USES)
                .map(|(path, symbol)| pointer(path, symbol))
                .collect();
            return Ok(format!(
                "{} symbols have that name. Give a `path`, or write Owner.name.\n{pointers}",
                found.len()
            ));
        }
        let code = |(path, symbol): &(&PathBuf, &Symbol)| {
            let text = folder.text(path).unwrap_or_default();
            let lines = (1..)
                .zip(text.lines())
                .filter(|(number, _)| (symbol.first..=symbol.last).contains(number));
            pointer(path, symbol)
                + &lines
                    .map(|(number, line)| format!("{number}\t{line}\n"))
                    .collect::<String>()
        };
        Ok(found.iter().map(code).collect())
    }

    /// By name alone, so another symbol of the same name counts too.
    pub fn impact(&self, folder: &Folder, written: &str) -> String {
        let name = split(written).1;
        let mut files: Vec<_> = self
            .files
            .iter()
            .filter(|(_, file)| file.facts.may_have(hash_of(name)))
            .collect();
        files.sort_by_cached_key(|(path, _)| (Language::of(path).is_none(), is_test(path)));
        let mut uses = Vec::new();
        let mut files = files.into_iter();
        while uses.len() < MOST_USES
            && let Some((path, file)) = files.next()
        {
            let text = folder.text(path).unwrap_or_default();
            for (number, line) in (1..)
                .zip(text.lines())
                .filter(|(_, line)| words(line).any(|word| word == name))
                .take(MOST_USES)
            {
                match file.facts.around(number) {
                    Some(symbol) if symbol.name == name && symbol.line == number => {}
                    around => {
                        let inside =
                            around.map_or(String::new(), |symbol| format!(" in {}", symbol.name));
                        uses.push(format!(
                            "{}:{number}{inside}  {}\n",
                            path.display(),
                            text::one_line(line, 160)
                        ));
                    }
                }
            }
        }
        uses.extend((files.len() > 0).then(|| format!("[up to {} more files]\n", files.len())));
        if uses.is_empty() {
            format!("Nothing uses the name `{name}`.")
        } else {
            uses.concat()
        }
    }

    /// The signatures of a file, or of each file in a folder.
    pub fn outline(&self, under: &Path) -> Result<String, String> {
        let mut answer = String::new();
        for (path, file) in self
            .files
            .iter()
            .filter(|(path, file)| path.starts_with(under) && !file.facts.symbols.is_empty())
        {
            answer += &format!("{}\n", path.display());
            for Symbol {
                first,
                last,
                depth,
                signature,
                ..
            } in &file.facts.symbols
            {
                answer += &format!(
                    "{}{first}-{last}  {signature}\n",
                    "  ".repeat(usize::from(*depth) + 1)
                );
            }
        }
        if answer.is_empty() {
            Err("there are no symbols there; the index reads Rust, Python, JavaScript, TypeScript and Go".into())
        } else {
            Ok(answer)
        }
    }
}
