//! Receipts, as Sigstore's cosign sees them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use greenlit_testkit::{Done, Running, World, installed, text};
use serde_json::{Value, json};

/// The commands that the manual gives, each of which ends in a line break.
fn from_the_manual() -> Vec<String> {
    let page = include_str!("../../../../docs/gate.md");
    let block = page
        .split("```")
        .find(|part| part.starts_with("sh\ngreenlit key"));
    let lines = block.unwrap().replace("\\\n", "");
    lines.lines().skip(1).map(str::to_owned).collect()
}

/// In a network namespace of its own, since cosign may otherwise ask Sigstore's servers.
fn offline(world: &World, line: &str) -> Done {
    Running::start(world.command("unshare").args(["-Urn", "sh", "-ec", line])).wait()
}

#[test]
fn cosign_accepts_a_receipt_for_its_commit_and_refuses_any_change() {
    let binary = env!("CARGO_BIN_EXE_greenlit");
    let world = World::new(binary, &[("answer", "0\n")]);
    world.tools(&["unshare"]).link("greenlit", binary.as_ref());
    world.link("cosign", &installed("cosign/bin/cosign"));
    let close = json!([{ "name": "suite", "cmd": "grep -q 42 answer" }]);
    let command = ["sh", "-c", "echo 42 >answer"];
    world.sign_job(json!({ "provider": "command", "command": command, "close": close }));
    let key = world.greenlit(&["key", "--json"]).exits(0).json();
    world.run().ends("green");
    world.greenlit(&["accept", "last"]).exits(0);
    let verified = world.greenlit(&["verify", "HEAD", "--json"]).exits(0);
    assert_eq!(verified.json()["key"], key["fingerprint"]);

    let commands = from_the_manual();
    let (cosign, gather) = commands.split_last().unwrap();
    let after = |change: &str| {
        world.sh(&format!("{}\n{change}", gather.join("\n")));
        offline(&world, cosign)
    };
    after("").exits(0).says("Verified OK");
    assert_eq!(world.sh("cat greenlit.pub"), text(&key["publicKey"]).trim());

    let mut envelope: Value = serde_json::from_str(&world.sh("cat receipt.json")).unwrap();
    let statement = STANDARD.decode(text(&envelope["payload"])).unwrap();
    let statement = String::from_utf8(statement).unwrap();
    assert!(statement.contains("grep -q 42"));
    envelope["payload"] = STANDARD
        .encode(statement.replace("grep -q 42", "grep -q 43"))
        .into();
    world.write("../changed", &envelope.to_string());
    for (change, why) in [
        (
            "cp ../changed receipt.json",
            "accepted signatures do not match",
        ),
        (
            "GREENLIT_HOME=../other greenlit key >greenlit.pub",
            "accepted signatures do not match",
        ),
        (
            "git cat-file commit HEAD^ >commit",
            "no matching subject digest",
        ),
    ] {
        after(change).exits(1).says(why);
    }
}
