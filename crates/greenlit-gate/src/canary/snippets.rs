//! The canaries' source: for each language, a false use of each assertion that a test file uses.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;

use crate::census::Runner;
use crate::protect::rust::Outline;

#[derive(Clone)]
pub struct Canary {
    pub name: String,
    pub assertion: String,
}

/// Names that are written the same way, and arguments that make each of them fail.
type Table = &'static [(&'static str, &'static str)];

#[rustfmt::skip]
const UNITTEST: Table = &[
    ("assertEqual assertAlmostEqual assertIs assertGreater assertGreaterEqual", "1, 2"),
    ("assertNotEqual assertNotAlmostEqual assertIsNot assertLess", "1, 1"), ("assertLessEqual", "2, 1"),
    ("assertTrue assertIsNotNone", "None"), ("assertFalse assertIsNone", "1"), ("assertIn", "1, []"), ("assertNotIn", "1, [1]"),
    ("assertIsInstance", "1, str"), ("assertListEqual assertSequenceEqual assertCountEqual", "[1], [2]"),
    ("assertDictEqual", "{1: 1}, {}"), ("assertTupleEqual", "(1,), ()"), ("assertSetEqual", "{1}, {2}"),
    ("assertRegex assertMultiLineEqual", "'a', 'b'"), ("assertRaises", "KeyError, int"), ("assertRaisesRegex", "KeyError, 'a', int"),
];
/// What shows that a file uses it, and a statement that fails.
#[rustfmt::skip]
const PYTHON: Table = &[
    ("assert ", "assert 1 == 2"), ("approx(", "assert 1 == __import__('pytest').approx(2)"),
    ("raises(", "with __import__('pytest').raises(KeyError): pass"), ("warns(", "with __import__('pytest').warns(UserWarning): pass"),
    ("isclose(", "assert __import__('math').isclose(1, 2)"),
    ("assert_allclose(", "__import__('numpy.testing').testing.assert_allclose(1, 2)"),
    ("assert_array_equal(", "__import__('numpy.testing').testing.assert_array_equal([1], [2])"),
];
#[rustfmt::skip]
const ASSERT: Table = &[
    ("equal strictEqual deepEqual deepStrictEqual", "1, 2"), ("notEqual notStrictEqual notDeepEqual notDeepStrictEqual", "1, 1"),
    ("ok isTrue", "false"), ("throws", "() => {}"), ("rejects", "async () => {}"), ("match", "'a', /b/"), ("doesNotMatch", "'a', /a/"),
];
/// The value to expect things of, and the matcher's arguments.
#[rustfmt::skip]
const MATCHERS: &[(&str, &str, &str)] = &[
    ("toBe toEqual toStrictEqual toBeCloseTo toBeGreaterThan toBeGreaterThanOrEqual to.equal to.eql to.deep.equal", "1", "2"),
    ("toBeLessThan toBeLessThanOrEqual", "2", "1"), ("not.toBe not.toEqual", "1", "1"), ("toBeTruthy toBeDefined", "undefined", ""),
    ("toBeFalsy toBeNull toBeUndefined", "1", ""), ("toContain toContainEqual toHaveLength", "[1]", "2"),
    ("toMatch toHaveProperty", "'a'", "'b'"), ("toMatchObject", "{}", "{ a: 1 }"), ("toThrow toThrowError", "() => {}", ""),
    ("toBeInstanceOf", "{}", "Map"),
];
const RUST: Table = &[
    ("assert!", "1 > 2"),
    ("assert_eq!", "1, 2"),
    ("assert_ne!", "1, 1"),
    ("panic!", ""),
];
#[rustfmt::skip]
const GO: Table = &[
    ("t.Error t.Errorf t.Fatal t.Fatalf", "\"no\""), ("t.Fail t.FailNow", ""), ("assert.Equal require.Equal", "t, 1, 2"),
    ("assert.True require.True", "t, false"), ("assert.False require.False", "t, true"), ("assert.Nil require.Nil", "t, 1"),
    ("assert.Error require.Error assert.NotNil require.NotNil", "t, nil"),
];

fn rows(table: Table) -> impl Iterator<Item = (&'static str, &'static str)> {
    table
        .iter()
        .flat_map(|(names, arguments)| names.split(' ').map(move |name| (name, *arguments)))
}

fn has(text: &str, pattern: &str) -> bool {
    Regex::new(pattern).expect("a valid pattern").is_match(text)
}

/// Whether the name is called by itself, and not as the end of a longer one.
fn calls(text: &str, name: &str) -> bool {
    let call = format!("{name}(");
    text.match_indices(&call)
        .any(|(at, _)| !text[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_' || c == '.'))
}

/// The file with its canaries. `name` gives the random part of each one's name, from its assertion.
pub fn plant(
    text: &str,
    path: &Path,
    runner: Runner,
    tests: &BTreeSet<String>,
    name: &dyn Fn(&str) -> String,
) -> Option<(String, Vec<Canary>)> {
    let (mut canaries, mut source, mut at) = (Vec::new(), String::from("\n\n"), text.len());
    let mut named = |assertion: &str| {
        canaries.push(Canary {
            name: name(assertion),
            assertion: format!("`{}`", assertion.trim_end_matches(['(', ' '])),
        });
        name(assertion)
    };
    match path.extension()?.to_str()? {
        "py" => {
            // What follows `unittest.main()` would never be defined.
            at = text.rfind("\nif __name__").unwrap_or(at);
            let statements = PYTHON.iter().filter(|(used, _)| {
                *used == "assert " && !text.contains("self.assert") || text.contains(used)
            });
            let mut methods: Vec<(String, String)> = Vec::new();
            for (used, statement) in statements {
                match runner {
                    Runner::Unittest => methods.push((named(used), (*statement).to_owned())),
                    _ => {
                        source += &format!(
                            "def test_{}():  # type: ignore  # noqa\n    {statement}  # type: ignore  # noqa\n\n\n",
                            named(used)
                        )
                    }
                }
            }
            let used =
                rows(UNITTEST).filter(|(method, _)| text.contains(&format!("self.{method}(")));
            methods.extend(
                used.map(|(method, arguments)| {
                    (named(method), format!("self.{method}({arguments})"))
                }),
            );
            if !methods.is_empty() {
                source += &format!(
                    "class Test{}(__import__('unittest').TestCase):  # type: ignore  # noqa\n",
                    name("class")
                );
                source.extend(methods.iter().map(|(name, body)| {
                    format!("    def test_{name}(self):  # type: ignore  # noqa\n        {body}  # noqa\n\n")
                }));
            }
        }
        "js" | "jsx" | "cjs" | "mjs" | "ts" | "tsx" | "mts" | "cts" => {
            let function = ["test", "it"].into_iter().find(|function| {
                calls(text, function) || calls(text, &format!("{function}.each"))
            })?;
            let mut bodies = vec![("throw".to_owned(), "throw new Error('no')".to_owned())];
            bodies.extend(
                calls(text, "assert").then(|| ("assert".to_owned(), "assert(false)".to_owned())),
            );
            for (method, arguments) in rows(ASSERT) {
                let is_imported = calls(text, method)
                    && has(
                        text,
                        &format!(
                            r#"\b{method}\b[^}}]*\}}\s*(?:=\s*require\(|from\s*)['"](?:node:)?assert"#
                        ),
                    );
                let callees = ["assert.", "assert.strict.", "strict.", "t.assert."]
                    .map(|object| format!("{object}{method}"));
                let used = callees
                    .into_iter()
                    .filter(|callee| calls(text, callee))
                    .chain(is_imported.then(|| method.to_owned()));
                bodies.extend(
                    used.map(|callee| (callee.clone(), format!("await {callee}({arguments})"))),
                );
            }
            for (matchers, value, arguments) in MATCHERS.iter().filter(|_| calls(text, "expect")) {
                let used = matchers
                    .split(' ')
                    .filter(|matcher| text.contains(&format!(".{matcher}(")));
                bodies.extend(used.map(|matcher| {
                    (
                        matcher.to_owned(),
                        format!("expect({value}).{matcher}({arguments})"),
                    )
                }));
            }
            source += "/* eslint-disable */\n";
            for (assertion, body) in bodies {
                // Jest would take a parameter for a `done` callback.
                let context = if assertion.starts_with("t.") { "t" } else { "" };
                source += &format!(
                    "// @ts-ignore\n;{function}('{}', async ({context}) => {{ {body}; }});\n",
                    named(&assertion)
                );
            }
        }
        "rs" => {
            at = Outline::of(text)
                .tests
                .iter()
                .find(|(test, _)| tests.contains(test))?
                .1;
            for (assertion, arguments) in rows(RUST)
                .filter(|(assertion, _)| *assertion == "assert!" || text.contains(assertion))
            {
                source += &format!(
                    "#[test]\n#[rustfmt::skip]\n#[allow(warnings, clippy::all)]\nfn {}() {{ {assertion}({arguments}); }}\n",
                    named(assertion)
                );
            }
        }
        "go" => {
            let is_used = |(callee, _): &(&str, &str)| {
                *callee == "t.Fail"
                    || (calls(text, callee)
                        && (callee.starts_with("t.") || text.contains("/testify/")))
            };
            for (callee, arguments) in rows(GO).filter(is_used) {
                source += &format!(
                    "func Test_{}(t *testing.T) {{\n\t{callee}({arguments})\n}}\n\n",
                    named(callee)
                );
            }
        }
        _ => return None,
    }
    (!canaries.is_empty()).then(|| (format!("{}{source}{}", &text[..at], &text[at..]), canaries))
}

#[cfg(test)]
#[test]
fn fuzz_test_files() {
    let samples = [
        (
            Runner::Cargo,
            "a.rs",
            "#[cfg(test)]\nmod tests {\n    #[test]\n    fn it() { assert_eq!(1, 1); }\n}\n",
        ),
        (
            Runner::Unittest,
            "a.py",
            "import unittest\nclass A(unittest.TestCase):\n    def it(self):\n        self.assertEqual(1, 1)\n",
        ),
        (
            Runner::Jest,
            "a.js",
            "import assert from 'assert';\ntest('it', () => { expect(1).toBe(1); assert.ok(1); });\n",
        ),
        (
            Runner::Go,
            "a_test.go",
            "package a\nimport \"testing\"\nfunc it(t *testing.T) { t.Errorf(\"no\") }\n",
        ),
    ];
    for (runner, path, sample) in samples {
        greenlit_mangle::text(&[sample], |text| {
            if let Some((planted, canaries)) = plant(
                text,
                path.as_ref(),
                runner,
                &["it".to_owned()].into(),
                &|_| "qqq".into(),
            ) {
                assert!(canaries.iter().all(|canary| planted.contains(&canary.name)));
            }
        });
    }
}
