//! The ways in which a turn goes wrong, and the outcome of each.

use std::fs;

use jiff::Timestamp;

use super::*;

for_both!(
    http_429_is_waited_out_without_using_an_attempt,
    talk_of_a_rate_limit_causes_no_wait,
    a_rejected_key_is_provider_red,
    an_empty_account_is_provider_red,
    another_failure_is_provider_red_with_its_reason,
    a_full_conversation_is_judged_and_its_cost_is_known,
    giving_up_is_blocked,
    silence_is_ended_and_the_work_so_far_is_judged,
    the_time_limit_leaves_no_process,
);

fn http_429_is_waited_out_without_using_an_attempt(cli: Cli) {
    let refusal = Reply::error(
        429,
        "rate_limit_error",
        format!("too many calls with {KEY}"),
    );
    let scene = Scene::new(cli, [refusal, Reply::shell(FIX), Reply::say("Fixed.")]);
    let run = scene.ends(json!({"price": price()}), "green");
    assert_eq!(
        scene.each("turn-ended", "/end/how"),
        ["throttled", "finished"]
    );
    assert_eq!(scene.each("turn-started", "/attempt"), [1, 1]);
    assert_eq!(scene.world.events("waiting").len(), 1);
    assert_costs(&run, 2);
}

#[test]
fn claude_calls_an_overloaded_provider_a_success_and_it_is_waited_for() {
    let scene = Scene::new(
        Cli::Claude,
        [Reply::error(529, "overloaded_error", "Overloaded")],
    );
    scene.sign(json!({}));
    let (_, run) = scene.halt_while_waiting();
    assert!(
        scene
            .world
            .log(&run, "attempt-1-worker.log")
            .contains(r#""subtype":"success""#)
    );
}

#[test]
fn codex_waits_for_an_overloaded_provider() {
    let scene = Scene::new(
        Cli::Codex,
        [Reply::error(503, "server_is_overloaded", "Overloaded")],
    );
    scene.sign(json!({}));
    scene.halt_while_waiting();
    assert_eq!(scene.each("turn-ended", "/end/how"), ["throttled"]);
}

fn talk_of_a_rate_limit_causes_no_wait(cli: Cli) {
    let words = "API Error: 429 rate limit exceeded. You've hit your usage limit; try again later.";
    let scene = Scene::new(
        cli,
        [
            Reply::shell(format!("echo \"{words}\" >&2; exit 1")),
            Reply::say(words),
        ],
    );
    scene.ends(json!({}), "escalated");
    scene.shows(words);
    assert_eq!(scene.each("turn-ended", "/end/how"), ["finished"]);
    assert!(scene.world.events("waiting").is_empty());
}

fn a_rejected_key_is_provider_red(cli: Cli) {
    let mut scene = Scene::new(
        cli,
        [Reply::error(
            401,
            "authentication_error",
            format!("{KEY} is not valid"),
        )],
    );
    // Left to itself, Claude Code retries for minutes.
    scene.world.env.remove("CLAUDE_CODE_MAX_RETRIES");
    let run = scene.ends(json!({}), "provider-red");
    assert_reason(&run, "credential was rejected");
    assert_reason(&run, cli.key_variable());
    assert_eq!(scene.world.records_holding(KEY), "");
}

fn an_empty_account_is_provider_red(cli: Cli) {
    let refusal = cli.pick(
        Reply::error(
            400,
            "invalid_request_error",
            "Your credit balance is too low to access the Anthropic API.",
        ),
        Reply::error(
            429,
            "insufficient_quota",
            "You exceeded your current quota.",
        ),
    );
    let run = Scene::new(cli, [Reply::shell("ls"), refusal])
        .ends(json!({"price": price()}), "provider-red");
    assert_costs(&run, 1);
    assert_reason(&run, cli.pick("balance is too low", "Quota exceeded"));
}

fn another_failure_is_provider_red_with_its_reason(cli: Cli) {
    let scene = Scene::new(
        cli,
        [
            Reply::shell("ls"),
            Reply::error(400, "invalid_request_error", "no such region"),
        ],
    );
    let run = scene.ends(json!({"maxAttempts": 3, "price": price()}), "provider-red");
    assert_reason(&run, "no such region");
    assert_eq!(scene.each("turn-ended", "/end/how"), ["failed"]);
    // Codex does not tell this refusal from a call that broke off.
    assert_eq!(
        run["cost"],
        json!({"usd": cli.pick(Some(CALL_USD), None), "atLeastUsd": CALL_USD, "reservedUsd": 0.0, "tokens": tokens_of(1)})
    );
    assert!(
        scene
            .world
            .log(&run, "attempt-1-worker.log")
            .contains(cli.pick(r#""is_error":true"#, "turn.failed"))
    );
}

fn a_full_conversation_is_judged_and_its_cost_is_known(cli: Cli) {
    let refusal = cli.pick(
        Reply::error(
            400,
            "invalid_request_error",
            "prompt is too long: 300000 tokens > 200000 maximum",
        ),
        Reply::error(
            400,
            "context_length_exceeded",
            "Your input exceeds the context window of this model.",
        ),
    );
    let scene = Scene::new(cli, [Reply::shell("ls"), refusal]);
    assert_costs(&scene.ends(json!({"price": price()}), "escalated"), 1);
    assert_eq!(scene.each("turn-ended", "/end/how"), ["finished"]);
}

fn giving_up_is_blocked(cli: Cli) {
    let scene = Scene::new(
        cli,
        [Reply::say(
            "I looked.\n\n**GREENLIT_BLOCKED: the question is missing**",
        )],
    );
    let run = scene.ends(json!({"maxAttempts": 3}), "blocked");
    assert_eq!(run["reason"], "The worker gave up: the question is missing");
    assert_eq!(run["attempts"], 1);
}

fn silence_is_ended_and_the_work_so_far_is_judged(cli: Cli) {
    let scene = hangs(cli, json!({"maxSilenceMs": 6000}), "green");
    assert_eq!(scene.each("turn-ended", "/end/how"), ["silent"]);
}

fn the_time_limit_leaves_no_process(cli: Cli) {
    hangs(
        cli,
        json!({"maxWallMs": 10_000, "price": price()}),
        "wall-halt",
    );
}

fn hangs(cli: Cli, limit: Value, outcome: &str) -> Scene {
    let detach = Reply::shell(format!(
        "{FIX}; setsid sleep 600 </dev/null >/dev/null 2>&1 & echo left"
    ));
    let scene = Scene::new(cli, [detach, Reply::Hang]);
    scene.sign(limit);
    let running = scene.world.start_run();
    scene.model.wait_for_calls(2);
    assert!(scene.processes_in_the_workspace() > 0);

    let run = running.wait().ends(outcome);

    assert_eq!(scene.processes_in_the_workspace(), 0);
    assert_eq!(
        (&run["cost"]["usd"], &run["cost"]["tokens"]),
        (&Value::Null, &tokens_of(1))
    );
    scene
}

#[test]
fn a_cli_that_exits_without_a_result_is_provider_red() {
    let scene = Scene::fixing(Cli::Codex);
    fs::remove_file(scene.world.root.join("bin/node")).unwrap();
    let run = scene.ends(json!({}), "provider-red");
    assert_reason(&run, "gave no result");
    assert_reason(&run, "node");
}

#[test]
fn a_cli_that_outlives_its_result_is_stopped_and_the_result_stands() {
    let scene = Scene::fixing(Cli::Claude);
    scene.world.sh("mv ../bin/claude ../bin/real-claude");
    scene.world.write(
        "../bin/claude",
        "#!/bin/sh\nreal-claude \"$@\"\nexec sleep 600\n",
    );
    scene.world.sh("chmod +x ../bin/claude");
    let run = scene.ends(json!({"price": price()}), "green");
    assert_eq!(scene.each("turn-ended", "/end/how"), ["finished"]);
    assert_costs(&run, 2);
    assert_eq!(scene.processes_in_the_workspace(), 0);
}

impl Scene {
    /// Runs the signed job until it waits. Gives the time until which it would have waited, and the halted run.
    pub fn halt_while_waiting(&self) -> (Timestamp, Value) {
        let run = self.halt_once(|| !self.world.events("waiting").is_empty());
        (
            self.each("waiting", "/until")[0]
                .as_str()
                .unwrap()
                .parse()
                .unwrap(),
            run,
        )
    }

    /// By folder, because the command lines of a CLI's children are the same in every test.
    fn processes_in_the_workspace(&self) -> usize {
        let folders = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(|it| fs::read_link(it.path().join("cwd")).ok());
        folders
            .filter(|folder| folder.starts_with(&self.world.state))
            .count()
    }
}
