//! A false use of each assertion that a JavaScript or TypeScript test file uses.

use super::chains;
use crate::entry::TestFile;

/// Names that are written the same way, and arguments that make each of them fail.
#[rustfmt::skip]
const ASSERT: &[(&str, &str)] = &[
    ("equal strictEqual deepEqual deepStrictEqual", "1, 2"), ("notEqual notStrictEqual notDeepEqual notDeepStrictEqual", "1, 1"),
    ("ok isTrue", "false"), ("throws", "() => {}"), ("rejects", "async () => {}"), ("match", "'a', /b/"), ("doesNotMatch", "'a', /a/"),
    ("isOk", "false"), ("isFalse isNotOk isNull isUndefined ifError", "1"), ("include lengthOf", "[1], 2"), ("instanceOf", "{}, Map"),
];
/// The value to expect things of, and the matcher's arguments.
#[rustfmt::skip]
const MATCHERS: &[(&str, &str, &str)] = &[
    ("toBe toEqual toStrictEqual toBeCloseTo toBeGreaterThan toBeGreaterThanOrEqual", "1", "2"),
    ("toBeLessThan toBeLessThanOrEqual", "2", "1"), ("not.toBe not.toEqual", "1", "1"), ("toBeTruthy toBeDefined", "undefined", ""),
    ("toBeFalsy toBeNull toBeUndefined", "1", ""), ("toContain toContainEqual toHaveLength", "[1]", "2"),
    ("toMatch toHaveProperty", "'a'", "'b'"), ("toMatchObject", "{}", "{ a: 1 }"), ("toThrow toThrowError", "() => {}", ""),
    ("toBeInstanceOf", "{}", "Map"),
];

pub fn plant(file: &mut TestFile<'_>) -> Option<String> {
    let source = tests(file, ["test", "it"])?;
    appended(file, &source)
}

/// For Mocha, which would run a test that is in no suite before all the others.
pub fn in_a_suite(file: &mut TestFile<'_>) -> Option<String> {
    let mut source = tests(file, ["it", "test"])?;
    if let Some(suite) = ["describe", "suite"]
        .into_iter()
        .find(|name| file.calls(name))
    {
        let title = (file.random)("suite");
        source = format!("// @ts-ignore\n;{suite}('{title}', function () {{\n{source}}});\n");
    }
    appended(file, &source)
}

pub fn appended(file: &TestFile<'_>, source: &str) -> Option<String> {
    // A component's file does not end in its script.
    file.path
        .extension()
        .filter(|extension| *extension != "vue" && *extension != "svelte")?;
    Some(file.with(&format!("/* eslint-disable */\n{source}"), file.text.len()))
}

/// Each is declared by the first of these functions that the file calls.
fn tests(file: &mut TestFile<'_>, functions: [&str; 2]) -> Option<String> {
    let function = functions
        .into_iter()
        .find(|function| file.calls(function) || file.calls(&format!("{function}.each")))?;
    let mut bodies = vec![("throw".to_owned(), "throw new Error('no')".to_owned())];
    bodies.extend(of_libraries(file));
    let mut source = String::new();
    for (assertion, body) in bodies {
        // Jest would take a parameter for a `done` callback.
        let context = if assertion.starts_with("t.") { "t" } else { "" };
        // A project that compiles for old engines may have nothing to run `await` with.
        let verb = if assertion.ends_with("rejects") {
            "return "
        } else {
            ""
        };
        source += &format!(
            "// @ts-ignore\n;{function}('{}', ({context}) => {{ {verb}{body}; }});\n",
            file.canary(&assertion)
        );
    }
    Some(source)
}

/// The name of each assertion that throws, and an expression that is a false use of it.
pub fn of_libraries(file: &TestFile<'_>) -> Vec<(String, String)> {
    let text = file.text;
    let mut bodies = Vec::new();
    bodies.extend(
        file.calls("assert")
            .then(|| ("assert".to_owned(), "assert(false)".to_owned())),
    );
    for (method, arguments) in TestFile::rows(ASSERT) {
        let is_imported = file.calls(method)
            && crate::pattern(&format!(
                r#"\b{method}\b[^}}]*\}}\s*(?:=\s*require\(|from\s*)['"](?:node:)?assert"#
            ))
            .is_match(text);
        let callees = ["assert.", "assert.strict.", "strict.", "t.assert."]
            .map(|object| format!("{object}{method}"));
        let used = callees
            .into_iter()
            .filter(|callee| file.calls(callee))
            .chain(is_imported.then(|| method.to_owned()));
        bodies.extend(used.map(|callee| (callee.clone(), format!("{callee}({arguments})"))));
    }
    for (matchers, value, arguments) in MATCHERS.iter().filter(|_| file.calls("expect")) {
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
    bodies.extend(chains::false_uses(file));
    bodies
}
