use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use greenlit_core::ids::Digest;
use greenlit_core::job::Job;
use greenlit_core::money::Spend;
use greenlit_core::record::{StageRecord, StageStatus};
use greenlit_sandbox::Variables;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

fn home(folder: &TempDir, name: &str) -> Home {
    Home::open(Some(folder.path().join(name)), &Variables::default()).unwrap()
}

fn id() -> ObjectId {
    "1".repeat(40).parse().unwrap()
}

fn claim(tree: ObjectId, statuses: &[StageStatus]) -> Claim {
    let job = json!({
        "schema": "job-v1", "job": "fix", "goal": "Make it pass.", "budgetUsd": 1,
        "provider": "command", "command": ["true"], "close": [{ "name": "suite", "cmd": "true" }],
    });
    let job = Job::parse(job.to_string().as_bytes()).unwrap();
    let stages = statuses
        .iter()
        .map(|status| StageRecord::new("suite", *status, String::new()));
    Claim {
        run: "0123456789".parse().unwrap(),
        spec_hash: job.hash().clone(),
        job,
        hidden: Vec::new(),
        signer: "a person".into(),
        seed: id(),
        baseline: id(),
        judgement: Judgement::new(tree, stages.collect()),
        sandbox: None,
        limits: None,
        machine: None,
        shared_state: Vec::new(),
        quarantine: Vec::new(),
        cost: Spend::NOTHING.into(),
        issued: jiff::Timestamp::now(),
    }
}

fn sealed(home: &Home, claim: Claim) -> Vec<u8> {
    envelope::seal(home, &id(), b"", claim).unwrap()
}

#[track_caller]
fn refuses(home: &Home, receipt: &[u8], why: &str) {
    let said = Green::of_receipt(home, receipt).unwrap_err().to_string();
    assert!(said.contains(why), "{said}");
}

#[test]
fn only_an_unchanged_receipt_of_a_trusted_key_is_a_green() {
    let folder = tempfile::tempdir().unwrap();
    let [own, other] = ["own", "other"].map(|name| home(&folder, name));
    let green = || claim(id(), &[StageStatus::Green]);
    let receipt = sealed(&own, green());
    assert_eq!(*Green::of_receipt(&own, &receipt).unwrap().tree(), id());
    refuses(&own, &sealed(&other, green()), "not trusted");

    let mut changed: Value = serde_json::from_slice(&receipt).unwrap();
    let payload = STANDARD
        .decode(changed["payload"].as_str().unwrap())
        .unwrap();
    let payload = String::from_utf8(payload)
        .unwrap()
        .replace("a person", "a forger");
    changed["payload"] = STANDARD.encode(payload).into();
    refuses(&own, changed.to_string().as_bytes(), "signature");
    let retyped = String::from_utf8(receipt)
        .unwrap()
        .replace("in-toto+json", "other");
    refuses(&own, retyped.as_bytes(), "does not know its type");
}

#[test]
fn a_signed_receipt_must_say_green_of_its_own_job() {
    use StageStatus::{Green, NotRun, Red};
    let folder = tempfile::tempdir().unwrap();
    let own = home(&folder, "own");
    let of_another_job = Claim {
        spec_hash: Digest::of(""),
        ..claim(id(), &[Green])
    };
    let not_green = [&[][..], &[Green, Red], &[Green, NotRun]].map(|stages| claim(id(), stages));
    for claim in not_green.into_iter().chain([of_another_job]) {
        refuses(&own, &sealed(&own, claim), "it contradicts itself");
    }
}

#[tokio::test]
async fn a_green_is_only_for_a_commit_with_its_tree() {
    let folder = tempfile::tempdir().unwrap();
    let own = home(&folder, "own");
    let path = std::env::var("PATH").unwrap();
    let pairs = [("PATH", &*path), ("GIT_CONFIG_NOSYSTEM", "1")];
    let root = folder.path().join("repo");
    greenlit_fs::files::write_whole(&root.join("file"), b"").unwrap();
    let variables = pairs.map(|(name, value)| (name.to_owned(), value.to_owned()));
    let repo = Repo::create(&root, "first", &variables.into_iter().collect())
        .await
        .unwrap();
    let head = repo.resolve("HEAD").await.unwrap().unwrap();
    for (tree, is_for_it) in [(repo.tree_of(&head).await.unwrap(), true), (id(), false)] {
        let green =
            Green::of_receipt(&own, &sealed(&own, claim(tree, &[StageStatus::Green]))).unwrap();
        assert_eq!(green.check_is_for(&repo, &head).await.is_ok(), is_for_it);
    }
}
