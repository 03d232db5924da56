//! Digests from the outbox to a channel, and the inbox.

use greenlit_testkit::board::{SECRET, item, plain};
use greenlit_testkit::crew::Crew;
use greenlit_testkit::receiver::Receiver;
use serde_json::json;

use super::{hosted, local};
use crate::text;

#[test]
fn a_digest_has_every_field_and_links_to_the_pull_request() {
    let board = hosted();
    board.sign_plan("", &[&[plain("a", &[])]]);
    let done = board.project(&["run"]).exits(0).json();
    let [digest] = &board.digests()[..] else {
        panic!("{}", board.told())
    };
    assert_eq!(
        [
            "projectId",
            "projectTitle",
            "kind",
            "whatHalted",
            "likelyCause"
        ]
        .map(|key| text(&digest[key])),
        ["p", "The plan", "complete", "", ""]
    );
    assert_eq!(
        [&digest["link"], &digest["version"]],
        [&done["pr"]["url"], &done["version"]]
    );
    assert_eq!(
        digest["whatLanded"],
        json!(["a (guarded against regressions only): Do a"])
    );
    assert_eq!(
        digest["evidence"],
        json!([format!(
            "a: merged as {}",
            &text(&board.item("a")["commit"])[..10]
        )])
    );
    assert!(text(&digest["nextStep"]).ends_with(text(&done["next"]["command"])));
    // It is a line that can be pasted into any shell.
    board.link("greenlit", env!("CARGO_BIN_EXE_greenlit").as_ref());
    board.sh(&format!("cd /; {}", text(&digest["howToStop"])));
    assert_eq!(board.told(), "1 complete, 1 halted");
}

#[test]
fn a_busy_channel_is_tried_again_and_a_refusal_lands_in_the_inbox() {
    let board = local();
    board.sign_plan(
        "",
        &[&[plain("a", &[])], &[plain("b", &[])], &[plain("c", &[])]],
    );
    board.hook.answer_with(&[503, 200, 400, 401]);
    board
        .project(&["run"])
        .exits(0)
        .says("is in `greenlit inbox`");
    board.project(&["run"]).exits(0);
    assert_eq!(
        (board.hook.requests().len(), board.told()),
        (4, "1 complete".into())
    );

    let inbox = board.greenlit(&["inbox", "--json"]).exits(0).json();
    assert_eq!(
        [0, 1, 2].map(|at| text(&inbox[at]["kind"])),
        ["undelivered", "undelivered", "project"]
    );
    board.greenlit(&["inbox"]).says("Do b").says("400");
    board
        .greenlit(&["inbox", "dismiss", text(&inbox[0]["id"])])
        .exits(0);
    assert_eq!(
        board
            .greenlit(&["inbox", "retry", "--json"])
            .exits(0)
            .json()
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_eq!(board.told(), "1 complete, 3 complete");
}

#[test]
fn each_channel_gets_a_workers_words_short_and_without_secrets() {
    let mut board = local();
    let chat = Receiver::start();
    board.set("DEPLOY_KEY", "a-made-up-deploy-key");
    board.set_job(json!({ "env": ["DEPLOY_KEY"] }));
    board
        .greenlit_given(
            &format!("{}/services/T/B/made-up\r\n", chat.url()),
            &["channel", "add", "slack"],
        )
        .exits(0);
    board
        .greenlit_given(
            "123456:a-made-up-bot-token",
            &[
                "channel",
                "add",
                "telegram",
                "--chat",
                "-100",
                "--api",
                &chat.url(),
            ],
        )
        .exits(0);
    board
        .greenlit(&["channel", "add", "command", "--", "sh", "-c", "cat >>told"])
        .exits(0);
    board.sign_plan(
        "",
        &[&[item(
            "a",
            "echo \"GREENLIT_BLOCKED: no access with $DEPLOY_KEY $(seq 900 | tr '\\n' ' ')\"",
            &[],
        )]],
    );
    board.project(&["run"]).stands(1, "failed: a failed");

    let sent: Vec<String> = chat
        .requests()
        .into_iter()
        .chain(board.hook.requests())
        .map(|request| request.body)
        .chain([board.sh("cat ~/told")])
        .collect();
    assert_eq!(sent.len(), 4);
    for body in sent {
        assert!(
            body.contains("no access with")
                && !body.contains("deploy-key")
                && !body.contains("899"),
            "{body}"
        );
    }
    let listed = board.greenlit(&["channel"]).exits(0).says("telegram").all();
    assert!(
        !listed.contains("made-up") && !listed.contains(SECRET),
        "{listed}"
    );
    assert!(
        board
            .records_holding(SECRET)
            .trim()
            .ends_with("state/keys/channels.json")
    );
    assert_eq!(board.records_holding(SECRET).lines().count(), 1);
}

#[test]
fn a_channel_is_tested_and_removed() {
    let board = local();
    board.greenlit(&["channel", "test"]).exits(0);
    board.hook.answer_with(&[401]);
    board
        .greenlit(&["channel", "test", "webhook"])
        .exits(3)
        .says("401");
    board
        .greenlit_given("short", &["channel", "add", "webhook", &board.hook.url()])
        .exits(2)
        .says("whsec_");
    assert_eq!(
        board
            .greenlit(&["channel", "remove", "webhook", "--json"])
            .exits(0)
            .json(),
        json!([])
    );
    assert_eq!(board.told(), "null test");
}

#[test]
fn a_single_run_at_its_door_sends_a_digest_and_waits_in_the_inbox() {
    let board = local();
    let close = json!([{ "name": "suite", "cmd": "test -e src/a" }]);
    board.sign_job(Crew::job(
        json!({ "command": ["sh", "-c", "echo ok >src/a"], "close": close }),
    ));
    let run = board.run().ends("green");
    let accept = format!("greenlit accept {}", text(&run["run"]));
    assert_eq!(board.told(), "null door");
    assert!(text(&board.digests()[0]["nextStep"]).ends_with(&accept));
    assert_eq!(
        board.greenlit(&["inbox", "--json"]).json()[0]["command"],
        accept
    );
    board.greenlit(&["accept", "last"]).exits(0);
    board.run().ends("already-green");
    board.greenlit(&["inbox"]).exits(0).says("Nothing waits");
    assert_eq!(board.told(), "null door");
}
