use serde_json::json;

use super::projects::{EXITS_WELL, bare};
use super::scene::GONE;

#[test]
fn a_marker_may_move_and_not_multiply_widen_or_stand_alone() {
    let marked = "x # shellcheck disable=SC1\n";
    let mut scene = bare("")
        .file("a.sh", marked)
        .stage(json!({ "cmd": "true || shellcheck" }))
        .start();
    scene
        .judge(&[("a.sh", GONE), ("b.sh", marked), ("notes.md", marked)])
        .is(EXITS_WELL)
        .held_by("frozen tree, no suppressions");
    for (text, lines) in [
        (format!("\n{marked}\n\n{marked}"), &[2, 5][..]),
        (marked.replace("SC1", "all"), &[1]),
        (marked.replace("x #", "#"), &[1]),
    ] {
        let told = scene
            .judge(&[("a.sh", &text)])
            .is("review by no suppressions: passes, but adds a marker that silences a checker")
            .held_by("frozen tree")
            .asks_about(&["a.sh"]);
        assert_eq!(
            told.judgement
                .findings
                .iter()
                .map(|finding| finding.line)
                .collect::<Vec<_>>(),
            lines
        );
    }
}

#[test]
fn a_stage_with_no_checker_claims_no_such_defence() {
    bare("")
        .start()
        .judge(&[("a.sh", "# shellcheck disable")])
        .held_by("frozen tree");
}
