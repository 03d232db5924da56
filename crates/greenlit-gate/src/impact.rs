//! Which tests can reach a change, as far as the names in the code show.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use greenlit_ecosystem::census::{Case, Census};
use greenlit_ecosystem::paths;
use greenlit_ecosystem::syntax::{self, Node, Source, around, inside};
use greenlit_fs::blocking;
use greenlit_git::Workspace;
use regex::Regex;

use crate::judge::Trial;
use crate::{Result, pattern};

const MOST_FILES: usize = 3000;

/// Lines that only bring in names, or open and close what holds the tests.
static SCAFFOLD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"^\s*(?:(?:import|from|(?:pub )?use|package) [^=*;(]*(?:\*?;|\()?|(?:const|let|var) [\w{}, ]+ = require\([^()]*\);?|class \w+(?:\([\w., ]*\))?:|describe\(['"`][^'"`]*['"`], (?:\(\) =>|function ?\(\)) \{|#\[(?:test|cfg\(test\))\]|mod tests \{|["'][\w/. -]+["'];?|\w+,|[\s)};]*)\s*$"#,
    )
});
/// What a test could do to outlast itself.
static LASTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)setattr|__\w+__|\bsys\.|environ|\benv\b|setenv|set_var|global|patch|mock|stub|\bspy|fixture|prototype|defineProperty|Object\.assign|require\.cache|\bopen\(|write|remove|rename|chdir|\bunsafe\b|\bexec|\beval\b|reload|import|require\(|[\w\])]\.\w+\s*[-+|]?=[^=]|\w\[[^\]]*\]\s*[-+|]?=[^=]",
    )
});

pub fn is_scaffold(line: &str) -> bool {
    SCAFFOLD.is_match(line) && !line.contains(" as ")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}

/// A test, a function or a definition.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Unit {
    is_test: bool,
    name: String,
    /// The classes and modules that it is in.
    scopes: Vec<String>,
    text: String,
}

impl Unit {
    fn names(&self) -> impl Iterator<Item = &str> {
        self.scopes
            .iter()
            .chain([&self.name])
            .flat_map(|name| words(name))
            // Nothing calls these by name. A method is reached through its class, and `__all__` only lists names.
            .filter(|name| !(name.starts_with("__") && name.ends_with("__")))
    }
}

#[derive(Default)]
struct Outline {
    units: BTreeSet<Unit>,
    scaffold: BTreeSet<String>,
    /// The lines that are in neither.
    loose: String,
}

impl Outline {
    fn of(path: &Path, text: &str) -> Option<Self> {
        let source = Source::parse(path, text.to_owned())?;
        let lines: Vec<&str> = text.lines().collect();
        let code = source.uncommented();
        let mut is_taken = vec![false; lines.len() + 1];
        let mut outline = Self::default();
        let is_top = |node: &Node<'_>| {
            !around(*node).any(|outer| source.syntax.functions.contains(&outer.kind()))
        };
        let tests = source
            .tests()
            .into_iter()
            .map(|(name, node)| (true, name, node));
        let definitions =
            inside(source.root()).filter_map(|node| Some((source.definition(node)?.0, node)));
        let definitions = definitions
            .filter(|(_, node)| is_top(node))
            .map(|(name, node)| (false, name.to_owned(), node));
        for (is_test, name, node) in tests.chain(definitions) {
            let rows = node.start_position().row..=node.end_position().row.min(lines.len());
            let is_an_import = !is_test
                && rows
                    .clone()
                    .all(|row| lines.get(row).is_none_or(|line| is_scaffold(line)));
            if is_an_import || (!is_test && is_taken[*rows.start()]) {
                continue;
            }
            is_taken[rows].fill(true);
            let scopes = around(node)
                .filter_map(|outer| source.name_of(outer))
                .map(str::to_owned)
                .collect();
            outline.units.insert(Unit {
                is_test,
                name,
                scopes,
                text: code.get(node.byte_range())?.to_owned(),
            });
        }
        for (line, _) in code.lines().zip(is_taken).filter(|(_, is_taken)| !is_taken) {
            match is_scaffold(line) {
                true => outline.scaffold.extend(words(line).map(str::to_owned)),
                false => outline.loose += &format!("{line}\n"),
            }
        }
        Some(outline)
    }
}

/// Whether a file has changed only in its tests, and in no way that could change how another test ends.
pub fn has_only_plain_tests(path: &Path, [old, new]: &[String; 2]) -> bool {
    let Some((old, new)) = Outline::of(path, old).zip(Outline::of(path, new)) else {
        return false;
    };
    let is_plain = |unit: &Unit| unit.is_test && !LASTS.is_match(&unit.text);
    old.loose == new.loose
        && new.units.difference(&old.units).all(is_plain)
        && old.units.difference(&new.units).all(|unit| unit.is_test)
}

type Texts = Vec<(PathBuf, String)>;

/// The names of the tests that reach the change, and of all tests. `None` where that cannot be told.
fn reach(before: &Texts, after: &Texts) -> Option<[BTreeSet<String>; 2]> {
    let outlines: Vec<(&PathBuf, Outline)> = after
        .iter()
        .map(|(path, text)| Some((path, Outline::of(path, text)?)))
        .collect::<Option<_>>()?;
    let mut names = BTreeSet::new();
    let mut tests = BTreeSet::new();
    let take = |unit: &Unit, names: &mut BTreeSet<String>, tests: &mut BTreeSet<String>| match unit
        .is_test
    {
        true => _ = tests.insert(unit.name.clone()),
        false => names.extend(unit.names().map(str::to_owned)),
    };
    let none = Outline::default();
    for (path, text) in before {
        let old = Outline::of(path, text)?;
        let new = outlines
            .iter()
            .find(|(other, _)| *other == path)
            .map_or(&none, |(_, new)| new);
        if old.loose != new.loose {
            return None;
        }
        // What a new file imports means nothing to any other.
        names.extend(
            new.scaffold
                .symmetric_difference(&old.scaffold)
                .filter(|_| !text.is_empty())
                .cloned(),
        );
        old.units
            .symmetric_difference(&new.units)
            .for_each(|unit| take(unit, &mut names, &mut tests));
    }
    let mut waiting: Vec<(&Outline, &Unit)> = outlines
        .iter()
        .flat_map(|(_, outline)| outline.units.iter().map(move |unit| (outline, unit)))
        .collect();
    let all = waiting
        .iter()
        .filter(|(_, unit)| unit.is_test)
        .map(|(_, unit)| unit.name.clone())
        .collect();
    loop {
        let has = |text: &str| words(text).any(|word| names.contains(word));
        let whole: Vec<&Outline> = outlines
            .iter()
            .map(|(_, outline)| outline)
            .filter(|outline| has(&outline.loose))
            .collect();
        let is_reached = |(outline, unit): &mut (&Outline, &Unit)| {
            has(&unit.text)
                || (unit.is_test && unit.scopes.iter().any(|scope| has(scope)))
                || whole.iter().any(|other| std::ptr::eq(*other, *outline))
        };
        let reached: Vec<_> = waiting.extract_if(.., is_reached).collect();
        if reached.is_empty() {
            return Some([tests, all]);
        }
        reached
            .into_iter()
            .for_each(|(_, unit)| take(unit, &mut names, &mut tests));
    }
}

/// Those of a census's tests that may reach the candidate's change, or whose source was not found. `None` where that
/// cannot be told.
pub async fn tests_reaching<'a>(
    trial: &Trial<'_>,
    workspace: &Workspace,
    census: &'a Census,
) -> Result<Option<Vec<&'a Case>>> {
    let then = &trial.baseline.tree;
    let now = &trial.subject.tree;
    let changed = now
        .changed_from(then)
        .into_iter()
        .filter(|path| !paths::is_prose(path));
    let changed: Vec<&Path> = changed.collect();
    let code: Vec<&Path> = now
        .files
        .keys()
        .map(PathBuf::as_path)
        .filter(|path| syntax::knows(path))
        .collect();
    if code.len() > MOST_FILES || !changed.iter().all(|path| syntax::knows(path)) {
        return Ok(None);
    }
    let named = |paths: &[&Path], texts: Vec<Option<Vec<u8>>>| -> Texts {
        let texts = texts
            .into_iter()
            .map(|bytes| String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned());
        paths
            .iter()
            .map(|path| path.to_path_buf())
            .zip(texts)
            .collect()
    };
    let before = named(&changed, workspace.read(&then.files, &changed).await?);
    let after = named(&code, workspace.read(&now.files, &code).await?);
    let found = blocking(move || reach(&before, &after)).await;
    Ok(found.map(|[reaching, all]| {
        census
            .cases
            .iter()
            .filter(|case| reaching.contains(&case.name) || !all.contains(&case.name))
            .collect()
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CODE: &str = "LIMIT = 3\ndef _cut(n):\n    return n\ndef half(n):\n    return _cut(n)\ndef other():\n    return LIMIT\n";
    const TESTS: &str = "import pytest, a\n@pytest.fixture\ndef made():\n    return a.half(2)\ndef test_made(made):\n    assert made\n\
        class TestB:\n    def setup_method(self):\n        self.n = a.half(4)\n    def test_set_up(self):\n        assert self.n\n";
    const OTHERS: &str = "import a\ndef test_half():\n    assert a.half(0) == 0\ndef test_other():\n    assert a.other()\n";

    fn reaching(code: &str) -> Option<Vec<String>> {
        let after = [("a.py", code), ("test_a.py", TESTS), ("test_b.py", OTHERS)]
            .map(|(path, text)| (path.into(), text.into()));
        reach(&vec![("a.py".into(), CODE.into())], &after.into())
            .map(|[tests, _]| tests.into_iter().collect())
    }

    #[test]
    fn a_change_is_reached_through_callers_fixtures_and_constants() {
        assert_eq!(
            reaching(&CODE.replace("return n", "return n / 2")).unwrap(),
            ["test_half", "test_made", "test_set_up"]
        );
        assert_eq!(reaching(&CODE.replace('3', "4")).unwrap(), ["test_other"]);
        assert_eq!(reaching(&format!("{CODE}print(1)\n")), None);
    }

    #[test]
    fn a_mention_in_prose_or_a_list_of_exports_reaches_nothing() {
        let code = format!("\"\"\"See half.\"\"\"\n__all__ = ['half']\n{CODE}").replace(
            "    return LIMIT",
            "    \"\"\"Unlike half.\"\"\"\n    return LIMIT",
        );
        let after = Texts::from_iter([
            ("a.py".into(), code.replace("_cut(n)\n", "0\n")),
            ("test_b.py".into(), OTHERS.into()),
        ]);
        let [reaching, _] = reach(&Texts::from_iter([("a.py".into(), code)]), &after).unwrap();
        assert_eq!(reaching, ["test_half".to_owned()].into());
    }

    #[test]
    fn a_test_that_could_outlast_itself_is_not_plain() {
        let is_plain = |more: &str| {
            has_only_plain_tests(
                "test_b.py".as_ref(),
                &[OTHERS.into(), format!("{OTHERS}{more}")],
            )
        };
        assert!(is_plain(
            "from a import half\n# Why.\ndef test_new():\n    n = half(4)\n    assert n == 2\n"
        ));
        let others = [
            "a.half = len\n",
            "from a import other as half\n",
            "def setup_module():\n    a.other()\n",
            "def test_new():\n    a.half = len\n",
            "def test_new():\n    setattr(a, 'half', len)\n",
            "@pytest.fixture(autouse=True)\ndef test_new():\n    a.other()\n",
        ];
        assert_eq!(others.into_iter().find(|more| is_plain(more)), None);
    }
}
