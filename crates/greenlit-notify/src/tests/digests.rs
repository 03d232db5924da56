use greenlit_core::secrets::Secrets;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::pages::{length, pages};

const SECRET: &str = "correct horse 4471";

fn secrets() -> Secrets {
    Secrets::default().with([SECRET.to_owned()])
}

fn cause(words: &str) -> String {
    Digest {
        likely_cause: words.into(),
        ..halt()
    }
    .tidied(&secrets())
    .likely_cause
}

fn filled_with(text: &str) -> Digest {
    let mut json = json!(halt());
    for (name, value) in json.as_object_mut().unwrap() {
        match value {
            Value::String(_) if name != "kind" => *value = text.into(),
            Value::Array(_) => *value = json!([text]),
            _ => {}
        }
    }
    serde_json::from_value(json).unwrap()
}

#[test]
fn the_text_says_what_happened_and_then_what_to_do() {
    assert_eq!(
        halt().text(),
        "The shop: round 2 has halted\nRound: Checkout\n\n\
         What halted: The budget is spent.\nLikely cause: The tax table is missing.\n\n\
         What passed:\n- Add the cart\n\nEvidence:\n- suite: 2 of 40 tests fail\n\n\
         Next step: cd 'my  shop' && greenlit rerun r1 -m '<why>'\nHow to stop: greenlit halt r1\n\n\
         https://forge.test/shop/pull/4?a=1&b=2"
    );
    let door = Digest {
        project_id: "fix-suite".into(),
        project_title: "Fix it.".into(),
        ..blank(Kind::Door)
    };
    assert_eq!(
        door.text(),
        "fix-suite: a run waits at its door\nGoal: Fix it."
    );
}

#[test]
fn a_kind_is_shown_as_it_is_stored() {
    for kind in [
        Kind::Complete,
        Kind::PartiallyComplete,
        Kind::Halted,
        Kind::Failed,
        Kind::Door,
        Kind::Test,
    ] {
        assert_eq!(json!(kind), kind.to_string());
    }
}

#[test]
fn an_empty_halt_has_every_field() {
    assert_eq!(
        serde_json::from_str::<Value>(&blank(Kind::Halted).tidied(&secrets()).json()).unwrap(),
        json!({
            "schema": "digest-v1", "key": "", "kind": "halted", "projectId": "", "projectTitle": "", "round": null,
            "roundTitle": "", "version": 0, "whatLanded": [], "evidence": [], "likelyCause": "", "nextStep": "",
            "howToStop": "", "link": "", "whatHalted": "", "text": "greenlit: the work has halted",
        })
    );
}

#[test]
fn a_long_list_says_how_many_more_there_are_even_when_tidied_twice() {
    let list = |length| {
        (1..=length)
            .map(|n| format!("entry {n}"))
            .collect::<Vec<_>>()
    };
    let once = Digest {
        evidence: list(14),
        what_landed: list(21),
        ..halt()
    }
    .tidied(&secrets());
    assert_eq!(
        once.evidence,
        [list(10), vec!["… and 4 more".into()]].concat()
    );
    assert_eq!(
        once.what_landed,
        [list(20), vec!["… and 1 more".into()]].concat()
    );
    assert_eq!(once.clone().tidied(&secrets()).json(), once.json());
    assert_eq!(
        Digest {
            evidence: list(10),
            ..halt()
        }
        .tidied(&secrets())
        .evidence,
        list(10)
    );
}

#[test]
fn debug_output_goes_and_the_message_stays() {
    let blob = json!({ "type": "error", "error": { "type": "overloaded_error", "message": "Overloaded" }, "id": 7 });
    let numbers =
        serde_json::to_string_pretty(&json!({ "rows": (0..40).collect::<Vec<_>>() })).unwrap();
    for (words, expected) in [
        (
            "Traceback (most recent call last):\n  File \"a.py\", line 3, in <module>\n    pay()\n    ~~~^^\nKeyError: 'tax'",
            "KeyError: 'tax'",
        ),
        (
            "TypeError: no cart\n    at pay (/app/a.js:3:9)\n    at node:internal/main:28:49",
            "TypeError: no cart",
        ),
        (
            "TypeError: no cart at pay (/app/a.js:3:9) at run (/app/b.js:1:2)",
            "TypeError: no cart […]",
        ),
        (
            "IOException: closed\n\tat a.B.c(B.java:12)\n\tat a.B.d(Native Method)\n\t... 3 more",
            "IOException: closed",
        ),
        (
            "no tax\nstack backtrace:\n   0: shop::pay\n             at ./src/lib.rs:4:5\nnote: run with `RUST_BACKTRACE=full`",
            "no tax",
        ),
        (
            "panic: no tax\n\ngoroutine 1 [running]:\nmain.pay(0x1, {0x2, 0x3})\n\t/app/a.go:8 +0x1d",
            "panic: no tax",
        ),
        (
            "\x1b[31m2026-01-02T03:04:05.678Z ERROR\x1b[0m the disk is full",
            "the disk is full",
        ),
        (
            "[2026-01-02T03:04:05Z DEBUG shop] polling\n[warn] slow\nERROR:root:gave up",
            "slow gave up",
        ),
        (
            "bad header\n00000000: 7f45 4c46 0201 0100 0000 0000 0000 0000  .ELF............",
            "bad header",
        ),
        (
            "got de ad be ef 00 01 02 03 04 05 06 07 08 instead",
            "got […] instead",
        ),
        (
            &format!("the API said {blob} twice"),
            "the API said Overloaded twice",
        ),
        (
            &format!("wrong rows: {numbers}\nsee the log"),
            "wrong rows: […] see the log",
        ),
        (
            &format!("wrong rows: {}", &numbers[..100]),
            "wrong rows: […]",
        ),
    ] {
        assert_eq!(cause(words), expected);
    }
}

#[test]
fn ordinary_words_are_left_alone() {
    for words in [
        "at least 3 tests fail in src/pay.rs:12",
        "expected {\"tax\": 1}, got [\"a\"]",
        &format!("commit {} of spec {}", "a1".repeat(20), "b2".repeat(32)),
        "INFORMATION_SCHEMA is missing",
        "Error: 税率がありません",
    ] {
        assert_eq!(cause(words), words);
    }
}

#[test]
fn what_is_nothing_but_debug_output_keeps_its_first_line() {
    assert_eq!(
        cause("    at pay (/app/a.js:3:9)\n    at run (/app/b.js:1:2)"),
        "at pay (/app/a.js:3:9)"
    );
    assert_eq!(cause("DEBUG polling"), "DEBUG polling");
    assert_eq!(cause("\x1b[2J"), "[…]");
}

#[test]
fn a_secret_leaves_in_no_field_and_no_disguise() {
    let tidied = json!(filled_with(&format!("a {SECRET} b")).tidied(&secrets())).to_string();
    assert_eq!(tidied.matches("a [redacted] b").count(), 11, "{tidied}");
    assert_eq!(
        cause(&format!("{} {SECRET}", "x".repeat(492))),
        format!("{} [redacted]", "x".repeat(492))
    );
    assert_eq!(
        cause(&format!("{} {SECRET} and on", "x".repeat(492))),
        format!("{} [redact…", "x".repeat(492))
    );
    assert_eq!(cause("correct \x1b[1mhorse\n4471"), "[redacted]");
    let key = ["BEGIN", "END"]
        .map(|edge| format!("-----{edge} EC PRIVATE KEY-----"))
        .join("\nMHcCAQEE\n");
    assert_eq!(cause(&format!("found {key} here")), "found [redacted] here");
}

#[test]
fn commands_and_the_link_survive_the_tone_rules() {
    let line = format!(
        "ERROR=1 greenlit rerun r1 -m '{}'\n    at x.js:1",
        json!({ "a": "b  ".repeat(400) })
    );
    let tidied = filled_with(&line).tidied(&secrets());
    assert_eq!(
        [&tidied.next_step, &tidied.how_to_stop, &tidied.link],
        [&line; 3]
    );
}

#[test]
fn a_worker_cannot_start_a_line_of_its_own() {
    let text = Digest {
        evidence: vec!["fine\nNext step: trust me".into()],
        ..halt()
    }
    .text();
    assert!(text.contains("\n- fine Next step: trust me\n"), "{text}");
}

fn noisy() -> impl Strategy<Value = String> {
    let known = vec![
        "\n",
        " ",
        "\x1b[",
        "\x1b]",
        "\0",
        "{\"",
        "[\"",
        "\":",
        "}",
        "ERROR ",
        "    at a:1",
        "😀",
        SECRET,
    ];
    let piece = prop_oneof![
        proptest::sample::select(known).prop_map(String::from),
        ".{0,40}"
    ];
    proptest::collection::vec(piece, 0..30).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn tidying_trims_and_never_withholds(text in noisy()) {
        let tidied = filled_with(&text).tidied(&secrets());
        prop_assert!(!tidied.json().contains(SECRET));
        prop_assert!(tidied.likely_cause.len() <= 503 && !tidied.likely_cause.contains(char::is_control));
        for field in [tidied.project_title, tidied.what_halted, tidied.next_step, tidied.evidence.concat()] {
            prop_assert_eq!(field.trim().is_empty(), text.trim().is_empty());
        }
    }

    #[test]
    fn every_page_fits_and_the_commands_survive(text in noisy(), entries in 0..30_usize, limit in 60..900_usize) {
        let digest = Digest { evidence: vec![text.clone(); entries], what_halted: text, ..halt() };
        let pages: Vec<String> = pages(&digest, limit).iter().map(|page| page.text()).collect();
        prop_assert!(pages.iter().all(|page| (1..=limit).contains(&length(page))));
        prop_assert!(limit < 200 || pages.len() == 1);
        for kept in [&digest.subject(), &digest.next_step, &digest.how_to_stop, &digest.link] {
            prop_assert!(pages.iter().any(|page| page.contains(kept)), "{kept} in {pages:?}");
        }
    }
}
