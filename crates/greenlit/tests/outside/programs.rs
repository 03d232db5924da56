//! OpenSSH, a real terminal and runtimes, as users have them.

use greenlit_testkit::{Running, World};
use serde_json::json;

fn world() -> World {
    let world = World::new(env!("CARGO_BIN_EXE_greenlit"), &[("answer", "0\n")]);
    let close = json!([{ "name": "suite", "cmd": "grep -q 42 answer" }]);
    world.write_job(json!({ "provider": "command", "command": ["sh", "-c", "echo 42 >answer"], "close": close }));
    world
}

#[test]
fn a_job_is_signed_with_the_users_own_key_and_openssh_agrees() {
    for kind in ["ed25519", "ecdsa", "rsa"] {
        let world = world();
        world
            .tools(&["ssh-keygen"])
            .sh(&format!("ssh-keygen -q -t {kind} -N '' -f ../key"));
        let signed = world
            .greenlit(&[
                "sign",
                world.job_path(),
                "--yes",
                "--key",
                "../key",
                "--json",
            ])
            .exits(0)
            .json();
        assert_eq!(
            signed["signer"],
            world.sh("ssh-keygen -lf ../key | cut -d' ' -f2")
        );
        world.run().ends("green");
        let machine_key = [
            "sign",
            world.job_path(),
            "--yes",
            "--key",
            "../state/keys/receipts_ed25519",
        ];
        world
            .greenlit(&machine_key)
            .exits(2)
            .says("cannot sign a job");

        world
            .greenlit(&["sign", world.job_path(), "--yes"])
            .exits(0);
        world.sh("cd ../job; tail -n +3 job.json.sig >s; head -2 job.json.sig | ssh-keygen -Y check-novalidate -n greenlit-job -s s");
    }
}

#[test]
fn programs_that_reserve_far_more_memory_than_they_use_are_within_the_limit() {
    let world = world();
    world.tools(&["node", "cc", "as", "ld"]).commit(&[(
        "nap.c",
        "#include <unistd.h>\nint main() { usleep(300000); }",
    )]);
    let node = "node -e 'held = [1, 2, 3].map(() => new WebAssembly.Memory({ initial: 16384 })); setTimeout(() => {}, 300)'";
    let sanitized = "cc -fsanitize=address -o \"$TMPDIR/nap\" nap.c && ASAN_OPTIONS=detect_leaks=0 \"$TMPDIR/nap\"";
    let command = [
        "sh",
        "-c",
        &format!("{node} && {sanitized} && echo 42 >answer"),
    ];
    let close = json!([{ "name": "suite", "cmd": "grep -q 42 answer" }]);
    world.sign_job(
        json!({ "provider": "command", "command": command, "close": close, "maxMemoryMb": 200 }),
    );
    world.run().ends("green");
}

#[test]
fn a_terminal_is_asked_and_gets_colour_unless_it_says_no() {
    let mut world = world();
    world
        .set("TERM", "xterm")
        .tools(&["script"])
        .link("greenlit", env!("CARGO_BIN_EXE_greenlit").as_ref());
    let typed = |answer: &str, line: &str| {
        let line = format!("echo {answer} | script -qec '{line}' /dev/null");
        Running::start(world.command("/bin/sh").args(["-c", &line])).wait()
    };
    typed("n", "greenlit sign ../job/job.json")
        .exits(2)
        .says("Sign it?");
    typed("Y", "greenlit sign ../job/job.json").exits(0);
    typed("", "greenlit run ../job/job.json")
        .exits(0)
        .says("\x1b[32m")
        .says("attempt 1 of 5");
    assert!(
        !typed("", "NO_COLOR=1 greenlit run ../job/job.json")
            .exits(0)
            .all()
            .contains("\x1b[32m")
    );
}

#[test]
fn where_namespaces_are_forbidden_landlock_confines_the_run_and_the_door_names_its_gaps() {
    let world = world();
    world
        .tools(&["unshare"])
        .link("greenlit", env!("CARGO_BIN_EXE_greenlit").as_ref());
    let close = json!([{ "name": "suite", "cmd": "grep -q 42 answer" }]);
    let worker = format!(
        "cat '{}/.gitconfig' || echo 42 >answer",
        world.home.display()
    );
    world.sign_job(
        json!({ "provider": "command", "command": ["sh", "-c", worker], "close": close }),
    );
    // The limit is that of a user namespace made for this test, and not the machine's.
    let line = "for kind in user net mnt pid; do echo 0 >/proc/sys/user/max_${kind}_namespaces; done; exec greenlit run ../job/job.json --json";
    let done = Running::start(
        world
            .command(world.root.join("bin/unshare"))
            .args(["-Ur", "sh", "-ec", line]),
    )
    .wait();
    let run = done
        .says("bubblewrap cannot be used here")
        .says("Under landlock, ")
        .ends("green");
    assert!(
        run["sandbox"]["holds"]
            .as_array()
            .unwrap()
            .contains(&json!("write"))
    );
}

#[test]
fn guards_that_the_probe_cannot_try_are_unknown_at_the_door_and_on_the_receipt() {
    let world = world();
    world
        .tools(&["unshare"])
        .link("greenlit", env!("CARGO_BIN_EXE_greenlit").as_ref());
    world
        .greenlit(&["sign", world.job_path(), "--yes"])
        .exits(0);
    // A new network's loopback is down, so no connection works outside the sandbox either.
    let without_a_network = |args: &[&str]| {
        Running::start(
            world
                .command("unshare")
                .args(["-Urn", "greenlit"])
                .args(args),
        )
        .wait()
    };
    let doubt = "it is unknown whether the gate can connect to the host over TCP";
    without_a_network(&["doctor"]).says(doubt);
    let run = without_a_network(&["run", world.job_path(), "--json"])
        .says(doubt)
        .ends("green");
    assert_eq!(run["sandbox"]["unknown"], json!(["tcp", "udp"]));
    let verified = world.greenlit(&["verify", "last", "--json"]).exits(0);
    assert_eq!(verified.json()["receipt"]["sandbox"], run["sandbox"]);
}

#[test]
fn zsh_has_its_here_documents_where_tmp_is_closed() {
    let world = world();
    world.tools(&["zsh"]).sign_job(json!({
        "provider": "command",
        "command": ["zsh", "-c", "cat >answer <<END\n42\nEND"],
        "close": [{ "name": "suite", "cmd": "grep -q 42 answer" }],
    }));
    world.run_under("landlock").ends("green");
}
