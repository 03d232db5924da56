use greenlit_store::journal::Reader;
use greenlit_testkit::panel::Panel;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{column, version};
use crate::{FIX, signed, text, wait_for_progress};

fn path(run: &Value) -> String {
    format!("/runs/{}", text(&run["run"]))
}

#[test]
fn a_run_from_a_terminal_is_followed_live_and_a_stream_goes_on_from_its_last_event() {
    let world = signed("echo working; sleep 600", json!({}));
    let panel = Panel::start(&world);
    let mut changes = panel.call("GET", "/api/events", &[], "");
    let before = changes.event().0;
    let running = world.start_run();
    assert_ne!(changes.event().0, before);
    wait_for_progress(&world, "working", 1);
    assert_ne!(
        panel
            .call("GET", "/api/events", &[("last-event-id", &before)], "")
            .event()
            .0,
        before
    );

    let path = path(&panel.get("/overview")["running"][0]);
    let run = panel.get(&path);
    let events = format!("/api{path}/events");
    assert_eq!(
        (&run["doing"], &run["verbs"][0]),
        (&json!("attempt 1 of 5"), &json!("halt"))
    );
    let mut stream = panel.call("GET", &events, &[("last-event-id", "2")], "");
    assert_eq!(
        panel
            .post(&format!("{path}/halt"), version(&run), json!({}))
            .is(200)["outcome"],
        "halted"
    );
    running.wait().ends("halted");
    world.greenlit(&["reject", "last", "-m", "No"]).exits(0);
    for entry in &world.journal()[2..] {
        assert_eq!(&stream.event(), &(entry["seq"].to_string(), entry.clone()));
    }
    panel
        .call("GET", &events, &[("last-event-id", "x")], "")
        .is(400);
}

#[test]
fn a_decision_is_about_the_version_that_was_seen() {
    let world = signed(FIX, json!({}));
    let panel = Panel::start(&world);
    let path = path(&world.run().ends("green"));
    let answer = panel.call("GET", &format!("/api{path}"), &[], "");
    let accept = format!("{path}/accept");
    let tag = answer.header("etag").to_owned();
    assert_eq!(tag, format!("\"{}\"", version(&answer.is(200))));
    panel
        .call("POST", &format!("/api{accept}"), &[], "")
        .is(428);
    world.greenlit(&["pause", "last"]).exits(0);
    panel.post(&accept, &tag, json!({})).is(412);
    let on_main = panel.get(&path);
    world.sh("git switch -qc release");
    panel.post(&accept, version(&on_main), json!({})).is(412);
    assert_eq!(
        [&on_main["onto"], &panel.get(&path)["onto"]],
        ["main", "release"]
    );
    assert_eq!(world.sh("cat src/answer"), "0");
    assert_eq!(
        panel
            .post(&accept, version(&panel.get(&path)), json!({}))
            .is(200)["status"],
        "accepted"
    );
    assert_eq!(world.sh("cat src/answer"), "42");
    assert!(
        text(
            &panel
                .post(&format!("{path}/rerun"), "*", json!({ "message": "More" }))
                .is(409)["message"]
        )
        .contains("it was accepted")
    );
}

#[test]
fn stopping_the_panel_halts_its_runs_and_another_resumes_them() {
    let world = signed("echo working; sleep 600", json!({}));
    let panel = Panel::start(&world);
    let path = path(
        &panel
            .post(&format!("{}/jobs/fix/run", panel.repo()), "*", json!({}))
            .is(200),
    );
    wait_for_progress(&world, "working", 1);
    let _stalled = panel.call("GET", "/api/events", &[], "");
    panel.serving.signal(Signal::INT);
    panel.serving.wait().exits(0);

    let panel = Panel::start(&world);
    assert_eq!(panel.get("/inbox")["items"][0]["run"]["outcome"], "halted");
    panel
        .post(&format!("{path}/resume"), "*", json!({}))
        .is(200);
    wait_for_progress(&world, "working", 2);
    assert_eq!(
        panel.post(&format!("{path}/pause"), "*", json!({})).is(200)["status"],
        "paused"
    );
}

#[test]
fn a_list_is_paged_without_a_gap_or_a_repeat_while_it_grows() {
    let world = signed(
        "true",
        json!({ "close": [{ "name": "suite", "cmd": "grep -q 0 src/answer" }] }),
    );
    let mut ids: Vec<String> = (0..4)
        .map(|_| text(&world.run().ends("already-green")["run"]).to_owned())
        .collect();
    ids.reverse();
    let panel = Panel::start(&world);
    let first = panel.get("/runs?limit=2");
    world.run().ends("already-green");
    let second = panel.get(&format!("/runs?limit=2&cursor={}", text(&first["next"])));
    assert_eq!(
        (
            [column(&first, "run"), column(&second, "run")].concat(),
            &second["next"]
        ),
        (ids.iter().map(String::as_str).collect(), &Value::Null)
    );
    assert_eq!(panel.get("/runs?job=other")["items"], json!([]));
    for query in ["limit=0", "limit=1001", "cursor=x"] {
        panel
            .call("GET", &format!("/api/runs?{query}"), &[], "")
            .is(400);
    }
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "APFS refuses a name that is not UTF-8")]
fn each_file_has_its_own_diff_whatever_its_name_and_protected_ones_come_first() {
    let worker = format!(
        "{FIX}; rm README; ln -s src README; printf 'diff --git a/x b/x\\n' >\"$(printf 'a\\377\\n b')\"; seq 300 >long; echo '# ok' >>check.sh"
    );
    let world = signed(&worker, json!({ "protect": ["check.sh"] }));
    let panel = Panel::start(&world);
    let path = path(&world.run().ends("green"));
    let files = panel.get(&format!("{path}/changes"));
    assert_eq!(
        column(&files, "path"),
        ["check.sh", "README", "src/answer", "a\u{fffd}\n b", "long"]
    );
    assert_eq!(
        [0, 1].map(|at| files["items"][at]["protected"].clone()),
        [true, false]
    );
    let lines = |at: usize, query: &str| {
        panel.get(&format!(
            "{path}/changes/{}?{query}",
            files["items"][at]["index"]
        ))
    };
    assert!(
        ["A question.", "new file mode 120000", "src"]
            .iter()
            .all(|line| column(&lines(1, ""), "text").contains(line))
    );
    assert_eq!(
        column(&lines(3, ""), "text"),
        ["@@ -0,0 +1 @@", "diff --git a/x b/x"]
    );
    assert_eq!(
        lines(4, "cursor=300"),
        json!({ "items": [{ "kind": "added", "old": null, "new": 300, "text": "300", "cut": 0 }], "next": null })
    );
    assert_eq!(column(&lines(2, ""), "kind"), ["about", "removed", "added"]);
    assert!(panel.get(&format!("{path}/door"))["receipt"]["tree"].is_string());
    panel
        .call(
            "GET",
            &format!("/api{path}/logs/..%2F..%2Fkeys%2Fpanel%2Ftoken"),
            &[],
            "",
        )
        .is(404);
}

#[test]
fn skimming_a_journal_gives_what_reading_all_of_it_does() {
    let world = signed(
        &format!("echo ',\"type\":\"tick\"'; echo two; [ $GREENLIT_ATTEMPT = 1 ] || {FIX}"),
        json!({}),
    );
    let run = world.run().ends("green");
    let journal = world
        .state
        .join(format!("{}/journal.jsonl", &path(&run)[1..]));
    let whole = std::fs::read_to_string(&journal).unwrap();
    for (end, _) in whole.match_indices('\n') {
        std::fs::write(&journal, &whole[..=end]).unwrap();
        let [mut read, mut skimmed] = [(); 2].map(|()| Reader::open(&journal).unwrap());
        read.catch_up(|_, _| {})
            .and(skimmed.skim(|_, _| {}))
            .unwrap();
        assert_eq!(
            format!("{} {:?}", read.entries(), read.state),
            format!("{} {:?}", skimmed.entries(), skimmed.state)
        );
    }
}

#[test]
fn a_green_that_fails_on_a_branch_that_has_moved_says_so_at_its_door() {
    let world = signed(FIX, json!({}));
    let panel = Panel::start(&world);
    let path = path(&world.run().ends("green"));
    world.commit(&[("check.sh", "grep -q 43 src/answer")]);
    assert_eq!(
        panel
            .post(&format!("{path}/accept"), "*", json!({}))
            .is(409)["stages"][0]["status"],
        "red"
    );
    assert!(
        panel.get(&path)["door"]["refusals"]
            .to_string()
            .contains("the check `suite` fails")
    );
}
