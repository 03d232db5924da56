//! A worker can write anything into a manifest, a source file or its output. None of it may panic the gate.

use super::manifest::{self, Format};
use super::{inline, rust};
use crate::Evidence;

#[test]
fn fuzz_manifests() {
    let samples = [
        (
            Format::Json,
            r#"{"name": "a", "scripts": {"test": "jest"}, "dependencies": {"b": "^1.0", "c": "file:../c"}, "jest": {"x": [1]}}"#,
        ),
        (
            Format::Toml,
            "[package]\nname = \"a\"\n[dependencies]\nb = { version = \"1\", path = \"b\" }\n[[test]]\nname = \"t\"\n[project]\ndependencies = [\"x>=1\"]\n",
        ),
        (
            Format::Requirements,
            "flask==3.0 ; python_version > '3'\n-e .\n--index-url https://x.test\npytest-cov # c\n",
        ),
        (
            Format::GoModule,
            "module a\n\ngo 1.22\n\nrequire (\n\tb v1.0.0 // indirect\n)\nreplace b => ../b\n",
        ),
    ];
    for (format, sample) in samples {
        greenlit_mangle::bytes(&[sample], |other| {
            _ = (
                manifest::merge(format, sample.as_bytes(), other),
                manifest::merge(format, other, sample.as_bytes()),
            );
            assert_eq!(manifest::merge(format, other, other).forbidden, [""; 0]);
        });
    }
}

#[test]
fn fuzz_sources() {
    let samples = [
        "/// ```\n/// assert!(half(2) == 1);\n/// ```\npub fn half(n: u8) -> u8 { n / 2 }\nimpl A { #[cfg(test)] fn b() {} }\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn it() { assert_eq!(1, 1); }\n}\n#[cfg(test)] mod more;\n",
        "export const a = 1;\nif (import.meta.vitest) {\n  const { it } = import.meta.vitest;\n  it(`a ${1}`, () => {});\n}\n",
        "def half(n):\n    \"\"\"\n    >>> half(2)\n    1\n    \"\"\"\n    return n // 2\n",
    ];
    for sample in samples {
        greenlit_mangle::text(&[sample], |other| {
            for (one, two) in [(sample, other), (other, sample)] {
                _ = (
                    rust::splice(one, two),
                    inline::splice_vitest(one, two),
                    inline::keeps_doctests(one, two),
                );
            }
            // A file that has not changed has lost nothing.
            assert!(inline::keeps_doctests(other, other) && !rust::splice(other, other).lost_tests);
        });
    }
}

#[test]
fn fuzz_output() {
    let sample = "test a::b ... FAILED\nerror[E0308]: no\n --> src/a.rs:12:5\nFAILED tests/a.py::t - boom\nnot ok 3 - c # 12ms\n1 failed in 0.3s\n";
    greenlit_mangle::text(&[sample], |output| {
        let mut evidence = Evidence::new(None);
        output.lines().for_each(|line| evidence.push(line));
        assert!(evidence.digest().len() < 32 << 10);
        _ = (evidence.fingerprint(), evidence.ending(3));
    });
}
