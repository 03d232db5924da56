//! What the owner makes of a machine that says more than it can prove, and a machine of an owner
//! that does. The two halves of the profile are called as the route would call them, with the words
//! changed on the way.

use std::sync::Mutex;

use greenlit_core::event::{Entry, Event};
use greenlit_core::ids::Digest;
use greenlit_core::outcome::Outcome;
use greenlit_fleet::custody::{Custody, Refusal, take_custody};
use greenlit_fleet::guest::{Guest, receive};
use greenlit_fleet::parcel::Parcel;
use greenlit_runs::orders::{self, Ending};
use greenlit_store::Profile;
use greenlit_testkit::{Running, text};
use greenlit_trust::machines::{self, Membership, machine_key};
use serde_json::json;

use crate::*;

struct Scene {
    worlds: [World; 2],
    owner: Profile,
    machine: Profile,
    _lock: std::fs::File,
}

impl Scene {
    async fn new() -> Self {
        let worlds = [owner(), owner()];
        worlds[0].sign_job(job(&worlds[0], FIX, json!({})));
        let [owner, machine] = worlds
            .each_ref()
            .map(|world| Profile::open(world.env.clone().into_iter().collect(), None).unwrap());
        let url = "https://owner.test".parse().unwrap();
        let signers = machines::signers(owner.as_owner().unwrap()).unwrap();
        machines::join(
            machine.as_owner().unwrap(),
            &Membership {
                owner: url,
                certificate: String::new(),
                signers,
            },
        )
        .unwrap();
        machines::trust(
            owner.as_owner().unwrap(),
            &"one".parse().unwrap(),
            Some(machine_key(&machine.home).unwrap()),
        )
        .unwrap();
        Self {
            _lock: orders::own_the_fleet(owner.as_owner().unwrap())
                .await
                .unwrap(),
            worlds,
            owner,
            machine,
        }
    }

    async fn take(&self, running: Running) -> (Running, Custody, Parcel) {
        loop {
            if let Some(id) = orders::all(&self.owner.home).pop()
                && let Some(custody) = take_custody(&self.owner, &id).await.unwrap()
            {
                let parcel = custody
                    .claim(
                        2,
                        machine_key(&self.machine.home).unwrap(),
                        Digest::of("pass"),
                        false,
                    )
                    .await
                    .unwrap();
                return (running, custody, parcel);
            }
            assert!(!running.said().contains("error"), "{}", running.said());
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    }

    /// An honest run, of which the owner has been told nothing yet.
    async fn work(&self, custody: &Custody, parcel: Parcel) -> (Guest, Vec<Entry>, Ending) {
        let guest = receive(&self.machine, parcel).await.unwrap();
        let entries = Mutex::new(Vec::new());
        let file = guest.room().join("bundle");
        custody.write_seeds("pass", &[], &file).await.unwrap();
        guest.repo.transfer().take_seeds(&file).await.unwrap();
        let sink = |entry: &Entry| {
            entries.lock().unwrap().push(entry.clone());
            Ok(())
        };
        let ending = Box::pin(guest.work(None, None, &sink, &Default::default()))
            .await
            .unwrap();
        (guest, entries.into_inner().unwrap(), ending)
    }

    async fn send_work(&self, custody: &Custody, guest: &Guest) {
        let file = guest.room().join("bundle");
        let branch = guest.request().branch();
        let commit = guest.repo.resolve(&branch).await.unwrap().unwrap();
        guest
            .repo
            .transfer()
            .write_work(&commit, &branch, &guest.commits, &file)
            .await
            .unwrap();
        self.worlds[0].sh(&format!("git bundle verify -q '{}' 2>&1", file.display()));
        custody.take_work("pass", None, &file).await.unwrap();
    }
}

#[tokio::test]
async fn a_green_needs_the_claiming_keys_receipt_for_this_run_and_the_tree_that_came() {
    let scene = Scene::new().await;
    let mut earlier = None;
    let lies = [
        ("honest", ""),
        ("unjudged", "the journal does not bear that out"),
        ("no receipt", "its receipt is not valid"),
        ("an earlier run's", "its receipt is for another run"),
        (
            "another tree",
            "is not for what the journal says was judged",
        ),
        ("another key", "its receipt is signed by another key"),
    ];
    for (lie, complaint) in lies {
        let (running, custody, parcel) = scene.take(scene.worlds[0].start_run()).await;
        if lie == "another key" {
            std::fs::remove_file(scene.worlds[1].state.join("keys/receipts_ed25519")).unwrap();
        }
        let (guest, mut entries, mut ending) = scene.work(&custody, parcel).await;
        assert_eq!(ending.outcome, Outcome::Green, "{}", ending.reason);
        match lie {
            "honest" => earlier = ending.receipt.clone(),
            "unjudged" => entries.retain(|entry| !matches!(entry.event, Event::Judged { .. })),
            "no receipt" => ending.receipt = None,
            "an earlier run's" => ending.receipt = earlier.clone(),
            "another tree" => {
                let seed = &guest.request().seed;
                let tree = guest.repo.tree_of(seed).await.unwrap();
                for entry in &mut entries {
                    match &mut entry.event {
                        Event::Frozen { candidate } => {
                            candidate.commit = seed.clone();
                            candidate.tree = tree.clone();
                        }
                        Event::Judged { judgement, .. } => judgement.tree = tree.clone(),
                        _ => {}
                    }
                }
            }
            _ => {}
        }
        scene.send_work(&custody, &guest).await;
        custody.append("pass", &entries).await.unwrap();
        custody.end("pass", ending).await.unwrap();
        let run = running.wait().ends(if lie == "honest" {
            "green"
        } else {
            "setup-red"
        });
        assert!(text(&run["reason"]).contains(complaint), "{lie}: {run}");
        assert_eq!(
            [run["commit"].is_string(), run["receipt"].is_string()],
            [lie == "honest"; 2],
            "{lie}"
        );
    }
}

#[tokio::test]
async fn only_the_newest_attempt_is_heard_and_only_about_what_is_a_machines() {
    let scene = Scene::new().await;
    let (running, custody, parcel) = scene.take(scene.worlds[0].start_run()).await;
    let (guest, entries, ending) = scene.work(&custody, parcel).await;
    let is_invalid = |heard| matches!(heard, Err(Refusal::Invalid(_)));
    let own = |event| Entry {
        event,
        ..entries[0].clone()
    };
    assert!(is_invalid(
        custody
            .append(
                "pass",
                &[own(Event::Ended {
                    outcome: Outcome::Green,
                    reason: String::new()
                })]
            )
            .await
    ));
    assert!(is_invalid(custody.append("pass", &entries[1..]).await));
    // Its commit has not been sent.
    assert!(is_invalid(custody.append("pass", &entries).await));
    assert!(is_invalid(
        custody
            .take_log("pass", "../journal.jsonl", &guest.room().join("bundle"))
            .await
    ));
    scene.send_work(&custody, &guest).await;
    custody.append("pass", &entries).await.unwrap();
    custody.append("pass", &entries).await.unwrap();
    assert_eq!(scene.worlds[0].events("judged").len(), 1);

    let key = || machine_key(&scene.machine.home).unwrap();
    for attempt in [1, 2] {
        assert!(matches!(
            custody
                .claim(attempt, key(), Digest::of("other"), false)
                .await,
            Err(Refusal::Fenced)
        ));
    }
    let stranger = machine_key(&scene.owner.home).unwrap();
    assert!(matches!(
        custody.claim(3, stranger, Digest::of("other"), false).await,
        Err(Refusal::Untrusted(_))
    ));
    custody
        .claim(3, key(), Digest::of("other"), false)
        .await
        .unwrap();
    assert!(matches!(
        custody.end("pass", ending).await,
        Err(Refusal::Fenced)
    ));
    assert!(matches!(custody.hidden("pass").await, Err(Refusal::Fenced)));

    let mut attempts = 4..;
    while custody
        .claim(
            attempts.next().unwrap(),
            key(),
            Digest::of(format!("{attempts:?}")),
            false,
        )
        .await
        .is_ok()
    {}
    assert!(
        text(&running.wait().ends("setup-red")["reason"])
            .contains("10 machines in a row were lost")
    );
}

#[tokio::test]
async fn a_machine_runs_nothing_that_the_signature_does_not_cover() {
    let scene = Scene::new().await;
    let owner = &scene.worlds[0];
    let plan = "---\nid: p\njob: job.json\n---\n## Round 1\n- [ ] a: Do it\n  - check: `test -e src/answer`\n";
    owner.write("../job/plan.md", plan);
    owner
        .greenlit(&["project", "sign", "../job/plan.md", "--yes"])
        .exits(0);
    let changes = [
        (
            vec!["run", owner.job_path()],
            ("sh check.sh", "true"),
            "another version of the job",
        ),
        (
            vec!["project", "run"],
            (
                "\"kind\":\"command\",\"cmd\":\"test -e",
                "\"kind\":\"command\",\"cmd\":\"rm",
            ),
            "not in the plan",
        ),
    ];
    for (args, (old, new), complaint) in changes {
        let (running, custody, parcel) = scene.take(owner.start(&args)).await;
        let sent = serde_json::to_string(&parcel).unwrap();
        assert!(
            receive(&scene.machine, parcel).await.is_ok() && sent.contains(old),
            "{sent}"
        );
        let error = receive(
            &scene.machine,
            serde_json::from_str(&sent.replace(old, new)).unwrap(),
        )
        .await
        .err()
        .unwrap();
        assert!(error.to_string().contains(complaint), "{error}");
        custody.give_up(Outcome::SetupRed, None).await.unwrap();
        running.wait().exits(3);
    }
}
