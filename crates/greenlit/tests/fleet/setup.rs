//! Who is trusted, on each side, and how Temporal is reached.

use greenlit_testkit::fleet::{free_address, write_certificates};
use greenlit_testkit::panel::Panel;
use greenlit_testkit::{Running, text, wait_until};
use serde_json::json;

use crate::*;

const API_KEY: &str = "temporal-key-41c7e0";

#[test]
fn each_side_works_only_with_keys_that_a_person_has_named() {
    let (owner, fleet) = scene(SHORT_BEAT, &format!("{WAIT}; {FIX}"), json!({}));
    let _panel = fleet.serve(&owner);
    let (one, key) = fleet.stranger(&owner, "one", &fleet.address);
    let work = ["fleet", "work", "--temporal", &fleet.temporal.address];
    owner
        .greenlit(&work)
        .exits(2)
        .says("has not joined a fleet");
    let working = one.start(&work);
    working.wait_until_it_says(&format!("greenlit fleet trust NAME {key}"));
    wait_until("it is listed", || {
        status(&owner)["machines"][0]["status"] == "untrusted"
    });
    owner
        .greenlit(&["fleet", "trust", "one", "SHA256:short"])
        .exits(2)
        .says("fingerprint");
    owner.greenlit(&["fleet", "trust", "one", &key]).exits(0);

    // The owner has a grant for this signature, and the machine has never heard of its key.
    owner
        .tools(&["ssh-keygen"])
        .sh("ssh-keygen -q -t ed25519 -N '' -f ../other");
    owner
        .greenlit(&["sign", owner.job_path(), "--yes", "--key", "../other"])
        .exits(0);
    let refused = owner.run().ends("setup-red");
    assert!(
        text(&refused["reason"]).contains("not one of its signers") && refused["attempts"] == 0,
        "{refused}"
    );
    one.sh(&owner.greenlit(&["fleet", "invite", &fleet.address]).stdout);
    let resumed = owner.start(&["resume", "last", "--json"]);
    wait_for_the_latch(&owner);

    owner.greenlit(&["fleet", "distrust", "one"]).exits(0);
    working.wait_until_it_says("is dropped here");
    assert!(!is_waiting(&owner));
    release(&owner);
    owner.greenlit(&["fleet", "trust", "again", &key]).exits(0);
    assert_eq!(resumed.wait().ends("green")["machine"], "again");

    // Something else answers at the address of the owner that this one has joined.
    let elsewhere = crate::owner();
    let (misled, _) = fleet.stranger(&elsewhere, "misled", &fleet.address);
    misled
        .start(&work)
        .wait_until_it_says("invalid peer certificate");
}

#[test]
fn temporal_is_reached_over_tls_with_a_client_certificate_and_an_api_key() {
    let (mut owner, fleet) = scene(LONG_BEAT, FIX, json!({}));
    let dir = owner.root.join("latch");
    let front = free_address();
    write_certificates(&dir);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fleet/front.cjs");
    let mut node = owner.tools(&["node"]).command("node");
    let fronting = Running::start(
        node.args([script, &front, &fleet.temporal.address, API_KEY])
            .current_dir(&dir),
    );
    fronting.wait_until_it_says("listening");
    let [ca, cert, key] = ["ca.pem", "client.pem", "client.key"]
        .map(|name| dir.join(name).to_str().unwrap().to_owned());
    let tls = [
        "--temporal-server-name",
        "temporal.test",
        "--temporal-ca",
        &ca,
        "--temporal-cert",
        &cert,
        "--temporal-key",
        &key,
    ];
    let serve = [
        &["--temporal", &front, "--fleet-listen", &fleet.address],
        &tls[..],
    ]
    .concat();

    let fails =
        |owner: &World, args: &[&str]| owner.greenlit(&[&["serve", "--port", "0"], args].concat());
    fails(&owner, &serve)
        .exits(3)
        .says("no such key")
        .says("TEMPORAL_API_KEY");
    owner.set("TEMPORAL_API_KEY", API_KEY);
    fails(&owner, &serve[..6]).exits(3).says("UnknownIssuer");
    fails(&owner, &serve[..8])
        .exits(3)
        .says("cannot use Temporal");
    fails(
        &owner,
        &[
            "--temporal",
            &format!("http://{front}"),
            "--fleet-listen",
            &fleet.address,
        ],
    )
    .exits(2)
    .says("with http://");
    fails(
        &owner,
        &[&serve[..], &["--temporal-namespace", "absent"]].concat(),
    )
    .exits(3)
    .says("namespace");

    let panel = Panel::start_with(&owner, &serve);
    let mut one = fleet.machine(&owner, "one");
    one.set("TEMPORAL_API_KEY", API_KEY);
    let working = one.work_through(&front, &tls);
    assert_eq!(owner.run().ends("green")["machine"], "one");
    let all = [
        owner.records_holding(API_KEY),
        one.records_holding(API_KEY),
        panel.serving.said(),
        working.said(),
    ];
    assert!(all[0].is_empty() && all[1].is_empty() && !all.concat().contains(API_KEY));
}

#[test]
fn the_compose_file_is_valid_and_its_commands_are_greenlits() {
    let world = owner();
    let file = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../examples/fleet/compose.yaml"
    );
    let mut compose = world.command(greenlit_testkit::installed(
        "fleet/conda/bin/docker-compose",
    ));
    let config = Running::start(compose.args(["-f", file, "config", "--format", "json"]))
        .wait()
        .exits(0)
        .json();
    for service in ["owner", "machine"] {
        let command: Vec<&str> = config["services"][service]["command"]
            .as_array()
            .unwrap()
            .iter()
            .map(text)
            .collect();
        // clap stops at the first argument that it does not know, before it reaches this one.
        world
            .greenlit(&[&command[..], &["--help"]].concat())
            .exits(0)
            .says("--temporal");
    }
}
