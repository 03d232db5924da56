//! Canaries for the runners that hand each test its assertions, as in `t.equal(…)`.

use super::canaries;
use crate::entry::TestFile;

/// Names that are written the same way, and arguments that make each of them fail.
#[rustfmt::skip]
const AVA: &[(&str, &str)] = &[
    ("is deepEqual", "1, 2"), ("not notDeepEqual", "1, 1"), ("true truthy assert", "false"), ("false falsy", "true"),
    ("like", "{ a: 1 }, { a: 2 }"), ("regex", "'a', /b/"), ("notRegex", "'a', /a/"), ("throws", "() => {}"),
    ("notThrows", "() => { throw new Error('no'); }"), ("throwsAsync", "Promise.resolve()"),
];
/// tape and node-tap have much the same.
#[rustfmt::skip]
const TAP: &[(&str, &str)] = &[
    ("equal equals is strictEqual deepEqual deepEquals same strictSame looseEqual deepLooseEqual", "1, 2"),
    ("not notEqual notStrictEqual notDeepEqual notSame strictNotSame", "1, 1"), ("ok true assert", "false"), ("notOk false", "true"),
    ("error ifError", "new Error('no')"), ("match", "'a', /b/"), ("notMatch doesNotMatch", "'a', /a/"), ("type", "1, 'string'"),
    ("has hasStrict", "{ a: 1 }, { a: 2 }"), ("throws", "() => {}"), ("doesNotThrow", "() => { throw new Error('no'); }"),
];

/// A test that asserts nothing fails there, so each has one assertion that holds.
pub fn for_ava(file: &mut TestFile<'_>) -> Option<String> {
    let function = match file.calls("test") {
        true => "test".to_owned(),
        false => binding(file.text, "ava")?,
    };
    let mut bodies = on_the_context(file, AVA);
    bodies.extend(canaries::of_libraries(file));
    plant(file, &function, bodies, |body| {
        format!("t.pass(); return {body};")
    })
}

/// An exception would end the whole process there, so only its own assertions are tried.
pub fn for_tape(file: &mut TestFile<'_>) -> Option<String> {
    let usual = ["test", "tape"].into_iter().find(|name| file.calls(name));
    let function = binding(file.text, "tape").or(usual.map(str::to_owned))?;
    let bodies = on_the_context(file, TAP);
    plant(file, &function, bodies, |body| format!("{body}; t.end();"))
}

pub fn for_tap(file: &mut TestFile<'_>) -> Option<String> {
    let function = match binding(file.text, "tap") {
        Some(root) if !file.calls(&root) => format!("{root}.test"),
        Some(function) => function,
        None if file.calls("test") => "test".to_owned(),
        None => return canaries::in_a_suite(file),
    };
    let mut bodies = on_the_context(file, TAP);
    bodies.extend(canaries::of_libraries(file));
    plant(file, &function, bodies, |body| format!("{body}; t.end();"))
}

/// The name that a file gives to a package, or to its `test`.
fn binding(text: &str, package: &str) -> Option<String> {
    let import = crate::pattern(&format!(
        r#"(?m)^(?:import(?: \* as)?|const|let|var) +(\w+)(?: *= *require\(|(?:, *\{{[^}}\n]*\}})? +from +)['"]{package}['"]"#
    ));
    Some(import.captures(text)?[1].to_owned())
}

fn on_the_context(file: &TestFile<'_>, table: &'static [(&str, &str)]) -> Vec<(String, String)> {
    let used = TestFile::rows(table).filter(|(name, _)| file.text.contains(&format!(".{name}(")));
    let uses = used.chain([("fail", "")]);
    uses.map(|(name, arguments)| (format!("t.{name}"), format!("t.{name}({arguments})")))
        .collect()
}

fn plant(
    file: &mut TestFile<'_>,
    function: &str,
    bodies: Vec<(String, String)>,
    around: fn(&str) -> String,
) -> Option<String> {
    let mut source = String::new();
    for (assertion, body) in bodies {
        let name = file.canary(&assertion);
        source += &format!(
            "// @ts-ignore\n;{function}('{name}', function (t) {{ {} }});\n",
            around(&body)
        );
    }
    canaries::appended(file, &source)
}
