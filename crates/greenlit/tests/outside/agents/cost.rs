//! Tokens, dollars and the cap.

use super::*;

for_both!(the_cap_stops_a_priced_turn, a_server_that_reports_no_tokens_has_an_unknown_cost, no_price_is_no_cost);

fn the_cap_stops_a_priced_turn(cli: Cli) {
    // The third call never ends, so nothing but the cap can end the turn.
    let scene = Scene::new(cli, [Reply::shell("ls"), Reply::shell("ls src"), Reply::Hang]);
    let run = scene.ends(json!({"price": price(), "budgetUsd": 0.0033, "maxAttempts": 3}), "cap-halt");
    assert_eq!(scene.each("turn-ended", "/end/how"), ["out-of-money"]);
    assert_eq!(run["cost"]["tokens"], tokens_of(2));
    assert_eq!(run["cost"]["atLeastUsd"], 2.0 * CALL_USD);
}

fn a_server_that_reports_no_tokens_has_an_unknown_cost(cli: Cli) {
    let scene = Scene::new(cli, [Reply::SayUncounted("Nothing to do.".into())]);
    assert_eq!(scene.ends(json!({"price": price()}), "escalated")["cost"]["usd"], Value::Null);
}

fn no_price_is_no_cost(cli: Cli) {
    let scene = Scene::fixing(cli);
    let run = scene.ends(json!({"model": "home-made"}), "green");
    assert_eq!(scene.model.calls()[0].body["model"], "home-made");
    assert_eq!(run["cost"], json!({"usd": null, "atLeastUsd": 0.0, "tokens": tokens_of(2)}));
    scene.world.greenlit(&["show", "last"]).exits(0).says("unknown");
}

#[test]
fn claude_prices_a_model_that_it_knows_and_keeps_the_cap_itself() {
    let scene = Scene::new(Cli::Claude, [Reply::shell("ls")]);
    let run = scene.ends(json!({"model": "claude-sonnet-4-6", "budgetUsd": 0.01, "maxAttempts": 3}), "cap-halt");
    assert_eq!(scene.each("turn-ended", "/end/how"), ["out-of-money"]);
    assert_eq!(run["cost"]["tokens"], tokens_of(3));
    // Three calls at $3, $15, $0.30 and $3.75 a million.
    assert!((run["cost"]["usd"].as_f64().unwrap() - 0.011_767_5).abs() < 2e-6, "{}", run["cost"]);
    let running = scene.each("spent", "/spend/microUsd");
    assert!(running.iter().any(|usd| (1..11_000).contains(&usd.as_u64().unwrap())), "{running:?}");
}

#[test]
fn claude_counts_a_subagent() {
    let delegate = json!({"description": "Fix it", "prompt": "Fix the answer.", "subagent_type": "general-purpose"});
    let script = [Reply::tool("Agent", delegate), Reply::shell(FIX), Reply::say("Fixed."), Reply::say("It is done.")];
    let scene = Scene::new(Cli::Claude, script);
    assert_costs(&scene.ends(json!({"price": price()}), "green"), 4);
    assert!(!scene.model.calls()[1].mentions("Make the check pass."));
}
