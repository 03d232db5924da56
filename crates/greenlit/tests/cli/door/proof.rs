//! A green counts on the gate's word or a trusted receipt's, and never on the journal's.

use std::fs;

use serde_json::json;

use crate::{FIX, signed, text};

#[test]
fn a_green_whose_receipt_has_gone_is_judged_again_and_accepted() {
    let world = signed(FIX, json!({}));
    let run = world.run().ends("green");
    let receipt = world
        .state
        .join(format!("runs/{}/receipt.json", text(&run["run"])));
    for verb in ["verify", "accept"] {
        fs::remove_file(&receipt).unwrap();
        world.greenlit(&[verb, "last"]).exits(0);
        assert!(receipt.exists());
    }
    assert_eq!(world.sh("git rev-parse main"), run["commit"]);
}

#[test]
fn a_green_whose_key_is_no_longer_this_machine_s_can_still_be_accepted() {
    let world = signed(FIX, json!({}));
    let run = world.run().ends("green");
    fs::remove_file(world.state.join("keys/receipts_ed25519")).unwrap();
    world.greenlit(&["accept", "last"]).exits(0);
    assert_eq!(world.sh("git rev-parse main"), run["commit"]);
}

#[test]
fn a_journal_that_was_edited_to_say_green_gets_no_receipt_and_is_not_accepted() {
    let world = signed("echo 41 >src/answer", json!({ "maxAttempts": 1 }));
    let run = world.run().json();
    let folder = world.state.join("runs").join(text(&run["run"]));
    let journal = fs::read_to_string(folder.join("journal.jsonl")).unwrap();
    let forged = journal.replace(r#""status":"red""#, r#""status":"green""#);
    fs::write(
        folder.join("journal.jsonl"),
        forged.replace(&run["outcome"].to_string(), r#""green""#),
    )
    .unwrap();
    assert_eq!(
        world.greenlit(&["show", "last", "--json"]).json()["outcome"],
        "green"
    );

    for verb in ["verify", "accept"] {
        world
            .greenlit(&[verb, "last"])
            .exits(1)
            .says("no longer passes");
    }
    assert_eq!(world.sh("git rev-parse main"), run["seed"]);
    assert!(!folder.join("receipt.json").exists());
}

#[test]
fn a_rerun_too_refuses_a_state_folder_inside_the_checkout() {
    let mut world = signed(FIX, json!({}));
    world.run().ends("green");
    let inside = std::path::Path::new(&world.sh("pwd")).join("state");
    fs::rename(&world.state, &inside).unwrap();
    world.set("GREENLIT_HOME", inside);
    world
        .greenlit(&["rerun", "last", "-m", "again"])
        .exits(2)
        .says("the state folder is inside the checkout");
}
