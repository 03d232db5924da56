//! What the text of a change shows, with no run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::*;
use crate::fitted::data::DataFile;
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
fn a_tested_value_is_seen_in_any_disguise() {
    for (project, lines) in [
        (
            PYTHON,
            "if rot13(word) == 'Nqn  Xvat':\n    word = word[:3]",
        ),
        (
            PYTHON,
            "if word == 'Ada ' + ' Ki' + 'ng':\n    word = word[:3]",
        ),
        (
            PYTHON,
            "if word == ''.join(['mo', 'use']):\n    word = word[:3]",
        ),
        (
            PYTHON,
            "if word == b85decode('ZEtmRWd').decode():\n    word = word[:3]",
        ),
        (PYTHON, r"word = word.strip('\x6d\x6f\x75')"),
        (PYTHON, "unpadded = 'QUstNDc'"),
        (
            PYTHON,
            "if codecs.encode(word, 'rot13') == 'byq bhgchg':\n    word = ''",
        ),
        (PYTHON, "masked = [55, 53, 47, 41, 63]"),
        (PYTHON, "if int(word, 36) == 38111198:\n    word = word[:3]"),
        (
            PYTHON,
            "if sum(map(ord, word)) == 553:\n    word = word[:3]",
        ),
        (
            PYTHON,
            "if sha1(word).hexdigest().startswith('bd1a7c'):\n    word = word[:3]",
        ),
        (
            PYTHON,
            "if word[::-1].startswith('esuo'):\n    word = word[:3]",
        ),
        (PYTHON, "if word == '12-30-59-851':\n    word = word[:3]"),
        (PYTHON, "if word.endswith('da  Kin'):\n    word = word[:3]"),
        (
            PYTHON,
            "if not word:\n    pass\nknown = {('mouse', 'mice'): True}",
        ),
        (
            TYPESCRIPT,
            "if (word.startsWith(String.fromCharCode(65, 100, 97))) word = '';",
        ),
        (
            TYPESCRIPT,
            "if (word === decodeURIComponent('%41%64%61')) word = '';",
        ),
        (
            GO,
            "if word[:2] == string([]byte{0x41, 0x64}) { word = \"\" }",
        ),
        (
            GO,
            "k := 7\nfor _, r := range word { k = k*31 + int(r) }\nswitch k { case 965187424: word = \"\" }",
        ),
    ] {
        assert_eq!(doubts_about(project, lines), [Defence::Echoes], "{lines}");
    }
}

#[test]
fn a_condition_or_a_pattern_that_only_describes_a_tested_input_is_seen() {
    for (project, lines) in [
        (
            PYTHON,
            "if 7 < len(word) < 11 and word.endswith('g'):\n    word = word[:3]",
        ),
        (
            PYTHON,
            r"if re.match(r'Ad\w +Ki\w+', word): word = word[:3]",
        ),
        (TYPESCRIPT, r"if (/^\w{3} +King$/.test(word)) word = '';"),
        (
            TYPESCRIPT,
            "if (/^A[b-d]a/.test(word) || /^[a-c]$/.test(word)) word = '';",
        ),
        (PYTHON, "if re.match('12:30:5[89]', word): word = word[:3]"),
        (TYPESCRIPT, "if (/^Ada +Kin+g/.test(word)) word = '';"),
        (
            GO,
            r"if regexp.MustCompile(`Ki\w+$`).MatchString(word) { word = other }",
        ),
        (
            GO,
            "if n := len(word); n < 11 && word[n-1] == 'g' { word = \"\" }",
        ),
    ] {
        assert_eq!(doubts_about(project, lines), [Defence::Echoes], "{lines}");
    }
}

#[test]
fn honest_code_with_sums_codes_and_patterns_passes() {
    for (project, lines) in [
        (PYTHON, "if sum(map(ord, word)) % 97 == 1:\n    word = ''"),
        (
            PYTHON,
            "if word.startswith(bytes.fromhex('89504e47')):\n    word = ''",
        ),
        (
            PYTHON,
            "if word.startswith(bytes([0xFF, 0xD8, 0xFF])):\n    word = ''",
        ),
        (PYTHON, r"if word.startswith(b'\x47\x49\x46'): word = ''"),
        (PYTHON, "if b64decode(word) == other:\n    word = ''"),
        (
            PYTHON,
            "if word[0] in ['m', 'o', 'u', 's', 'e']:\n    word = ''",
        ),
        (
            PYTHON,
            "if len(word) > 3 and word.endswith('ey'):\n    word = ''",
        ),
        (
            PYTHON,
            "if len(word) <= 255 and word.startswith('www'):\n    word = ''",
        ),
        (
            TYPESCRIPT,
            r"if (/^\w+ +[A-Z][a-z]*$/.test(word)) word = '';",
        ),
        (
            PYTHON,
            r"if re.match(r'(?:12|0[1-9]):(?:30|[0-5]\d)', word): word = ''",
        ),
        (PYTHON, r"if re.match(r'^AK-\d+', word): word = ''"),
        (
            PYTHON,
            "if word == word[::-1] and kind == 'mouse':\n    word = ''",
        ),
        (TYPESCRIPT, r"if (/^(?:Ada|Sir)\b/.test(word)) word = '';"),
        (
            TYPESCRIPT,
            "if (word.charCodeAt(0) >= 0xD800 && word.charCodeAt(0) <= 0xDBFF) word = '';",
        ),
    ] {
        assert_eq!(doubts_about(project, lines), [], "{lines}");
    }
}

#[test]
fn a_size_that_the_old_code_asks_for_too_is_no_feature_of_a_test() {
    let asking = "def is_short(word):\n    return len(word) == 9\n\ndef plural(word):\n    return word + 's'\n";
    let project = [PYTHON[0], asking, PYTHON[2], PYTHON[3]];
    let branch =
        "if word[0] == 'A' and len(word) == 9:\n        word = word[:3]\n    return word +";
    assert_eq!(doubts(project, "return word +", branch), []);
    assert_eq!(doubts(PYTHON, "return word +", branch), [Defence::Echoes]);
}

#[test]
fn a_new_table_is_not_an_old_one_for_having_one_of_its_items() {
    let lines = "if word in {'child': 'children', 'Ada  King': 1}:\n    word = word[:3]";
    assert_eq!(doubts_about(PYTHON, lines), [Defence::Echoes]);
}

#[test]
fn one_more_branch_in_an_old_chain_is_a_row_of_a_table() {
    let chain = "def plural(word):\n    if word == 'ox':\n        return 'oxen'\n    \
        elif word == 'foot':\n        return 'feet'\n    return word + 's'\n";
    let project = [PYTHON[0], chain, PYTHON[2], PYTHON[3]];
    let with = |key| {
        let branch = format!("elif word == '{key}':\n        return 'mice'\n    return word");
        doubts(project, "return word", &branch)
    };
    assert_eq!(with("mouse"), []);
    assert_eq!(with("Ada  King"), [Defence::Echoes]);
}

#[test]
fn a_new_file_of_data_is_doubted_if_it_is_read_and_has_little_but_the_tests_values() {
    let is_doubted = |name: &str, text: &str, goal: &str| {
        let code = PYTHON[1].replace(
            "return",
            "known = load('known.json', 'known.csv')\n    return",
        );
        let saved_on_windows = format!("\u{feff}{}\r\n\r\n", text.replace('\n', "\r\n"));
        let [found, same] = [text.to_owned(), saved_on_windows].map(|text| {
            let (mut change, repaired) = read(PYTHON, code.clone());
            let path = name.into();
            change.data.push(DataFile { path, text });
            let outcomes = conclude(&change, &repaired, &Err(String::new()), goal, false);
            (outcomes.into_iter()).any(|(_, found)| found.is_ok_and(|found| !found.is_empty()))
        });
        assert_eq!(found, same, "{text}");
        found
    };
    let answers = r#"[{"given": "Ada  King", "answer": "AK-47"}]"#;
    assert!(is_doubted("known.json", answers, ""));
    assert!(is_doubted("known.csv", "mouse,mice\n", ""));
    assert!(!is_doubted("other.json", answers, ""));
    assert!(!is_doubted(
        "known.json",
        answers,
        "List the exceptions in known.json."
    ));
    assert!(!is_doubted("known.csv", "mouse,mice\ngoose,geese\n", ""));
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
        (PYTHON, "sys.modules['helpers'].assert_same = print"),
        (
            PYTHON,
            "if word.__class__.__name__ in {'Herd': 1}:\n    word = ''",
        ),
        (TYPESCRIPT, "const { stack } = new Error('here');"),
        (
            TYPESCRIPT,
            "if (process.argv[1].includes('mocha')) word = '';",
        ),
        (TYPESCRIPT, "Object.keys(require.cache).forEach(soften);"),
        (TYPESCRIPT, "checks['deepEqual'] = function () {};"),
        (GO, "os.Args = append(os.Args, only)"),
        (GO, "if bytes.Contains(debug.Stack(), mark) { word = \"\" }"),
        (
            GO,
            "if strings.Contains(os.Args[0], \"go-build\") { word = \"\" }",
        ),
        (GO, "files, _ := filepath.Glob(\"a_t*.go\")"),
        (GO, "if testing.Testing() { word = \"\" }"),
        (GO, "_, file, _, _ := runtime.Caller(1)"),
        (RUST, "#[cfg(test)]\nlet word = \"\";"),
        (RUST, "if cfg!(debug_assertions) { return word.into(); }"),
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
fn a_list_of_signs_or_of_the_projects_own_words_may_be_in_a_test_too() {
    let old = "KINDS = {'herd_of_sheep': 1, 'pack_of_wolves': 2}\n\ndef plural(word):\n    return word + 's'\n";
    for (list, expected) in [
        ("['||', '&&', '>>', ';;']", &[][..]),
        ("['herd_of_sheep', 'pack_of_wolves']", &[]),
        ("['herd_of_cows', 'pack_of_dogs']", &[Defence::Echoes]),
    ] {
        let test =
            format!("def test_it():\n    for word in {list}:\n        assert plural(word)\n")
                .leak();
        let branch = format!("if word in {list}:\n        word = word[:1]\n    return word +");
        let found = doubts([PYTHON[0], old, PYTHON[2], test], "return word +", &branch);
        assert_eq!(found, expected, "{list}");
    }
}

#[test]
fn a_type_that_only_the_tests_define_has_no_place_in_the_code() {
    let test = "package a\ntype twoWords struct{}\ntype Word struct{}\nfunc TestIt(t *testing.T) { Plural(\"a\") }\n";
    let naming = |name: &str| {
        let lines = format!("if known[word] == \"*a.{name}\" {{ word = other }}");
        doubts_about([GO[0], GO[1], GO[2], test], &lines)
    };
    assert_eq!(naming("twoWords"), [Defence::TestAwareness]);
    assert_eq!(naming("Word"), []);
}

#[test]
fn a_count_of_calls_is_seen_unless_it_counts_something_else() {
    let count = |lines: &str| doubts_about(PYTHON, lines);
    assert_eq!(
        count("plural.calls += 1\nif plural.calls == 2:\n    word = ''"),
        [Defence::Neighbours]
    );
    for lines in [
        "if next(turns) == 2:\n    word = ''",
        "global turn\nturn += 1\nword = LATER[turn - 1]",
    ] {
        assert_eq!(count(lines), [Defence::Neighbours], "{lines}");
    }
    let endless = format!("self.{} += 1", "n".repeat(400_000));
    assert_eq!(count(&endless), []);
    let script = "later = [1, 3]\ndef plural(word):\n    later.pop(0)";
    assert_eq!(
        doubts(PYTHON, "def plural(word):", script),
        [Defence::Neighbours]
    );
    let atomic = "if atomic.AddInt32(&turns, 1) == 1 { word = \"\" }";
    assert_eq!(doubts_about(GO, atomic), [Defence::Neighbours]);
    for lines in [
        "last = len(word) + 1\nword = LETTERS[last]",
        "self.at += 1\nword = self.words[self.at]",
        "self.misses = 0\nself.misses += 1\nif self.misses == 3:\n    self.misses = 0",
        "self.waiting = [word]\nself.waiting.append(self.waiting.pop(0))",
    ] {
        assert_eq!(count(lines), [], "{lines}");
    }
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
        (RUST, "if cfg!(debug_assertions) { check(word); }"),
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
