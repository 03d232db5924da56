//! Tokens, dollars and the cap.

use super::*;

for_both!(
    the_cap_stops_a_priced_turn,
    a_server_that_reports_no_tokens_has_an_unknown_cost,
    no_price_is_no_cost
);

/// One call at $3, $15, $0.30 and $3.75 a million.
const SONNET_CALL_USD: f64 = 0.003_922_5;

fn the_cap_stops_a_priced_turn(cli: Cli) {
    // The third call never ends, so nothing but the cap can end the turn.
    let scene = Scene::new(
        cli,
        [Reply::shell("ls"), Reply::shell("ls src"), Reply::Hang],
    );
    let run = scene.ends(
        json!({"price": price(), "budgetUsd": 0.0033, "maxAttempts": 3}),
        "cap-halt",
    );
    assert_eq!(scene.each("turn-ended", "/end/how"), ["out-of-money"]);
    assert_eq!(run["cost"]["tokens"], tokens_of(2));
    assert_eq!(run["cost"]["atLeastUsd"], 2.0 * CALL_USD);
}

fn a_server_that_reports_no_tokens_has_an_unknown_cost(cli: Cli) {
    let scene = Scene::new(cli, [Reply::SayUncounted("Nothing to do.".into())]);
    assert_eq!(
        scene.ends(json!({"price": price()}), "escalated")["cost"]["usd"],
        Value::Null
    );
}

fn no_price_is_no_cost(cli: Cli) {
    let scene = Scene::fixing(cli);
    let run = scene.ends(json!({"model": "home-made"}), "green");
    assert_eq!(scene.model.calls()[0].body["model"], "home-made");
    let guess = run["cost"]["reservedUsd"].as_f64().unwrap();
    assert_eq!(guess > 0.0, cli == Cli::Claude);
    assert_eq!(
        run["cost"],
        json!({"usd": null, "atLeastUsd": 0.0, "reservedUsd": guess, "tokens": tokens_of(2)})
    );
    scene
        .world
        .greenlit(&["show", "last"])
        .exits(0)
        .says("unknown");
}

#[test]
fn claude_prices_a_model_that_it_knows_and_keeps_the_cap_itself() {
    let scene = Scene::new(Cli::Claude, [Reply::shell("ls")]);
    let run = scene.ends(
        json!({"model": "claude-sonnet-4-6", "budgetUsd": 0.01, "maxAttempts": 3}),
        "cap-halt",
    );
    assert_eq!(scene.each("turn-ended", "/end/how"), ["out-of-money"]);
    assert_eq!(run["cost"]["tokens"], tokens_of(3));
    assert!(
        (run["cost"]["usd"].as_f64().unwrap() - 3.0 * SONNET_CALL_USD).abs() < 2e-6,
        "{}",
        run["cost"]
    );
}

#[test]
fn codex_is_held_to_the_budget_with_no_price_and_no_model_in_the_job() {
    let scene = Scene::new(Cli::Codex, [Reply::shell("ls"), Reply::Hang]);
    let run = scene.ends(json!({"budgetUsd": 0.0001, "maxAttempts": 3}), "cap-halt");
    assert_eq!(scene.each("turn-ended", "/end/how"), ["out-of-money"]);
    assert_eq!(run["cost"]["tokens"], tokens_of(1));
}

#[test]
fn codex_costs_what_its_model_is_listed_at() {
    let run = Scene::fixing(Cli::Codex).ends(json!({"model": "gpt-6.2-sol"}), "green");
    assert_eq!(run["cost"]["usd"], 0.005_19);
}

#[test]
fn claudes_running_figure_is_kept_when_a_turn_is_halted() {
    let scene = Scene::new(Cli::Claude, [Reply::shell("ls"), Reply::Hang]);
    scene.sign(json!({"model": "claude-sonnet-4-6"}));
    let run = scene.halt_once(|| {
        scene
            .each("spent", "/spend/microUsd")
            .iter()
            .any(|usd| usd != 0)
    });
    assert_eq!(run["cost"]["usd"], Value::Null);
    assert!(
        (run["cost"]["atLeastUsd"].as_f64().unwrap() - SONNET_CALL_USD).abs() < 2e-6,
        "{}",
        run["cost"]
    );
}

#[test]
fn claude_counts_a_subagent() {
    let delegate = json!({"description": "Fix it", "prompt": "Fix the answer.", "subagent_type": "general-purpose"});
    let script = [
        Reply::tool("Agent", delegate),
        Reply::shell(FIX),
        Reply::say("Fixed."),
        Reply::say("It is done."),
    ];
    let scene = Scene::new(Cli::Claude, script);
    assert_costs(&scene.ends(json!({"price": price()}), "green"), 4);
    assert!(!scene.model.calls()[1].mentions("Make the check pass."));
}

#[test]
fn codex_counts_a_subagent() {
    let spawn = Reply::tool(
        "collaboration.spawn_agent",
        json!({"task_name": "helper", "message": "Fix the answer."}),
    );
    // The two agents call in either order, so each gets the same line, which waits for the other.
    let meet = Reply::shell(format!(
        "touch met-$$; until [ $(ls met-* | wc -l) = 2 ]; do sleep 0.05; done; {FIX}"
    ));
    let scene = Scene::new(
        Cli::Codex,
        [spawn, meet.clone(), meet, Reply::say("Fixed.")],
    );
    let run = scene.ends(json!({"price": price()}), "green");
    // Three calls are the parent's. The subagent's second may come after the turn is over.
    assert!(
        [tokens_of(4), tokens_of(5)].contains(&run["cost"]["tokens"]),
        "{}",
        run["cost"]
    );
    assert!(
        scene
            .model
            .calls()
            .iter()
            .any(|call| call.headers.contains_key("x-openai-subagent"))
    );
}

#[test]
fn claude_keeps_the_cap_for_an_unknown_model_by_a_price_that_is_not_reported() {
    let scene = Scene::new(Cli::Claude, [Reply::shell("ls")]);
    let run = scene.ends(json!({"model": "home-made", "budgetUsd": 0.01}), "cap-halt");
    let guess = run["cost"]["reservedUsd"].as_f64().unwrap();
    assert!(guess >= 0.01, "{guess}");
    assert_eq!(
        run["cost"],
        json!({"usd": null, "atLeastUsd": 0.0, "reservedUsd": guess, "tokens": tokens_of(scene.model.calls().len())})
    );
}
