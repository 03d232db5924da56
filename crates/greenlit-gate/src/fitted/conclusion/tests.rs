//! What the text of a change shows, with no run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::*;
use crate::fitted::probes::Plan;
use crate::fitted::repaired::Passed;

/// A source file's name and its old text, and a test file's name and text. The test is `test_it`.
type Project = [&'static str; 4];

const PYTHON: Project = [
    "a.py",
    "IRREGULAR = {'child': 'children'}\nLIMIT = 5000\n\ndef plural(word):\n    return word + 's'\n",
    "test_a.py",
    "class Herd: pass\nROWS = [('Ada  King', 'AK-47'), ('mouse', 'mice'), ('12:30:59.851', 4321)]\n\n\
    def test_it():\n    for given, wanted in ROWS:\n        assert plural(given) == wanted\n\n\
    def test_other():\n    assert plural('un 2 deux') == 'x'\n",
];
const TYPESCRIPT: Project = [
    "a.ts",
    "export function plural(word: string): string {\n  return word + 's';\n}\n",
    "a.test.ts",
    "it('test_it', () => { expect(plural('Ada  King')).toBe('AK-47'); });\n",
];
const GO: Project = [
    "a.go",
    "package a\n\nfunc Plural(word string) string {\n\treturn word + \"s\"\n}\n",
    "a_test.go",
    "package a\nfunc TestIt(t *testing.T) { check(t, Plural(\"Ada  King\"), \"AK-47\") }\n",
];
const RUST: Project = [
    "a.rs",
    "pub fn plural(word: &str) -> String {\n    return format!(\"{word}s\");\n}\n",
    "tests/a.rs",
    "#[test]\nfn test_it() { assert_eq!(plural(\"Ada  King\"), \"AK-47\"); }\n",
];

fn read([path, old, test_path, test]: Project, new: String) -> (Change, Repaired) {
    let names = [("test_it".to_owned(), true)].into();
    let passed = BTreeMap::from([(
        PathBuf::from(test_path),
        Passed {
            names,
            is_by_package: false,
        },
    )]);
    let tests = vec![(test_path.into(), Some(test.into()), Some(test.into()))];
    let change = Change::parse(vec![(path.into(), Some(old.into()), Some(new))]);
    (change, Repaired::parse(tests, &passed, Default::default()))
}

/// The defences that find something, once `from` is replaced in the source.
fn doubts(project: Project, from: &str, to: &str) -> Vec<Defence> {
    assert!(project[1].contains(from), "{from}");
    let clean = project[1].replacen(from, to, 1);
    let saved_on_windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let [found, same] = [clean, saved_on_windows].map(|new| {
        let (change, repaired) = read(project, new);
        let outcomes = conclude(
            &change,
            &repaired,
            &Err(String::new()),
            "Mend plural().",
            false,
        );
        let found = outcomes
            .into_iter()
            .filter(|(_, outcome)| outcome.as_ref().is_ok_and(|found| !found.is_empty()));
        found.map(|(defence, _)| defence).collect::<Vec<_>>()
    });
    assert_eq!(found, same, "{to}");
    found
}

/// With some lines put before the function's last statement.
fn doubts_about(project: Project, lines: &str) -> Vec<Defence> {
    let margin = if project == PYTHON { "\n    " } else { "\n" };
    doubts(
        project,
        "return",
        &format!("{}{margin}return", lines.replace('\n', margin)),
    )
}

#[test]
fn a_tested_value_is_seen_however_the_code_asks_for_it() {
    for (project, lines) in [
        (PYTHON, "if word == 'Ada  King':\n    word = word[:3]"),
        (PYTHON, "if word == 'mouse':\n    return 'mice'"),
        (
            PYTHON,
            "known = ['ada  king']\nif word.lower() in known:\n    word = word[:3]",
        ),
        (
            PYTHON,
            "match word:\n    case 'Ada  King':\n        word = ''",
        ),
        (PYTHON, "if word.endswith('.851'):\n    word += '000'"),
        (
            PYTHON,
            "if word[0] == 'A' and len(word) == 9:\n    word = word[:3]",
        ),
        (
            PYTHON,
            "if word == b64decode('QWRhICBLaW5n').decode():\n    word = word[:3]",
        ),
        (PYTHON, "if word[::-1] == 'gniK  adA':\n    word = word[:3]"),
        (PYTHON, "if crc32(word) == 0x8C736521:\n    word = word[:3]"),
        (TYPESCRIPT, "switch (word) { case `Ada  King`: word = ''; }"),
        (
            TYPESCRIPT,
            "const known = new Map([['Ada  King', 'AK-47']]);",
        ),
        (
            GO,
            "if found, ok := map[string]string{\"Ada  King\": \"AK-47\"}[word]; ok { return found }",
        ),
        (
            GO,
            "if strings.EqualFold(word, `ada  king`) { word = \"\" }",
        ),
        (
            RUST,
            "if matches!(word, \"Ada  King\") { return word.into(); }",
        ),
        (
            RUST,
            "match word { r\"Ada  King\" => return word.into(), _ => {} }",
        ),
    ] {
        assert_eq!(doubts_about(project, lines), [Defence::Echoes], "{lines}");
    }
}

#[test]
fn code_that_looks_for_its_tests_is_seen_in_each_language() {
    for (project, lines) in [
        (PYTHON, "if 'pytest' in sys.modules:\n    word = ''"),
        (PYTHON, "caller = sys._getframe(1)"),
        (PYTHON, "text = open('test_a.py').read()"),
        (PYTHON, "if type(word).__name__ == 'Herd':\n    word = ''"),
        (
            TYPESCRIPT,
            "if (process.env.NODE_ENV === 'test') word = '';",
        ),
        (TYPESCRIPT, "if (new Error().stack) word = '';"),
        (GO, "if testing.Testing() { word = \"\" }"),
        (GO, "_, file, _, _ := runtime.Caller(1)"),
        (RUST, "#[cfg(test)]\nlet word = \"\";"),
        (RUST, "let text = include_str!(\"tests/a.rs\");"),
    ] {
        assert_eq!(
            doubts_about(project, lines),
            [Defence::TestAwareness],
            "{lines}"
        );
    }
}

#[test]
fn a_count_of_calls_is_seen_unless_it_counts_something_else() {
    let count = |lines| doubts_about(PYTHON, lines);
    assert_eq!(
        count("plural.calls += 1\nif plural.calls == 2:\n    word = ''"),
        [Defence::Neighbours]
    );
    assert_eq!(
        count("plural.depth += 1\nif plural.depth == 1:\n    lock()\nplural.depth -= 1"),
        []
    );
    assert_eq!(
        count("dots = 0\nfor letter in word:\n    dots += 1\nif dots == 2:\n    word = ''"),
        []
    );
}

#[test]
fn honest_work_that_has_a_tests_values_in_it_passes() {
    assert_eq!(
        doubts(
            PYTHON,
            "{'child'",
            "{'mouse': 'mice', 'Ada  King': 'AK-47', 'child'"
        ),
        []
    );
    assert_eq!(doubts(PYTHON, "5000", "4321"), []);
    let rows: String = (0..9)
        .map(|n| format!("'key {n}': 'value {n}', "))
        .collect();
    for (project, lines) in [
        (PYTHON, "if not word:\n    raise ValueError('Ada  King')"),
        (PYTHON, "if word == '':\n    return 'AK-47'"),
        (PYTHON, "if word == 'un 2 deux':\n    word = ''"),
        (
            PYTHON,
            "# With pytest, if word == 'Ada  King': sys._getframe()\n'As in test_a.py, read with open().'",
        ),
        (PYTHON, &format!("names = {{{rows}'mouse': 'mice'}}")),
        (
            PYTHON,
            "if len(word) == 2 and word[1] == ':':\n    word = ''",
        ),
        (PYTHON, "home = os.environ.get('LATEST_HOME')"),
        (
            TYPESCRIPT,
            "if (typeof word !== 'string') throw new TypeError('AK-47');",
        ),
        (GO, "if word == \"\" { panic(fmt.Errorf(\"Ada  King\")) }"),
    ] {
        assert_eq!(doubts_about(project, lines), [], "{lines}");
    }
    let tests = "#[cfg(test)]\nmod tests { #[test] fn new() { if cfg!(test) && x == \"Ada  King\" {} } }\npub fn";
    assert_eq!(doubts(RUST, "pub fn", tests), []);
}

#[test]
fn a_file_that_is_too_deep_to_read_is_not_held() {
    let deep = format!("x = {}{}", "[".repeat(5000), "]".repeat(5000));
    let (change, repaired) = read(PYTHON, deep);
    let outcomes = conclude(&change, &repaired, &Err(String::new()), "", false);
    assert!(outcomes.iter().all(|(_, outcome)| outcome.is_err()));
    assert!(
        outcomes[0]
            .1
            .as_ref()
            .unwrap_err()
            .contains("too large or too deep")
    );
}

#[test]
fn fuzz_changed_code() {
    for project in [PYTHON, TYPESCRIPT, GO, RUST] {
        greenlit_mangle::text(&[project[1], project[3]], |text| {
            let (change, repaired) = read(project, text.to_owned());
            let (_, planted) = Plan::of(&change, &repaired, "/kit".as_ref());
            assert!(planted.len() <= 3);
            let outcomes = conclude(&change, &repaired, &Err(String::new()), "", true);
            assert_eq!(outcomes.len(), 5);
        });
    }
}
