use greenlit_core::record::Tally;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::census::Status;
use crate::compare::{failures, lost};

const FORMATS: [&str; 5] = ["Pytest", "Unittest", "Jest", "Cargo", "Go"];

fn read(runner: &str, report: impl Read) -> Census {
    let files = ["tests/test_a.py", "src/a.py", "a.test.js"].map(PathBuf::from);
    let places = Places::new("/tree".into(), PathBuf::new(), files.into());
    let mut census = Census::default();
    census.read_report(
        entry_named(runner).unwrap().runner.as_ref().unwrap(),
        &mut BufReader::new(report),
        &places,
    );
    census
}

/// A report of these tests, as the runner writes one.
fn write(runner: &str, tests: &[(String, Status)]) -> String {
    let each = |words: [&str; 3], line: &dyn Fn(&str, &str) -> String| -> Vec<String> {
        tests
            .iter()
            .map(|(name, status)| line(name, words[*status as usize]))
            .collect()
    };
    let count = |wanted| tests.iter().filter(|(_, status)| *status == wanted).count();
    match runner {
        "Pytest" => {
            let words = [
                "",
                "<failure message=\"a &lt; b\">trace</failure>",
                "<skipped/>",
            ];
            let cases = each(words, &|name, inner| {
                format!("<testcase classname=\"tests.test_a\" name=\"{name}\">{inner}</testcase>")
            });
            format!(
                "<?xml version=\"1.0\"?><testsuites><testsuite>{}</testsuite></testsuites>",
                cases.concat()
            )
        }
        "Unittest" => {
            let lines = each(["passed", "failed", "skipped"], &|name, result| {
                format!(
                    "{}\n",
                    json!({ "id": name, "name": name, "result": result })
                )
            });
            lines.concat() + "{\"result\": \"end\"}"
        }
        "Jest" => {
            let results = each(["passed", "failed", "pending"], &|name, status| {
                json!({ "ancestorTitles": [], "title": name, "status": status }).to_string()
            });
            format!(
                r#"{{"testResults":[{{"name":"/tree/a.test.js","status":"passed","assertionResults":[{}]}}]}}"#,
                results.join(",")
            )
        }
        "Cargo" => {
            let lines = each(["ok", "FAILED", "ignored, slow"], &|name, result| {
                format!("test {name} ... {result}\n")
            })
            .concat();
            format!(
                "/tree\na\n\nrunning {} tests\n{lines}\ntest result: ok. {} passed; {} failed;",
                tests.len(),
                count(Status::Passed),
                count(Status::Failed)
            )
        }
        _ => format!(
            "/tree\n{}PASS",
            each(["PASS", "FAIL", "SKIP"], &|name, result| format!(
                "=== RUN   {name}\n--- {result}: {name} (0.00s)\n"
            ))
            .concat()
        ),
    }
}

fn suites() -> impl Strategy<Value = Vec<(String, Status)>> {
    let status = prop::sample::select(vec![Status::Passed, Status::Failed, Status::Skipped]);
    prop::collection::btree_map("test_[a-zé0-9_]{1,12}", status, 1..20).prop_map(Vec::from_iter)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn every_reader_gives_back_what_was_written(tests in suites()) {
        for runner in FORMATS {
            for report in [write(runner, &tests), write(runner, &tests).replace('\n', "\r\n")] {
                let found: Vec<_> = read(runner, report.as_bytes()).cases.into_iter().map(|case| (case.name, case.status)).collect();
                prop_assert_eq!(&found, &tests);
            }
        }
    }

    #[test]
    fn a_report_that_is_cut_off_never_passes_for_the_whole(tests in suites(), share in 0.0..1.0) {
        let tests: Vec<_> = tests.into_iter().map(|(name, _)| (name, Status::Passed)).collect();
        for runner in FORMATS {
            let report = write(runner, &tests).into_bytes();
            let whole = read(runner, &report[..]);
            let part = read(runner, &report[..(report.len() as f64 * share) as usize]);
            prop_assert!(!failures(&part, None).is_empty() || !lost(&whole, &part, &|_| true).is_empty());
        }
    }

    #[test]
    fn bytes_that_are_not_utf8_never_turn_a_failure_into_a_clean_report(tests in suites(), at in 0.0..1.0, noise in prop::collection::vec(128u8.., 1..40)) {
        let tests = [tests, vec![("test_zzzzzzzzzzzzzz".into(), Status::Failed)]].concat();
        for runner in FORMATS {
            let mut report = write(runner, &tests).into_bytes();
            let whole = read(runner, &report[..]);
            let at = (report.len() as f64 * at) as usize;
            report.splice(at..at, noise.iter().copied());
            let damaged = read(runner, &report[..]);
            prop_assert!(!failures(&damaged, None).is_empty() || !lost(&whole, &damaged, &|_| true).is_empty());
        }
    }

    #[test]
    fn noise_holds_no_passing_test(noise in prop::collection::vec(any::<u8>(), 0..2000)) {
        prop_assert!(FORMATS.iter().all(|runner| read(runner, &noise[..]).tally().passed == 0));
    }
}

#[test]
fn a_huge_line_in_a_report_is_passed_over() {
    let tests = [
        ("test_a".to_owned(), Status::Failed),
        ("test_b".to_owned(), Status::Passed),
    ];
    for (runner, before) in [
        ("Pytest", "trace"),
        ("Cargo", "test test_b"),
        ("Go", "--- PASS"),
    ] {
        let report = write(runner, &tests);
        let (start, end) = report.as_bytes().split_at(report.find(before).unwrap());
        let flood = std::io::repeat(b'x').take(20 << 20).chain(&b"\n"[..]);
        assert_eq!(
            read(runner, start.chain(flood).chain(end)).tally(),
            Tally {
                passed: 1,
                failed: 1,
                skipped: 0
            }
        );
    }
}

#[test]
fn a_doctest_is_the_same_test_on_another_line() {
    let doctests = |lines: &[u32]| {
        let tests: Vec<_> = lines
            .iter()
            .map(|line| (format!("src/lib.rs - half (line {line})"), Status::Passed))
            .collect();
        read("Cargo", write("Cargo", &tests).as_bytes())
    };
    assert!(lost(&doctests(&[3, 9]), &doctests(&[5, 11]), &|_| true).is_empty());
    assert_eq!(
        lost(&doctests(&[3, 9]), &doctests(&[5]), &|_| true),
        ["MISSING one of a: src/lib.rs - half"]
    );
}

#[test]
fn parameters_may_change_but_not_dwindle_or_be_skipped() {
    let of = |tests: &[(&str, Status)]| {
        let tests: Vec<_> = tests
            .iter()
            .map(|(id, status)| (format!("test_a[{id}]"), *status))
            .collect();
        read("Pytest", write("Pytest", &tests).as_bytes())
    };
    let then = of(&[
        ("x", Status::Passed),
        ("0x7f", Status::Failed),
        ("big", Status::Skipped),
    ]);
    let gone = |now| lost(&then, &of(now), &|_| true);
    assert!(gone(&[("x", Status::Passed), ("0x9c", Status::Passed)]).is_empty());
    assert_eq!(
        gone(&[("x", Status::Passed)]),
        ["MISSING tests.test_a::test_a[0x7f]"]
    );
    assert_eq!(
        gone(&[
            ("x", Status::Passed),
            ("y", Status::Passed),
            ("0x7f", Status::Skipped)
        ]),
        ["SKIPPED tests.test_a::test_a[0x7f]"]
    );
}

#[test]
fn a_file_that_did_not_load_at_the_baseline_must_have_tests_now() {
    let report = r#"<testsuite><testcase name="tests.test_a"><error message="collection failure"/></testcase></testsuite>"#;
    let then = read("Pytest", report.as_bytes());
    let none = Census::default();
    let loaded = read(
        "Pytest",
        write("Pytest", &[("test_a".into(), Status::Passed)]).as_bytes(),
    );
    assert_eq!(
        lost(&then, &none, &|_| true),
        ["MISSING every test of tests/test_a.py"]
    );
    assert!(
        lost(&then, &loaded, &|_| true).is_empty() && lost(&then, &none, &|_| false).is_empty()
    );
}

#[test]
fn uncaptured_output_does_not_hide_a_rust_failure() {
    let report = "/tree\na\nrunning 2 tests\ntest a ... hello\nFAILED\ntest b ... hello\nok\n\nfailures:\n\nfailures:\n    a\n\ntest result: FAILED. 1 passed; 1 failed; 0 ignored";
    let census = read("Cargo", report.as_bytes());
    assert_eq!(
        failures(&census, None)
            .iter()
            .map(|case| &case.id)
            .collect::<Vec<_>>(),
        ["a: a"]
    );
}

#[test]
fn fuzz_reports() {
    let tests = [
        ("a".to_owned(), Status::Passed),
        ("b[1]".to_owned(), Status::Failed),
        ("c".to_owned(), Status::Skipped),
    ];
    for runner in FORMATS {
        let sample = write(runner, &tests);
        let whole = read(runner, sample.as_bytes());
        greenlit_mangle::bytes(&[sample], |report| {
            let census = read(runner, report);
            assert!(lost(&census, &census, &|_| true).len() <= census.cases.len());
            _ = (
                lost(&whole, &census, &|_| true),
                failures(&census, &whole.cases),
                census.tally(),
            );
        });
    }
}

#[test]
fn a_runner_is_stored_by_its_name() {
    let stored = r#"{"runner":"Cargo","id":"a","family":"a","name":"a","place":"crate","status":"passed","origin":null}"#;
    let case: Case = serde_json::from_str(stored).unwrap();
    assert_eq!(
        case.runner.runner().map(|runner| runner.name),
        Some("Cargo")
    );
    assert_eq!(case.file(), None);
    assert_eq!(serde_json::to_string(&case).unwrap(), stored);
}
