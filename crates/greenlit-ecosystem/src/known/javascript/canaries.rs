//! A false use of each assertion that a JavaScript or TypeScript test file uses.

use crate::entry::TestFile;

/// Names that are written the same way, and arguments that make each of them fail.
#[rustfmt::skip]
const ASSERT: &[(&str, &str)] = &[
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

pub fn plant(file: &mut TestFile<'_>) -> Option<String> {
    // A component's file does not end in its script.
    file.path
        .extension()
        .filter(|extension| *extension != "vue" && *extension != "svelte")?;
    let text = file.text;
    let function = ["test", "it"]
        .into_iter()
        .find(|function| file.calls(function) || file.calls(&format!("{function}.each")))?;
    let mut bodies = vec![("throw".to_owned(), "throw new Error('no')".to_owned())];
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
        bodies.extend(used.map(|callee| (callee.clone(), format!("await {callee}({arguments})"))));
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
    let mut source = String::from("/* eslint-disable */\n");
    for (assertion, body) in bodies {
        // Jest would take a parameter for a `done` callback.
        let context = if assertion.starts_with("t.") { "t" } else { "" };
        source += &format!(
            "// @ts-ignore\n;{function}('{}', async ({context}) => {{ {body}; }});\n",
            file.canary(&assertion)
        );
    }
    Some(file.with(&source, text.len()))
}
