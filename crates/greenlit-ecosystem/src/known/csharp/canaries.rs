//! Canaries for xUnit, NUnit and MSTest.

use super::syntax::plain_attribute;
use crate::entry::TestFile;
use crate::syntax::Source;

/// Methods of `Assert` that are written the same way, and arguments that make each of them fail.
#[rustfmt::skip]
const ASSERTIONS: &[(&str, &str)] = &[
    ("Equal AreEqual", "1, 2"), ("NotEqual AreNotEqual", "1, 1"), ("True IsTrue", "false"), ("False IsFalse", "true"),
    ("Null IsNull", "\"\""), ("NotNull IsNotNull", "(object)null"), ("Same AreSame", "\"a\", \"b\""), ("Empty IsEmpty", "\"a\""),
];
/// What a file has if it uses an assertion, and a false use of that.
#[rustfmt::skip]
const OTHERS: &[(&str, &str)] = &[
    ("Is.EqualTo(", "Assert.That(1, Is.EqualTo(2))"),
    ("Assert.Throws<", "Assert.Throws<global::System.Exception>(() => { })"),
    ("Assert.ThrowsException<", "Assert.ThrowsException<global::System.Exception>(() => { })"),
    (".Should().Be(", "1.Should().Be(2)"),
    (".ShouldBe(", "1.ShouldBe(2)"),
];

/// They follow a test that passed, and so are in a class that the runner finds.
pub fn plant(file: &mut TestFile<'_>) -> Option<String> {
    let source = Source::parse(file.path, file.text.to_owned())?;
    let mut tests = source.tests().into_iter();
    let (_, anchor) = tests.find(|(name, _)| file.passed.contains(name))?;
    let attribute = plain_attribute(&source, anchor)?;
    let mut statements = vec![(
        "throw".to_owned(),
        "throw new global::System.Exception()".to_owned(),
    )];
    for class in ["Assert", "ClassicAssert"] {
        for (name, arguments) in TestFile::rows(ASSERTIONS) {
            let callee = format!("{class}.{name}");
            if file.calls(&callee) {
                statements.push((callee.clone(), format!("{callee}({arguments})")));
            }
        }
    }
    let others = OTHERS.iter().filter(|(sign, _)| file.text.contains(sign));
    statements.extend(others.map(|(sign, statement)| {
        (
            sign.trim_matches(['.', '<']).to_owned(),
            (*statement).to_owned(),
        )
    }));
    // Analyzers object to such assertions, and their warnings may be errors. To restore the warnings
    // would also bring back those that the file had disabled.
    let mut text = "#pragma warning disable\n".to_owned();
    for (assertion, statement) in statements {
        let name = file.canary(&assertion);
        text += &format!(
            "    [global::{attribute}]\n    public void Test{name}()\n    {{\n        {statement};\n    }}\n\n"
        );
    }
    Some(file.with(text.trim_end(), anchor.end_byte()))
}
