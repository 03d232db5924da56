//! Git LFS, with the real `git-lfs` on the user's side.

use greenlit_testkit::World;
use serde_json::json;

const CHECK: &str = "[ $(wc -c <data/big.bin) = 3000000 ] && grep -qx 42 data/answer.bin\n";

fn world(worker: &str) -> World {
    let world = World::new(
        env!("CARGO_BIN_EXE_greenlit"),
        &[(
            ".gitattributes",
            "*.bin filter=lfs diff=lfs merge=lfs -text\n",
        )],
    );
    world
        .tools(&["git-lfs"])
        .sh("git lfs install --skip-repo; mkdir data; yes | head -c 3000000 >data/big.bin");
    world.commit(&[
        ("check.sh", CHECK),
        ("data/answer.bin", "0\n"),
        ("data/old.bin", "old\n"),
        ("data/gone.bin", "gone\n"),
    ]);
    let close = json!([{ "name": "suite", "cmd": "sh check.sh && test ! -e data/gone.bin" }]);
    world.sign_job(json!({ "provider": "command", "command": ["sh", "-c", worker], "close": close, "maxAttempts": 1 }));
    world
}

const FIX: &str = "cd data; rm answer.bin gone.bin; echo 42 >answer.bin";

#[test]
fn large_files_can_be_read_replaced_moved_and_deleted_and_are_committed_as_pointers() {
    for sandbox in ["bubblewrap", "landlock"] {
        let worker = format!(
            "test -z \"$(git status --porcelain)\" && ! (echo x >data/big.bin) || exit; {FIX}; mv old.bin moved.bin; echo new >new.bin"
        );
        let world = world(&worker);
        world.run_under(sandbox).ends("green");
        world.greenlit(&["accept", "last"]).exits(0);
        assert_eq!(
            world.sh("git status --porcelain; git lfs fsck >&2; cd data; cat answer.bin moved.bin new.bin"),
            "42\nold\nnew"
        );
        assert_eq!(
            world.sh("git lfs ls-files -n"),
            "data/answer.bin\ndata/big.bin\ndata/moved.bin\ndata/new.bin"
        );
    }
}

#[test]
fn the_guarded_run_gets_the_content_of_a_protected_one() {
    // With no census a changed test is for a person either way, and the reason tells what the guarded run found.
    for (answer, reason) in [("42", "only a person can allow"), ("7", "passes only with")] {
        let world = world(&format!(
            "rm data/* tests/*; echo {answer} >data/answer.bin; printf '{answer}' >tests/want.bin"
        ));
        world.commit(&[
            ("tests/want.bin", "42\n"),
            ("check.sh", "grep -qxf tests/want.bin data/answer.bin\n"),
        ]);
        world.run().says(reason).ends("needs-review");
    }
}

#[test]
fn a_rerun_keeps_the_pointers_of_its_seed() {
    let world = world(&format!(
        "test -e data/gone.bin || {{ touch more; exit; }}; {FIX}"
    ));
    let first = world.run().ends("green");
    let second = world
        .greenlit(&["rerun", "last", "-m", "More.", "--json"])
        .ends("green");
    assert_eq!(
        world.sh(&format!(
            "git diff --name-only {} {}",
            first["commit"], second["commit"]
        )),
        "more"
    );
}

#[test]
fn all_slots_and_layers_share_one_copy_which_is_not_the_users() {
    let world = world(&format!(
        "touch made; until test -e go; do sleep 0.1; done; rm made go; {FIX}"
    ));
    let both = [world.start_run(), world.start_run()];
    greenlit_testkit::wait_until("both are at work", || {
        world.sh("find ../state/slots -path '*/live/tree/made' | wc -l") == "2"
    });
    world.sh("for made in ../state/slots/*/live/tree/made; do touch \"${made%made}go\"; done");
    both.into_iter()
        .for_each(|running| _ = running.wait().ends("green"));
    let copies = |under: &str| {
        world.sh(&format!(
            "find {under} -type f -size 3000000c -printf '%i\\n' | sort -u | wc -l"
        ))
    };
    assert_eq!([copies("../state"), copies("../state .git")], ["1", "2"]);
    world.greenlit(&["gc"]).exits(0);
    assert_eq!(copies("../state"), "0");
}

#[test]
fn one_that_was_never_fetched_is_named() {
    let world = world(FIX);
    // With the content still in the checkout, `git status` would store it again.
    world.sh("rm data/*; GIT_LFS_SKIP_SMUDGE=1 git checkout data; mv .git/lfs/objects ../objects");
    world
        .run()
        .says("LFS files are only pointers: data/answer.bin")
        .ends("escalated");
    world.sh("rm -rf .git/lfs/objects; mv ../objects .git/lfs");
    world.run().ends("green");
}
