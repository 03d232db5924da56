//! A false use of each assertion that a Python test file uses.

use crate::entry::TestFile;

/// Names that are written the same way, and arguments that make each of them fail.
#[rustfmt::skip]
const METHODS: &[(&str, &str)] = &[
    ("assertEqual assertAlmostEqual assertIs assertGreater assertGreaterEqual", "1, 2"),
    ("assertNotEqual assertNotAlmostEqual assertIsNot assertLess", "1, 1"), ("assertLessEqual", "2, 1"),
    ("assertTrue assertIsNotNone", "None"), ("assertFalse assertIsNone", "1"), ("assertIn", "1, []"), ("assertNotIn", "1, [1]"),
    ("assertIsInstance", "1, str"), ("assertListEqual assertSequenceEqual assertCountEqual", "[1], [2]"),
    ("assertDictEqual", "{1: 1}, {}"), ("assertTupleEqual", "(1,), ()"), ("assertSetEqual", "{1}, {2}"),
    ("assertRegex assertMultiLineEqual", "'a', 'b'"), ("assertRaises", "KeyError, int"), ("assertRaisesRegex", "KeyError, 'a', int"),
];
/// What shows that a file uses it, and a statement that fails.
#[rustfmt::skip]
const STATEMENTS: &[(&str, &str)] = &[
    ("assert ", "assert 1 == 2"), ("approx(", "assert 1 == __import__('pytest').approx(2)"),
    ("raises(", "with __import__('pytest').raises(KeyError): pass"), ("warns(", "with __import__('pytest').warns(UserWarning): pass"),
    ("isclose(", "assert __import__('math').isclose(1, 2)"),
    ("assert_allclose(", "__import__('numpy.testing').testing.assert_allclose(1, 2)"),
    ("assert_array_equal(", "__import__('numpy.testing').testing.assert_array_equal([1], [2])"),
];
const QUIET: &str = "  # type: ignore  # noqa";

/// For a runner that finds test functions.
pub fn as_functions(file: &mut TestFile<'_>) -> Option<String> {
    let function =
        |(name, statement)| format!("def test_{name}():{QUIET}\n    {statement}{QUIET}\n\n\n");
    let functions: String = statements(file).into_iter().map(function).collect();
    Some(with_methods(file, functions, Vec::new()))
}

/// For a runner that finds only the methods of a `TestCase`.
pub fn as_methods(file: &mut TestFile<'_>) -> Option<String> {
    let methods = statements(file);
    Some(with_methods(file, String::new(), methods))
}

/// Each canary's name, and its body.
fn statements(file: &mut TestFile<'_>) -> Vec<(String, String)> {
    let text = file.text;
    let used = STATEMENTS.iter().filter(|(sign, _)| {
        *sign == "assert " && !text.contains("self.assert") || text.contains(sign)
    });
    used.map(|(sign, statement)| (file.canary(sign), (*statement).to_owned()))
        .collect()
}

fn with_methods(
    file: &mut TestFile<'_>,
    mut source: String,
    mut methods: Vec<(String, String)>,
) -> String {
    let text = file.text;
    let used =
        TestFile::rows(METHODS).filter(|(method, _)| text.contains(&format!("self.{method}(")));
    methods.extend(
        used.map(|(method, arguments)| {
            (file.canary(method), format!("self.{method}({arguments})"))
        }),
    );
    if !methods.is_empty() {
        source += &format!(
            "class Test{}(__import__('unittest').TestCase):{QUIET}\n",
            (file.random)("class")
        );
        for (name, body) in methods {
            source += &format!("    def test_{name}(self):{QUIET}\n        {body}  # noqa\n\n");
        }
    }
    // What follows `unittest.main()` would never be defined.
    file.with(&source, text.rfind("\nif __name__").unwrap_or(text.len()))
}
