//! What the soak has too little time for, or ends at.

use greenlit_testkit::board::Board;
use serde_json::json;

#[test]
fn a_lock_that_is_never_let_go_is_a_named_stop() {
    let board = Board::new(env!("CARGO_BIN_EXE_greenlit"), None);
    board
        .greenlit(&["sign", board.job_path(), "--yes"])
        .exits(0);
    let task = board.add(None, "Write it", "Write src/a.", &[]);
    let database = rusqlite::Connection::open(board.state.join("tasks.db")).unwrap();
    database.execute_batch("BEGIN EXCLUSIVE").unwrap();
    assert_eq!(
        board.greenlit(&["task", "list", "--json"]).exits(3).json()["error"],
        "store-locked"
    );
    drop(database);
    assert_eq!(board.status(&task)["status"], "pending");
}

#[test]
fn a_lost_store_does_not_make_the_days_money_new() {
    let board = Board::new(env!("CARGO_BIN_EXE_greenlit"), None);
    board.set_job(json!({ "budgetUsd": 1, "command": ["sh", "-c", "touch src/a"], "close": [{ "name": "a", "cmd": "test -e src/a" }] }));
    board
        .greenlit(&["sign", board.job_path(), "--yes"])
        .exits(0);
    board
        .greenlit(&["budget", "set", "--daily", "1.5"])
        .exits(0);
    board.run().ends("green");
    board.sh("rm ../state/tasks.db ../state/greenlit.db");
    board.run().exits(3).says("greenlit restore");
    board.greenlit(&["restore", "--empty"]).exits(0);
    assert_eq!(board.run().json()["error"], "cap-halt");
    assert_eq!(
        board.greenlit(&["runs", "--json"]).exits(0).json()[0]["outcome"],
        "green"
    );
}
