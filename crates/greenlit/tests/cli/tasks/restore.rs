//! A state folder whose files have been lost or damaged.

use greenlit_testkit::board::{Board, plain};
use greenlit_testkit::text;
use serde_json::json;

fn board() -> Board {
    let board = Board::new(env!("CARGO_BIN_EXE_greenlit"), None);
    board
        .greenlit(&["sign", board.job_path(), "--yes"])
        .exits(0);
    board
}

#[test]
fn a_store_that_is_gone_empty_or_damaged_is_named_and_comes_back_with_one_command() {
    let board = board();
    for (harm, said, is_kept) in [
        ("rm tasks.db", "tasks.db has gone", false),
        ("rm tasks.db*", "tasks.db has gone", false),
        (": >tasks.db", "tasks.db is empty", true),
        (
            "head -c 9000 tasks.db >cut; mv cut tasks.db",
            "tasks.db is damaged",
            true,
        ),
        ("seq 9000 >tasks.db", "tasks.db is damaged", true),
        (
            "sed -i 's/\"criteria\":/\"criteria\";/' tasks.db",
            "tasks.db is damaged",
            true,
        ),
    ] {
        let task = board.add(None, "Write it", "true", &[]);
        board.sh(&format!("cd ../state; {harm}"));
        let damaged = std::fs::read(board.state.join("tasks.db")).ok();
        let stop = board
            .greenlit(&["task", "list", "--json"])
            .exits(3)
            .says(said)
            .says("greenlit restore")
            .json();
        assert_eq!(stop["error"], "store-lost");
        assert_eq!(
            board.greenlit(&["doctor", "--json"]).says(said).json()["ready"],
            false
        );

        let restored = board.greenlit(&["restore", "--json"]).exits(0).json();
        let kept = restored["kept"]
            .as_str()
            .map(|dir| std::fs::read(format!("{dir}/tasks.db")).unwrap());
        assert_eq!(
            (text(&restored["tasks"]), kept.is_some()),
            ("restored", is_kept)
        );
        assert!(kept == damaged);
        assert_eq!(board.status(&task)["status"], "pending");
        assert!(
            !board
                .greenlit(&["doctor", "--json"])
                .stderr
                .contains("damaged")
        );
    }
    assert_eq!(
        board
            .greenlit(&["restore", "--empty", "--json"])
            .exits(0)
            .json()["tasks"],
        "untouched"
    );
}

#[test]
fn a_token_that_was_revoked_or_replaced_after_the_backup_stays_void() {
    let board = board();
    let [revoked, replaced, kept] = ["one", "two", "three"].map(|name| board.token("dev", name));
    board.sh("cp -p ../state/backups/tasks.db ../early.db");
    board.greenlit(&["team", "revoke", "one"]).exits(0);
    board.token("dev", "two");
    board.sh(": >../state/tasks.db; mv ../early.db ../state/backups/tasks.db");
    board.greenlit(&["restore"]).exits(0);
    for token in [revoked, replaced] {
        board
            .task_as(&token, &["list"])
            .exits(2)
            .says("not a token");
    }
    board.task_as(&kept, &["list"]).exits(0);
}

#[test]
fn money_that_was_spent_after_the_backup_stays_spent() {
    let board = board();
    board.greenlit(&["budget", "set", "--daily", "9"]).exits(0);
    let task = board.add(None, "Write it", "echo ok >src/t", &["--budget", "1"]);
    board.sign_plan("budgetUsd: 1", &[&[plain("a", &[])]]);
    board.sh("cp -p ../state/backups/tasks.db ../early.db");
    board.task(&["run", &task]).exits(0);
    board.project(&["run"]).exits(0);
    board.sh(": >../state/tasks.db; mv ../early.db ../state/backups/tasks.db");

    board.greenlit(&["restore"]).exits(0).says("still counts");
    assert_eq!(
        board.greenlit(&["budget", "--json"]).json()["daily"]["usedUsd"],
        2.0
    );
    assert_eq!(board.status(&task)["runs"].as_array().unwrap().len(), 1);
    board.project(&["run"]).says("is spent");
}

#[test]
fn the_older_copy_stands_in_for_a_damaged_one_and_with_none_only_a_fresh_start_is_offered() {
    let board = board();
    let task = board.add(None, "Write it", "true", &[]);
    board.sh(
        "cd ../state; cp backups/tasks.db backups/tasks.older.db; : >backups/tasks.db; : >tasks.db",
    );
    board.greenlit(&["restore"]).exits(0);
    assert_eq!(board.status(&task)["status"], "pending");

    board.sh("cd ../state; rm backups/*.db; seq 9000 >tasks.db");
    board
        .greenlit(&["restore"])
        .exits(2)
        .says("no sound backup")
        .says("--empty");
    board
        .greenlit(&["restore", "--empty"])
        .exits(0)
        .says("is kept in");
    board.greenlit(&["task", "list"]).exits(0);
}

#[test]
fn a_damaged_index_is_rebuilt_and_a_damaged_setting_is_named() {
    let world = crate::signed(crate::FIX, json!({}));
    world.run().ends("green");
    world.sh("cd ../state; seq 9000 >greenlit.db; : >caps.json");
    world
        .greenlit(&["doctor"])
        .says("greenlit.db is damaged")
        .says("caps.json is damaged");
    world.greenlit(&["runs"]).exits(3).says("greenlit restore");
    world.greenlit(&["restore"]).exits(0).says("rebuilt");
    assert_eq!(
        world.greenlit(&["runs", "--json"]).exits(0).json()[0]["outcome"],
        "green"
    );
    world.run().exits(3).says("caps.json is damaged");
}
