//! `run_job`, as another program would call it.

use std::sync::Mutex;

use greenlit::{
    Approval, Halt, Job, Options, Outcome, Report, Turn, TurnReport, Worker, async_trait, run_job,
};
use greenlit_testkit::World;
use serde_json::json;

use crate::{FIX, job, world};

/// Guesses in process, and from the third attempt on runs the fix in the sandbox. Each turn costs
/// 25 cents.
struct Guesser;

#[async_trait]
impl Worker for Guesser {
    async fn turn(&self, turn: &Turn<'_>) -> TurnReport {
        assert!(turn.prompt().contains("Make the check pass."));
        assert_eq!(
            turn.budget_usd(),
            turn.budget_usd()
                .min(1.25 - 0.25 * f64::from(turn.attempt()))
        );
        std::fs::write(
            turn.workspace().join("src/answer"),
            turn.attempt().to_string(),
        )
        .unwrap();
        if turn.attempt() >= 3 {
            assert_eq!(turn.exec(&["sh", "-c", FIX]).await.unwrap(), 0);
        }
        TurnReport::finished().with_cost_usd(0.25)
    }
}

fn parts(world: &World, budget: f64) -> (Job, Options) {
    world.write_job(job("false", json!({ "budgetUsd": budget })));
    (
        Job::parse(std::fs::read(&world.job).unwrap()).unwrap(),
        Options::new(&world.repo).variables(world.env.clone()),
    )
}

async fn approved(world: &World, budget: f64, worker: &dyn Worker, halt: &Halt) -> Report {
    let (job, options) = parts(world, budget);
    run_job(
        &job,
        &[Approval::new(job.spec_hash(), "a test")],
        worker,
        |_| {},
        options.halt_with(halt),
    )
    .await
    .unwrap()
}

#[tokio::test]
async fn a_caller_brings_its_own_approval_worker_and_sink_and_the_commands_see_the_run() {
    let world = world();
    let (job, options) = parts(&world, 1.0);
    let wrong = run_job(
        &job,
        &[Approval::new("0".repeat(64), "a test")],
        &Guesser,
        |_| {},
        options.clone(),
    )
    .await;
    assert_eq!(wrong.unwrap_err().outcome(), Some(Outcome::UnapprovedSpec));

    // Spawning it shows that the future can move between threads.
    let (report, heard) = tokio::spawn(async move {
        let heard = Mutex::new(Vec::new());
        let sink = |event: &greenlit::Event<'_>| heard.lock().unwrap().push(event.kind());
        let report = run_job(
            &job,
            &[Approval::new(job.spec_hash(), "a test")],
            &Guesser,
            sink,
            options,
        )
        .await;
        (report.unwrap(), heard.into_inner().unwrap())
    })
    .await
    .unwrap();
    assert_eq!(
        (report.outcome(), report.attempts(), report.cost_usd()),
        (Outcome::Green, 3, Some(0.75))
    );
    assert_eq!(
        json!(heard),
        json!(
            world
                .journal()
                .iter()
                .map(|entry| &entry["type"])
                .collect::<Vec<_>>()
        )
    );
    assert_eq!(
        world
            .greenlit(&["accept", report.run(), "--json"])
            .exits(0)
            .json()["cost"]["usd"],
        0.75
    );
    assert_eq!(Some(&*world.sh("git rev-parse HEAD")), report.commit());
}

#[tokio::test]
async fn the_budget_ends_a_run_but_does_not_undo_a_green() {
    let world = world();
    let halt = Halt::default();
    let report = approved(&world, 0.5, &Guesser, &halt).await;
    assert_eq!((report.outcome(), report.attempts()), (Outcome::CapHalt, 2));
    assert_eq!(
        approved(&world, 0.75, &Guesser, &halt).await.outcome(),
        Outcome::Green
    );
}

#[tokio::test]
async fn a_caller_can_halt_its_run() {
    struct Halting(Halt);
    #[async_trait]
    impl Worker for Halting {
        async fn turn(&self, turn: &Turn<'_>) -> TurnReport {
            self.0.halt();
            turn.stopped().await;
            TurnReport::finished()
        }
    }
    let halt = Halt::default();
    let report = approved(&world(), 1.0, &Halting(halt.clone()), &halt).await;
    assert_eq!(
        (report.outcome(), report.cost_usd()),
        (Outcome::Halted, None)
    );
}
