use std::fs;
use std::path::Path;

use greenlit_testkit::{SETSID, processes_with, wait_until};

use super::*;

fn at_home(home: &Path) -> Variables {
    let pairs = [
        ("HOME", home.to_str().unwrap()),
        ("PATH", "/usr/bin:/bin"),
        ("PAGER_TOKEN", "pager-key-5521"),
    ];
    pairs
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .into_iter()
        .collect()
}

async fn run(
    patience: Patience,
    argv: &[&str],
    digest: &Digest,
    home: &Path,
) -> Result<(), Undelivered> {
    command(argv)
        .deliver_with(patience, digest, &Route::default(), &at_home(home))
        .await
}

/// A script whose child leaves its session, and the word that finds that child.
fn escaping(home: &Path) -> (String, String) {
    let word = format!("child-of-{}", home.file_name().unwrap().display());
    let script = "sh -c 'touch started; sleep 600; :' \"child-of-${HOME##*/}\" & sleep 600";
    (format!("{SETSID} {script}"), word)
}

#[tokio::test]
async fn a_command_gets_the_json_on_stdin_and_the_text_in_a_variable() {
    let home = tempfile::tempdir().unwrap();
    let digest = Digest {
        likely_cause: "$(touch made) `touch made`\0".into(),
        ..halt()
    };
    let script =
        r#"cat > json; printf %s "$GREENLIT_DIGEST_TEXT" > text; printf %s "$# $1" > args"#;
    run(
        QUICK,
        &["sh", "-c", script, "sh", "$HOME; *"],
        &digest,
        home.path(),
    )
    .await
    .unwrap();
    let read = |name| fs::read_to_string(home.path().join(name)).unwrap();
    let json: serde_json::Value = serde_json::from_str(&read("json")).unwrap();
    assert_eq!(
        [&json["schema"], &json["likelyCause"]],
        ["digest-v1", "$(touch made) `touch made`"]
    );
    assert_eq!(
        [read("text"), read("args")],
        [digest.text(), "1 $HOME; *".into()]
    );
    assert!(!home.path().join("made").exists());
}

#[tokio::test]
async fn a_huge_digest_reaches_a_command_that_reads_none_of_it() {
    let home = tempfile::tempdir().unwrap();
    run(
        QUICK,
        &["true"],
        &Digest {
            what_halted: "税".repeat(60_000),
            ..halt()
        },
        home.path(),
    )
    .await
    .unwrap();
}

#[tokio::test]
async fn a_failing_command_is_tried_again_and_quoted_without_its_secrets() {
    let home = tempfile::tempdir().unwrap();
    let script =
        "echo try >> tries; echo first >&2; echo \"$PAGER_TOKEN is unknown\" >&2; echo bye; exit 3";
    let failed = run(QUICK, &["sh", "-c", script], &halt(), home.path()).await;
    assert_eq!(
        failed,
        Err(Undelivered {
            why: "the command exited with 3: [redacted] is unknown".into(),
            tries: 4,
            wait: Some(std::time::Duration::ZERO)
        })
    );
    assert_eq!(
        fs::read_to_string(home.path().join("tries")).unwrap(),
        "try\n".repeat(4)
    );
}

#[tokio::test]
async fn a_missing_program_is_not_tried() {
    let home = tempfile::tempdir().unwrap();
    let failed = run(QUICK, &["no-such-pager"], &halt(), home.path()).await;
    assert_eq!(
        failed,
        Err(Undelivered {
            why: "there is no program `no-such-pager` to run".into(),
            tries: 0,
            wait: None
        })
    );
}

#[tokio::test]
async fn a_command_that_overruns_leaves_no_process() {
    let home = tempfile::tempdir().unwrap();
    let (script, word) = escaping(home.path());
    let failed = run(IMPATIENT, &["sh", "-c", &script], &halt(), home.path())
        .await
        .unwrap_err();
    assert!(
        failed.why.starts_with("the command was stopped after 0.1s"),
        "{failed}"
    );
    assert_eq!((failed.tries, processes_with(&word)), (4, 0));
}

/// Dropping the delivery closes the supervisor's socket, as greenlit's death does.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_abandoned_delivery_leaves_no_process() {
    let home = tempfile::tempdir().unwrap();
    let (script, word) = escaping(home.path());
    let path = home.path().to_owned();
    let delivery =
        tokio::spawn(async move { run(QUICK, &["sh", "-c", &script], &halt(), &path).await });
    wait_until("the child runs", || home.path().join("started").exists());
    assert!(processes_with(&word) > 0);
    delivery.abort();
    wait_until("the child is gone", || processes_with(&word) == 0);
}
