//! What lands: its message, its signature and its receipt.

use serde_json::json;

use super::{message, shown};
use crate::{FIX, signed, text};

fn drafting(message: &str) -> String {
    format!("{FIX}; printf 'Done.\\nGREENLIT_COMMIT: {message}\\n'")
}

#[test]
fn the_worker_drafts_it_in_the_logs_style_and_feedback_stays_out() {
    let world = signed(
        &format!(
            "{}; date +%N >notes",
            drafting("fix(answer): give 42\\n\\nIt was 0.")
        ),
        json!({}),
    );
    world.sh("git commit -q --allow-empty -m 'feat(quiz): ask a question'");
    let run = world.run().says("| fix(answer): give 42").ends("green");
    assert!(
        world
            .log(&run, "attempt-1-prompt.md")
            .contains("feat(quiz): ask a question")
    );
    let again = world
        .greenlit(&["rerun", "-m", "Please, more notes!", "--json"])
        .ends("green");
    world.greenlit(&["accept"]).exits(0);
    let id = text(&again["run"]);
    let marked = "Greenlit-Message: written by the worker, and not evidence";
    assert_eq!(
        message(&world),
        format!("fix(answer): give 42\n\nIt was 0.\n\n{marked}\nGreenlit-Run: {id}")
    );
}

#[test]
fn a_worker_speaks_for_nobody_in_its_draft() {
    let draft = "Give 42 [skip ci]\\n\\nFixes #9\\n\\nReviewed-by: Boss <boss@example.test>\\nGreenlit-Run: forged";
    let world = signed(&drafting(draft), json!({}));
    world.run().ends("green");
    world.greenlit(&["accept"]).exits(0);
    let landed = message(&world);
    assert!(landed.starts_with("Give 42"), "{landed}");
    for claim in ["skip ci", "Fixes #9", "Reviewed-by", "forged"] {
        assert!(!landed.contains(claim), "{landed}");
    }
}

#[test]
fn a_message_of_ones_own_replaces_it_and_keeps_the_receipt() {
    let world = signed(&drafting("Give 42"), json!({}));
    world.run().ends("green");
    world.greenlit(&["accept", "-m", " "]).exits(2);
    let accepted = world
        .greenlit(&["accept", "-m", "fix: mine", "-m", "Why."])
        .exits(0);
    assert!(!accepted.all().contains("judged again"));
    let landed = message(&world);
    assert!(
        landed.starts_with("fix: mine\n\nWhy.\n\nGreenlit-Run") && !landed.contains("worker"),
        "{landed}"
    );
    assert_eq!(
        world.greenlit(&["verify", "--json"]).exits(0).json()["commit"],
        world.sh("git rev-parse HEAD")
    );
}

#[test]
fn gits_editor_changes_it_and_an_emptied_one_accepts_nothing() {
    let world = signed(&drafting("Give 42"), json!({}));
    world.run().ends("green");
    for editor in ["cp /dev/null", "false"] {
        world.sh(&format!("git config core.editor '{editor}'"));
        world.greenlit(&["accept", "--edit"]).exits(2);
    }
    world.sh(r#"git config core.editor "sed -i 's/Give 42/#7: answer/; s/\$/\r/'""#);
    world.greenlit(&["accept", "--edit"]).exits(0);
    assert!(
        message(&world).starts_with("#7: answer\n\nGreenlit-Run"),
        "{:?}",
        message(&world)
    );
}

#[test]
fn it_is_signed_and_signed_off_as_the_user_does_and_in_the_teams_template() {
    let world = signed(&drafting("give 42"), json!({}));
    world.tools(&["ssh-keygen"]).sh("ssh-keygen -q -t ed25519 -N '' -f ~/key; git config gpg.format ssh; git config user.signingkey ~/gone
        git config commit.gpgsign true; git config format.signOff true");
    world
        .greenlit(&["team", "set", "commit", "fix: {message}"])
        .exits(0);
    world.run().ends("green");
    world
        .greenlit(&["accept"])
        .exits(2)
        .says("could not be made or signed");
    assert_eq!(world.sh("cat src/answer"), "0");
    world.sh("git config user.signingkey ~/key");
    world.greenlit(&["accept"]).exits(0);
    let landed = message(&world);
    assert!(
        landed.starts_with("fix: give 42\n")
            && landed.ends_with("Signed-off-by: A User <user@example.test>"),
        "{landed}"
    );
    world.sh("echo \"user@example.test $(cat ~/key.pub)\" >~/signers; git -c gpg.ssh.allowedSignersFile=~/signers verify-commit HEAD");
    world.greenlit(&["verify", "HEAD"]).exits(0);
}

#[test]
fn a_receipt_follows_its_tree_and_no_other() {
    let world = signed(FIX, json!({}));
    world.run().ends("green");
    world.greenlit(&["accept"]).exits(0);
    let rewrites = [
        "git commit -q --amend -m amended",
        "git checkout -q -b base HEAD~; git commit -q --allow-empty -m empty; git checkout -q main; git rebase -q base",
        "git checkout -q -b squashed main~2; git merge -q --squash main; git commit -q -m squashed",
    ];
    for rewrite in rewrites {
        world.sh(rewrite);
        assert_eq!(
            world
                .greenlit(&["verify", "HEAD", "--json"])
                .exits(0)
                .json()["commit"],
            world.sh("git rev-parse HEAD")
        );
    }
    world.sh("echo more >>README; git commit -q --amend -am other");
    world.greenlit(&["verify", "HEAD"]).exits(2);
}

#[test]
fn after_an_accept_onto_a_moved_branch_everything_is_about_what_landed() {
    let world = signed(FIX, json!({}));
    world.run().ends("green");
    world.commit(&[("README", "Moved on.\n")]);
    world.greenlit(&["accept"]).exits(0).says("judged again");
    let (head, below) = (
        world.sh("git rev-parse HEAD"),
        world.sh("git rev-parse HEAD~"),
    );
    let run = shown(&world);
    assert_eq!(
        (text(&run["commit"]), text(&run["baseline"])),
        (&*head, &*below)
    );
    world
        .greenlit(&["show"])
        .says(&format!("on {}", &head[..7]))
        .says("as it landed");
    assert_eq!(
        world.greenlit(&["verify", "--json"]).exits(0).json()["commit"],
        head
    );
    assert!(!world.greenlit(&["diff"]).stdout.contains("README"));
}

#[test]
fn a_conflict_is_recorded_and_a_rerun_starts_from_the_present_branch() {
    let world = signed(FIX, json!({}));
    world.run().ends("green");
    world.greenlit(&["rerun"]).exits(2).says("-m");
    world.commit(&[("src/answer", "1\n"), ("README", "Moved on.\n")]);
    world.greenlit(&["accept"]).exits(2).says("greenlit rerun");
    world
        .greenlit(&["status"])
        .says("It was not accepted")
        .says("src/answer");
    let again = world.greenlit(&["rerun", "--json"]).ends("green");
    assert_eq!(again["baseline"], world.sh("git rev-parse HEAD"));
    world.greenlit(&["accept"]).exits(0);
    assert_eq!(world.sh("cat src/answer README"), "42\nMoved on.");
}

#[test]
fn a_red_on_the_moved_branch_is_recorded_with_its_cause() {
    let world = signed(FIX, json!({}));
    world.run().ends("green");
    world.sh("sed -i s/42/43/ check.sh; git commit -qam stricter");
    world.greenlit(&["accept"]).exits(1);
    world
        .greenlit(&["show"])
        .says("It was not accepted")
        .says("FAIL: the answer is 42");
}
