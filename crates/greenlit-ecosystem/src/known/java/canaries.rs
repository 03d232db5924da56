//! Canaries for Java and Kotlin. Every name in them is written in full, so that they compile
//! whatever the file imports or defines.

use crate::entry::TestFile;
use crate::syntax::Source;

/// Names that are written the same way, and arguments that make each of them fail.
#[rustfmt::skip]
const ASSERTIONS: &[(&str, &str)] = &[
    ("assertEquals", "1, 2"), ("assertNotEquals", "1, 1"), ("assertTrue", "false"), ("assertFalse", "true"),
    ("assertNull", "\"\""), ("assertSame", "\"a\", \"b\""), ("fail", "\"no\""),
];
#[rustfmt::skip]
const ONLY_IN_JAVA: &[(&str, &str)] = &[
    ("assertNotNull", "null"), ("assertArrayEquals", "new int[] {1}, new int[] {2}"),
    ("assertThrows", "Exception.class, () -> { }"),
];
/// What has those assertions.
const OWNERS: &[&str] = &[
    "org.junit.jupiter.api.Assertions",
    "org.junit.Assert",
    "org.testng.Assert",
    "junit.framework.TestCase",
    "kotlin.test",
];
/// What a file imports, the name that it then calls, and a false use of that.
#[rustfmt::skip]
const MATCHERS: &[(&str, &str, &str)] = &[
    ("org.assertj.core.api.Assertions", "assertThat", "org.assertj.core.api.Assertions.assertThat(1).isEqualTo(2)"),
    ("com.google.common.truth.Truth", "assertThat", "com.google.common.truth.Truth.assertThat(1).isEqualTo(2)"),
    ("org.hamcrest.MatcherAssert", "assertThat", "org.hamcrest.MatcherAssert.assertThat(1, org.hamcrest.CoreMatchers.equalTo(2))"),
    ("assertk.assertions.isEqualTo", "isEqualTo", "assertk.assertThat(1).isEqualTo(2)"),
    ("io.kotest.matchers.shouldBe", "shouldBe", "1 shouldBe 2"),
];
/// How an import starts, and the annotation that then makes a test.
const FRAMEWORKS: &[(&str, &str)] = &[
    ("kotlin.test.Test", "@kotlin.test.Test"),
    ("org.junit.Test", "@org.junit.Test"),
    ("org.junit.jupiter.", "@org.junit.jupiter.api.Test"),
    ("org.testng.", "@org.testng.annotations.Test"),
    ("kotlin.test.*", "@kotlin.test.Test"),
    ("org.junit.", "@org.junit.Test"),
];

/// They follow a test that passed, and so are in a class that the runner finds.
pub fn plant(file: &mut TestFile<'_>) -> Option<String> {
    let source = Source::parse(file.path, file.text.to_owned())?;
    let (_, anchor) = source.tests().into_iter().find(|(name, test)| {
        file.passed.contains(name)
            && test
                .parent()
                .is_some_and(|body| body.kind() == "class_body")
    })?;
    let imports: Vec<&str> = (file.text.trim_start_matches('\u{feff}').lines())
        .filter_map(|line| line.trim().strip_prefix("import "))
        .map(|import| {
            import
                .trim_start_matches("static ")
                .trim()
                .trim_end_matches(';')
        })
        .collect();
    let framework = FRAMEWORKS
        .iter()
        .find(|(start, _)| imports.iter().any(|import| import.starts_with(start)));
    let annotation = framework.map_or("", |(_, annotation)| annotation);
    let is_java = file.path.extension().is_some_and(|kind| kind == "java");
    let mut text = String::new();
    for (assertion, statement) in statements(file.text, &imports, is_java) {
        let name = file.canary(&assertion);
        text += &if is_java {
            format!(
                "    {annotation}\n    public void test{name}() {{\n        {statement};\n    }}\n\n"
            )
        } else {
            format!("    {annotation}\n    fun test{name}() {{\n        {statement}\n    }}\n\n")
        };
    }
    Some(file.with(text.trim_end(), anchor.end_byte()))
}

/// Whether a class, a member of it or all of its package is imported.
fn is_imported(owner: &str, imports: &[&str]) -> bool {
    let package = owner.rsplit_once('.').map(|(package, _)| package);
    imports.iter().any(|import| {
        let rest = import.strip_prefix(owner);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            || import.strip_suffix(".*") == package
    })
}

/// Whether the text calls this owner's assertion, and not another of that name.
fn calls(text: &str, imports: &[&str], owner: &str, name: &str) -> bool {
    let class = owner.rsplit('.').next().unwrap_or_default();
    let is_in_scope = [name, "*"]
        .iter()
        .any(|last| imports.contains(&&*format!("{owner}.{last}")));
    let is_inherited = text.contains(&format!("extends {class}"));
    let is_defined = text.contains(&format!("void {name}("));
    text.contains(&format!("{class}.{name}("))
        || ((is_in_scope || is_inherited) && !is_defined && text.contains(&format!("{name}(")))
}

/// Each assertion that the text uses, with a statement in which it fails.
fn statements(text: &str, imports: &[&str], is_java: bool) -> Vec<(String, String)> {
    let new = if is_java { "new " } else { "" };
    let mut found = vec![("throw".to_owned(), format!("throw {new}AssertionError()"))];
    let has_lambdas = text.contains("->") || text.contains("::");
    for owner in OWNERS.iter().filter(|owner| is_imported(owner, imports)) {
        let in_java = TestFile::rows(ONLY_IN_JAVA)
            .filter(|(_, arguments)| is_java && (has_lambdas || !arguments.contains("->")));
        for (name, arguments) in TestFile::rows(ASSERTIONS).chain(in_java) {
            if calls(text, imports, owner, name) {
                let callee = format!("{owner}.{name}");
                found.push((callee.clone(), format!("{callee}({arguments})")));
            }
        }
    }
    for (owner, name, statement) in MATCHERS {
        if is_imported(owner, imports) && text.contains(name) {
            found.push(((*owner).to_owned(), (*statement).to_owned()));
        }
    }
    found
}
